use weir_sdk::Table;
use weir_sdk::testing::Step;
use weir_transforms::Cast;

use crate::{assert_converts, assert_refused, convert};

#[test]
fn an_integer_is_exact_or_fails() {
    let int8 = r#""to":"int8""#;
    let int64 = r#""to":"int64""#;
    assert_converts::<Cast>(&[
        (int8, "int32", "-128", Ok("-128")),
        (int8, "int32", "128", Err("out of the new type's range")),
        (int8, "boolean", "true", Ok("1")),
        (int8, "text", r#""+1.20e1""#, Ok("12")),
        (int8, "text", r#""0e2000000000""#, Ok("0")),
        (int8, "float64", "1e300", Err("range")),
        (int8, "float64", r#""NaN""#, Err("not a number")),
        (int8, "text", r#""""#, Err("not a number")),
        (int8, "json", "[1]", Err("not a number")),
        (int8, "bytes", r#""0012""#, Err("only to text")),
        (
            int64,
            "text",
            r#""9223372036854775807""#,
            Ok(r#""9223372036854775807""#),
        ),
        (int64, "uint64", r#""9223372036854775808""#, Err("range")),
        (int64, "decimal", "1.50", Err("has a fraction")),
        (
            r#""to":"int8","fraction":"truncate""#,
            "decimal",
            "-1.99",
            Ok("-1"),
        ),
        (
            r#""to":"int8","fraction":"round""#,
            "decimal",
            "-0.5",
            Ok("-1"),
        ),
        (
            r#""to":"int8","fraction":"round""#,
            "decimal",
            "5e-2",
            Ok("0"),
        ),
        (
            r#""to":"int8","fraction":"round""#,
            "decimal",
            "127.5",
            Err("range"),
        ),
    ]);
}

#[test]
fn rounding_agrees_with_floats_where_they_are_exact() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..300 {
        let number = f64::from(random.i32(-99_999..99_999)) / 8.0;
        for (fraction, expected) in [("round", number.round()), ("truncate", number.trunc())] {
            let cast = convert::<Cast>(
                &format!(r#""to":"int32","fraction":"{fraction}""#),
                "any",
                &format!("{number:e}"),
            );
            assert_eq!(cast, Ok((expected as i32).to_string()), "{number}");
        }
    }
}

#[test]
fn floats_booleans_text_and_json_take_only_what_they_can_hold() {
    let to = |kind: &str| format!(r#""to":"{kind}""#);
    let float = to("float32");
    let boolean = to("boolean");
    let text = to("text");
    let json = to("json");
    assert_converts::<Cast>(&[
        (&float, "text", r#""0.1""#, Ok("0.1")),
        (&float, "float64", "1e39", Err("range")),
        (&float, "float64", r#""-Infinity""#, Ok(r#""-Infinity""#)),
        (&float, "text", r#""inf""#, Err("not a number")),
        (&boolean, "text", r#""TRUE""#, Ok("true")),
        (&boolean, "decimal", "0.5", Ok("true")),
        (&boolean, "decimal", "0.00", Ok("false")),
        (&boolean, "text", r#""yes""#, Err("neither")),
        (&text, "decimal", "1.50", Ok(r#""1.50""#)),
        (&text, "json", r#"{"a":1}"#, Ok(r#""{\"a\":1}""#)),
        (&json, "text", r#""{\"a\":1.10}""#, Ok(r#"{"a":1.10}"#)),
        (&json, "text", r#""{""#, Err("not JSON")),
        (&json, "date", r#""2026-01-02""#, Ok(r#""2026-01-02""#)),
    ]);
    assert_refused::<Cast>(
        r#"{"columns":["email"],"to":"text","fraction":"round"}"#,
        "needs an integer type",
    );
}

#[test]
fn only_a_cast_that_cannot_merge_values_may_touch_the_key() {
    for (kind, to, allowed) in [
        ("int64", r#""text""#, true),
        ("uuid", r#""string""#, true),
        ("int64", r#""int32""#, true),
        ("int32", r#""float64""#, true),
        ("decimal(9,2)", r#""int32""#, true),
        ("decimal(9,2)", r#""int32","fraction":"round""#, false),
        ("int64", r#""float64""#, false),
        ("int32", r#""float32""#, false),
        ("int32", r#""boolean""#, false),
        ("text", r#""int64""#, false),
        ("any", r#""text""#, false),
    ] {
        let bound = Step::bind::<Cast>(
            &format!(r#"{{"columns":["k"],"to":{to}}}"#),
            Table::new("t").with_key("k", kind),
        );
        assert_eq!(bound.is_ok(), allowed, "{kind} to {to}");
    }
}
