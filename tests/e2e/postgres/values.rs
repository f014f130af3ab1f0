//! The JSON of particular values, which must be the same from a snapshot and from the stream.

use super::rig::{Rig, members};

/// Each case is a column's type, an SQL value and its JSON. The database's own settings are
/// hostile.
#[track_caller]
fn assert_encoded(schema: &str, cases: &[(&str, &str, &str)]) {
    let columns: String = cases
        .iter()
        .enumerate()
        .map(|(index, (kind, ..))| format!(", c{index} {kind}"))
        .collect();
    let values: String = cases
        .iter()
        .map(|(_, value, _)| format!(", {value}"))
        .collect();
    let insert = format!("INSERT INTO sample VALUES (1{values})");
    let rig = Rig::new(
        &format!("{schema}; CREATE TABLE sample(id int PRIMARY KEY{columns}); {insert}"),
        &["sample"],
    );
    let settings = [
        "DateStyle = 'SQL, DMY'",
        "TimeZone = 'Asia/Kolkata'",
        "bytea_output = escape",
        "extra_float_digits = -3",
        "IntervalStyle = sql_standard",
        "client_encoding = LATIN1",
        "standard_conforming_strings = off",
        "quote_all_identifiers = on",
    ];
    let mut session = rig.db.connect();
    for setting in settings {
        session
            .batch_execute(&format!("ALTER DATABASE {} SET {setting}", rig.db.name()))
            .unwrap();
    }
    let read = rig.events().remove(0);
    session
        .batch_execute(&format!("DELETE FROM sample; {insert}"))
        .unwrap();
    let inserted = rig.events().remove(1);
    let row = members(&read.data);
    for (index, (kind, value, json)) in cases.iter().enumerate() {
        assert_eq!(row[&format!("c{index}")].get(), *json, "{value} as {kind}");
    }
    assert_eq!(inserted.data, read.data);
}

#[test]
fn numbers_keep_every_digit() {
    assert_encoded(
        "",
        &[
            ("int2", "-32768", "-32768"),
            ("int8", "9007199254740991", "9007199254740991"),
            ("int8", "9007199254740993", r#""9007199254740993""#),
            ("oid", "4294967295", "4294967295"),
            ("float8", "0.1::float8 + 0.2", "0.30000000000000004"),
            ("float8", "1e100", "1e+100"),
            ("float8", "'-0'", "-0"),
            ("float8", "'NaN'", r#""NaN""#),
            ("float4", "0.1", "0.1"),
            ("float4", "'-Infinity'", r#""-Infinity""#),
            ("numeric(12,2)", "1.5", "1.50"),
            (
                "numeric",
                "12345678901234567890.1234567890",
                r#""12345678901234567890.1234567890""#,
            ),
            ("numeric", "'Infinity'", r#""Infinity""#),
            ("money", "-1234.5", "-1234.50"),
            (
                "money",
                "'92233720368547758.07'",
                r#""92233720368547758.07""#,
            ),
            ("bool", "false", "false"),
            ("int4", "NULL", "null"),
        ],
    );
}

#[test]
fn dates_and_times_are_iso_and_never_clamped() {
    assert_encoded(
        "",
        &[
            ("date", "'2031-02-03'", r#""2031-02-03""#),
            ("date", "'0044-03-15 BC'", r#""-0043-03-15""#),
            ("date", "'-infinity'", r#""-infinity""#),
            ("timestamp", "'12000-01-01'", r#""+12000-01-01T00:00:00""#),
            (
                "timestamp",
                "'2031-02-03 04:05:06.700'",
                r#""2031-02-03T04:05:06.7""#,
            ),
            (
                "timestamptz",
                "'2031-02-03 04:05:06+02'",
                r#""2031-02-03T02:05:06+00:00""#,
            ),
            (
                "timestamptz",
                "'0001-01-01 00:00+00 BC'",
                r#""0000-01-01T00:00:00+00:00""#,
            ),
            ("timestamptz", "'infinity'", r#""infinity""#),
            ("time", "'24:00'", r#""24:00:00""#),
            ("timetz", "'24:00+05:30:15'", r#""24:00:00+05:30:15""#),
            ("timetz", "'01:02:03.5-08'", r#""01:02:03.5-08:00""#),
            (
                "interval",
                "'-1 year 2 days -00:00:00.5'",
                r#""P-1Y2DT-0.5S""#,
            ),
            (
                "daterange",
                "'[2031-02-03,2031-02-04]'",
                r#""[2031-02-03,2031-02-05)""#,
            ),
        ],
    );
}

#[test]
fn arrays_are_nested_and_only_a_bare_null_is_null() {
    assert_encoded(
        "",
        &[
            ("int[]", "'{{1,2},{3,NULL}}'", "[[1,2],[3,null]]"),
            ("int[]", "'[0:1]={8,9}'", "[8,9]"),
            ("int[]", "'{}'", "[]"),
            (
                "text[]",
                r#"ARRAY[NULL, 'NULL', '', 'a,b', '"\']"#,
                r#"[null,"NULL","","a,b","\"\\"]"#,
            ),
            (
                "box[]",
                "'{(1,1),(0,0);(3,3),(2,2)}'",
                r#"["(1,1),(0,0)","(3,3),(2,2)"]"#,
            ),
            ("bytea[]", r"ARRAY['\x00ff41'::bytea]", r#"["AP9B"]"#),
            (
                "jsonb[]",
                r#"ARRAY['{"a": [1]}'::jsonb, 'null']"#,
                r#"[{"a":[1]},null]"#,
            ),
            ("money[]", "ARRAY[1234.5::money]", "[1234.50]"),
            (
                "timestamp[]",
                "'{2031-02-03 04:05:06}'",
                r#"["2031-02-03T04:05:06"]"#,
            ),
            ("int2vector", "'1 2'", r#""1 2""#),
        ],
    );
}

#[test]
fn a_domain_is_its_base_and_any_other_type_is_its_text() {
    assert_encoded(
        "CREATE TYPE hue AS ENUM ('red', 'sea green'); CREATE DOMAIN qty AS int; \
         CREATE DOMAIN qty2 AS qty;
         CREATE DOMAIN pair AS qty[]; CREATE TYPE spot AS (x int, name text); \
             CREATE TYPE int8 AS ENUM ('x');
         CREATE EXTENSION hstore",
        &[
            ("hue", "'sea green'", r#""sea green""#),
            ("hue[]", "'{red,sea green}'", r#"["red","sea green"]"#),
            ("qty2", "4", "4"),
            ("qty[]", "'{5}'", "[5]"),
            ("pair[]", r#"'{"{1,2}","{3}"}'"#, "[[1,2],[3]]"),
            ("spot", "ROW(1, 'a b')", r#""(1,\"a b\")""#),
            ("public.int8", "'x'", r#""x""#),
            ("hstore", "'a=>1'", r#""\"a\"=>\"1\"""#),
            ("bit(5)", "'00101'", r#""00101""#),
            ("int4range", "'[1,3]'", r#""[1,4)""#),
            ("regclass", "'sample'", r#""public.sample""#),
            ("bytea", r"'\x00ff41'", r#""AP9B""#),
            ("char(3)", "'é'", r#""é  ""#),
            ("text", r"E'tab\t\\N\n😀'", r#""tab\t\\N\n😀""#),
            (
                "json",
                r#"E'{"a":1,\n"a":1e999, "b c": 1.10}'"#,
                r#"{"a":1,"a":1e999,"b c":1.10}"#,
            ),
        ],
    );
}

#[test]
fn other_encodings_become_utf8_and_bytes_that_cannot_stay_out_of_the_log() {
    let mut rig = Rig::new("", &["word"]);
    for (encoding, is_text) in [("LATIN1", true), ("SQL_ASCII", false)] {
        rig.name = weir_tests::unique_name("pipe");
        rig.db.execute(&format!(
            "CREATE DATABASE {} ENCODING '{encoding}' TEMPLATE template0",
            rig.name
        ));
        rig.url = format!(
            "postgres://postgres@127.0.0.1:{}/{}",
            rig.db.port(),
            rig.name
        );
        let fill = r"CREATE TABLE word(w text PRIMARY KEY); INSERT INTO word VALUES (E'caf\xe9')";
        postgres::Client::connect(&rig.url, postgres::NoTls)
            .unwrap()
            .batch_execute(fill)
            .unwrap();
        if is_text {
            assert_eq!(rig.catch_up(), [r#"READ {"w":"café"}"#]);
        } else {
            let log = rig
                .refuses(&["snapshot of public.word", "invalid byte sequence"])
                .stderr;
            assert!(!log.contains("0xe9"), "{log}");
        }
    }
}
