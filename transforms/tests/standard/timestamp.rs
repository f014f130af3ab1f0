use weir_transforms::Timestamp;

use crate::{assert_converts, assert_refused, convert};

#[test]
fn every_form_that_a_source_gives_is_read() {
    let millis = r#""to":"millis""#;
    let not_a_time = Err("not a time");
    assert_converts::<Timestamp>(&[
        (
            millis,
            "timestamptz(6)",
            r#""2026-10-15T10:30:00.5+02:00""#,
            Ok("1792053000500"),
        ),
        (
            millis,
            "timestamp(6)",
            r#""2026-10-15T08:30:00""#,
            Ok("1792053000000"),
        ),
        (
            millis,
            "text",
            r#""2026-10-15 08:30Z""#,
            Ok("1792053000000"),
        ),
        (millis, "date", r#""1970-01-02""#, Ok("86400000")),
        (millis, "time(6)", r#""00:00:01.0019""#, Ok("1001")),
        (
            millis,
            "timestamp(6)",
            r#""1969-12-31T23:59:59.9999""#,
            Ok("-1"),
        ),
        (millis, "timestamp(6)", r#""infinity""#, not_a_time),
        (millis, "date", r#""0000-00-00""#, not_a_time),
        (millis, "date", r#""2026-02-30""#, not_a_time),
        (millis, "text", r#""2026-10-15é""#, not_a_time),
        (millis, "json", "{}", not_a_time),
        (millis, "any", "17", Err("needs its unit")),
        (millis, "int64", "null", Err("needs its unit")),
        (
            r#""to":"millis","invalid_as_null":true"#,
            "date",
            r#""0000-00-00""#,
            Ok("null"),
        ),
        (
            r#""to":"nanos""#,
            "date",
            r#""2026-10-15""#,
            Ok(r#""1792022400000000000""#),
        ),
        (
            r#""to":"nanos""#,
            "date",
            r#""9000-01-01""#,
            Err("out of range"),
        ),
        (
            r#""to":"date""#,
            "date",
            r#""-0043-03-15""#,
            Ok(r#""-0043-03-15""#),
        ),
    ]);
}

#[test]
fn counts_and_formats_convert_both_ways() {
    assert_converts::<Timestamp>(&[
        (
            r#""from":"seconds","to":"text""#,
            "decimal",
            "-0.25",
            Ok(r#""1969-12-31T23:59:59.75+00:00""#),
        ),
        (
            r#""from":"days","to":"date""#,
            "int32",
            "20741",
            Ok(r#""2026-10-15""#),
        ),
        (
            r#""from":"micros","to":"time""#,
            "int64",
            "60000010",
            Ok(r#""00:01:00.00001""#),
        ),
        (
            r#""from":"days","to":"date""#,
            "float64",
            "1e300",
            Err("not a time"),
        ),
        (
            r#""to":"text","format":"%d/%m/%y %T.%3f%z""#,
            "date",
            r#""2026-10-15""#,
            Ok(r#""15/10/26 00:00:00.000+0000""#),
        ),
        (
            r#""to":"date","from_format":"%Y%m%d""#,
            "int32",
            "20261015",
            Ok(r#""2026-10-15""#),
        ),
        (
            r#""to":"date","from_format":"%y%m%d""#,
            "text",
            r#""691015""#,
            Ok(r#""1969-10-15""#),
        ),
    ]);
    assert_refused::<Timestamp>(
        r#"{"columns":["email"],"to":"text","format":"yyyy-MM-dd"}"#,
        "a format can hold",
    );
    assert_refused::<Timestamp>(
        r#"{"columns":["email"],"to":"text","from_format":"%j"}"#,
        "a format can hold",
    );
    assert_refused::<Timestamp>(
        r#"{"columns":["email"],"to":"days","format":"%F"}"#,
        r#"needs to = "text""#,
    );
}

#[test]
fn text_agrees_with_another_parser_and_reads_back_the_same() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..300 {
        let micros = random.i64(-(1 << 53) + 1..1 << 53);
        let text = convert::<Timestamp>(
            r#""from":"micros","to":"text""#,
            "int64",
            &micros.to_string(),
        )
        .unwrap();
        assert_eq!(
            text.trim_matches('"')
                .parse::<jiff::Timestamp>()
                .unwrap()
                .as_microsecond(),
            micros
        );
        assert_eq!(
            convert::<Timestamp>(r#""to":"micros""#, "text", &text),
            Ok(micros.to_string())
        );
    }
}
