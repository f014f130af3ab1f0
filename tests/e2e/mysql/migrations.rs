//! Tables that come, go and change with no row events.

use weir_tests::Flavor;

use super::rig::{NOTHING, Rig, events};

const SHELF: &str = "CREATE TABLE shelf(id int PRIMARY KEY, a varchar(9));
    INSERT INTO shelf VALUES (1, 'x'), (2, 'x');";

/// Returns each event as `OPERATION table key`, without the table's database.
fn outline(output: &str) -> Vec<String> {
    let line = |event: super::rig::Event| {
        let (_, table) = event.table.split_once('.').unwrap();
        format!("{} {table} {}", event.operation, event.key)
    };
    events(output).into_iter().map(line).collect()
}

#[test]
fn each_change_of_one_downtime_has_the_name_that_its_table_had_then() {
    for mode in ["initial", "never"] {
        for mut rig in Rig::each(SHELF, &["s*"]) {
            rig.opt(&format!("source.snapshot_mode={mode}")).catch_up();
            rig.db.execute(
                "INSERT INTO shelf VALUES (3, ''); RENAME TABLE shelf TO stand;
                 INSERT INTO stand VALUES (4, ''); RENAME TABLE stand TO stool;
                 INSERT INTO stool VALUES (5, '');
                 CREATE TABLE scrap(id int PRIMARY KEY) SELECT 6 AS id; DROP TABLE scrap;
                 CREATE TABLE seat LIKE stool; INSERT INTO seat VALUES (7, '')",
            );
            let finished = rig.run(&[]).expect_success();
            let mut changes = outline(&finished.stdout);
            changes.retain(|change| !change.starts_with("READ"));
            let expected = [
                ("shelf", 3),
                ("stand", 4),
                ("stool", 5),
                ("scrap", 6),
                ("seat", 7),
            ];
            assert_eq!(
                changes,
                expected.map(|(table, id)| format!(r#"INSERT {table} {{"id":{id}}}"#))
            );
            rig.assert_mirrored("stool", &events(&finished.stdout));
            assert!(
                !finished.stderr.contains("needs repair"),
                "{}",
                finished.stderr
            );
            finished.expect_log("shelf is no longer captured");

            // Its old records are still in the topic.
            rig.db.execute("CREATE TABLE shelf LIKE stool");
            rig.run(&[])
                .expect_success()
                .expect_log("shelf needs repair");
        }
    }
}

#[test]
fn a_table_that_is_made_while_running_loses_nothing_without_snapshots() {
    for mut rig in Rig::each(&format!("{SHELF} CREATE TABLE seed LIKE shelf"), &["se*"]) {
        let mut running = rig.opt("source.snapshot_mode=never").follow();
        rig.db.execute(
            "CREATE TABLE seat LIKE shelf; INSERT INTO seat VALUES (7, '');
             CREATE TABLE sedan(PRIMARY KEY (id)) SELECT * FROM shelf; RENAME TABLE shelf TO settee",
        );
        running.wait_for_output(".settee");
        let all = [
            events(&running.terminate().expect_success().stdout),
            rig.events(),
        ]
        .concat();
        for table in ["seat", "sedan", "settee"] {
            rig.assert_mirrored(table, &all);
        }
    }
}

#[test]
fn a_dropped_table_gets_its_truncate_where_that_is_emitted_and_then_needs_no_repair() {
    for mut rig in Rig::each(SHELF, &["s*"]) {
        let mut all = rig.opt("errors.on_truncate=emit").events();
        rig.db.execute("DROP TABLE shelf");
        all.extend(rig.events());
        assert_eq!(all.last().unwrap().operation, "TRUNCATE");
        assert_eq!(rig.catch_up(), NOTHING);
        rig.db.execute(SHELF);
        let finished = rig.run(&[]).expect_success();
        assert!(!finished.stderr.contains("needs repair"));
        rig.assert_mirrored("shelf", &[all, events(&finished.stdout)].concat());
    }
}

#[test]
fn a_truncate_from_before_a_new_tables_snapshot_does_not_stop_the_run() {
    for rig in Rig::each(SHELF, &["s*"]) {
        rig.catch_up();
        rig.db.execute(
            "CREATE TABLE seat LIKE shelf; TRUNCATE seat; INSERT INTO seat VALUES (1, '');
             CREATE TABLE stool LIKE shelf; INSERT INTO stool VALUES (1, ''); TRUNCATE stool",
        );
        let finished = rig
            .run(&[])
            .expect_success()
            .expect_log("stool needs repair");
        assert!(!finished.stderr.contains("seat needs repair"));
        rig.assert_mirrored("seat", &events(&finished.stdout));
        rig.db.execute("TRUNCATE seat");
        rig.refuses(&["on_truncate"]);
    }
}

#[test]
fn what_changes_with_no_row_events_is_reported_until_a_snapshot_mends_it() {
    let migrations = [
        "ALTER TABLE shelf ADD b int DEFAULT 7",
        "SET sql_mode = ''; UPDATE shelf SET a = 'long'; ALTER TABLE shelf MODIFY a varchar(2)",
        "CREATE TABLE _shelf_gho LIKE shelf; ALTER TABLE _shelf_gho ADD c int DEFAULT 2;
         INSERT INTO _shelf_gho(id, a, b) SELECT * FROM shelf;
         RENAME TABLE shelf TO _shelf_del, _shelf_gho TO shelf",
    ];
    for rig in Rig::each(SHELF, &["s*"]) {
        let mut all = rig.events();
        for migration in migrations {
            rig.db.execute(migration);
            all.extend(events(
                &rig.run(&[])
                    .expect_success()
                    .expect_log("needs repair")
                    .stdout,
            ));
            all.extend(events(
                &rig.run(&["--resnapshot", "shelf"]).expect_success().stdout,
            ));
            rig.assert_mirrored("shelf", &all);
            assert!(!rig.run(&[]).stderr.contains("needs repair"), "{migration}");
        }
    }
}

#[test]
fn rows_that_vanish_from_a_table_of_a_pattern_are_reported_and_mended_after_a_truncate() {
    let parts = "ALTER TABLE shelf PARTITION BY RANGE (id) \
        (PARTITION p0 VALUES LESS THAN (2), PARTITION p1 VALUES LESS THAN (99));
        ALTER TABLE shelf DROP PARTITION p0";
    let swap = "CREATE TABLE other LIKE shelf; INSERT INTO other VALUES (3, '');
        RENAME TABLE shelf TO former, other TO shelf";
    for (flavor, migration) in [
        (Flavor::Mariadb, "ALTER IGNORE TABLE shelf ADD UNIQUE (a)"),
        (Flavor::Mariadb, parts),
        (Flavor::Mysql, swap),
    ] {
        let mut rig = Rig::shared(flavor, SHELF, &["s*"]);
        let mut all = rig.events();
        rig.db.execute(migration);
        all.extend(rig.events());
        rig.run(&[])
            .expect_success()
            .expect_log("shelf needs repair");
        rig.opt("errors.on_truncate=emit");
        all.extend(events(
            &rig.run(&["--resnapshot", "shelf"]).expect_success().stdout,
        ));
        rig.assert_mirrored("shelf", &all);
        assert!(!rig.run(&[]).stderr.contains("needs repair"), "{migration}");
    }
}

#[test]
fn a_migration_that_changes_no_value_is_not_reported() {
    for rig in Rig::each(SHELF, &["shelf"]) {
        let mut running = rig.follow();
        rig.db.execute(
            "ALTER TABLE shelf ADD b int, ADD KEY (a); ALTER TABLE shelf MODIFY a varchar(20);
             ALTER TABLE shelf CHANGE b c bigint DEFAULT 1, MODIFY id int NOT NULL COMMENT 'key';
             ALTER TABLE shelf CONVERT TO CHARACTER SET utf8mb4; INSERT INTO shelf(id) VALUES (3)",
        );
        running.wait_for_output("INSERT");
        running.terminate().expect_success();
        assert!(
            !rig.run(&[])
                .expect_success()
                .stderr
                .contains("needs repair")
        );
    }
}

#[test]
fn a_statement_that_only_reads_a_captured_table_is_no_change_of_it() {
    let schema = format!("{SHELF} CREATE TABLE totals(name char(1) PRIMARY KEY, n int)");
    for flavor in super::rig::FLAVORS {
        let server = weir_tests::Mysql::builder(flavor).start();
        let rig = Rig::at(&server, &schema, &["shelf"]);
        rig.catch_up();
        let sums =
            "SET binlog_format = STATEMENT; REPLACE INTO totals SELECT 'a', COUNT(*) FROM shelf;
            UPDATE totals t JOIN shelf s ON s.id = t.n SET t.n = 0";
        assert_eq!(rig.after(sums), NOTHING);
        rig.db
            .execute("SET binlog_format = STATEMENT; DELETE s FROM totals JOIN shelf s");
        rig.refuses(&["logged as SQL"]);
    }
}

#[test]
fn changes_under_a_passing_name_do_not_slip_a_mask_that_names_the_table() {
    for mut rig in Rig::each(
        "CREATE TABLE person(id int PRIMARY KEY, email text)",
        &["*"],
    ) {
        let columns = format!("columns={}:email", rig.full_name("person"));
        let mask = ["--transform", "mask", "--set", &columns];
        rig.flags.extend(mask.map(String::from));
        rig.catch_up();
        rig.db.execute(
            "RENAME TABLE person TO aside; INSERT INTO aside VALUES (1, 'ann@a.org');
             RENAME TABLE aside TO person",
        );
        let output = rig.run(&[]).expect_success().stdout;
        assert!(
            output.contains("READ") && !output.contains("ann@"),
            "{output}"
        );
    }
}
