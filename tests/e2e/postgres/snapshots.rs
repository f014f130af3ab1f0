//! Snapshots: exact, parallel, resumable, and never newer or older than the changes around them.

use std::collections::HashSet;

use weir_tests::Database;

use super::backfill::assert_no_read_is_older;
use super::rig::{self, NOTHING, Rig, briefs, members};
use crate::source::{reads, while_repeating};

/// Enough to be cut into several ranges.
const ROWS: usize = 60_000;

fn stock(rows: usize) -> String {
    format!(
        "CREATE TABLE stock(id int PRIMARY KEY, version int, filler text);
         INSERT INTO stock SELECT n, 0, repeat('x', 100) FROM generate_series(1, {rows}) n; \
             ANALYZE stock;"
    )
}

/// Does `work` while rows of `stock` are updated, deleted and inserted. A row's version only rises.
fn while_writing<T>(db: &Database, rows: usize, work: impl FnOnce() -> T) -> T {
    let mut client = db.connect();
    let mut random = fastrand::Rng::with_seed(3);
    let write = |version| {
        let put = random.usize(1..rows + 100);
        let gone = random.usize(1..rows + 100);
        let sql = format!(
            "INSERT INTO stock VALUES ({put}, {version}) \
             ON CONFLICT (id) DO UPDATE SET version = {version};
             DELETE FROM stock WHERE id = {gone}; SELECT pg_sleep(0.002)"
        );
        client.batch_execute(&sql).unwrap();
    };
    while_repeating(write, work)
}

#[test]
fn a_first_snapshot_and_the_stream_meet_without_gap_or_overlap() {
    let rig = Rig::new(&stock(ROWS), &["stock"]);
    let mut all = while_writing(&rig.db, ROWS, || rig.events());
    all.extend(rig.events());
    rig.assert_mirrored("public.stock", &all);
    let mut present = HashSet::new();
    for event in &all {
        let is_consistent = match event.operation.as_str() {
            "READ" | "INSERT" => present.insert(&event.key),
            "UPDATE" => present.contains(&event.key),
            _ => present.remove(&event.key),
        };
        assert!(is_consistent, "{event:?}");
    }
    let ids = reads(&all).map(|event| members(&event.key)["id"].get().parse::<u32>().unwrap());
    assert!(!ids.is_sorted(), "the ranges were not read in parallel");
    assert!(all.len() > reads(&all).count());
}

#[test]
fn a_killed_snapshot_goes_on_from_its_ranges_on_the_same_slot() {
    let rig = Rig::new(&stock(ROWS), &["stock"]);
    let (mut process, mut tap) = rig.start_held(&[]);
    rig.wait_for_cursor(&mut process, &mut tap);
    let mut all = tap.kill(process);
    let before = all.len();
    // Rows that have been published are deleted, and the rest move in the heap.
    rig.db.execute(
        "DELETE FROM stock WHERE id % 1000 = 1; UPDATE stock SET version = 1 WHERE id % 1000 = 2",
    );
    rig.db.execute("VACUUM FULL stock");
    all.extend(while_writing(&rig.db, ROWS, || rig.events()));
    all.extend(rig.events());
    rig.assert_mirrored("public.stock", &all);
    assert!(
        reads(&all[before..]).all(|event| event.key != r#"{"id":3}"#),
        "the snapshot started over"
    );
    assert!(reads(&all).all(|event| event.timestamp == all[0].timestamp));
}

#[test]
fn a_kill_at_any_step_of_the_first_start_needs_no_help() {
    for step in [
        "is publishing",
        "created replication slot",
        "taking a snapshot",
        "following slot",
    ] {
        let rig = Rig::new(&stock(200), &["stock"]);
        let mut all = while_writing(&rig.db, 200, || {
            let mut process = rig.start();
            process.wait_for_log(step);
            rig::events(&process.kill().stdout)
        });
        all.extend(rig.events());
        rig.assert_mirrored("public.stock", &all);
    }
}

#[test]
fn a_lost_reader_resumes_in_key_order_whatever_the_keys_type() {
    // Under text's own operators these keys compare in another order than their index has.
    let rig = Rig::new(
        r"CREATE EXTENSION citext; CREATE TYPE hue AS ENUM ('red', 'blue'); CREATE DOMAIN shade AS hue;
          CREATE TABLE mixed(s shade, name citext, code char(3), filler text, PRIMARY KEY (s, name, code));
          INSERT INTO mixed SELECT (enum_range(NULL::hue))[n % 2 + 1], (ARRAY['a''', 'B\', 'c', 'D'])[n / 2 % 4 + 1] || n / 24,
                                   'x' || n / 8 % 3, repeat('x', 500) FROM generate_series(1, 60000) n;
          ANALYZE mixed",
        &["mixed"],
    );
    let (mut process, mut tap) = rig.start_held(&["--until-caught-up"]);
    tap.read_lines(&mut process, 2000);
    rig.db.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND application_name LIKE 'weir%' \
             AND query LIKE 'SELECT \"s\"%'",
    );
    let (finished, events) = tap.finish(process);
    finished.expect_success().expect_log("trying again");
    assert_eq!(events.len(), 60_000);
    rig.assert_mirrored("public.mixed", &events);
}

#[test]
fn a_table_that_is_rewritten_before_its_turn_is_read_from_a_later_snapshot() {
    let late = "CREATE TABLE tardy(id int PRIMARY KEY, v int); INSERT INTO tardy VALUES (1, 1)";
    let mut rig = Rig::new(&format!("{} {late}", stock(ROWS)), &["stock", "tardy"]);
    let (mut process, mut tap) = rig
        .opt("source.snapshot_readers=1")
        .start_held(&["--until-caught-up"]);
    tap.read_lines(&mut process, 1);
    rig.db
        .execute("ALTER TABLE tardy ALTER v TYPE bigint USING v * 100");
    let (finished, events) = tap.finish(process);
    finished.expect_success().expect_log("altered or rewritten");
    assert_eq!(events.len(), ROWS + 1);
    rig.assert_mirrored("public.tardy", &events);
}

#[test]
fn a_repeated_snapshot_comes_after_every_older_change() {
    let mut rig = Rig::new(
        "CREATE TABLE memo(id int PRIMARY KEY, n int, body text); \
         ALTER TABLE memo ALTER body SET STORAGE EXTERNAL",
        &["memo"],
    );
    rig.opt("errors.on_truncate=emit").catch_up();
    rig.db.execute(
        "INSERT INTO memo VALUES (1, 0, ''); TRUNCATE memo; \
         INSERT INTO memo VALUES (2, 0, repeat('z', 9000));
         UPDATE memo SET n = 1; ALTER TABLE memo ALTER n TYPE bigint USING n * 100",
    );
    let events = rig::events(
        &rig.run(&["--resnapshot", "public.memo"])
            .expect_success()
            .stdout,
    );
    let operations: Vec<_> = events.iter().map(|event| &event.operation).collect();
    assert_eq!(
        operations,
        ["INSERT", "TRUNCATE", "INSERT", "UPDATE", "READ"]
    );
    rig.assert_mirrored("public.memo", &events);
    assert_eq!(rig.catch_up(), NOTHING);
    rig.run(&["--resnapshot", "public.meno"])
        .expect_code(2)
        .expect_log("did you mean public.memo?");
}

#[test]
fn no_read_undoes_a_change_when_a_table_is_added_and_read_again_under_writes() {
    let mut rig = Rig::new(
        &format!("{} CREATE TABLE first(id int PRIMARY KEY)", stock(200)),
        &["first"],
    );
    rig.catch_up();
    rig.tables.push("stock".into());
    let mut output = while_writing(&rig.db, 200, || {
        [&[][..], &["--resnapshot", "stock"], &[]]
            .map(|more| rig.run(more).expect_success().stdout)
            .concat()
    });
    output += &rig.run(&[]).expect_success().stdout;
    let all = rig::events(&output);
    rig.assert_mirrored("public.stock", &all);
    assert_no_read_is_older(&all);
}

#[test]
fn the_snapshot_mode_can_differ_by_table() {
    let rig = Rig::new(
        &format!(
            "{} CREATE TABLE big(id int PRIMARY KEY); INSERT INTO big VALUES (7)",
            stock(0)
        ),
        &["*"],
    );
    rig.runtime.write(
        "pipeline.toml",
        "[[table]]\nmatch = \"public.big\"\nsnapshot_mode = \"never\"\n",
    );
    assert_eq!(rig.catch_up(), NOTHING);
    assert_eq!(
        briefs(&rig.run(&["--resnapshot", "big"]).expect_success().stdout),
        [r#"READ {"id":7}"#]
    );
}
