//! The JSON of particular values, which must be the same from a snapshot and from the log.

use weir_tests::{Flavor, Mysql};

use super::rig::{FLAVORS, NUMBERS, Rig, members};

/// A column's type, an SQL value and its JSON.
type Case<'a> = (&'a str, &'a str, &'a str);

#[track_caller]
fn assert_encoded_at(server: &Mysql, cases: &[Case<'_>]) {
    let columns: String = cases
        .iter()
        .enumerate()
        .map(|(index, (kind, ..))| format!(", c{index} {kind}"))
        .collect();
    let values: String = cases
        .iter()
        .map(|(_, value, _)| format!(", {value}"))
        .collect();
    let lenient = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+02:00';";
    let insert = format!("INSERT INTO sample VALUES (1{values})");
    let rig = Rig::at(
        server,
        &format!("{lenient} CREATE TABLE sample(id int PRIMARY KEY{columns}); {insert}"),
        &["sample"],
    );
    let read = rig.events().remove(0);
    rig.db
        .execute(&format!("{lenient} DELETE FROM sample; {insert}"));
    for event in [read, rig.events().remove(1)] {
        let row = members(&event.data);
        for (index, (kind, value, json)) in cases.iter().enumerate() {
            assert_eq!(
                row[&format!("c{index}")].get(),
                *json,
                "{} of {value} as {kind}",
                event.operation
            );
        }
    }
}

#[track_caller]
fn assert_encoded(cases: &[Case<'_>]) {
    for flavor in FLAVORS {
        assert_encoded_at(Mysql::shared(flavor), cases);
    }
}

#[test]
fn numbers_keep_their_sign_and_every_digit() {
    assert_encoded(&[
        ("year", "2031", "2031"),
        ("mediumint", "-7", "-7"),
        ("mediumint unsigned", "16777209", "16777209"),
        ("bit(12)", "b'101000000011'", "2563"),
        ("tinyint unsigned", "255", "255"),
        ("bigint", "-9007199254740991", "-9007199254740991"),
        ("bigint", "-9007199254740992", r#""-9007199254740992""#),
        (
            "bigint unsigned",
            "18446744073709551610",
            r#""18446744073709551610""#,
        ),
        ("int(6) zerofill", "42", "42"),
        ("decimal(12,2)", "1.5", "1.50"),
        ("decimal(8,2) zerofill", "0.5", "0.50"),
        (
            "decimal(40,10)",
            "-123456789012345678901234567890.00000001",
            r#""-123456789012345678901234567890.0000000100""#,
        ),
        ("boolean", "5", "5"),
        ("bit(1)", "1", "1"),
        ("bit(64)", "~0", r#""18446744073709551615""#),
        ("float", "1234567.9", "1234567.9"),
        ("float(9,2)", "0.1", "0.1"),
        ("double", "0.1e0 + 0.2e0", "0.30000000000000004"),
        ("double", "1e100", "1e100"),
        ("int", "NULL", "null"),
    ]);
}

const TIMES: [Case<'_>; 6] = [
    ("time", "'-838:59:59'", r#""-838:59:59""#),
    ("time", "'300:01:02'", r#""300:01:02""#),
    (
        "datetime",
        "'2019-00-07 01:02:03'",
        r#""2019-00-07T01:02:03""#,
    ),
    (
        "datetime",
        "'9999-12-31 23:59:59'",
        r#""9999-12-31T23:59:59""#,
    ),
    (
        "timestamp NULL",
        "'2031-02-03 04:05:06'",
        r#""2031-02-03T02:05:06+00:00""#,
    ),
    (
        "timestamp NULL",
        "'0000-00-00 00:00:00'",
        r#""0000-00-00T00:00:00""#,
    ),
];

#[test]
fn dates_and_times_keep_their_digits_and_are_never_clamped() {
    let fractions = [
        ("date", "'0000-00-00'", r#""0000-00-00""#),
        ("date", "'2021-02-31'", r#""2021-02-31""#),
        ("year", "0", "0"),
        ("year", "1901", "1901"),
        ("time(1)", "'-00:00:03.2'", r#""-00:00:03.2""#),
        ("time(2)", "'-00:00:03.25'", r#""-00:00:03.25""#),
        ("time(4)", "'-00:00:00.25'", r#""-00:00:00.25""#),
        ("time(6)", "'-00:00:03.25'", r#""-00:00:03.25""#),
        (
            "datetime(3)",
            "'2031-02-03 04:05:10.000'",
            r#""2031-02-03T04:05:10""#,
        ),
        (
            "timestamp(6) NULL",
            "'2038-01-19 05:14:07.999999'",
            r#""2038-01-19T03:14:07.999999+00:00""#,
        ),
    ];
    assert_encoded(&[&TIMES[..], &fractions].concat());
}

#[test]
fn times_in_the_storage_of_old_servers_are_read_or_refused_by_name() {
    let server = Mysql::builder(Flavor::Mariadb)
        .setting("mysql56_temporal_format", "OFF")
        .start();
    assert_encoded_at(&server, &TIMES);
    let rig = Rig::at(
        &server,
        "CREATE TABLE lap(id int PRIMARY KEY, took time(3))",
        &["lap"],
    );
    rig.refuses(&["column took of", "FORCE;"]);
}

#[test]
fn labels_and_bytes_are_what_a_query_gives() {
    assert_encoded(&[
        ("enum('red', 'o''k,x')", "'nope'", r#""""#),
        ("enum('red', 'o''k,x')", "2", r#""o'k,x""#),
        ("enum('thé') CHARSET latin1", "'thé'", r#""thé""#),
        ("enum('a', '😀')", "2", r#""😀""#),
        (
            "set('a','b','c','d','e','f','g','h','i')",
            "'i,a'",
            r#""a,i""#,
        ),
        ("set('é', 'ü') CHARSET utf16", "3", r#""é,ü""#),
        ("binary(4)", "x'C0DE0000'", r#""wN4AAA==""#),
        ("varbinary(4)", "x'C0DE00'", r#""wN4A""#),
        ("char(4)", "'a  '", r#""a""#),
        ("char(255)", "'é'", r#""é""#),
        ("varchar(4)", "'a  '", r#""a  ""#),
        ("blob", "''", r#""""#),
        ("text", r"'tab\t\\N\n\0😀'", r#""tab\t\\N\n\u0000😀""#),
    ]);
}

#[test]
fn text_becomes_utf8_whatever_comes_before_its_column() {
    let mut cases = vec![
        (
            "point",
            "POINT(1, 2)",
            r#""AAAAAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA==""#,
        ),
        ("varchar(9) CHARSET latin1", "x'80e981'", "\"€é\u{81}\""),
        ("varchar(9) CHARSET utf16", "'é😀'", r#""é😀""#),
        ("text CHARSET sjis", "'表'", r#""表""#),
        ("char(3) CHARSET utf32", "'é '", r#""é""#),
        ("tinytext CHARSET cp1251", "'я'", r#""я""#),
    ];
    assert_encoded(&cases);
    let mysql = Mysql::shared(Flavor::Mysql);
    cases.push(("text CHARSET gb18030", "'中ß😀'", r#""中ß😀""#));
    if mysql.version() >= (9, 0, 0) {
        cases.insert(
            1,
            (
                "vector(2)",
                "STRING_TO_VECTOR('[1, 2]')",
                r#""AACAPwAAAEA=""#,
            ),
        );
    }
    assert_encoded_at(mysql, &cases);
}

#[test]
fn every_character_set_of_the_server_is_converted_as_the_server_does() {
    for rig in Rig::each(NUMBERS, &["word"]) {
        let names = rig
            .db
            .rows("SELECT character_set_name FROM information_schema.character_sets")
            .concat();
        let names: Vec<_> = names
            .into_iter()
            .flatten()
            .filter(|name| name != "binary")
            .collect();
        let each = |form: fn(&str) -> String| {
            names
                .iter()
                .map(|name| form(name))
                .collect::<Vec<_>>()
                .join(", ")
        };
        // Letters of many scripts. A character set turns those that it lacks into question marks.
        rig.db.execute(&format!(
            "CREATE TABLE word(id int PRIMARY KEY, {}); SET group_concat_max_len = 1000000;
             SELECT GROUP_CONCAT(CONVERT(CHAR(code USING utf32) USING utf8mb4) SEPARATOR '') \
                 INTO @all FROM (
                 SELECT n + 31 AS code FROM numbers UNION SELECT n + 1031 FROM numbers UNION \
                     SELECT n * 50 FROM numbers) codes;
             SET sql_mode = ''; INSERT INTO word VALUES (1, {})",
            each(|name| format!("`{name}` text CHARSET {name}")),
            each(|name| format!("CONVERT(@all USING {name})")),
        ));
        let expected = rig.db.rows(&format!(
            "SELECT {} FROM word",
            each(|name| format!("CONVERT(`{name}` USING utf8mb4)"))
        ));
        let read = rig.events().remove(0);
        rig.db.execute("DELETE FROM word");
        assert_eq!(rig.events()[0].data, read.data);
        let row: serde_json::Value = serde_json::from_str(&read.data).unwrap();
        for (name, text) in names.iter().zip(&expected[0]) {
            assert_eq!(row[name].as_str(), text.as_deref(), "{name}");
        }
    }
}

#[test]
fn bytes_that_stand_for_no_character_stop_the_run_and_stay_out_of_the_log() {
    let schema = "CREATE TABLE word(id int PRIMARY KEY, w varchar(20) CHARSET cp1250)";
    for mut rig in Rig::each(schema, &["word"]) {
        rig.catch_up();
        rig.db.execute(
            "SET sql_mode = ''; INSERT INTO word VALUES (1, CONCAT(_binary 'hunter2', x'81'))",
        );
        let phrases = ["column w", "no Unicode character"];
        assert!(!rig.refuses(&phrases).stderr.contains("hunter2"));
        rig.state = None;
        assert!(
            !rig.refuses(&phrases)
                .expect_log("snapshot of")
                .stderr
                .contains("hunter2")
        );
    }
}

#[test]
fn json_is_nested_with_the_servers_own_digits() {
    let document = "JSON_OBJECT('price', 19.90, 'at', TIMESTAMP'2022-05-06 07:08:09', 'raw', \
                    x'BEEF', 'zz', 1e0, \
                    'big', 18446744073709551615)";
    let json = r#"{"at":"2022-05-06 07:08:09.000000","zz":1.0,"big":18446744073709551615,"raw":"base64:type15:vu8=","price":19.90}"#;
    assert_encoded_at(Mysql::shared(Flavor::Mysql), &[("json", document, json)]);
    assert_encoded(&[
        (
            "json",
            r#"'{"a": [1, {"b": null}], "é": "x\\ny"}'"#,
            r#"{"a":[1,{"b":null}],"é":"x\ny"}"#,
        ),
        ("json", "'null'", "null"),
        ("json", "NULL", "null"),
    ]);
}

#[test]
fn mariadbs_own_types_are_told_from_text_and_bytes() {
    let long = format!("\"{}\"", "é".repeat(300));
    assert_encoded_at(
        Mysql::shared(Flavor::Mariadb),
        &[
            (
                "uuid",
                "'123e4567-e89b-12d3-a456-426614174000'",
                r#""123e4567-e89b-12d3-a456-426614174000""#,
            ),
            ("inet6", "'2001:db8::'", r#""2001:db8::""#),
            ("inet4", "'10.0.0.0'", r#""10.0.0.0""#),
            ("binary(16)", "x'01'", r#""AQAAAAAAAAAAAAAAAAAAAA==""#),
            ("longtext", "'[1, 2]'", r#""[1, 2]""#),
            ("text COMPRESSED", "REPEAT('é', 300)", &long),
            (
                "varchar(300) COMPRESSED CHARSET latin1",
                "REPEAT('é', 300)",
                &long,
            ),
            ("varchar(9) COMPRESSED", "'short'", r#""short""#),
            ("blob COMPRESSED", "''", r#""""#),
        ],
    );
}
