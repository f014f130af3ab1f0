//! Only what commits is published, and what cannot be captured is never passed over unasked.

use weir_tests::{Flavor, Mysql};

use super::rig::{FLAVORS, NOTHING, NUMBERS, Rig, briefs, own_servers};

const PURSE: &str = "CREATE TABLE purse(id int PRIMARY KEY);";

fn inserts<const N: usize>(ids: [u32; N]) -> [String; N] {
    ids.map(|id| format!(r#"INSERT {{"id":{id}}}"#))
}

fn prepare(name: &str, id: u32) -> String {
    format!("XA START {name}; INSERT INTO purse VALUES ({id}); XA END {name}; XA PREPARE {name};")
}

#[test]
fn rows_that_a_rollback_undid_are_not_published_although_they_were_logged() {
    for rig in Rig::each(
        &format!("{PURSE} CREATE TABLE scratch(id int) ENGINE = MyISAM"),
        &["purse"],
    ) {
        rig.catch_up();
        // A write that cannot be undone makes the server keep what was rolled back in its log.
        let taint = if rig.is_mariadb() {
            "INSERT INTO scratch VALUES (0);"
        } else {
            ""
        };
        let temporary = "CREATE TEMPORARY TABLE brief(i int); DROP TEMPORARY TABLE brief;";
        let changes = rig.after(&format!(
            "BEGIN; INSERT INTO purse VALUES (1); SAVEPOINT s; INSERT INTO purse VALUES (2); \
             {taint} {temporary}
             SAVEPOINT `in ner`; INSERT INTO purse VALUES (3); ROLLBACK TO `in ner`; \
                 INSERT INTO purse VALUES (4); ROLLBACK TO S;
             INSERT INTO purse VALUES (5); SAVEPOINT s; INSERT INTO purse VALUES (6); \
                 ROLLBACK TO s; COMMIT;
             BEGIN; INSERT INTO purse VALUES (7); {temporary} ROLLBACK;
             BEGIN; SAVEPOINT early; INSERT INTO purse VALUES (8); {taint} ROLLBACK TO early; \
                 INSERT INTO purse VALUES (9); COMMIT"
        ));
        assert_eq!(changes, inserts([1, 5, 9]));
    }
}

#[test]
fn xa_rows_are_published_once_when_they_commit_across_restarts_and_rotations() {
    for server in own_servers() {
        let rig = Rig::at(&server, PURSE, &["purse"]);
        let mut early = rig.db.connect();
        early.execute(&prepare("'early'", 100));
        // Without GTIDs, a snapshot would wait for this transaction.
        rig.run(&["--opt", "source.snapshot_mode=never"])
            .expect_success();
        early.execute("XA COMMIT 'early'");
        rig.refuses(&["prepared before the pipeline began"]);
        assert_eq!(rig.read_again("purse"), [r#"READ {"id":100}"#]);

        let mut kept = rig.db.connect();
        let mut undone = rig.db.connect();
        kept.execute(&prepare("'p q', 'branch', 7", 1));
        undone.execute(&prepare("'p q'", 2));
        let one_phase =
            "XA START 'q'; INSERT INTO purse VALUES (4); XA END 'q'; XA COMMIT 'q' ONE PHASE";
        assert_eq!(
            rig.after(&format!("INSERT INTO purse VALUES (3); {one_phase}")),
            inserts([3, 4])
        );
        undone.execute("XA ROLLBACK 'p q'");
        assert_eq!(
            rig.after("FLUSH BINARY LOGS; INSERT INTO purse VALUES (5)"),
            inserts([5])
        );
        assert_eq!(rig.catch_up(), NOTHING);
        kept.execute("XA COMMIT 'p q', 'branch', 7");
        assert_eq!(rig.after("INSERT INTO purse VALUES (6)"), inserts([1, 6]));
        assert!(
            !rig.checkpoint().contains(r#""rewind":{"#),
            "{}",
            rig.checkpoint()
        );
        assert_eq!(rig.catch_up(), NOTHING);
    }
}

#[test]
fn a_stop_inside_a_transaction_resumes_at_that_very_row() {
    let schema = format!("{PURSE} {NUMBERS}");
    for (flavor, setting) in [
        (Flavor::Mysql, ""),
        (Flavor::Mariadb, ""),
        (Flavor::Mysql, "SET binlog_transaction_compression = ON;"),
    ] {
        let mut rig = Rig::shared(flavor, &schema, &["purse"]);
        rig.catch_up();
        rig.db.execute(&format!(
            "{setting} INSERT INTO numbers VALUES (0);
             BEGIN; INSERT INTO purse SELECT n FROM numbers WHERE n > 0; \
                 UPDATE purse SET id = 0 WHERE id = 1;
             INSERT INTO purse VALUES (1); COMMIT"
        ));
        assert_eq!(briefs(&rig.refuses(&["on_key_change"]).stdout).len(), 1000);
        assert_eq!(rig.refuses(&["on_key_change"]).stdout, "");
        let rest = rig.opt("errors.on_key_change=split").catch_up();
        assert_eq!(
            rest,
            [
                r#"DELETE {"id":1} was {"id":1}"#,
                r#"INSERT {"id":0}"#,
                r#"INSERT {"id":1}"#
            ]
        );
    }
}

#[test]
fn a_change_that_is_logged_as_sql_stops_the_run_until_it_is_made_up_for() {
    for flavor in FLAVORS {
        let server = Mysql::builder(flavor)
            .setting("log_bin_trust_function_creators", "ON")
            .start();
        let schema = format!(
            "{PURSE} CREATE TABLE other(id int);
             DELIMITER //\nCREATE FUNCTION pay() RETURNS int BEGIN INSERT INTO purse VALUES (9); \
                 RETURN 1; END //\nDELIMITER ;"
        );
        let rig = Rig::at(&server, &schema.replace("             ", ""), &["purse"]);
        rig.catch_up();
        let as_sql = |sql: &str| {
            rig.db
                .execute(&format!("SET binlog_format = STATEMENT; {sql}"))
        };

        as_sql("INSERT INTO other VALUES (1)");
        rig.run(&[])
            .expect_success()
            .expect_log("changes of other tables are logged as SQL");

        rig.db.execute("INSERT INTO purse VALUES (1)");
        as_sql("/* job */ UPDATE purse SET id = id + 1");
        rig.db.execute("INSERT INTO purse VALUES (3)");
        let phrases = [&rig.full_name("purse"), "binlog_format"];
        assert_eq!(briefs(&rig.refuses(&phrases).stdout), inserts([1]));
        assert_eq!(rig.pass_over(&rig.refuses(&phrases)), inserts([3]));

        let file = rig.runtime.write("ids", "7\n");
        for sql in [
            &format!(
                "SET GLOBAL local_infile = ON; LOAD DATA LOCAL INFILE '{}' INTO TABLE purse",
                file.display()
            ),
            "SELECT pay()",
        ] {
            as_sql(sql);
            rig.refuses(&["logged as SQL", "--resnapshot"]);
            assert_eq!(
                rig.read_again("purse").len().to_string(),
                rig.db.value("SELECT COUNT(*) FROM purse")
            );
        }
        assert_eq!(rig.catch_up(), NOTHING);
    }
}

#[test]
fn statements_that_change_no_row_are_passed() {
    for rig in Rig::each(PURSE, &["purse"]) {
        rig.catch_up();
        let changes = rig.after(&format!(
            "ANALYZE TABLE purse; OPTIMIZE TABLE purse; CREATE INDEX twice ON purse(id); \
             CREATE VIEW seen AS SELECT * FROM purse;
             CREATE PROCEDURE wipe() DELETE FROM purse; CREATE USER {0}; GRANT SELECT, DELETE \
                 ON purse TO {0}; DROP USER {0};
             ALTER TABLE purse COMMENT 'rename to x, drop partition p'; FLUSH PRIVILEGES;
             CREATE TEMPORARY TABLE purse(id int); INSERT INTO purse VALUES (5); TRUNCATE purse; \
                 DROP TABLE purse;
             CREATE TABLE copy(id int PRIMARY KEY) SELECT 2 AS id; TRUNCATE copy; DROP TABLE copy; \
                 INSERT INTO purse VALUES (1)",
            rig.name
        ));
        assert_eq!(changes, inserts([1]));
    }
}
