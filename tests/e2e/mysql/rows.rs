//! What each change publishes, however the server has logged it.

use fastrand::Rng;
use weir_tests::{Flavor, Mysql};

use super::rig::{NOTHING, NUMBERS, Rig, briefs, events, members};
use crate::source::random::{many, pick};

#[test]
fn a_row_has_one_key_in_key_order_and_its_delete_holds_it_twice() {
    let schema = "CREATE TABLE badge(a int, b binary(4), n int, PRIMARY KEY (b, a)); \
        INSERT INTO badge VALUES (1, x'C0DE', 0)";
    for rig in Rig::each(schema, &["badge"]) {
        let mut output = rig.run(&[]).expect_success().stdout;
        rig.db.execute(
            "UPDATE badge SET n = 1; DELETE FROM badge; INSERT INTO badge VALUES (1, x'C0DE', 2)",
        );
        output += &rig.run(&[]).expect_success().stdout;
        let row = |n| format!(r#"{{"a":1,"b":"wN4AAA==","n":{n}}}"#);
        let zero = row(0);
        let one = row(1);
        let two = row(2);
        assert_eq!(
            briefs(&output),
            [
                format!("READ {zero}"),
                format!("UPDATE {one} was {zero}"),
                format!("DELETE {one} was {one}"),
                format!("INSERT {two}")
            ]
        );
        for event in events(&output) {
            assert_eq!(
                (event.table, event.key.as_str()),
                (rig.full_name("badge"), r#"{"b":"wN4AAA==","a":1}"#)
            );
        }
        assert_eq!(rig.catch_up(), NOTHING);
    }
}

#[test]
fn a_change_has_the_time_of_its_commit() {
    for rig in Rig::each("CREATE TABLE tick(id int PRIMARY KEY)", &["tick"]) {
        rig.catch_up();
        let now = || {
            rig.db
                .value("SELECT DATE_FORMAT(UTC_TIMESTAMP(), '%Y-%m-%dT%T')")
        };
        let mut session = rig.db.connect();
        session.execute(
            "SET timestamp = 1000000000; BEGIN; INSERT INTO tick VALUES (1); \
            SET timestamp = DEFAULT",
        );
        let before = now();
        session.execute("INSERT INTO tick VALUES (2); COMMIT");
        let after = now();
        let events = rig.events();
        assert_eq!(events[0].timestamp, events[1].timestamp);
        assert!(
            (&*before..=&*after).contains(&&events[0].timestamp[..19]),
            "{before} {events:?}"
        );
    }
}

#[test]
fn a_column_that_was_not_logged_is_absent() {
    let schema =
        "CREATE TABLE parcel(id int PRIMARY KEY, n int DEFAULT 4, u int unsigned, note text)";
    for rig in Rig::each(schema, &["parcel"]) {
        rig.catch_up();
        let changes = rig.after(
            "SET binlog_row_image = MINIMAL; INSERT INTO parcel(id, u) VALUES (1, 4000000000); \
             UPDATE parcel SET n = 9;
             SET binlog_row_image = NOBLOB; UPDATE parcel SET n = 10;
             SET binlog_row_image = MINIMAL; DELETE FROM parcel",
        );
        let expected = [
            r#"INSERT {"id":1,"u":4000000000}"#,
            r#"UPDATE {"id":1,"n":9} was {"id":1}"#,
            r#"UPDATE {"id":1,"n":10,"u":4000000000} was {"id":1,"n":9,"u":4000000000}"#,
            r#"DELETE {"id":1} was {"id":1}"#,
        ];
        assert_eq!(changes, expected);
    }
}

#[test]
fn a_key_whose_bytes_change_stops_the_run_or_is_split_whatever_the_collation() {
    let schema = "CREATE TABLE tag(k varchar(9) PRIMARY KEY, u int UNIQUE); \
        INSERT INTO tag VALUES ('oak', 1)";
    for rig in Rig::each(schema, &["tag"]) {
        rig.catch_up();
        for (change, old, new) in [
            ("UPDATE tag SET k = 'OAK'", "oak", "OAK"),
            ("REPLACE INTO tag VALUES ('elm', 1)", "OAK", "elm"),
        ] {
            rig.db.execute(change);
            assert_eq!(
                rig.refuses(&[&rig.full_name("tag"), "on_key_change"])
                    .stdout,
                ""
            );
            let row = |key| format!(r#"{{"k":"{key}","u":1}}"#);
            let old = row(old);
            let new = row(new);
            let split = rig
                .run(&["--opt", "errors.on_key_change=split"])
                .expect_success();
            assert_eq!(
                briefs(&split.stdout),
                [format!("DELETE {old} was {old}"), format!("INSERT {new}")]
            );
        }
    }
}

/// Returns an edit of `j` that the server can log as a list of differences.
fn edit(random: &mut Rng) -> String {
    let legs = [
        ".a",
        ".b",
        r#"."c d""#,
        ".é",
        "[0]",
        "[1]",
        "[last]",
        "[last-1]",
        "[9]",
    ];
    let path = |random: &mut Rng| {
        format!(
            "'${}'",
            many(random, 1..3, "", |random| pick(random, &legs))
        )
    };
    let values = [
        "7",
        "NULL",
        "'x'",
        "1.50",
        "JSON_ARRAY(1, 2)",
        "JSON_OBJECT('a', 1)",
    ];
    let mut inner = "j".to_owned();
    for _ in 0..random.u8(1..4) {
        inner = match pick(random, &["SET", "SET", "REPLACE", "REMOVE"]).as_str() {
            "REMOVE" => format!("JSON_REMOVE({inner}, {})", path(random)),
            verb => format!(
                "JSON_{verb}({inner}, {}, {})",
                path(random),
                pick(random, &values)
            ),
        };
    }
    inner
}

#[test]
fn a_partial_json_update_publishes_the_whole_document() {
    let document = r#"{"a": [1, [2, 3], {"a": 4}], "b": {"a": "long enough", "é": [5]}, "c d": [6, 7], "pad": "PAD"}"#;
    let schema = format!(
        "{NUMBERS} CREATE TABLE prefs(id int PRIMARY KEY, first json, j json, last json);
         INSERT INTO prefs SELECT n, '[1]', REPLACE('{document}', 'PAD', REPEAT('x', 300)), NULL \
             FROM numbers WHERE n <= 200"
    );
    let mut rig = Rig::shared(Flavor::Mysql, &schema, &["prefs"]);
    rig.opt("source.snapshot_mode=never").catch_up();
    let mut random = Rng::with_seed(13);
    let updates: String = (0..600)
        .map(|turn| {
            format!(
                "UPDATE prefs SET j = {} WHERE id = {};",
                edit(&mut random),
                turn / 3 + 1
            )
        })
        .collect();
    let partial = "SET binlog_row_value_options = PARTIAL_JSON;";
    rig.db
        .execute(&format!("{partial} BEGIN; {updates} COMMIT"));
    let all = events(&rig.run(&["--resnapshot", "prefs"]).expect_success().stdout);
    let mut latest = std::collections::HashMap::new();
    for event in &all {
        if let Some(earlier) = latest.insert(&event.key, &event.data) {
            assert_eq!(earlier, event.old.as_ref().unwrap_or(&event.data));
        }
    }
    assert!(all.len() > 400);

    // Without the old document, which shows that only the difference was logged, the new one is not
    // known.
    let minimal = format!(
        "{partial} SET binlog_row_image = MINIMAL; \
         UPDATE prefs SET j = JSON_SET(j, '$.pad', 1) WHERE id = 1"
    );
    assert_eq!(rig.after(&minimal), [r#"UPDATE {"id":1} was {"id":1}"#]);
}

#[test]
fn compressed_logs_are_published_as_any_other() {
    let mariadb = Mysql::builder(Flavor::Mariadb)
        .setting("log_bin_compress", "ON")
        .setting("log_bin_compress_min_len", "10")
        .start();
    let schema = format!("{NUMBERS} CREATE TABLE memo(id int PRIMARY KEY, body text)");
    for (server, setting) in [
        (
            Mysql::shared(Flavor::Mysql),
            "SET binlog_transaction_compression = ON;",
        ),
        (&mariadb, ""),
    ] {
        let mut rig = Rig::at(server, &schema, &["memo"]);
        rig.opt("errors.on_truncate=emit").catch_up();
        rig.db.execute(&format!(
            "{setting} INSERT INTO memo VALUES (0, REPEAT('y', 200)); TRUNCATE TABLE memo;
             BEGIN; INSERT INTO memo SELECT n, REPEAT(n, 100) FROM numbers; \
                 UPDATE memo SET body = 'z' WHERE id % 2;
             DELETE FROM memo WHERE id > 900; COMMIT"
        ));
        let events = rig.events();
        assert_eq!(events.len(), 1602);
        rig.assert_mirrored("memo", &events);
        assert_eq!(rig.catch_up(), NOTHING);
    }
}

#[test]
fn columns_that_the_server_keeps_for_its_indexes_stay_out() {
    for (flavor, index) in [
        (Flavor::Mysql, "INDEX ((n + 1))"),
        (Flavor::Mariadb, "UNIQUE (body)"),
    ] {
        let schema = format!(
            "CREATE TABLE post(id int PRIMARY KEY, body text, n int, FULLTEXT (body), {index})"
        );
        let rig = Rig::shared(flavor, &schema, &["post"]);
        rig.catch_up();
        rig.db.execute(
            "INSERT INTO post VALUES (1, 'a', 2); ALTER TABLE post ADD late int; \
            UPDATE post SET late = 3",
        );
        let expected = [
            r#"INSERT {"id":1,"body":"a","n":2}"#,
            r#"UPDATE {"id":1,"body":"a","n":2,"late":3} was {"id":1,"body":"a","n":2,"late":null}"#,
            r#"READ {"id":1,"body":"a","n":2,"late":3}"#,
        ];
        assert_eq!(rig.read_again("post"), expected);
    }
}

#[test]
fn partitions_other_engines_key_prefixes_and_triggers_make_no_difference() {
    let schema = "CREATE TABLE parted(id int PRIMARY KEY, n int) \
        PARTITION BY HASH (id) PARTITIONS 3;
        CREATE TABLE plain(id int PRIMARY KEY, n int) ENGINE = MyISAM;
        CREATE TABLE prefixed(id text, n int, PRIMARY KEY (id(3)));
        CREATE TRIGGER copy AFTER INSERT ON parted FOR EACH ROW INSERT INTO prefixed \
            VALUES (CONCAT(NEW.id, 'long'), 0);
        INSERT INTO parted VALUES (1, 0), (2, 0); INSERT INTO plain VALUES (1, 0), (2, 0)";
    for rig in Rig::each(schema, &["*"]) {
        let mut all = rig.events();
        rig.db.execute(
            "INSERT INTO parted VALUES (3, 0); INSERT INTO plain VALUES (3, 0); \
             UPDATE plain SET n = 5; DELETE FROM plain WHERE id = 1;
             UPDATE parted, prefixed SET parted.n = 1, prefixed.n = 2; \
                 DELETE FROM parted WHERE id = 2",
        );
        all.extend(rig.events());
        for table in ["parted", "plain", "prefixed"] {
            rig.assert_mirrored(table, &all);
        }
    }
}

#[test]
fn a_row_larger_than_the_servers_packets_passes_if_its_large_column_stays_out() {
    for flavor in super::rig::FLAVORS {
        let server = Mysql::builder(flavor)
            .setting("max_allowed_packet", "20M")
            .start();
        let fill = "REPEAT('x', 18000000)";
        let schema = format!(
            "CREATE TABLE scan(id int PRIMARY KEY, image longblob, n int); \
             CREATE TABLE other LIKE scan;
             INSERT INTO scan VALUES (1, {fill}, 0)"
        );
        let mut rig = Rig::at(&server, &schema, &["scan"]);
        rig.flags
            .extend(["--transform", "drop", "--set", "columns=image"].map(String::from));
        assert_eq!(rig.catch_up(), [r#"READ {"id":1,"n":0}"#]);
        let changes = rig.after(
            "INSERT INTO other SELECT * FROM scan; UPDATE other SET n = 1; UPDATE scan SET n = 2",
        );
        assert_eq!(changes, [r#"UPDATE {"id":1,"n":2} was {"id":1,"n":0}"#]);
    }
}

#[test]
fn a_mask_holds_on_both_images_and_an_unlisted_column_never_enters() {
    let schema = "CREATE TABLE person(id int PRIMARY KEY, secret text, email text); \
        INSERT INTO person VALUES (1, 'hunter2', 'ann@a.b')";
    for mut rig in Rig::each(schema, &["person"]) {
        rig.runtime.write(
            "pipeline.toml",
            "[source.columns]\n\"*.person\" = [\"id\", \"email\"]\n",
        );
        rig.flags
            .extend(["--transform", "mask", "--set", "columns=email"].map(String::from));
        let mut output = rig.run(&[]).expect_success().stdout;
        rig.db
            .execute("UPDATE person SET email = 'ann@c.d'; DELETE FROM person");
        output += &rig.run(&[]).expect_success().stdout;
        assert!(
            !output.contains("hunter2") && !output.contains("ann@"),
            "{output}"
        );
        assert_eq!(
            events(&output)
                .iter()
                .map(|event| members(&event.data).len())
                .collect::<Vec<_>>(),
            [2; 3]
        );
    }
}
