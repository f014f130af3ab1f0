//! Large values that the log leaves out.

use weir_tests::Postgres;

use super::rig::{Rig, events};

const MEMO: &str = "
    CREATE TABLE memo(id int PRIMARY KEY, plan text NOT NULL, doc text);
    ALTER TABLE memo ALTER doc SET STORAGE EXTERNAL;
    CREATE UNIQUE INDEX planned ON memo(id, plan);
    ALTER TABLE memo REPLICA IDENTITY USING INDEX planned;
    INSERT INTO memo VALUES (1, 'paid', repeat('a', 13000));";
const RESELECT: &str = "[[table]]\nmatch = \"public.memo\"\non_absent = \"reselect\"\n";

#[test]
fn a_row_that_enters_a_filter_is_whole_or_stops_the_pipeline() {
    let filter = "[[transform]]\nuse = \"filter\"\nwhen = { not = { column = \"plan\", equals = \"paid\" } }\n";
    let rig = Rig::new(MEMO, &["memo"]);
    rig.runtime.write("pipeline.toml", filter);
    let mut all = rig.events();
    rig.db
        .execute("UPDATE memo SET plan = 'free'; UPDATE memo SET plan = 'paid'");
    let stopped = rig.refuses(&["would lack column doc", "on_absent = \"reselect\""]);
    all.extend(events(&stopped.stdout));
    rig.runtime
        .write("pipeline.toml", filter.to_owned() + RESELECT);
    all.extend(rig.events());
    let operations: Vec<_> = all.iter().map(|event| &event.operation).collect();
    assert_eq!(operations, ["READ", "DELETE", "INSERT"]);
    rig.assert_mirrored("public.memo", &all);
}

#[test]
fn rows_whose_keys_move_and_are_used_again_end_whole() {
    let mut rig = Rig::new(MEMO, &["memo"]);
    rig.runtime.write("pipeline.toml", RESELECT);
    let mut all = rig.opt("errors.on_key_change=split").events();
    let mut random = fastrand::Rng::with_seed(7);
    let mut session = rig.db.connect();
    for step in 0..300 {
        let [id, other] = [(); 2].map(|()| random.u8(..8));
        let large = format!("repeat('{step}', 5000)");
        let sql = match random.u8(..5) {
            0 => format!("INSERT INTO memo VALUES ({id}, '', {large}) ON CONFLICT DO NOTHING"),
            1 => format!("UPDATE memo SET doc = {large} WHERE id = {id}"),
            2 => format!("UPDATE memo SET plan = '{step}'"),
            3 => format!(
                "UPDATE memo SET id = {other} WHERE id = {id} AND {other} NOT IN (SELECT id FROM memo)"
            ),
            _ => format!("DELETE FROM memo WHERE id = {id} AND id % 2 = 0"),
        };
        session.batch_execute(&sql).unwrap();
        if step % 100 == 99 {
            all.extend(rig.events());
            rig.assert_mirrored("public.memo", &all);
        }
    }
}

#[test]
fn a_value_is_not_read_before_its_transaction_is_visible() {
    let server = Postgres::builder()
        .setting("synchronous_standby_names", "nobody")
        .setting("synchronous_commit", "local")
        .start();
    let rig = Rig::on(&server, MEMO, &["memo"]);
    rig.runtime.write("pipeline.toml", RESELECT);
    let mut all = rig.events();
    let mut process = rig.follow();
    let mut session = rig.db.connect();
    let writer = std::thread::spawn(move || {
        session.batch_execute(
            "SET synchronous_commit = on; UPDATE memo SET doc = repeat('b', 13000);
             UPDATE memo SET plan = 'last'",
        )
    });
    let release = "SELECT count(pg_cancel_backend(held.pid)) FROM pg_stat_activity held
                   WHERE wait_event = 'SyncRep' AND EXISTS (
                       SELECT FROM pg_stat_replication WHERE sent_lsn = pg_current_wal_flush_lsn())
                     AND clock_timestamp() > query_start + '300ms'";
    process.wait_until("the commit to be sent", || rig.db.value(release) == "1");
    writer.join().unwrap().unwrap();
    process.wait_for_output("last");
    all.extend(events(&process.terminate().expect_success().stdout));
    rig.assert_mirrored("public.memo", &all);
}

#[test]
fn a_name_that_has_come_to_mean_another_column_is_not_read() {
    let rig = Rig::new(
        &format!("{MEMO} ALTER TABLE memo ADD secret text; UPDATE memo SET secret = 'hidden'"),
        &["memo"],
    );
    let columns = "[source.columns]\n\"public.memo\" = [\"id\", \"plan\", \"doc\"]\n";
    rig.runtime
        .write("pipeline.toml", columns.to_owned() + RESELECT);
    rig.catch_up();
    rig.db.execute(
        "UPDATE memo SET plan = 'x'; ALTER TABLE memo RENAME doc TO old;
         ALTER TABLE memo RENAME secret TO doc",
    );
    let finished = rig.run(&[]).expect_success().expect_log("needs repair");
    assert_eq!(events(&finished.stdout)[0].data, r#"{"id":1,"plan":"x"}"#);
}

#[test]
fn a_later_value_is_not_judged_by_what_the_row_was_before() {
    let mask = r#"[[transform]]
        use = "mask"
        config = { columns = ["doc"] }
        when = { column = "plan", equals = "private" }
    "#;
    let their_filter = "[source]\npublication = \"theirs\"\n";
    let mut guards = vec![(mask, "ALTER TABLE memo ADD n int")];
    if Postgres::major_version() >= 15 {
        let sql = "ALTER TABLE memo ADD n int;
                   CREATE PUBLICATION theirs FOR TABLE memo WHERE (plan <> 'private')";
        guards.push((their_filter, sql));
    }
    for (guard, sql) in guards {
        let rig = Rig::new(&format!("{MEMO} {sql}"), &["memo"]);
        rig.runtime
            .write("pipeline.toml", guard.to_owned() + RESELECT);
        rig.catch_up();
        rig.db.execute("UPDATE memo SET n = 1");
        rig.db
            .execute("UPDATE memo SET plan = 'private', doc = repeat('SECRET', 2000)");
        let output = rig.run(&[]).expect_success().stdout;
        assert_eq!(events(&output).len(), 2);
        assert!(!output.contains("SECRET"));
    }
}

#[test]
fn a_table_that_may_no_longer_be_read_is_skipped_and_stops_no_other() {
    let role = weir_tests::unique_name("reader");
    let mut rig = Rig::new(
        &format!(
            "{MEMO} CREATE TABLE other(id int PRIMARY KEY); CREATE ROLE {role} LOGIN REPLICATION;
             GRANT SELECT ON memo, other TO {role}; CREATE PUBLICATION theirs FOR ALL TABLES"
        ),
        &["public.*"],
    );
    rig.url = rig.db.url_as(&role);
    rig.runtime.write("pipeline.toml", RESELECT);
    let mut process = rig.opt("source.publication=theirs").follow();
    rig.db.execute(
        "ALTER TABLE memo ENABLE ROW LEVEL SECURITY; UPDATE memo SET plan = 'x';
         INSERT INTO other VALUES (7)",
    );
    process.wait_for_output(r#"{"id":7}"#);
    process.wait_for_log("table public.memo is not captured");
    process.terminate().expect_success();
}
