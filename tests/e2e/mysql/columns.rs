//! Migrations of single columns: which change what was published, and which do not.

use weir_tests::Flavor;

use super::rig::Rig;

#[test]
fn mariadbs_own_types_outlast_the_names_of_their_columns_and_table() {
    const UUID: &str = "123e4567-e89b-12d3-a456-426655440000";
    let schema = "CREATE TABLE j(id uuid PRIMARY KEY, ref uuid, host inet6, doc json)";
    let rig = Rig::shared(Flavor::Mariadb, schema, &["j*"]);
    rig.catch_up();
    let insert =
        |table: &str| format!("INSERT INTO {table} VALUES (UUID(), '{UUID}', '::1', '[1]');");
    rig.db.execute(&format!(
        "{} ALTER TABLE j RENAME COLUMN ref TO ref2, RENAME COLUMN doc TO doc2;
         {} RENAME TABLE j TO j2; {} RENAME TABLE j2 TO j3",
        insert("j"),
        insert("j"),
        insert("j2"),
    ));
    let output = rig.run(&[]).expect_success().stdout;
    let inserts = output.matches(r#""operation":"INSERT""#).count();
    assert_eq!(inserts, 3, "{output}");
    for line in output.lines() {
        for value in [UUID, r#""::1""#, ":[1]"] {
            assert!(line.contains(value) && !line.contains("=="), "{line}");
        }
    }
}

#[test]
fn a_name_that_passes_to_another_column_is_reported() {
    let schema = "CREATE TABLE t(id int PRIMARY KEY, a int, b int, c int, d int);
        INSERT INTO t VALUES (1, 2, 3, 4, 5)";
    for rig in Rig::each(schema, &["t"]) {
        rig.catch_up();
        for (first, second) in [
            ("COMMENT ''", "RENAME COLUMN a TO b, RENAME COLUMN b TO a"),
            ("COMMENT ''", "DROP a, ADD a text"),
            ("DROP c", "RENAME COLUMN d TO c"),
        ] {
            rig.db.execute(&format!("ALTER TABLE t {first}"));
            assert!(!rig.run(&[]).stderr.contains("needs repair"), "{first}");
            rig.db.execute(&format!("ALTER TABLE t {second}"));
            rig.run(&[]).expect_success().expect_log("needs repair");
            rig.read_again("t");
        }
        assert!(!rig.run(&[]).stderr.contains("needs repair"));
    }
}

#[test]
fn wider_types_and_columns_that_stay_out_need_no_repair() {
    let schema = "CREATE TABLE t(id int AUTO_INCREMENT PRIMARY KEY, price decimal(8,2),
        seen datetime, secret text); INSERT INTO t(price) VALUES (1)";
    for rig in Rig::each(schema, &["t"]) {
        let table = rig.full_name("t");
        rig.configure(&format!(
            "[source.columns]\n\"{table}\" = [\"id\", \"price\", \"seen\"]"
        ));
        rig.catch_up();
        let mut running = rig.follow();
        if rig.is_mariadb() {
            rig.db
                .execute("ALTER TABLE t ADD COLUMN IF NOT EXISTS price int DEFAULT 1");
        }
        rig.db.execute(
            "ALTER TABLE t MODIFY id bigint NOT NULL AUTO_INCREMENT;
             ALTER TABLE t MODIFY id bigint NOT NULL AUTO_INCREMENT COMMENT 'key';
             ALTER TABLE t MODIFY price decimal(12,2), MODIFY seen datetime(6);
             ALTER TABLE t MODIFY secret char(1), ADD other int DEFAULT 1;
             INSERT INTO t(price) VALUES (2)",
        );
        running.wait_for_output("INSERT");
        running.terminate().expect_success();
        let log = rig.run(&[]).expect_success().stderr;
        assert!(!log.contains("needs repair"), "{log}");
    }
}

#[test]
fn a_table_that_is_altered_and_then_dropped_needs_no_repair() {
    let schema = "CREATE TABLE t(id int PRIMARY KEY); CREATE TABLE tally LIKE t";
    for rig in Rig::each(schema, &["t*"]) {
        rig.catch_up();
        rig.db
            .execute("ALTER TABLE t ADD a int DEFAULT 1; CREATE TABLE tub LIKE t; DROP TABLE t");
        let log = rig.run(&[]).expect_success().stderr;
        assert!(!log.contains("needs repair"), "{log}");
    }
}
