//! Seeded properties of the codecs.

use fastrand::Rng;
use weir_model::{Family, Kind, Native};

use super::*;
use crate::output::{PayloadEncoding, TableFormat};
use crate::{FormatError, avro, connect};

const KINDS: [&str; 9] = [
    "int64",
    "uint64",
    "decimal(30,4)",
    "date",
    "time(6)",
    "timestamp(6)",
    "timestamptz(6)",
    "array<text>",
    "bytes",
];

fn sample(rng: &mut Rng, kind: &str) -> String {
    let date = format!(
        "{:04}-{:02}-{:02}",
        rng.u16(1..=9999),
        rng.u8(1..=12),
        rng.u8(1..=28)
    );
    let fraction = format!(".{:06}", rng.u32(..1_000_000) / 10_u32.pow(rng.u32(..7)));
    let clock = format!(
        "{:02}:{:02}:{:02}",
        rng.u8(..24),
        rng.u8(..60),
        rng.u8(..60)
    );
    let clock = clock + fraction.trim_end_matches('0').trim_end_matches('.');
    match kind {
        "int64" => format!("\"{}\"", rng.i64(..-(1 << 53))),
        "uint64" => format!("\"{}\"", rng.u64(1 << 63..) | 1),
        "decimal(30,4)" => format!(
            "{}{}.{:04}",
            ["", "-"][rng.usize(..2)],
            rng.u32(..1_000_000),
            rng.u16(1..10_000)
        ),
        "date" => format!("\"{date}\""),
        "time(6)" => format!("\"{clock}\""),
        "timestamp(6)" => format!("\"{date}T{clock}\""),
        "timestamptz(6)" => format!("\"{date}T{clock}+00:00\""),
        "array<text>" => {
            format!(
                "[null,{}]",
                weir_model::json::quoted(&String::from_iter([rng.char(..), rng.char(..'z')]))
            )
        }
        _ => "\"wN4A\"".into(),
    }
}

fn row_schema() -> Schema {
    let conventions = TableFormat::default().conventions(Family::Standard, PayloadEncoding::Avro);
    let mut members = Vec::new();
    for (index, kind) in KINDS.into_iter().enumerate() {
        let schema = conventions.schema(&Kind::named(kind), Native::Plain);
        members.push(Member::new(format!("c{index}"), schema.optional()));
    }
    Schema::record("t.Value", members)
}

#[test]
fn any_row_comes_back_from_avro_with_the_same_bytes() {
    let mut rng = Rng::with_seed(7);
    let ours = row_schema();
    let theirs = avro::parse(&avro::text(&ours)).unwrap();
    for _ in 0..2_000 {
        let mut members = Vec::new();
        for (index, kind) in KINDS.into_iter().enumerate() {
            members.push(format!("\"c{index}\":{}", sample(&mut rng, kind)));
        }
        let row = format!("{{{}}}", members.join(","));
        let datum = interpret(&row, &ours, InterpretOptions::default()).unwrap();
        let mut bytes = Vec::new();
        avro::write(&mut bytes, &ours, &datum);
        let mut back = String::new();
        restore(&mut back, &theirs, &avro::read(&bytes, &theirs).unwrap());
        assert_eq!(back, row);

        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        let mut damaged = String::new();
        restore(
            &mut damaged,
            &theirs,
            &avro::read(&bytes, &theirs).unwrap_or(Datum::Null),
        );
        assert!(weir_model::json::compact(&damaged).is_ok(), "{damaged}");
    }
}

#[test]
fn a_value_that_would_lose_something_is_refused_and_not_quoted() {
    let schema = row_schema();
    let row = |index: usize, value: &str| format!("{{\"c{index}\":{value}}}");
    for (index, value) in [
        (0, "1.5"),
        (2, "0.12345"),
        (2, "\"NaN\""),
        (3, "\"0000-00-00\""),
        (4, "\"838:59:59\""),
        (7, "[[\"12\"]]"),
    ] {
        let Err(FormatError::Value(cause)) =
            interpret(&row(index, value), &schema, InterpretOptions::default())
        else {
            panic!("{value}")
        };
        assert!(
            cause.starts_with(&format!("c{index}: ")) && !cause.contains(value),
            "{cause}"
        );
    }
}

#[test]
fn dates_far_from_now_are_counted_exactly() {
    for (text, days) in [
        ("1970-01-01", 0),
        ("0001-01-01", -719_162),
        ("-0043-03-15", -735_160),
        ("+12000-01-01", 3_663_382),
    ] {
        let mut back = String::new();
        time::write_date(&mut back, days).unwrap();
        assert_eq!(back, text);
        assert_eq!(time::parse_date(text), Some(days));
    }
}

#[test]
fn hostile_schemas_and_data_are_refused_quickly() {
    let mut doubling = r#"{"type":"record","name":"r0","fields":[]}"#.to_owned();
    for level in 1..25 {
        let fields = format!(
            r#"[{{"name":"a","type":{doubling}}},{{"name":"b","type":"r{}"}}]"#,
            level - 1
        );
        doubling = format!(r#"{{"type":"record","name":"r{level}","fields":{fields}}}"#);
    }
    assert!(avro::parse(&doubling).unwrap_err().contains("parts"));
    let recursive =
        r#"{"type":"record","name":"r","fields":[{"name":"next","type":["null","r"]}]}"#;
    assert!(avro::parse(recursive).unwrap_err().contains("recursive"));
    let nulls = avro::parse(r#"{"type":"array","items":"null"}"#).unwrap();
    assert_eq!(avro::read(&[0xfe, 0xff, 0xff, 0xff, 0x7f, 0], &nulls), None);
}

#[test]
fn strings_have_the_escapes_of_connects_converter() {
    let mut out = String::new();
    connect::write_string(&mut out, "é😀\u{1f}\"\n/");
    assert_eq!(out, r#""é\uD83D\uDE00\u001F\"\n/""#);
}
