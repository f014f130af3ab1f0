//! What a change holds: before images, keys, values stored out of line, and the order of commits.

use weir_tests::Postgres;

use super::rig::{NOTHING, Rig, briefs, events};

#[test]
fn rows_are_read_then_changes_follow_with_the_key_in_key_order() {
    let rig = Rig::new(
        "CREATE TABLE line(note text, item int, cart int, PRIMARY KEY (cart, item) INCLUDE (note));
         INSERT INTO line VALUES ('a', 1, 2)",
        &["public.line"],
    );
    let mut all = rig.events();
    rig.db.execute(
        "UPDATE line SET note = NULL; DELETE FROM line; INSERT INTO line VALUES ('b', 1, 2)",
    );
    rig.db.execute("BEGIN; DELETE FROM line; ROLLBACK");
    let output = rig.run(&[]).expect_success().stdout;
    assert_eq!(
        briefs(&output),
        [
            r#"UPDATE {"note":null,"item":1,"cart":2}"#,
            r#"DELETE {} was {"item":1,"cart":2}"#,
            r#"INSERT {"note":"b","item":1,"cart":2}"#,
        ]
    );
    assert_eq!(
        (all[0].operation.as_str(), all[0].data.as_str()),
        ("READ", r#"{"note":"a","item":1,"cart":2}"#)
    );
    all.extend(events(&output));
    assert!(
        all.iter()
            .all(|event| event.key == r#"{"cart":2,"item":1}"#),
        "{all:?}"
    );
    assert_eq!(rig.catch_up(), NOTHING);
}

#[test]
fn an_unchanged_toasted_value_is_absent_unless_the_old_row_has_it() {
    let mut rig = Rig::new(
        "CREATE TABLE memo(id int PRIMARY KEY, n int, body text); \
         ALTER TABLE memo ALTER body SET STORAGE EXTERNAL;
         INSERT INTO memo VALUES (1, 0, repeat('z', 9000))",
        &["public.memo"],
    );
    assert_eq!(rig.opt("source.snapshot_mode=never").catch_up(), NOTHING);
    let row = |n| format!(r#"{{"id":1,"n":{n},"body":"{}"}}"#, "z".repeat(9000));
    assert_eq!(
        rig.after(
            "UPDATE memo SET n = 1; ALTER TABLE memo REPLICA IDENTITY FULL; UPDATE memo SET n = 2; \
             DELETE FROM memo"
        ),
        [
            r#"UPDATE {"id":1,"n":1}"#.to_owned(),
            format!("UPDATE {} was {}", row(2), row(1)),
            format!("DELETE {{}} was {}", row(2)),
        ]
    );
}

#[test]
fn a_toasted_key_is_known_and_is_no_key_change() {
    let mut rig = Rig::new(
        "CREATE TABLE slug(k text PRIMARY KEY, n int); \
         ALTER TABLE slug ALTER k SET STORAGE EXTERNAL;
         INSERT INTO slug VALUES (repeat('k', 2400), 0)",
        &["public.slug"],
    );
    rig.catch_up();
    let key = "k".repeat(2400);
    assert_eq!(
        rig.after("UPDATE slug SET n = 1"),
        [format!(r#"UPDATE {{"k":"{key}","n":1}}"#)]
    );
    rig.db.execute("UPDATE slug SET k = 'short'");
    rig.refuses(&["on_key_change"]);
    let split = rig.opt("errors.on_key_change=split").catch_up();
    assert_eq!(
        split,
        [
            format!(r#"DELETE {{}} was {{"k":"{key}"}}"#),
            r#"INSERT {"k":"short","n":1}"#.to_owned()
        ]
    );
}

#[test]
fn an_identity_index_must_cover_the_primary_key() {
    let rig = Rig::new(
        "CREATE TABLE badge(id int PRIMARY KEY, code text NOT NULL UNIQUE, note text, \
         UNIQUE (id, code));
         ALTER TABLE badge REPLICA IDENTITY USING INDEX badge_code_key; \
             INSERT INTO badge VALUES (1, 'a', 'x')",
        &["public.badge"],
    );
    rig.refuses(&[
        "does not cover its primary key",
        "ALTER TABLE public.badge REPLICA IDENTITY DEFAULT;",
    ]);
    rig.after("ALTER TABLE badge REPLICA IDENTITY USING INDEX badge_id_code_key");
    assert_eq!(
        rig.after("UPDATE badge SET note = 'y'; UPDATE badge SET code = 'b'; DELETE FROM badge"),
        [
            r#"UPDATE {"id":1,"code":"a","note":"y"}"#,
            r#"UPDATE {"id":1,"code":"b","note":"y"} was {"id":1,"code":"a"}"#,
            r#"DELETE {} was {"id":1,"code":"b"}"#,
        ]
    );
}

#[test]
fn a_change_logged_without_the_key_stops_the_stream_until_a_snapshot_stands_in() {
    let rig = Rig::new(
        "CREATE TABLE badge(id int PRIMARY KEY, code text NOT NULL UNIQUE)",
        &["public.badge"],
    );
    rig.catch_up();
    rig.db.execute(
        "ALTER TABLE badge REPLICA IDENTITY USING INDEX badge_code_key; \
         INSERT INTO badge VALUES (1, 'a');
         UPDATE badge SET id = 2; ALTER TABLE badge REPLICA IDENTITY DEFAULT",
    );
    let stopped = rig.refuses(&["did not hold its primary key", "--resnapshot public.badge"]);
    assert_eq!(briefs(&stopped.stdout), [r#"INSERT {"id":1,"code":"a"}"#]);
    let mended = rig.run(&["--resnapshot", "public.badge"]).expect_success();
    assert_eq!(briefs(&mended.stdout), [r#"READ {"id":2,"code":"a"}"#]);
}

#[test]
fn a_table_can_be_added_although_the_log_has_changes_from_before_it_had_a_key() {
    let mut rig = Rig::new(
        "CREATE TABLE first(id int PRIMARY KEY); CREATE PUBLICATION everything FOR ALL TABLES",
        &["first"],
    );
    rig.opt("source.publication=everything").catch_up();
    rig.tables.push("late".into());
    let published = rig.after(
        "CREATE TABLE late(n int); INSERT INTO late VALUES (1); \
         ALTER TABLE late ADD id int, REPLICA IDENTITY FULL;
         INSERT INTO late VALUES (2); DELETE FROM late WHERE n = 2; \
             ALTER TABLE late ALTER id TYPE int USING n;
         ALTER TABLE late ADD PRIMARY KEY (id)",
    );
    assert_eq!(published, [r#"READ {"n":1,"id":1}"#]);
}

#[test]
fn unusable_tables_are_all_refused_before_anything_is_made() {
    let rig = Rig::new(
        "CREATE TABLE jot(n int); CREATE TABLE fine(id int PRIMARY KEY);
         CREATE TABLE mute(id int PRIMARY KEY); ALTER TABLE mute REPLICA IDENTITY NOTHING;
         CREATE TABLE seat(id int PRIMARY KEY DEFERRABLE); ALTER TABLE seat REPLICA IDENTITY FULL;
         CREATE TABLE gk(w int, k int GENERATED ALWAYS AS (w + 1) STORED PRIMARY KEY);
         CREATE UNLOGGED TABLE scratch(id int PRIMARY KEY); CREATE VIEW look AS SELECT 1 AS id",
        &["public.*", "public.look", "public.fnie"],
    );
    rig.refuses(&[
        "table public.jot has no primary key",
        "the replica identity of public.mute does not cover",
        "the primary key of public.seat is deferrable",
        "key column k of public.gk is generated",
        "ALTER TABLE public.scratch SET LOGGED;",
        "public.look is a view",
        "did you mean public.fine?",
    ]);
    assert_eq!(rig.leftovers(), NOTHING);
    rig.db.execute("UPDATE jot SET n = 3; DELETE FROM mute");
}

#[test]
fn generated_columns_are_in_no_event_and_do_not_break_updates() {
    let rig = Rig::new(
        "CREATE TABLE tile(id int PRIMARY KEY, area int GENERATED ALWAYS AS (w * w) STORED, w int);
         ALTER TABLE tile REPLICA IDENTITY FULL; INSERT INTO tile(id, w) VALUES (1, 3)",
        &["public.tile"],
    );
    assert_eq!(rig.catch_up(), [r#"READ {"id":1,"w":3}"#]);
    assert_eq!(
        rig.after("UPDATE tile SET w = 4"),
        [r#"UPDATE {"id":1,"w":4} was {"id":1,"w":3}"#]
    );
}

#[test]
fn publishing_never_makes_updates_of_a_table_with_a_computed_column_fail() {
    // Only PostgreSQL 18 has columns that are not stored, and with a full identity it cannot
    // publish them.
    let is_virtual = Postgres::major_version() >= 18;
    let kind = if is_virtual { "VIRTUAL" } else { "STORED" };
    let rig = Rig::new(
        &format!(
            "CREATE TABLE tile(id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) {kind});
             ALTER TABLE tile REPLICA IDENTITY FULL; INSERT INTO tile VALUES (1)"
        ),
        &["tile"],
    );
    assert_eq!(
        rig.run(&[]).stderr.contains("the virtual column twice"),
        is_virtual
    );
    rig.after("UPDATE tile SET id = 1; ALTER TABLE tile REPLICA IDENTITY DEFAULT");
    assert_eq!(rig.after("UPDATE tile SET id = 1"), [r#"UPDATE {"id":1}"#]);
}

#[test]
fn rows_of_an_inheriting_table_are_not_the_parents() {
    let rig = Rig::new(
        "CREATE TABLE pet(id int PRIMARY KEY); CREATE TABLE cat(lives int) INHERITS (pet);
         INSERT INTO pet VALUES (1); INSERT INTO cat VALUES (1, 9)",
        &["public.pet"],
    );
    assert_eq!(rig.catch_up(), [r#"READ {"id":1}"#]);
    assert_eq!(rig.after("UPDATE pet SET id = id"), [r#"UPDATE {"id":1}"#]);
}

#[test]
fn transactions_come_in_commit_order_and_a_stop_between_them_loses_neither() {
    let rig = Rig::new("CREATE TABLE step(id int PRIMARY KEY)", &["step"]);
    rig.catch_up();
    let mut early = rig.db.connect();
    early
        .batch_execute("BEGIN; INSERT INTO step VALUES (1)")
        .unwrap();
    assert_eq!(
        rig.after("INSERT INTO step VALUES (2)"),
        [r#"INSERT {"id":2}"#]
    );
    early.batch_execute("COMMIT").unwrap();
    assert_eq!(rig.catch_up(), [r#"INSERT {"id":1}"#]);
}

#[test]
fn a_stop_inside_a_transaction_resumes_at_the_very_change() {
    let mut rig = Rig::new(
        "CREATE TABLE a(id int PRIMARY KEY); CREATE TABLE b(id int PRIMARY KEY)",
        &["a", "b"],
    );
    rig.catch_up();
    rig.db.execute(
        "INSERT INTO b VALUES (1); INSERT INTO a VALUES (2); TRUNCATE a, b; \
        INSERT INTO a VALUES (3)",
    );
    let before = events(&rig.refuses(&["on_truncate"]).stdout);
    assert_eq!(
        before.iter().map(|event| &event.key).collect::<Vec<_>>(),
        [r#"{"id":1}"#, r#"{"id":2}"#]
    );
    // The count of changes must not depend on which tables are captured.
    rig.tables.pop();
    let after = rig.opt("errors.on_truncate=emit").events();
    assert_eq!(
        after
            .iter()
            .map(|event| &event.operation)
            .collect::<Vec<_>>(),
        ["TRUNCATE", "INSERT"]
    );
    assert_eq!(after[1].timestamp, before[0].timestamp);
}

#[test]
fn an_asynchronous_commit_counts_as_existing_at_the_start() {
    let rig = Rig::new("CREATE TABLE step(id int PRIMARY KEY)", &["step"]);
    rig.catch_up();
    assert_eq!(
        rig.after("SET synchronous_commit = off; INSERT INTO step VALUES (1)"),
        [r#"INSERT {"id":1}"#]
    );
}

#[test]
fn rows_larger_than_the_read_buffer_pass_among_small_ones() {
    let rig = Rig::new("CREATE TABLE doc(id int PRIMARY KEY, body text)", &["doc"]);
    let fill = |from| {
        format!(
            "INSERT INTO doc SELECT n, repeat('é', n % 2 * 400000) \
             FROM generate_series({from}, {from} + 4) n"
        )
    };
    rig.db.execute(&fill(0));
    let mut all = rig.events();
    rig.db.execute(&fill(10));
    all.extend(rig.events());
    rig.assert_mirrored("public.doc", &all);
}
