//! Which tables are captured, and under which keys.

use weir_tests::Mysql;

use super::rig::{FLAVORS, NOTHING, Rig, briefs, events};

const SHELF: &str =
    "CREATE TABLE shelf(id int PRIMARY KEY, a int); INSERT INTO shelf VALUES (1, 1);";
const LINK: &str = "CREATE TABLE link(a int NOT NULL, b int NOT NULL, note int, UNIQUE (b, a));
    INSERT INTO link VALUES (1, 2, 0);";

#[test]
fn an_expression_chooses_tables_and_an_excluded_one_is_not_looked_at() {
    let schema = format!("{SHELF} CREATE TABLE Shed(n int); CREATE TABLE other LIKE shelf");
    for mut rig in Rig::each(&schema, &[]) {
        rig.tables.push(format!(r"/{}\.SH.*/i", rig.db.name()));
        rig.refuses(&["Shed has no primary key", "`exclude`"]);
        rig.configure("[source]\nexclude = [\"Shed\", \"*_old\"]");
        assert_eq!(rig.catch_up(), [r#"READ {"id":1,"a":1}"#]);
        let changes = "INSERT INTO Shed VALUES (1); TRUNCATE Shed; INSERT INTO other VALUES (1, 1);
            CREATE TABLE shelf_old LIKE shelf; INSERT INTO shelf_old VALUES (1, 1)";
        assert_eq!(rig.after(changes), NOTHING);
    }
}

#[test]
fn an_unusable_table_is_skipped_until_it_is_usable_and_is_then_read() {
    for mut rig in Rig::each(SHELF, &["s*"]) {
        let mut running = rig.opt("source.snapshot_mode=never").follow();
        rig.db.execute(
            "CREATE TABLE `sale copy` LIKE shelf; INSERT INTO `sale copy` VALUES (5, 5);
             CREATE TABLE scrap(n int); INSERT INTO scrap VALUES (1)",
        );
        running.wait_for_log("sale copy is not captured");
        running.wait_for_log("scrap is not captured");
        assert_eq!(running.terminate().expect_success().stdout, "");
        rig.run(&["--opt", "source.on_unusable=stop"])
            .expect_code(1);

        let mut running = rig.follow();
        rig.db.execute("ALTER TABLE scrap ADD PRIMARY KEY (n)");
        running.wait_for_output(r#"{"n":1}"#);
        rig.db
            .execute("ALTER TABLE scrap DROP PRIMARY KEY; DELETE FROM scrap");
        running.wait_for_log("scrap is no longer captured");
        rig.db.execute("ALTER TABLE scrap ADD PRIMARY KEY (n)");
        running.wait_for_log("scrap needs repair");
        running.terminate().expect_success();
    }
}

#[test]
fn a_new_table_that_the_user_may_not_read_is_not_published() {
    for mut rig in Rig::each(SHELF, &["s*"]) {
        rig.read_with_documented_grants("shelf");
        rig.catch_up();
        rig.db
            .execute("CREATE TABLE secret LIKE shelf; INSERT INTO secret VALUES (2, 2)");
        let finished = rig.run(&[]).expect_success();
        assert_eq!(finished.expect_log("secret is not captured").stdout, "");
        let grant = format!("GRANT SELECT ON secret TO {}@'127.0.0.1'", rig.name);
        assert_eq!(rig.after(&grant), [r#"READ {"id":2,"a":2}"#]);
    }
}

#[test]
fn a_table_gets_the_key_that_its_refusal_offers_and_another_key_is_noticed() {
    for rig in Rig::each(LINK, &["link"]) {
        rig.refuses(&["link has no primary key", r#"key = ["b", "a"]"#]);
        let set_key =
            |key: &str| rig.configure(&format!("[[table]]\nmatch = \"*.link\"\nkey = {key}"));
        set_key(r#"["a", "nota"]"#);
        rig.refuses(&["`key` names column nota"]);
        set_key(r#"["a", "b"]"#);
        let mut all = rig.events();
        rig.db
            .execute("UPDATE link SET note = 1; INSERT INTO link VALUES (2, 2, 0)");
        all.extend(rig.events());
        assert_eq!(all[1].key, r#"{"a":1,"b":2}"#);
        rig.assert_mirrored("link", &all);

        set_key(r#"["a"]"#);
        rig.db.execute("UPDATE link SET note = 2");
        rig.refuses(&["the `key` of", "has changed to (a)", "no unique index"]);
        let again = rig.run(&["--resnapshot", "link"]).expect_success();
        rig.assert_mirrored(
            "link",
            &events(&again.expect_log("link needs repair").stdout),
        );
    }
}

#[test]
fn an_append_only_table_has_no_key_unless_it_has_a_primary_one() {
    for rig in Rig::each(&format!("{SHELF} {LINK}"), &["*"]) {
        rig.configure("[[table]]\nmatch = \"*.*\"\nappend_only = true");
        let mut all = rig.events();
        rig.db
            .execute("INSERT INTO link VALUES (3, 4, 0); INSERT INTO shelf VALUES (2, 2)");
        all.extend(rig.events());
        all.sort_by_key(|event| event.table.clone());
        let keys: Vec<_> = all.iter().map(|event| &event.key).collect();
        assert_eq!(keys, ["null", "null", r#"{"id":1}"#, r#"{"id":2}"#]);
        assert_eq!(rig.read_again("link").len(), 2);
    }
}

#[test]
fn a_key_or_a_reselection_that_needs_whole_rows_is_refused_without_them() {
    for flavor in FLAVORS {
        let server = Mysql::builder(flavor)
            .setting("binlog_row_image", "MINIMAL")
            .start();
        let rig = Rig::at(&server, SHELF, &["shelf"]);
        for setting in [r#"key = ["a"]"#, r#"on_absent = "reselect""#] {
            rig.configure(&format!("[[table]]\nmatch = \"*.shelf\"\n{setting}"));
            rig.refuses(&["binlog_row_image = FULL"]);
        }
        rig.db.execute("SET GLOBAL binlog_row_image = FULL");
        assert_eq!(rig.catch_up().len(), 1);
    }
}

#[test]
fn the_documented_grants_show_json_columns_and_cascades() {
    let schema = "CREATE TABLE hive(id int PRIMARY KEY); INSERT INTO hive VALUES (1);
        CREATE TABLE bee(id int PRIMARY KEY, j json, CONSTRAINT lives_in FOREIGN KEY (id) \
            REFERENCES hive(id) ON DELETE CASCADE); INSERT INTO bee VALUES (1, '[1]')";
    for mut rig in Rig::each(schema, &["bee"]) {
        rig.read_with_documented_grants("bee");
        let first = rig.run(&[]).expect_success();
        assert_eq!(
            first.stderr.contains("foreign key lives_in"),
            !rig.logs_cascades()
        );
        assert_eq!(briefs(&first.stdout), [r#"READ {"id":1,"j":[1]}"#]);
        assert_eq!(
            rig.after("UPDATE bee SET j = '[2]'"),
            [r#"UPDATE {"id":1,"j":[2]} was {"id":1,"j":[1]}"#]
        );
    }
}
