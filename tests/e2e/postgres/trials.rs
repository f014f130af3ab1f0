//! Runs without a state folder, which must leave no trace.

use weir_tests::{Postgres, wait_until};

use super::rig::{NOTHING, Rig, briefs};

const LAMP: &str = "CREATE TABLE lamp(id int PRIMARY KEY); INSERT INTO lamp VALUES (1)";

#[test]
fn a_trial_beside_the_real_pipeline_disturbs_nothing_and_leaves_nothing() {
    let mut rig = Rig::new(LAMP, &["lamp"]);
    rig.catch_up();
    let before = (rig.leftovers(), rig.slot_state("confirmed_flush_lsn"));
    let state = rig.state.take();
    let mut trial = rig.follow();
    rig.db.execute("INSERT INTO lamp VALUES (2)");
    trial.wait_for_output("INSERT");
    // A second trial must not take the first one's publication for a leftover.
    assert_eq!(rig.catch_up(), [r#"READ {"id":1}"#, r#"READ {"id":2}"#]);
    rig.db.execute("DELETE FROM lamp WHERE id = 1");
    trial.wait_for_output("DELETE");
    let changes = [r#"INSERT {"id":2}"#, r#"DELETE {} was {"id":1}"#];
    assert_eq!(
        briefs(&trial.terminate().expect_success().stdout)[1..],
        changes
    );
    assert_eq!(
        (rig.leftovers(), rig.slot_state("confirmed_flush_lsn")),
        before
    );
    rig.state = state;
    assert_eq!(rig.catch_up(), changes);
}

#[test]
fn what_a_killed_trial_leaves_is_swept_by_the_next_run() {
    let mut rig = Rig::new(LAMP, &["lamp"]);
    rig.state = None;
    rig.follow().kill();
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() \
        AND application_name ~ 'weir'";
    wait_until("the trial's sessions to end", || {
        rig.db.value(sessions) == "0"
    });
    assert_eq!(rig.leftovers().len(), 1);
    rig.catch_up();
    assert_eq!(rig.leftovers(), NOTHING);
}

#[test]
fn a_trial_that_loses_its_slot_says_so_and_clears_up() {
    let mut rig = Rig::new(LAMP, &["lamp"]);
    rig.state = None;
    let trial = rig.follow();
    rig.db.execute(
        "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots \
         WHERE database = current_database()",
    );
    trial
        .wait()
        .expect_code(1)
        .expect_log("a trial run cannot resume");
    assert_eq!(rig.leftovers(), NOTHING);
}

#[test]
fn a_trial_that_is_stopped_while_it_waits_for_its_slot_clears_up() {
    let server = Postgres::builder().start();
    let mut rig = Rig::on(&server, LAMP, &["lamp"]);
    rig.state = None;
    let mut writer = rig.db.connect();
    writer
        .batch_execute("BEGIN; INSERT INTO lamp VALUES (2)")
        .unwrap();
    let mut trial = rig.start();
    trial.wait_for_log("waiting for the open transaction");
    trial.terminate().expect_success();
    assert_eq!(rig.leftovers(), NOTHING);
}
