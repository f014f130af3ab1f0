//! Snapshots beside the stream: no READ undoes a change, and no table waits for another.

use std::collections::HashMap;
use std::time::Duration;

use weir_tests::{Database, Postgres, Proxy, wait_until};

use super::rig::{Event, Rig, briefs, events, members};
use crate::source::{reads, while_repeating};

const COUNTER: &str =
    "CREATE TABLE counter(id int PRIMARY KEY, version int); INSERT INTO counter VALUES (1, 0);";
const WAITING_FOR_STANDBY: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

/// Returns a server on which a session with `synchronous_commit = on` commits to the log, and then
/// stays invisible until it is cancelled.
fn server_that_holds_commits() -> Postgres {
    Postgres::builder()
        .setting("synchronous_standby_names", "nobody")
        .setting("synchronous_commit", "local")
        .start()
}

fn release_commits(db: &Database) {
    db.execute(&format!(
        "SELECT pg_cancel_backend(pid) {WAITING_FOR_STANDBY}"
    ));
}

/// Fails if a READ has a lower version than a record of its key before it.
#[track_caller]
pub fn assert_no_read_is_older(events: &[Event]) {
    let mut newest = HashMap::new();
    for event in events.iter().filter(|event| event.operation != "DELETE") {
        let version: u64 = members(&event.data)["version"].get().parse().unwrap();
        let newest = newest.entry(&event.key).or_insert(version);
        assert!(event.operation != "READ" || version >= *newest, "{event:?}");
        *newest = version.max(*newest);
    }
}

#[test]
fn a_chunk_waits_for_a_commit_that_was_published_and_is_not_yet_visible() {
    let server = server_that_holds_commits();
    let rig = Rig::on(&server, COUNTER, &["counter"]);
    rig.catch_up();
    // The second process has not seen the commit, and must find it in the server's locks.
    for (version, restarts) in [(1, false), (2, true)] {
        let mut session = rig.db.connect();
        let update = format!("SET synchronous_commit = on; UPDATE counter SET version = {version}");
        let mut process = rig.follow();
        let writer = std::thread::spawn(move || session.batch_execute(&update));
        process.wait_for_output("UPDATE");
        if restarts {
            process.terminate().expect_success();
            process = rig.follow();
        }
        rig.snapshot(&["counter"]).expect_success();
        process.wait_for_log("its commit is not yet visible");
        release_commits(&rig.db);
        writer.join().unwrap().unwrap();
        let read = process.wait_for_output("READ");
        assert!(read.contains(&format!(r#""version":{version}"#)), "{read}");
        process.terminate().expect_success();
        rig.catch_up();
    }
}

#[test]
fn a_change_does_not_overtake_a_chunk_that_has_not_seen_it() {
    let rig = Rig::new(COUNTER, &["counter"]);
    rig.catch_up();
    let mut process = rig.follow();
    rig.snapshot(&["counter", "--where", "pg_sleep(1 + 0 * id) IS NOT NULL"])
        .expect_success();
    let reading = "SELECT count(*) FROM pg_stat_activity
                   WHERE wait_event = 'PgSleep' AND datname = current_database()";
    process.wait_until("the chunk's query", || rig.db.value(reading) == "1");
    rig.db.execute("UPDATE counter SET version = 1");
    process.wait_for_output("UPDATE");
    process.wait_for_output("READ");
    let all = events(&process.terminate().expect_success().stdout);
    assert_no_read_is_older(&all);
    rig.assert_mirrored("public.counter", &all);
}

#[test]
fn under_writers_whose_commits_show_late_no_read_is_older_than_a_change_before_it() {
    const ROWS: usize = 3000;
    let server = server_that_holds_commits();
    let mut rig = Rig::on(
        &server,
        &format!(
            "CREATE SEQUENCE versions;
             CREATE TABLE stock(id int PRIMARY KEY, version int8, body text);
             ALTER TABLE stock ALTER body SET STORAGE EXTERNAL;
             INSERT INTO stock SELECT n, 0, repeat('x', n % 50 / 49 * 5000)
             FROM generate_series(1, {ROWS}) n"
        ),
        &["stock"],
    );
    rig.opt("source.first_snapshot=beside-stream")
        .opt("source.snapshot_rate=4000");
    // Each writer has keys of its own, so that a key's versions rise in the order of their commits.
    let writer = |own: usize| {
        let mut session = rig.db.connect();
        session
            .batch_execute("SET synchronous_commit = on")
            .unwrap();
        let mut random = fastrand::Rng::with_seed(own as u64);
        move |_| {
            let [first, put, gone] = [(); 3].map(|()| random.usize(..ROWS / 2) * 2 + own);
            let sql = format!(
                "UPDATE stock SET version = nextval('versions') WHERE id % 20 = {first} % 20;
                 INSERT INTO stock VALUES ({put}, nextval('versions'), '') ON CONFLICT DO NOTHING;
                 DELETE FROM stock WHERE id = {gone}"
            );
            // A cancellation that comes late hits the next transaction.
            session.batch_execute(&sql).ok();
        }
    };
    let release = |_| {
        std::thread::sleep(Duration::from_millis(30));
        release_commits(&rig.db);
    };
    let snapshots = || {
        let mut process = rig.start();
        process.wait_for_output("READ");
        let mut output = process.kill().stdout;
        output.truncate(output.rfind('\n').map_or(0, |end| end + 1));
        let process = rig.follow();
        for _ in 0..3 {
            rig.snapshot(&["stock", "--wait"]).expect_success();
        }
        (output, process.terminate().expect_success().stdout)
    };
    let (before_kill, after_kill) = while_repeating(release, || {
        while_repeating(writer(0), || while_repeating(writer(1), snapshots))
    });
    let mut all = events(&(before_kill + &after_kill));
    all.extend(rig.events());
    assert_no_read_is_older(&all);
    assert!(reads(&all).count() > 2 * ROWS && all.len() > reads(&all).count());
    rig.assert_mirrored("public.stock", &all);
}

#[test]
fn a_new_table_waits_for_its_own_writers_alone_and_leaves_nothing_behind() {
    let mut rig = Rig::new(COUNTER, &["public.*"]);
    rig.opt("source.snapshot_mode=never").catch_up();
    let elsewhere = Postgres::shared().database();
    rig.db.execute("CREATE TABLE late(id int PRIMARY KEY)");
    let mut writers = [&elsewhere, &rig.db].map(Database::connect);
    // It would hold up the slots of other tests, so it ends as soon as it can.
    writers[0].batch_execute("BEGIN; CREATE TABLE t()").unwrap();
    writers[1]
        .batch_execute("BEGIN; INSERT INTO late VALUES (1)")
        .unwrap();
    rig.db.execute(
        "CREATE TABLE early(id int PRIMARY KEY); INSERT INTO early VALUES (2);
         UPDATE counter SET version = 1",
    );
    let mut process = rig.follow();
    process.wait_for_output("UPDATE");
    process.wait_for_output("public.early");
    writers[1].batch_execute("COMMIT").unwrap();
    process.wait_for_output(r#""READ","table":"public.late""#);
    drop(writers);
    let all = events(&process.terminate().expect_success().stdout);
    rig.assert_mirrored("public.late", &all);
    rig.assert_mirrored("public.early", &all);
    assert_eq!(rig.leftovers(), [rig.slot(), rig.slot()]);
}

#[test]
fn a_new_table_that_is_locked_holds_up_no_other() {
    let rig = Rig::new(COUNTER, &["public.*"]);
    rig.catch_up();
    rig.db
        .execute("CREATE TABLE busy(id int PRIMARY KEY); INSERT INTO busy VALUES (7)");
    let mut migration = rig.db.connect();
    migration
        .batch_execute("BEGIN; LOCK TABLE busy IN SHARE MODE")
        .unwrap();
    let mut process = rig.follow();
    rig.db.execute("UPDATE counter SET version = 1");
    process.wait_for_output("UPDATE");
    drop(migration);
    process.wait_for_output(r#"{"id":7}"#);
}

#[test]
fn a_table_that_is_truncated_all_the_time_keeps_no_other_from_being_read_far_away() {
    let schema: String = (0..40)
        .map(|n| format!("CREATE TABLE t{n}(id int PRIMARY KEY); INSERT INTO t{n} VALUES ({n});"))
        .collect();
    let mut rig = Rig::new(&schema, &["public.*"]);
    let proxy = Proxy::start(rig.db.port());
    proxy.set_delay(Duration::from_millis(10));
    rig.url = format!("postgres://postgres@{proxy}/{}", rig.db.name());
    rig.opt("errors.on_truncate=emit");
    let reload = |_| {
        rig.db
            .execute("TRUNCATE t39; INSERT INTO t39 VALUES (39); SELECT pg_sleep(0.1)")
    };
    let mut all = while_repeating(reload, || rig.events());
    all.extend(rig.events());
    for n in 0..40 {
        rig.assert_mirrored(&format!("public.t{n}"), &all);
    }
}

#[test]
fn a_condition_is_one_read_only_expression_and_is_never_logged() {
    let rig = Rig::new(
        "CREATE TABLE person(id int PRIMARY KEY, email text); CREATE TABLE vip(id int);
         INSERT INTO person VALUES (1, 'ann@a.org'), (2, 'bob@a.org'); INSERT INTO vip VALUES (2);
         CREATE FUNCTION wipe() RETURNS bool AS 'DELETE FROM public.vip RETURNING true' LANGUAGE sql",
        &["person"],
    );
    rig.catch_up();
    let process = rig.follow();
    for condition in [
        "email = 'ann@a.org'; DELETE FROM vip",
        "email = 'ann@a.org') OR (true",
        "email = 'ann@a.org') /*",
        "email = 'ann@a.org' LIMIT 1",
        r#"email = "ann@a.org""#,
        "id = 'ann@a.org'",
        "email = $1",
        "email::int = 1",
        "wipe()",
    ] {
        let refused = rig.snapshot(&["person", "--wait", "--where", condition]);
        let refused = refused.expect_log("the condition cannot be used");
        assert!(!refused.status.success() && !refused.stderr.contains("ann@"));
    }
    let condition = "id IN (SELECT id FROM vip) AND email <> 'ann@a.org' -- ; not ann";
    rig.snapshot(&["person", "--wait", "--where", condition])
        .expect_success();
    let finished = process.terminate().expect_success();
    assert_eq!(
        briefs(&finished.stdout),
        [r#"READ {"id":2,"email":"bob@a.org"}"#]
    );
    assert!(!finished.stderr.contains("ann@"), "{}", finished.stderr);
    wait_until("the condition to be gone", || {
        !rig.checkpoint().contains("ann@")
    });
}
