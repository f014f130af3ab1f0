//! Snapshots: whole, parallel and resumable, with no lock on the server.

use std::thread;

use weir_tests::{Flavor, Mysql, MysqlDatabase, wait_until};

use super::rig::{self, FLAVORS, NOTHING, NUMBERS, Rig, members, own_servers};
use crate::source::{reads, while_repeating};

/// Enough to be cut into several ranges, even if the server's estimate is low.
const ROWS: usize = 80_000;

/// The rows are not logged, so that other tests need not read past them.
fn stock(rows: usize) -> String {
    format!(
        "SET sql_log_bin = 0; \
         {NUMBERS} CREATE TABLE stock(id int PRIMARY KEY, version int, filler text);
         INSERT INTO stock SELECT (high.n - 1) * 1000 + low.n AS id, 0, REPEAT('x', 20) \
             FROM numbers high, numbers low
         WHERE high.n <= {rows} / 1000 + 1 HAVING id <= {rows} ORDER BY id; ANALYZE TABLE stock; \
             SET sql_log_bin = 1;"
    )
}

/// Does `work` while rows of `stock` are updated, deleted and inserted.
fn while_writing<T>(db: &MysqlDatabase, rows: usize, work: impl FnOnce() -> T) -> T {
    let mut session = db.connect();
    let mut random = fastrand::Rng::with_seed(3);
    let write = |version| {
        let put = random.usize(1..rows + 100);
        let gone = random.usize(1..rows + 100);
        session.execute(&format!(
            "INSERT INTO stock VALUES ({put}, {version}, '') \
             ON DUPLICATE KEY UPDATE version = {version};
             DELETE FROM stock WHERE id = {gone}; DO SLEEP(0.005)"
        ));
    };
    while_repeating(write, work)
}

/// A key column's type, and two of its values in the server's order.
type Part<'a> = (&'a str, &'a str, &'a str);

#[test]
fn a_killed_snapshot_goes_on_from_its_ranges_and_meets_the_log_without_a_gap() {
    for server in own_servers() {
        let rig = Rig::at(&server, &stock(ROWS), &["stock"]);
        let mut all = while_writing(&rig.db, ROWS, || {
            let (mut process, mut tap) = rig.start_held(&[]);
            rig.wait_for_cursor(&mut process, &mut tap);
            tap.kill(process)
        });
        let before = all.len();
        // Some of these have been published, and only the log can tell that they are gone.
        rig.db.execute(
            "DELETE FROM stock WHERE id % 1000 = 1; UPDATE stock SET version = -1 \
            WHERE id % 1000 = 2",
        );
        all.extend(while_writing(&rig.db, ROWS, || rig.events()));
        all.extend(rig.events());
        rig.assert_mirrored("stock", &all);
        assert!(
            reads(&all[before..]).all(|event| event.key != r#"{"id":3}"#),
            "the snapshot started over"
        );
        assert!(reads(&all).all(|event| event.timestamp == all[0].timestamp));
        let ids = reads(&all[before..])
            .map(|event| members(&event.key)["id"].get().parse::<u32>().unwrap());
        assert!(!ids.is_sorted(), "the ranges were not read in parallel");
    }
}

#[test]
fn a_commit_that_is_in_the_log_and_not_yet_visible_is_not_lost() {
    for gtids in ["ON", "OFF"] {
        let server = Mysql::builder(Flavor::Mysql)
            .setting("gtid_mode", gtids)
            .setting("sync_binlog", "1")
            .start();
        let mut rig = Rig::at(&server, "CREATE TABLE late(id int PRIMARY KEY)", &["late"]);
        rig.db
            .execute("SET GLOBAL binlog_group_commit_sync_delay = 1000000");
        let log_size = |rig: &Rig| rig.db.rows("SHOW BINARY LOGS");
        for (id, state) in [(1, "one"), (2, "two"), (3, "three")] {
            rig.state = Some(state);
            let before = log_size(&rig);
            let mut all = thread::scope(|scope| {
                let mut session = rig.db.connect();
                scope.spawn(move || session.execute(&format!("INSERT INTO late VALUES ({id})")));
                wait_until("the commit to be written", || log_size(&rig) != before);
                rig.events()
            });
            all.extend(rig.events());
            rig.assert_mirrored("late", &all);
        }
    }
}

#[test]
fn a_kill_at_any_step_of_the_first_start_needs_no_help() {
    for step in [
        "is publishing",
        "taking a snapshot",
        "following the binary log",
    ] {
        for rig in Rig::each(&stock(200), &["stock"]) {
            let mut all = while_writing(&rig.db, 200, || {
                let mut process = rig.start();
                process.wait_for_log(step);
                rig::events(&process.kill().stdout)
            });
            all.extend(rig.events());
            rig.assert_mirrored("stock", &all);
        }
    }
}

#[test]
fn a_snapshot_resumes_in_key_order_whatever_the_keys_types() {
    // Each pair of values sorts in another order as text or as bytes, or is one value to a careless
    // comparison.
    let usual = [
        ("enum('red', 'blue')", "'red'", "'blue'"),
        ("set('z', 'a')", "'z'", "'a'"),
        ("varchar(5) CHARSET latin1", r"'é\\'", "'Z'''"),
        ("char(5) CHARSET utf16", "'a'", "'B'"),
        ("binary(2)", "x'7f'", "x'ff'"),
        (
            "bigint unsigned",
            "18446744073709551614",
            "18446744073709551615",
        ),
        (
            "decimal(40,20)",
            "9.00000000000000000001",
            "9.00000000000000000002",
        ),
        ("float", "0.1", "0.3"),
        ("bit(9)", "9", "300"),
        ("time(2)", "'-100:00:00.5'", "'-20:00:00'"),
        (
            "timestamp(3)",
            "'2031-02-03 04:05:06.001'",
            "'2031-02-03 04:05:06.002'",
        ),
    ];
    for flavor in FLAVORS {
        let own = match flavor {
            Flavor::Mysql => ("year", "0", "2000"),
            Flavor::Mariadb => (
                "uuid",
                "'ffffffff-0000-1000-8000-000000000000'",
                "'00000000-0000-1000-8000-000000000001'",
            ),
        };
        let parts = [&[own][..], &usual].concat();
        let list = |form: &dyn Fn(usize, &Part<'_>) -> String| {
            parts
                .iter()
                .enumerate()
                .map(|(index, part)| form(index, part))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let schema = format!(
            "SET sql_log_bin = 0; CREATE TABLE mixed({}, filler text, PRIMARY KEY ({}));
             INSERT INTO mixed WITH b AS (SELECT 0 AS high UNION SELECT 1) \
                 SELECT {}, REPEAT('x', 600) FROM {}",
            list(&|index, (kind, ..)| format!("c{index} {kind}")),
            list(&|index, _| format!("c{index}")),
            list(&|index, (_, low, high)| format!("IF(b{index}.high, {high}, {low})")),
            list(&|index, _| format!("b b{index}")),
        );
        let mut rig = Rig::shared(flavor, &schema, &["mixed"]);
        let keys = |events: Vec<rig::Event>| {
            events
                .into_iter()
                .map(|event| event.key)
                .collect::<Vec<_>>()
        };
        let whole = keys(rig.events());
        assert_eq!(whole.len(), 1 << parts.len());

        rig.state = Some("resumed");
        let (mut process, mut tap) = rig.start_held(&[]);
        rig.wait_for_cursor(&mut process, &mut tap);
        let before = tap.kill(process).len();
        let rest = keys(rig.events());
        assert!(
            (whole.len() - before..whole.len()).contains(&rest.len()),
            "{before} rows, and then {}",
            rest.len()
        );
        assert!(whole.ends_with(&rest));
    }
}

#[test]
fn a_table_with_sparse_keys_is_cut_too_and_a_lost_reader_repeats_nothing() {
    let sparse = "SET sql_log_bin = 0; CREATE TABLE sparse(code char(40) PRIMARY KEY, filler text);
        INSERT INTO sparse SELECT CONCAT('k', id) AS code, REPEAT('x', 200) FROM stock \
            ORDER BY code; ANALYZE TABLE sparse";
    for mut rig in Rig::each(&format!("{} {sparse}", stock(ROWS)), &["sparse"]) {
        let proxy = weir_tests::Proxy::start(rig.db.port());
        rig.url = format!("mysql://root@{proxy}/{}", rig.db.name());
        let (mut process, mut tap) = rig.start_held(&["--until-caught-up"]);
        rig.wait_for_cursor(&mut process, &mut tap);
        assert!(
            rig.checkpoint().contains(r#""through":["#),
            "{}",
            rig.checkpoint()
        );
        proxy.cut();
        let (finished, events) = tap.finish(process);
        finished.expect_success();
        assert_eq!(events.len(), ROWS);
        rig.assert_mirrored("sparse", &events);
    }
}

#[test]
fn a_table_that_is_altered_before_its_turn_is_read_as_it_has_become() {
    let schema = format!(
        "{} SET sql_log_bin = 0; UPDATE stock SET filler = REPEAT('x', 4000);
         CREATE TABLE tardy(id int PRIMARY KEY, v int); INSERT INTO tardy VALUES (1, 1)",
        stock(10_000)
    );
    for mut rig in Rig::each(&schema, &["stock", "tardy"]) {
        let (mut process, mut tap) = rig
            .opt("source.snapshot_readers=1")
            .start_held(&["--until-caught-up"]);
        tap.read_lines(&mut process, 1);
        rig.db
            .execute("ALTER TABLE tardy ADD w int DEFAULT 5 FIRST, MODIFY v text");
        let (finished, events) = tap.finish(process);
        assert!(!finished.stderr.contains("needs repair"));
        finished
            .expect_success()
            .expect_log("altered or rewritten after the snapshot began");
        assert_eq!(events.len(), 10_001);
        rig.assert_mirrored("tardy", &events);
    }
}

#[test]
fn a_repeated_snapshot_comes_after_every_older_change() {
    for mut rig in Rig::each("CREATE TABLE memo(id int PRIMARY KEY, n int)", &["memo"]) {
        rig.opt("errors.on_truncate=emit").catch_up();
        rig.db.execute(
            "INSERT INTO memo VALUES (1, 0); TRUNCATE memo; INSERT INTO memo VALUES (2, 0); \
             UPDATE memo SET n = 1;
             SET sql_log_bin = 0; UPDATE memo SET n = 50",
        );
        let events = rig::events(&rig.run(&["--resnapshot", "memo"]).expect_success().stdout);
        let operations: Vec<_> = events.iter().map(|event| &event.operation).collect();
        assert_eq!(
            operations,
            ["INSERT", "TRUNCATE", "INSERT", "UPDATE", "READ"]
        );
        rig.assert_mirrored("memo", &events);
        assert_eq!(rig.catch_up(), NOTHING);
        rig.run(&["--resnapshot", "meno"])
            .expect_code(2)
            .expect_log("matches no captured table");
    }
}

#[test]
fn a_table_that_is_added_and_read_again_under_writes_ends_at_its_rows() {
    for mut rig in Rig::each(
        &format!("{} CREATE TABLE first(id int PRIMARY KEY)", stock(200)),
        &["first"],
    ) {
        rig.catch_up();
        rig.db.execute(
            "TRUNCATE stock; INSERT INTO stock SELECT n, 0, '' FROM numbers; \
            INSERT INTO first VALUES (1)",
        );
        rig.tables.push("stock".into());
        let mut output = while_writing(&rig.db, 200, || {
            [&[][..], &["--resnapshot", "stock"], &[]]
                .map(|more| rig.run(more).expect_success().stdout)
                .concat()
        });
        output += &rig.run(&[]).expect_success().stdout;
        rig.assert_mirrored("stock", &rig::events(&output));
        rig.assert_mirrored("first", &rig::events(&output));
    }
}

#[test]
fn without_a_snapshot_only_later_changes_are_published() {
    for mut rig in Rig::each(&stock(3), &["stock"]) {
        assert_eq!(rig.opt("source.snapshot_mode=never").catch_up(), NOTHING);
        assert_eq!(rig.after("DELETE FROM stock WHERE id = 1").len(), 1);
        assert_eq!(rig.read_again("stock").len(), 2);
    }
}
