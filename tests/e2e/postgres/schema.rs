//! Tables that change, come and go.

use super::rig::{NOTHING, Rig, briefs};

#[test]
fn each_change_has_the_columns_that_its_table_had_at_the_time() {
    let statements = [
        "INSERT INTO item VALUES (1, '7')",
        "ALTER TABLE item ADD extra bool; INSERT INTO item VALUES (2, '7', true)",
        "ALTER TABLE item ALTER v TYPE int USING v::int; INSERT INTO item VALUES (3, 7, true)",
        "ALTER TABLE item DROP v; ALTER TABLE item RENAME extra TO flag; \
         INSERT INTO item VALUES (4, false)",
        "CREATE DOMAIN qty AS int; ALTER TABLE item ADD q qty; \
         INSERT INTO item VALUES (5, NULL, 1)",
        "DROP DOMAIN qty CASCADE; INSERT INTO item VALUES (6)",
    ];
    let expected = [
        r#"INSERT {"id":1,"v":"7"}"#,
        r#"INSERT {"id":2,"v":"7","extra":true}"#,
        r#"INSERT {"id":3,"v":7,"extra":true}"#,
        r#"INSERT {"id":4,"flag":false}"#,
        r#"INSERT {"id":5,"flag":null,"q":1}"#,
        r#"INSERT {"id":6,"flag":null}"#,
    ];
    let new = || Rig::new("CREATE TABLE item(id int PRIMARY KEY, v text)", &["item"]);
    let live = new();
    let stopped = new();
    let mut process = live.follow();
    stopped.catch_up();
    for (id, statement) in (1..).zip(statements) {
        stopped.db.execute(statement);
        live.db.execute(statement);
        process.wait_for_output(&format!(r#"{{"id":{id}}}"#));
    }
    assert_eq!(
        briefs(&process.terminate().expect_success().stdout),
        expected
    );
    assert_eq!(stopped.catch_up(), expected);
}

#[test]
fn a_new_enum_label_needs_no_announcement() {
    let rig = Rig::new(
        "CREATE TYPE hue AS ENUM ('red'); CREATE TABLE paint(id int PRIMARY KEY, hues hue[])",
        &["paint"],
    );
    let mut process = rig.follow();
    rig.db
        .execute("INSERT INTO paint VALUES (1, '{red}'); ALTER TYPE hue ADD VALUE 'tan'");
    rig.db.execute("INSERT INTO paint VALUES (2, '{red,tan}')");
    process.wait_for_output(r#"{"id":2,"hues":["red","tan"]}"#);
}

#[test]
fn steps_bind_again_so_that_a_new_column_is_masked_from_its_first_value() {
    let mut rig = Rig::new(
        "CREATE TABLE person(id int PRIMARY KEY, email text)",
        &["person"],
    );
    rig.flags
        .extend(["--transform", "mask", "--set", "columns=*email"].map(String::from));
    let mut process = rig.follow();
    rig.db.execute(
        "ALTER TABLE person ADD work_email text; \
        INSERT INTO person VALUES (1, 'ann@a.org', 'ann@b.org')",
    );
    let line = process.wait_for_output("work_email");
    assert!(!line.contains("ann@"), "{line}");
}

#[test]
fn a_key_column_that_was_renamed_since_is_still_the_key() {
    for identity in ["DEFAULT", "FULL"] {
        let rig = Rig::new(
            &format!(
                "CREATE TABLE t(a int, v int, b int, PRIMARY KEY (b, a)); \
                 ALTER TABLE t REPLICA IDENTITY {identity}"
            ),
            &["t"],
        );
        rig.catch_up();
        rig.db
            .execute("INSERT INTO t VALUES (1, 0, 2); ALTER TABLE t RENAME b TO c; DELETE FROM t");
        let keys: Vec<_> = rig.events().into_iter().map(|event| event.key).collect();
        assert_eq!(keys, [r#"{"b":2,"a":1}"#, r#"{"c":2,"a":1}"#]);
    }
}

#[test]
fn a_new_table_that_matches_joins_with_its_rows_and_an_unusable_one_only_warns() {
    let rig = Rig::new(
        "CREATE TABLE log_a(id int PRIMARY KEY); CREATE TABLE other(id int)",
        &["public.log_*"],
    );
    let mut process = rig.follow();
    rig.db.execute(
        "CREATE TABLE log_b(id int PRIMARY KEY); INSERT INTO log_b VALUES (1); \
         CREATE TABLE log_keyless(id int);
         INSERT INTO log_a VALUES (0)",
    );
    process.wait_for_output("READ");
    process.wait_for_log("public.log_keyless has no primary key");
    rig.db
        .execute("INSERT INTO log_b VALUES (2); DROP TABLE log_b");
    process.wait_for_log("public.log_b is no longer captured");
    let output = process.terminate().expect_success().stdout;
    assert_eq!(
        briefs(&output),
        [
            r#"INSERT {"id":0}"#,
            r#"READ {"id":1}"#,
            r#"INSERT {"id":2}"#
        ]
    );
}

#[test]
fn a_table_that_is_dropped_and_made_again_is_read_after_the_last_change_of_the_old_one() {
    let rig = Rig::new("CREATE TABLE bolt(id int PRIMARY KEY)", &["public.bolt"]);
    let mut process = rig.follow();
    rig.db.execute(
        "INSERT INTO bolt VALUES (1); DROP TABLE bolt; CREATE TABLE bolt(id int PRIMARY KEY); \
         INSERT INTO bolt VALUES (4)",
    );
    process.wait_for_output("READ");
    process.wait_for_log("public.bolt needs repair: another table has taken its name");
    assert_eq!(
        briefs(&process.terminate().expect_success().stdout),
        [r#"INSERT {"id":1}"#, r#"READ {"id":4}"#]
    );
    assert_eq!(
        rig.after("INSERT INTO bolt VALUES (5)"),
        [r#"INSERT {"id":5}"#]
    );
}

#[test]
fn a_locked_table_holds_up_no_other() {
    let rig = Rig::new(
        "CREATE TABLE busy(id int PRIMARY KEY); CREATE TABLE calm(id int PRIMARY KEY)",
        &["public.*"],
    );
    rig.catch_up();
    let mut migration = rig.db.connect();
    migration.batch_execute("BEGIN; LOCK TABLE busy").unwrap();
    assert_eq!(
        rig.after("INSERT INTO calm VALUES (1)"),
        [r#"INSERT {"id":1}"#]
    );
}

#[test]
fn unlisted_columns_never_enter() {
    let rig = Rig::new(
        "CREATE TABLE person(secret text, id int PRIMARY KEY, name text); \
         ALTER TABLE person REPLICA IDENTITY FULL;
         CREATE TABLE unlisted(n int); INSERT INTO person VALUES ('s', 1, 'a')",
        &["public.*"],
    );
    rig.runtime.write(
        "pipeline.toml",
        "[source.columns]\n\"public.person\" = [\"id\", \"name\"]\n",
    );
    assert_eq!(rig.catch_up(), [r#"READ {"id":1,"name":"a"}"#]);
    assert_eq!(
        rig.after(
            "ALTER TABLE person ADD newer int DEFAULT 1; UPDATE person SET name = 'b'; \
             UPDATE unlisted SET n = 1"
        ),
        [r#"UPDATE {"id":1,"name":"b"} was {"id":1,"name":"a"}"#]
    );
    assert_eq!(rig.catch_up(), NOTHING);
}
