//! Snapshots that a crash, a stop or a failure of the target cuts short.

use rdkafka::producer::{BaseProducer, Producer};
use weir_tests::{Kafka, Process, WAIT_LIMIT, wait_until};

use super::shop::{MANY, Shop, each};

const PACED: &str = "snapshot_rate = 100";
const EXACTLY_ONCE: &str = "delivery = 'exactly-once'";
const HASHED_KEY: &str = "[[transform]]\nuse = 'hash'\n\
    config = { columns = ['id'], key = 'a-key-for-this-test' }";
const CURSOR_KEY: &str = "cursor_key = '0123456789abcdef0123456789abcdef'";

fn wait_for_reads(shop: &Shop, weir: &mut Process, rows: usize) {
    weir.wait_until("some rows", || shop.reads().len() >= rows);
}

#[test]
fn with_exactly_once_a_kill_repeats_no_read_and_a_sealed_cursor_shows_no_key() {
    let shop = Shop::with_rows(MANY);
    let rest = format!("{EXACTLY_ONCE}\n{HASHED_KEY}");
    shop.configure(&format!("{PACED}\n{CURSOR_KEY}"), &rest);
    shop.catch_up();
    shop.snapshot(&["orders", "--where", "id <> 'ada@example.com'"]);
    let mut weir = shop.start();
    wait_for_reads(&shop, &mut weir, 100);
    weir.kill();
    assert!(shop.reads().len() < MANY);

    let mut stored = shop.state();
    for topic in Kafka::shared().topics() {
        if topic.contains("positions") {
            let records = Kafka::shared().records(&topic);
            let own = records
                .iter()
                .filter(|record| record.key_text().contains(&shop.name));
            let values = own.filter_map(|record| record.value.as_deref());
            stored.extend(values.map(String::from_utf8_lossy));
        }
    }
    assert!(stored.contains("sealed"), "{stored}");
    assert!(
        !stored.contains("order-") && !stored.contains("ada@"),
        "{stored}"
    );

    shop.configure(CURSOR_KEY, &rest);
    shop.catch_up();
    assert_eq!(shop.reads(), each(1..=MANY as u64, 1));
}

#[test]
fn without_its_cursor_key_a_table_starts_over_with_a_warning() {
    let shop = Shop::with_rows(MANY);
    shop.configure(&format!("{PACED}\n{CURSOR_KEY}"), HASHED_KEY);
    let mut weir = shop.start();
    shop.snapshot(&["orders"]);
    wait_for_reads(&shop, &mut weir, 100);
    weir.terminate().expect_success();
    let state = shop.state();
    assert!(
        state.contains("sealed") && !state.contains("order-"),
        "{state}"
    );

    shop.configure(&CURSOR_KEY.replace('0', "x"), HASHED_KEY);
    let warning = "the snapshot of public.orders starts over";
    let check = shop.runtime.run(["check"]).expect_success();
    assert!(check.stdout.contains(warning), "{}", check.stdout);
    shop.catch_up().expect_log(warning);
    let reads = shop.reads();
    assert_eq!(reads.len(), MANY);
    assert!(reads.values().any(|&times| times == 2));
}

#[test]
fn a_large_snapshot_that_cannot_resume_names_cursor_key_once() {
    let shop = Shop::with_rows(110_000);
    shop.configure(PACED, HASHED_KEY);
    let mut weir = shop.start();
    shop.snapshot(&["orders"]);
    weir.wait_for_log("set cursor_key in [source]");
    wait_for_reads(&shop, &mut weir, 200);
    let log = weir.terminate().expect_success().stderr;
    assert_eq!(log.matches("cannot resume").count(), 1, "{log}");
    assert!(!shop.state().contains("order-"));
}

/// Makes the pipeline's next commit fail, as a transaction that has timed out does, and waits until
/// it has gone back to its checkpoint.
fn force_restart(shop: &Shop, weir: &mut Process) {
    let runs = |weir: &Process| weir.stderr().matches("is publishing to").count();
    let before = runs(weir);
    let producer: BaseProducer = Kafka::shared()
        .client_config()
        .set("transactional.id", format!("weir-positions-{}", shop.name))
        .create()
        .unwrap();
    producer.init_transactions(WAIT_LIMIT).unwrap();
    wait_until("another run", || {
        assert!(weir.is_running(), "{}", weir.stderr());
        runs(weir) > before
    });
}

#[test]
fn whoever_waits_outlasts_a_return_to_the_checkpoint() {
    let shop = Shop::with_rows(800);
    shop.configure(PACED, EXACTLY_ONCE);
    let mut weir = shop.start();
    let waiter = shop.start_snapshot(&["orders", "--wait"]);
    wait_for_reads(&shop, &mut weir, 1);
    force_restart(&shop, &mut weir);
    waiter.wait().expect_success();
    assert_eq!(shop.reads(), each(1..=800, 1));
}

#[test]
fn a_resnapshot_without_a_schema_is_not_repeated_at_a_return_to_the_checkpoint() {
    let shop = Shop::with_rows(10);
    shop.configure("", EXACTLY_ONCE);
    shop.catch_up();
    let mut weir = shop.runtime.start(["run", "--resnapshot", "orders"]);
    wait_for_reads(&shop, &mut weir, 10);
    force_restart(&shop, &mut weir);
    shop.database
        .execute("INSERT INTO orders VALUES ('last', 11)");
    Kafka::shared().wait_for_records(&shop.name, "the insert", |records| records.len() > 10);
    // A snapshot that this run had begun would have ended by now, or have this one refused.
    shop.snapshot(&["orders", "--wait", "--where", "false"]);
    assert_eq!(shop.reads(), each(1..=10, 1));
}
