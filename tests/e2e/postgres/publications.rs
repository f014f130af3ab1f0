//! Weir's own publication, and someone else's.

use weir_tests::Postgres;

use super::rig::{NOTHING, Rig, briefs};

const TWO: &str = "CREATE TABLE a(id int PRIMARY KEY); CREATE TABLE b(id int PRIMARY KEY);
                   INSERT INTO a VALUES (1); INSERT INTO b VALUES (2);";

#[test]
fn odd_names_are_quoted_everywhere() {
    let mut rig = Rig::new(
        r#"CREATE SCHEMA "Shop.EU"; CREATE TABLE "Shop.EU"."Line-Item"("K""ey" int PRIMARY KEY, "a b'\" text);
           INSERT INTO "Shop.EU"."Line-Item" VALUES (1, 'x');
           CREATE PUBLICATION "My""Pub',\" FOR TABLE "Shop.EU"."Line-Item""#,
        &["Shop.EU.Line-Item"],
    );
    let slot = format!("7up_{}", rig.name);
    rig.opt(&format!("source.slot={slot}"));
    rig.runtime.write(
        "pipeline.toml",
        "[source]\npublication = '''My\"Pub',\\'''\n",
    );
    assert_eq!(rig.catch_up(), [r#"READ {"K\"ey":1,"a b'\\":"x"}"#]);
    assert_eq!(
        rig.after(r#"DELETE FROM "Shop.EU"."Line-Item""#),
        [r#"DELETE {} was {"K\"ey":1}"#]
    );
    assert!(rig.leftovers().contains(&slot));
}

#[test]
fn a_table_whose_name_makes_no_topic_is_refused_before_anything_is_made() {
    let rig = Rig::new(
        r#"CREATE TABLE "Line ""Item"""(id int PRIMARY KEY)"#,
        &["public.*"],
    );
    assert!(!rig.run(&[]).expect_log("topic").status.success());
    assert_eq!(rig.leftovers(), NOTHING);
}

#[test]
fn the_publication_follows_the_list_of_tables() {
    let mut rig = Rig::new(TWO, &["a"]);
    let published = |rig: &Rig| {
        rig.db.value(
            "SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables",
        )
    };
    assert_eq!(rig.catch_up(), [r#"READ {"id":1}"#]);
    rig.tables.push("b".into());
    assert_eq!(
        rig.after("INSERT INTO a VALUES (3)"),
        [r#"INSERT {"id":3}"#, r#"READ {"id":2}"#]
    );
    assert_eq!(published(&rig), "a b");
    rig.tables.remove(0);
    assert_eq!(
        rig.after("INSERT INTO a VALUES (4); INSERT INTO b VALUES (5)"),
        [r#"INSERT {"id":5}"#]
    );
    assert_eq!(published(&rig), "b");
    rig.tables.push("a".into());
    assert_eq!(
        rig.catch_up(),
        [r#"READ {"id":1}"#, r#"READ {"id":3}"#, r#"READ {"id":4}"#]
    );
}

#[test]
fn someone_elses_publication_is_checked_and_never_changed() {
    let mut rig = Rig::new(TWO, &["a", "b"]);
    rig.opt("source.publication=theirs")
        .refuses(&["publication theirs does not exist", "CREATE PUBLICATION"]);
    rig.db
        .execute("CREATE PUBLICATION theirs FOR TABLE a WITH (publish = 'insert')");
    rig.refuses(&[
        r#"ALTER PUBLICATION "theirs" ADD TABLE ONLY "public"."b";"#,
        "leaves out inserts, updates or deletes",
    ]);
    rig.db.execute(
        "ALTER PUBLICATION theirs ADD TABLE b; \
         ALTER PUBLICATION theirs SET (publish = 'insert, update, delete')",
    );
    rig.opt("source.snapshot_readers=1").tables.clear();
    assert_eq!(rig.catch_up(), [r#"READ {"id":1}"#, r#"READ {"id":2}"#]);
    rig.tables.push("b".into());
    assert_eq!(
        rig.after("DELETE FROM a; DELETE FROM b"),
        [r#"DELETE {} was {"id":2}"#]
    );
    rig.command("remove", &[]).expect_success();
    assert_eq!(rig.leftovers(), ["theirs"]);
    assert_eq!(
        rig.db.value("SELECT count(*) FROM pg_publication_tables"),
        "2"
    );
}

#[test]
fn under_all_tables_a_new_table_misses_no_change_even_without_a_snapshot() {
    let mut rig = Rig::new(
        &format!("{TWO} CREATE PUBLICATION everything FOR ALL TABLES"),
        &["public.*"],
    );
    let mut process = rig
        .opt("source.publication=everything")
        .opt("source.snapshot_mode=never")
        .follow();
    rig.db.execute(
        "INSERT INTO a VALUES (3); CREATE TABLE c(id int PRIMARY KEY); INSERT INTO c VALUES (4)",
    );
    process.wait_for_output("public.c");
    assert_eq!(
        briefs(&process.terminate().stdout),
        [r#"INSERT {"id":3}"#, r#"INSERT {"id":4}"#]
    );
}

#[test]
fn a_row_filter_and_a_column_list_hold_for_the_snapshot_too() {
    // PostgreSQL 14 has neither, and publishes everything.
    let (narrowing, expected) = match Postgres::major_version() {
        14 => (
            "",
            [
                r#"READ {"id":1,"hot":true,"why":"x"}"#,
                r#"READ {"id":11,"hot":true,"why":"x"}"#,
            ]
            .as_slice(),
        ),
        _ => (
            "(id, hot) WHERE (id > 10)",
            [r#"READ {"id":11,"hot":true}"#].as_slice(),
        ),
    };
    let fill = "INSERT INTO lead VALUES (1, true, 'x'), (11, true, 'x')";
    let schema = format!("CREATE TABLE lead(id int PRIMARY KEY, hot bool, why text); {fill}");
    let mut rig = Rig::new(
        &format!("{schema}; CREATE PUBLICATION theirs FOR TABLE lead {narrowing}"),
        &[],
    );
    assert_eq!(rig.opt("source.publication=theirs").catch_up(), expected);
    let changes = rig.after(&format!("DELETE FROM lead; {fill}"));
    let inserted: Vec<_> = changes[expected.len()..]
        .iter()
        .map(|brief| brief.replace("INSERT", "READ"))
        .collect();
    assert_eq!(inserted, expected);
}

#[test]
fn a_table_that_was_out_of_the_publication_for_a_while_stops_the_pipeline() {
    let rig = Rig::new(TWO, &["a"]);
    rig.catch_up();
    let name = rig.slot();
    rig.db.execute(&format!(
        "ALTER PUBLICATION {name} DROP TABLE a; INSERT INTO a VALUES (3); \
         ALTER PUBLICATION {name} ADD TABLE a"
    ));
    rig.refuses(&[
        "public.a was taken out of publication",
        "--resnapshot public.a",
    ]);
    rig.run(&["--resnapshot", "public.a"])
        .expect_success()
        .expect_log("public.a needs repair: it was out of the publication");
}

#[test]
fn a_publication_that_may_have_left_changes_out_for_a_while_is_reported() {
    let mut rig = Rig::new(
        &format!("{TWO} CREATE PUBLICATION theirs FOR TABLE a"),
        &["a"],
    );
    rig.opt("source.publication=theirs").catch_up();
    rig.db.execute("ALTER PUBLICATION theirs ADD TABLE b");
    assert!(!rig.run(&[]).stderr.contains("needs repair"));
    rig.db.execute(
        "ALTER PUBLICATION theirs SET (publish = 'insert'); DELETE FROM a;
         ALTER PUBLICATION theirs SET (publish = 'insert, update, delete, truncate')",
    );
    rig.run(&[])
        .expect_success()
        .expect_log("public.a needs repair");
}

#[test]
fn a_dropped_publication_stops_the_pipeline_and_is_not_made_again() {
    let rig = Rig::new(TWO, &["a"]);
    let process = rig.follow();
    rig.db.execute(&format!("DROP PUBLICATION {}", rig.slot()));
    process.wait().expect_code(1).expect_log("was dropped");
    rig.refuses(&["was dropped", "runtime remove"]);
    rig.command("remove", &[]).expect_success();
    assert_eq!(rig.leftovers(), NOTHING);
    assert_eq!(rig.catch_up(), [r#"READ {"id":1}"#]);
}
