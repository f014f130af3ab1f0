//! Which tables are captured, and what identifies their rows.

use super::rig::{NOTHING, Rig, briefs, events};

const PLAIN: &str = "CREATE TABLE plain(id int PRIMARY KEY); INSERT INTO plain VALUES (1);";

fn published(rig: &Rig) -> String {
    rig.db
        .value("SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables")
}

#[test]
fn an_excluded_table_is_neither_checked_nor_published_and_nor_are_its_partitions() {
    let rig = Rig::new(
        r#"CREATE TABLE "Log_1"(id int PRIMARY KEY, "Note" text, secret text);
           INSERT INTO "Log_1" VALUES (1, 'a', 'b'); CREATE TABLE log_1_copy(id int PRIMARY KEY);
           CREATE TABLE log_2(n int); CREATE TABLE log_3(n int) PARTITION BY LIST (n);
           CREATE TABLE log_4 PARTITION OF log_3 DEFAULT"#,
        &[r"/public\.log_\d+/i"],
    );
    let file = r#"
        [source]
        exclude = ["log_2", "*_3", "public.lgo_4"]
        [source.columns]
        '/.*\.LOG.*/i' = ["/id|note/i"]"#;
    rig.runtime.write("pipeline.toml", file);
    let finished = rig
        .run(&[])
        .expect_success()
        .expect_log("public.lgo_4, which matches no table");
    assert_eq!(briefs(&finished.stdout), [r#"READ {"id":1,"Note":"a"}"#]);
    assert_eq!(published(&rig), "Log_1");
}

#[test]
fn an_unusable_table_is_dealt_with_as_on_unusable_says_and_a_warning_stays_one() {
    let unusable = r#"CREATE TABLE "sale copy"(id int PRIMARY KEY); INSERT INTO "sale copy" VALUES (5);
                      CREATE TABLE jot(n int); INSERT INTO jot VALUES (2)"#;
    let mut rig = Rig::new(PLAIN, &["public.*"]);
    let mut process = rig.follow();
    rig.db.execute(unusable);
    process.wait_for_log("table public.sale copy is not captured");
    process.wait_for_log("table public.jot is not captured");
    process.terminate().expect_success();
    assert_eq!(
        rig.after("UPDATE jot SET n = 3; INSERT INTO plain VALUES (2)"),
        [r#"INSERT {"id":2}"#]
    );
    rig.command("check", &[]).expect_success();
    rig.run(&["--opt", "source.on_unusable=stop"])
        .expect_code(1)
        .expect_log("on_unusable = \"skip\"");
    assert_eq!(
        rig.after("ALTER TABLE jot ADD PRIMARY KEY (n)"),
        [r#"READ {"n":3}"#]
    );

    // A first start is refused, unless it is told to skip.
    rig.name += "b";
    assert!(!rig.run(&[]).expect_log("sale copy").status.success());
    assert_eq!(rig.opt("source.on_unusable=skip").catch_up().len(), 3);

    rig.flags.clear();
    rig.opt("source.on_unusable=stop")
        .opt("source.exclude=sale copy");
    let process = rig.follow();
    rig.db.execute("CREATE TABLE scrap(n int)");
    process
        .wait()
        .expect_code(1)
        .expect_log("scrap has no primary key");
}

#[test]
fn the_refusal_of_a_keyless_table_offers_a_key_that_works_to_the_letter() {
    for nullability in ["NOT NULL", ""] {
        let rig = Rig::new(
            &format!(
                "CREATE TABLE link(a int {nullability}, b int {nullability}, note text);
                 CREATE UNIQUE INDEX ON link(b, a); INSERT INTO link VALUES (1, 2, 'x')"
            ),
            &["link"],
        );
        let refusal = rig.refuses(&["public.link has no primary key"]).stderr;
        let offer = &refusal[refusal.find("[[table]]").unwrap()..refusal.find("  or run").unwrap()];
        rig.runtime.write("pipeline.toml", offer);
        rig.refuses(&["does not cover the `key`"]);
        assert_eq!(rig.leftovers(), NOTHING);
        let statement = refusal.split_once("help: run ").unwrap().1;
        rig.db.execute(statement.split_once(';').unwrap().0);

        let mut all = rig.events();
        rig.db
            .execute("INSERT INTO link VALUES (3, 4, 'y'); UPDATE link SET note = 'z'");
        if nullability.is_empty() {
            rig.db.execute("INSERT INTO link VALUES (NULL, 9, 'n')");
        }
        rig.db.execute("DELETE FROM link WHERE a = 3");
        all.extend(events(
            &rig.run(&["--resnapshot", "link"]).expect_success().stdout,
        ));
        assert_eq!(all[0].key, r#"{"b":2,"a":1}"#);
        rig.assert_mirrored("public.link", &all);
    }
}

#[test]
fn an_append_only_table_has_no_key_and_its_updates_neither_fail_nor_pass_unnoticed() {
    let view = "CREATE TABLE view(n int); INSERT INTO view VALUES (1), (1);";
    let rule = "[[table]]\nmatch = \"public.v*\"\nappend_only = true\n";
    // The second publication is made with the slot, or long after it.
    for is_there_at_first in [true, false] {
        let rig = Rig::new(PLAIN, &["public.*"]);
        if !is_there_at_first {
            rig.catch_up();
        }
        rig.db.execute(view);
        rig.runtime.write("pipeline.toml", rule);
        let mut all = rig.events();
        rig.db
            .execute("INSERT INTO view VALUES (2); INSERT INTO plain VALUES (2)");
        all.extend(rig.events());
        all.retain(|event| event.table == "public.view");
        let seen: Vec<_> = all
            .iter()
            .map(|event| (&*event.key, &*event.data))
            .collect();
        let one = ("null", r#"{"n":1}"#);
        assert_eq!(seen, [one, one, ("null", r#"{"n":2}"#)]);

        let mut process = rig.follow();
        rig.db.execute("UPDATE view SET n = 3; DELETE FROM view");
        process.wait_for_log("table public.view needs repair: it is append_only");
        process.terminate().expect_success();

        rig.after("ALTER TABLE view ADD PRIMARY KEY (n); INSERT INTO view VALUES (4)");
        assert_eq!(rig.after("DELETE FROM view"), [r#"DELETE {} was {"n":4}"#]);
        rig.command("remove", &[]).expect_success();
        assert_eq!(rig.leftovers(), NOTHING);
    }
}

#[test]
fn a_table_that_loses_its_key_leaves_the_publication_so_that_its_updates_work_again() {
    for tables in [&["public.*"][..], &["plain", "other"]] {
        let rig = Rig::new(
            &format!("{PLAIN} CREATE TABLE other(id int PRIMARY KEY)"),
            tables,
        );
        let mut process = rig.follow();
        rig.db
            .execute("ALTER TABLE plain DROP CONSTRAINT plain_pkey");
        process.wait_for_log("public.plain has no primary key");
        weir_tests::wait_until("the table to be withdrawn", || published(&rig) == "other");
        rig.db.execute("UPDATE plain SET id = 2");
        if tables.len() > 1 {
            process.wait().expect_code(1);
            continue;
        }
        process.wait_for_log("public.plain is no longer captured");
        rig.db.execute("ALTER TABLE plain ADD PRIMARY KEY (id)");
        process.wait_for_output(r#"{"id":2}"#);
        process.wait_for_log("table public.plain needs repair");
    }
}

#[test]
fn a_refused_start_says_that_the_applications_writes_fail() {
    let rig = Rig::new(PLAIN, &["plain"]);
    rig.catch_up();
    rig.db
        .execute("ALTER TABLE plain DROP CONSTRAINT plain_pkey");
    rig.refuses(&[
        "updates and deletes of public.plain fail",
        "DROP TABLE ONLY public.plain;",
    ]);
}

#[test]
fn rows_that_are_kept_in_other_tables_are_pointed_out() {
    let mut rig = Rig::new(
        "CREATE TABLE pet(id int PRIMARY KEY); CREATE TABLE cat(PRIMARY KEY (id)) INHERITS (pet);
         CREATE TABLE metric(id int PRIMARY KEY); CREATE SCHEMA _timescaledb_internal;
         CREATE TABLE _timescaledb_internal._hyper_1_1_chunk() INHERITS (metric);
         SET allow_system_table_mods = on;
         CREATE TABLE pg_catalog.pg_dist_partition AS SELECT 'cat'::regclass AS logicalrelid",
        &["pet"],
    );
    let findings = |rig: &Rig| rig.command("check", &[]).stdout;
    assert!(findings(&rig).contains("not captured: public.cat"));
    rig.tables.push("cat".into());
    let both = findings(&rig);
    assert!(!both.contains("inherit") && both.contains("Citus keeps the rows of public.cat"));
    rig.tables.push("metric".into());
    rig.refuses(&["_timescaledb_internal._hyper_1_1_chunk"]);
}
