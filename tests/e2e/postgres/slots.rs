//! The slot: what is acknowledged, what is refused, and what happens when connections and servers
//! fail.

use weir_tests::{Postgres, Proxy, wait_until};

use super::rig::{NOTHING, Rig, briefs};

const LAMP: &str = "CREATE TABLE lamp(id int PRIMARY KEY, filler text)";
/// More than the pipes, queues and sockets between the server and the test can hold.
const FLOOD: usize = 30_000;

fn flood(rig: &Rig) {
    rig.db.execute(&format!(
        "INSERT INTO lamp SELECT n, repeat('x', 900) FROM generate_series(1, {FLOOD}) n"
    ));
}

#[test]
fn an_idle_table_does_not_hold_the_log_back() {
    let rig = Rig::new(LAMP, &["lamp"]);
    let mut process = rig.follow();
    Postgres::shared()
        .database()
        .execute("CREATE TABLE noise AS SELECT generate_series(1, 10000)");
    let end = rig.db.value("SELECT pg_current_wal_lsn()");
    process.wait_until("the slot to move", || {
        rig.slot_state(&format!("confirmed_flush_lsn >= '{end}'")) == "t"
    });
    // The checkpoint must have moved first, or this would look like a slot that someone else has
    // read.
    process.kill();
    rig.wait_for_release();
    assert_eq!(rig.catch_up(), NOTHING);
}

#[test]
fn a_clean_stop_acknowledges_all_that_was_published() {
    let rig = Rig::new(LAMP, &["lamp"]);
    let mut process = rig.follow();
    let inside = rig
        .db
        .value("INSERT INTO lamp VALUES (1) RETURNING pg_current_wal_insert_lsn()");
    process.wait_for_output("INSERT");
    process.terminate().expect_success();
    assert_eq!(
        rig.slot_state(&format!("confirmed_flush_lsn >= '{inside}' AND NOT active")),
        "t"
    );
    assert_eq!(rig.catch_up(), NOTHING);
}

#[test]
fn a_target_that_is_slower_than_the_servers_timeout_keeps_the_connection() {
    let mut rig = Rig::new(LAMP, &["lamp"]);
    rig.opt("source.stall_timeout=3s").catch_up();
    flood(&rig);
    let (mut process, mut tap) = rig.start_held(&["--until-caught-up"]);
    tap.read_lines(&mut process, 1);
    let sender = rig.slot_state("active_pid");
    let outlasted = format!(
        "SELECT reply_time > backend_start + '5s' FROM pg_stat_replication WHERE pid = {sender}"
    );
    process.wait_until("the timeout to pass", || rig.db.value(&outlasted) == "t");
    let (finished, events) = tap.finish(process);
    assert!(!finished.expect_success().stderr.contains("trying again"));
    assert_eq!(events.len(), FLOOD);
}

#[test]
fn a_connection_cut_inside_a_transaction_repeats_nothing() {
    let rig = Rig::new(LAMP, &["lamp"]);
    rig.catch_up();
    flood(&rig);
    let (mut process, mut tap) = rig.start_held(&["--until-caught-up"]);
    tap.read_lines(&mut process, 1);
    assert_eq!(rig.slot_state("pg_terminate_backend(active_pid)"), "t");
    let (finished, events) = tap.finish(process);
    finished.expect_success().expect_log("trying again");
    assert!(
        events
            .into_iter()
            .map(|event| event.key)
            .eq((1..=FLOOD).map(|id| format!(r#"{{"id":{id}}}"#)))
    );
}

#[test]
fn a_connection_that_goes_silent_is_given_up_at_both_ends() {
    let mut rig = Rig::new(LAMP, &["lamp"]);
    let proxy = Proxy::start(rig.db.port());
    rig.url = format!(
        "postgres://postgres@127.0.0.1:{}/{}",
        proxy.port(),
        rig.db.name()
    );
    let mut process = rig.opt("source.stall_timeout=2s").follow();
    proxy.strand();
    rig.db.execute("INSERT INTO lamp VALUES (1)");
    process.wait_for_log("silent");
    process.wait_for_output("INSERT");
}

#[test]
fn the_server_can_shut_down_while_the_target_is_stalled_and_the_stream_goes_on_after() {
    let server = Postgres::builder().start();
    let rig = Rig::on(&server, LAMP, &["lamp"]);
    let process = rig.follow();
    server.restart();
    process.terminate().expect_success();
    flood(&rig);
    let (mut process, mut tap) = rig.start_held(&[]);
    tap.read_lines(&mut process, 1);
    server.restart();
    tap.read_lines(&mut process, FLOOD);
    // After a crash the slot is further back than it was acknowledged, which is no fault.
    server.crash();
    server.start();
    rig.db.execute("INSERT INTO lamp VALUES (0)");
    tap.read_lines(&mut process, FLOOD + 1);
    let events = tap.kill(process);
    assert_eq!(events.len(), FLOOD + 1);
    rig.assert_mirrored("public.lamp", &events);
}

#[test]
fn a_dropped_or_recreated_slot_is_never_passed_over() {
    let rig = Rig::new(LAMP, &["lamp"]);
    rig.catch_up();
    rig.db.execute("INSERT INTO lamp VALUES (1)");
    rig.slot_state("pg_drop_replication_slot(slot_name)");
    rig.refuses(&["is gone", "runtime remove"]);
    rig.db.execute(&format!(
        "SELECT pg_create_logical_replication_slot('{}', 'pgoutput')",
        rig.slot()
    ));
    rig.refuses(&["past the checkpoint", "runtime remove"]);
    rig.command("remove", &[]).expect_success();
    assert_eq!(rig.catch_up(), [r#"READ {"id":1,"filler":null}"#]);
}

#[test]
fn an_invalidated_slot_stops_the_pipeline() {
    let server = Postgres::builder()
        .setting("max_slot_wal_keep_size", "1MB")
        .start();
    let rig = Rig::on(&server, LAMP, &["lamp"]);
    rig.catch_up();
    wait_until("the slot to be lost", || {
        rig.db.execute(
            "SELECT pg_logical_emit_message(false, 'x', 'x'), pg_switch_wal(); CHECKPOINT",
        );
        rig.slot_state("wal_status") == "lost"
    });
    rig.refuses(&["has invalidated replication slot", "runtime remove"]);
}

#[test]
fn a_slot_without_a_checkpoint_is_used_only_when_adopted() {
    let mut rig = Rig::new(LAMP, &["lamp"]);
    rig.catch_up();
    rig.db.execute("INSERT INTO lamp VALUES (1)");
    rig.state = Some("other-state");
    rig.refuses(&["has no checkpoint", "adopt_slot = true"]);
    let adopted = rig.opt("source.adopt_slot=true").catch_up();
    assert_eq!(
        adopted,
        [
            r#"INSERT {"id":1,"filler":null}"#,
            r#"READ {"id":1,"filler":null}"#
        ]
    );
    rig.command("remove", &[]).expect_success();
    assert_eq!(rig.leftovers(), NOTHING);
}

#[test]
fn a_checkpoint_knows_its_database_and_slot_but_not_their_address() {
    let mut rig = Rig::new(LAMP, &["lamp"]);
    rig.catch_up();
    let other = Postgres::shared().database();
    other.execute(LAMP);
    rig.url = other.url();
    rig.refuses(&["belongs to another source"]);
    rig.command("remove", &[])
        .expect_code(1)
        .expect_log("belongs to another source");
    rig.url = format!(
        "postgres:///{}?user=postgres&host=localhost&port={}",
        rig.db.name(),
        rig.db.port()
    );
    assert_eq!(rig.catch_up(), NOTHING);
    rig.opt("source.slot=another")
        .refuses(&["the checkpoint was made with slot"]);
}

#[test]
fn a_kill_while_the_slot_is_being_made_needs_no_adoption() {
    // Its open transaction would hold up every other test's slot on a shared server.
    let server = Postgres::builder().start();
    let rig = Rig::on(&server, LAMP, &["lamp"]);
    let mut writer = rig.db.connect();
    writer
        .batch_execute("BEGIN; INSERT INTO lamp VALUES (1)")
        .unwrap();
    let mut process = rig.start();
    process.wait_for_log("waiting for the open transaction");
    process.kill();
    writer.batch_execute("COMMIT").unwrap();
    assert_eq!(
        briefs(&rig.run(&[]).expect_success().stdout),
        [r#"READ {"id":1,"filler":null}"#]
    );
}
