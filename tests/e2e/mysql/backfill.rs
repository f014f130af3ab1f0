//! Snapshots beside the stream.

use std::collections::HashMap;
use std::thread;

use weir_tests::{Flavor, Mysql};

use super::rig::{Event, FLAVORS, NOTHING, NUMBERS, Rig, briefs, events, members};
use crate::source::{reads, while_repeating};

const SHELF: &str = "CREATE TABLE shelf(id int PRIMARY KEY, version int);
    INSERT INTO shelf VALUES (1, 0), (2, 0), (3, 0);";

fn stock(thousands: usize) -> String {
    format!(
        "SET sql_log_bin = 0; {NUMBERS} CREATE TABLE stock(id int PRIMARY KEY, version int);
         INSERT INTO stock SELECT (high.n - 1) * 1000 + low.n, 0 FROM numbers high, numbers low \
             WHERE high.n <= {thousands}; SET sql_log_bin = 1;"
    )
}

/// A server whose commits can be kept from queries, by waiting for a replica that is not there.
struct HoldingServer {
    server: Mysql,
    /// What the names of the settings start with.
    prefix: &'static str,
}

impl HoldingServer {
    fn start(flavor: Flavor) -> Self {
        let builder = Mysql::builder(flavor).setting("sync_binlog", "1");
        let (builder, prefix) = match flavor {
            Flavor::Mysql => (
                builder.setting("plugin_load_add", "semisync_source.so"),
                "rpl_semi_sync_source",
            ),
            Flavor::Mariadb => (
                builder.setting("rpl_semi_sync_master_wait_point", "AFTER_SYNC"),
                "rpl_semi_sync_master",
            ),
        };
        let server = builder.start();
        Self { server, prefix }
    }

    /// Returns the statement after which the next commits stay invisible for so long.
    fn hold(&self, milliseconds: u32) -> String {
        let prefix = self.prefix;
        format!("SET GLOBAL {prefix}_timeout = {milliseconds}; SET GLOBAL {prefix}_enabled = ON;")
    }

    fn release(&self) -> String {
        format!("SET GLOBAL {}_enabled = OFF;", self.prefix)
    }
}

#[track_caller]
fn assert_no_read_is_older_than_a_change(events: &[Event]) {
    let mut newest: HashMap<&str, u64> = HashMap::new();
    for event in events {
        let version: u64 = members(&event.data)["version"].get().parse().unwrap();
        let known = newest.entry(&event.key).or_default();
        assert!(
            event.operation != "READ" || version >= *known,
            "{event:?} follows version {known}"
        );
        *known = version.max(*known);
    }
}

#[test]
fn a_snapshot_waits_for_a_change_that_was_sent_and_is_not_yet_visible() {
    for flavor in FLAVORS {
        let holding = HoldingServer::start(flavor);
        for restarts in [false, true] {
            let rig = Rig::at(&holding.server, SHELF, &["shelf"]);
            let mut output = rig.run(&[]).expect_success().stdout;
            thread::scope(|scope| {
                let mut running = rig.follow();
                rig.db.execute(&holding.hold(60_000));
                let mut session = rig.db.connect();
                scope.spawn(move || session.execute("UPDATE shelf SET version = 1 WHERE id = 2"));
                running.wait_for_output("UPDATE");
                if restarts {
                    output += &running.terminate().expect_success().stdout;
                    running = rig.follow();
                }
                assert_eq!(rig.db.value("SELECT MAX(version) FROM shelf"), "0");
                rig.snapshot(&["shelf"]).expect_success();
                running.wait_for_log("not yet visible");
                rig.db.execute(&holding.release());
                running.wait_for_output("READ");
                output += &running.terminate().expect_success().stdout;
            });
            let all = [events(&output), rig.events()].concat();
            assert_eq!(reads(&all).count(), 6);
            assert_no_read_is_older_than_a_change(&all);
            rig.assert_mirrored("shelf", &all);
        }
    }
}

#[test]
fn no_read_is_older_than_a_change_before_it_under_writers_whose_commits_are_held() {
    for flavor in FLAVORS {
        let holding = HoldingServer::start(flavor);
        let mut rig = Rig::at(&holding.server, &stock(10), &["stock"]);
        let running = rig.opt("source.first_snapshot=beside-stream").follow();
        let mut session = rig.db.connect();
        let write = |turn: usize| {
            let ids: Vec<_> = (0..40)
                .map(|n| (n * 250 + turn % 250).to_string())
                .collect();
            let hold = holding.hold(if turn.is_multiple_of(4) { 20 } else { 1 });
            session.execute(&format!(
                "{hold} UPDATE stock SET version = {turn} WHERE id IN ({}); {}",
                ids.join(", "),
                holding.release()
            ));
        };
        while_repeating(write, || {
            for _ in 0..3 {
                rig.snapshot(&["stock", "--wait"]).expect_success();
            }
        });
        let mut all = events(&running.terminate().expect_success().stdout);
        all.extend(rig.events());
        assert!(reads(&all).count() >= 30_000);
        assert_no_read_is_older_than_a_change(&all);
        rig.assert_mirrored("stock", &all);
    }
}

#[test]
fn changes_flow_and_other_tables_are_read_while_one_is_locked() {
    let schema = format!("{SHELF} CREATE TABLE rack LIKE shelf; INSERT INTO rack VALUES (7, 0)");
    for rig in Rig::each(&schema, &["rack", "shelf"]) {
        rig.catch_up();
        let mut running = rig.follow();
        let mut migration = rig.db.connect();
        migration.execute("LOCK TABLES rack WRITE");
        rig.snapshot(&["*"]).expect_success();
        running.wait_for_log("another session has it locked");
        rig.snapshot(&["shelf", "--wait"]).expect_success();
        rig.db.execute("INSERT INTO shelf VALUES (4, 444)");
        running.wait_for_output(r#""version":444"#);
        migration.execute("UNLOCK TABLES");
        running.wait_for_output(".rack");
    }
}

#[test]
fn a_condition_is_one_expression_that_only_reads_and_is_never_quoted() {
    let function = "SET sql_log_bin = 0; CREATE TABLE till(n int);\n\
        DELIMITER //\nCREATE FUNCTION pay() RETURNS int DETERMINISTIC \
        BEGIN INSERT INTO till VALUES (1); RETURN 1; END //\nDELIMITER ;";
    for rig in Rig::each(&format!("{SHELF} {function}"), &["shelf"]) {
        let running = rig.follow();
        for condition in [
            "id = 4711) OR (TRUE",
            "id = 4711; DELETE FROM shelf",
            "id = 4711); DELETE FROM shelf WHERE (TRUE",
            "id = 4711 UNION SELECT 1",
            "id = 4711 /*",
            "id = 4711 /*! ) OR ( */ TRUE",
            "id = 4711 OR id = ?",
            "c4711 = 1",
            "id = 4711 OR pay()",
        ] {
            let refusal = rig.snapshot(&["shelf", "--wait", "--where", condition]);
            assert!(!refusal.status.success(), "{condition}");
            assert!(!refusal.expect_log("the condition").stderr.contains("c4711"));
        }
        let condition = "id = 2 OR ';' = '4711' -- a remark";
        rig.snapshot(&["shelf", "--wait", "--where", condition])
            .expect_success();
        let finished = running.terminate().expect_success();
        assert!(!finished.stderr.contains("= 4711") && !finished.stderr.contains("'4711'"));
        assert_eq!(
            briefs(&finished.stdout)[3..],
            [r#"READ {"id":2,"version":0}"#]
        );
        assert_eq!(rig.db.value("SELECT COUNT(*) FROM till"), "0");
    }
}

#[test]
fn without_gtids_a_request_pauses_the_stream_and_says_so() {
    let server = Mysql::builder(Flavor::Mysql)
        .setting("gtid_mode", "OFF")
        .start();
    let rig = Rig::at(&server, SHELF, &["shelf"]);
    let report = rig.command("check", &[]).expect_success();
    assert!((report.stdout + &report.stderr).contains("every snapshot pauses"));
    let mut running = rig.follow();
    rig.snapshot(&[
        "shelf",
        "--wait",
        "--where",
        "id IN (SELECT id FROM shelf WHERE id > 1)",
    ])
    .expect_success();
    running.wait_for_log("pausing the stream");
    rig.db.execute("INSERT INTO shelf VALUES (4, 444)");
    running.wait_for_output(r#""version":444"#);
    assert_eq!(
        briefs(&running.terminate().expect_success().stdout).len(),
        6
    );
    assert_eq!(rig.catch_up(), NOTHING);
}

#[test]
fn a_table_that_is_truncated_all_the_time_keeps_no_other_from_being_read() {
    let mut schema = format!("{SHELF} CREATE TABLE staging LIKE shelf;");
    for number in 0..40 {
        schema += &format!(
            "CREATE TABLE t{number} LIKE shelf; INSERT INTO t{number} SELECT * FROM shelf;"
        );
    }
    for mut rig in Rig::each(&schema, &["*"]) {
        rig.opt("errors.on_truncate=emit")
            .opt("source.first_snapshot=beside-stream");
        let mut session = rig.db.connect();
        let truncate = |turn| {
            session.execute(&format!(
                "TRUNCATE staging; INSERT INTO staging VALUES ({turn}, 0); DO SLEEP(0.05)"
            ));
        };
        let finished = while_repeating(truncate, || rig.run(&[]).expect_success());
        assert_eq!(
            finished.stderr.matches("following the binary log").count(),
            1
        );
        let all = [events(&finished.stdout), rig.events()].concat();
        for table in ["staging", "t0", "t39"] {
            rig.assert_mirrored(table, &all);
        }
    }
}
