//! `delivery = "exactly-once"` under `runtime run`. The tests' consumers read only what is
//! committed.

use std::collections::BTreeSet;
use std::time::Duration;

use weir_tests::{Kafka, Process, Runtime, Signal, unique_name, wait_until};

use super::counters::{Counters, ROWS};

const ONCE: &str = "--opt kafka.delivery=exactly-once";

fn start(runtime: &Runtime, flags: &str) -> Process {
    runtime.start(format!("run {flags} {ONCE}").split_whitespace())
}

/// Kills it once it has sent something new, which is most likely not yet committed.
fn kill_at_work(mut weir: Process, topic: &str, records: i64) {
    weir.wait_for_log("is publishing to");
    let reader = Kafka::shared().uncommitted_reader(topic);
    let before = reader.end_offsets().unwrap();
    weir.wait_until("more records", || {
        reader.end_offsets() > Some(before + records)
    });
    weir.kill();
}

#[track_caller]
fn assert_some_were_aborted(topic: &str) {
    let mut all = 0;
    Kafka::shared()
        .uncommitted_reader(topic)
        .read_to_end(|_| all += 1);
    assert!(
        all > Kafka::shared().records(topic).len(),
        "no kill met an open transaction"
    );
}

fn survives_kills(counters: &Counters) {
    let first = Runtime::new();
    start(&first, &format!("{} --until-caught-up", counters.flags()))
        .wait()
        .expect_success();
    let writer = counters.keep_writing();
    for round in 0..5 {
        // Nothing is needed from the state folder.
        let elsewhere = Runtime::new();
        kill_at_work(
            start(&elsewhere, &counters.flags()),
            &counters.name,
            10 + round * 50,
        );
    }
    let weir = start(&first, &counters.flags());
    drop(writer);
    counters.catch_up();
    weir.terminate().expect_success();
    counters.assert_exactly_once();
    assert_some_were_aborted(&counters.name);
}

#[test]
fn postgres_changes_arrive_once_through_kills() {
    survives_kills(&Counters::postgres());
}

#[test]
fn mysql_changes_arrive_once_through_kills() {
    survives_kills(&Counters::mysql());
}

/// Kills it twice after a part of one transaction has been committed to Kafka.
fn resumes_inside_a_transaction(counters: &Counters) {
    let runtime = Runtime::new();
    let kafka = Kafka::shared();
    let digits = "(SELECT a.id * 4 + b.id AS d FROM counters a, counters b)";
    let flags = format!("{} --until-caught-up", counters.flags());
    start(&runtime, &flags).wait().expect_success();
    counters.run(&format!(
        "INSERT INTO counters SELECT 10 + a.d + 16 * b.d + 256 * c.d + 4096 * d.d + 65536 * \
         e.id, 0, 'x' \
         FROM {digits} a, {digits} b, {digits} c, {digits} d, counters e"
    ));
    let committed = || kafka.reader(&counters.name).end_offsets().unwrap();
    for _ in 0..2 {
        let before = committed();
        let mut weir = start(&runtime, &format!("{flags} --opt kafka.window=1MiB"));
        weir.wait_for_log("is publishing to");
        let before = before.max(committed());
        weir.wait_until("a part to be committed", || committed() > before + 100);
        weir.kill();
        assert!(
            kafka.uncommitted_reader(&counters.name).end_offsets() < Some(ROWS as i64 * 65_536)
        );
    }
    start(&runtime, &flags).wait().expect_success();
    counters.assert_exactly_once();
}

#[test]
fn a_large_postgres_transaction_spans_several_of_kafkas() {
    resumes_inside_a_transaction(&Counters::postgres());
}

#[test]
fn a_large_mysql_transaction_spans_several_of_kafkas() {
    resumes_inside_a_transaction(&Counters::mysql());
}

#[test]
fn a_topics_records_arrive_once_through_kills() {
    let runtime = Runtime::new();
    let kafka = Kafka::shared();
    let name = unique_name("in");
    let output = format!("out-{name}");
    let brokers = kafka.bootstrap();
    kafka.create_topic(&name, 3, &[]);
    kafka.create_topic(&output, 3, &[]);
    let flags = format!(
        "--name {name} --source kafka://{brokers}/{name} --kafka {brokers} --opt topic_prefix=out- \
         --opt source.client.session.timeout.ms=6000"
    );
    let keys: Vec<_> = (0..40_000).map(|number| number.to_string()).collect();
    for part in keys.chunks(10_000) {
        kafka.produce(
            &name,
            part.iter()
                .map(|key| (Some(key.as_bytes()), Some(&b"{}"[..]))),
        );
        let mut weir = start(&runtime, &flags);
        let reader = kafka.uncommitted_reader(&output);
        let before = reader.end_offsets().unwrap();
        weir.wait_until("more records", || reader.end_offsets() > Some(before + 10));
        std::thread::sleep(Duration::from_millis(part[0].parse::<u64>().unwrap() / 100));
        weir.kill();
    }
    start(&runtime, &format!("{flags} --until-caught-up"))
        .wait()
        .expect_success();
    let keys_of = |topic| {
        kafka
            .records(topic)
            .into_iter()
            .map(|record| (record.partition, record.key))
            .collect::<Vec<_>>()
    };
    let mut sent = keys_of(&name);
    let mut arrived = keys_of(&output);
    assert_eq!(arrived.len(), keys.len());
    assert_eq!(
        BTreeSet::from_iter(sent.drain(..).map(|(_, key)| key)),
        arrived.drain(..).map(|(_, key)| key).collect()
    );
    assert_some_were_aborted(&output);
}

fn fences_the_one_before(counters: &Counters) {
    let here = Runtime::new();
    let there = Runtime::new();
    let mut old = start(&here, &counters.flags());
    counters.catch_up();
    let writer = counters.keep_writing();
    counters.catch_up();
    old.signal(Signal::STOP);
    let mut new = start(&there, &counters.flags());
    new.wait_for_log("is publishing to");
    counters.step();
    counters.catch_up();
    old.signal(Signal::CONT);
    old.wait()
        .expect_code(1)
        .expect_log("has been taken over by");
    drop(writer);
    counters.assert_exactly_once();
    assert!(new.is_running());
}

#[test]
fn a_replaced_postgres_pipeline_is_fenced_and_stays_stopped() {
    fences_the_one_before(&Counters::postgres());
}

#[test]
fn a_replaced_mysql_pipeline_is_fenced_and_stays_stopped() {
    fences_the_one_before(&Counters::mysql());
}

#[test]
fn a_checkpoint_file_moves_to_the_topic_and_remove_clears_it() {
    let counters = Counters::postgres();
    let runtime = Runtime::new();
    let run = |command: &str, more: &str| {
        runtime.run(format!("{command} {} {more}", counters.flags()).split_whitespace())
    };
    run("run --until-caught-up", "").expect_success();
    counters.step();
    run("run --until-caught-up", ONCE).expect_success();
    counters.step();
    // Without its checkpoint it would start over.
    assert!(!run("run --until-caught-up", "").status.success());
    run("run --until-caught-up", ONCE).expect_success();
    counters.assert_exactly_once();
    run("remove", ONCE).expect_success();
    let slots = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()";
    wait_until("the slot to go", || counters.run(slots).is_empty());
}

#[test]
fn an_interrupted_snapshot_misses_no_row() {
    let counters = Counters::postgres();
    let runtime = Runtime::new();
    counters.run(
        "INSERT INTO counters SELECT id, 0, 'x' FROM generate_series(10, 200000) id; \
        ANALYZE counters",
    );
    let flags = format!(
        "{} --until-caught-up --opt kafka.window=1MiB",
        counters.flags()
    );
    let mut weir = start(&runtime, &flags);
    let reader = Kafka::shared().reader(&counters.name);
    weir.wait_until("a part to be committed", || {
        reader.end_offsets() > Some(100)
    });
    weir.kill();
    start(&runtime, &flags).wait().expect_success();
    let keys: BTreeSet<_> = Kafka::shared()
        .records(&counters.name)
        .into_iter()
        .map(|record| record.key)
        .collect();
    assert_eq!(keys.len(), 199_991 + ROWS);
}
