use weir_sdk::testing::{Record, Step};
use weir_sdk::{Column, Operation, Table};
use weir_transforms::Mask;

use crate::orders;

/// Masks `name` in a table of one column `c`, and gives that column and its value afterwards.
fn mask(name: &str, more: &str, kind: &str, value: &str) -> (Column, String) {
    let table = Table {
        columns: vec![Column::new("c", kind).required()],
        ..Table::new("t")
    };
    let step = Step::bind::<Mask>(&format!(r#"{{"columns":["{name}"]{more}}}"#), table).unwrap();
    let write = step.plan().writes.clone().unwrap().remove(0);
    assert!(write.hides && !write.keeps_distinct);
    let row = step
        .apply(Record::insert(&format!(r#"{{"c":{value}}}"#)))
        .unwrap()
        .remove(0)
        .data
        .unwrap();
    (write.column, row[5..row.len() - 1].to_owned())
}

#[test]
fn every_operation_is_masked_in_each_image_that_has_the_column() {
    let step = Step::bind::<Mask>(r#"{"columns":["email"]}"#, orders()).unwrap();
    let images = |row| {
        [
            None,
            Some("{}"),
            Some(r#"{"id":1}"#),
            Some(r#"{"email":null}"#),
            Some(row),
        ]
    };
    let pairs = || {
        images(r#"{"id":1,"email":"a@b.co"}"#)
            .into_iter()
            .zip(images(r#"{"id":1,"email":"***"}"#))
    };
    for operation in [
        Operation::Insert,
        Operation::Read,
        Operation::Update,
        Operation::Delete,
    ] {
        for (data, old) in pairs().flat_map(|data| pairs().map(move |old| (data, old))) {
            let sent = step.apply(Record::new(operation, data.0, old.0)).unwrap();
            assert_eq!(sent, [Record::new(operation, data.1, old.1)]);
        }
    }
}

#[test]
fn no_value_passes_because_of_its_type() {
    for value in [
        "true",
        "12",
        r#""\ud800 bad escape""#,
        r#"["a@b.co"]"#,
        r#"{"a":"12345678"}"#,
    ] {
        for with in ["text", "last", "email"] {
            let masked = mask("c", &format!(r#","with":"{with}""#), "any", value);
            assert_eq!(
                masked,
                (Column::new("c", "text").required(), r#""***""#.into())
            );
        }
        assert_eq!(
            mask("c", r#","with":"null""#, "any", value),
            (Column::new("c", "any"), "null".into())
        );
    }
}

#[test]
fn zero_follows_the_kind_and_otherwise_the_json_type() {
    for (kind, value, zero) in [
        ("boolean", "true", "false"),
        ("int64", r#""9007199254740993""#, "0"),
        ("float64", r#""NaN""#, "0"),
        ("decimal", "1.5", "0"),
        ("decimal(12,2)", "1.50", "0.00"),
        ("decimal(5,-2)", "100", "0"),
        ("bytes", r#""AQ==""#, r#""""#),
        ("date", r#""infinity""#, r#""1970-01-01""#),
        (
            "timestamptz(6)",
            r#""2026-01-01T01:00:00+00:00""#,
            r#""1970-01-01T00:00:00+00:00""#,
        ),
        ("array<decimal(4,1)>", "[1.5]", "[]"),
        ("json", r#"{"a":1}"#, "{}"),
        ("future(3)", r#""x""#, r#""""#),
    ] {
        assert_eq!(
            mask("c", r#","with":"zero""#, kind, value),
            (Column::new("c", kind).required(), zero.into())
        );
    }
    assert_eq!(
        mask(
            "c/*",
            r#","with":"zero""#,
            "array<date>",
            r#"["2026-01-01",null]"#
        )
        .1,
        r#"["1970-01-01",null]"#
    );
}

#[test]
fn last_keeps_whole_characters_of_a_longer_value() {
    for (more, value, expected) in [
        ("", r#""4111111111111234""#, r#""***1234""#),
        ("", "4111111111111234", r#""***1234""#),
        ("", r#""1234""#, r#""***""#),
        (r#","keep":2,"text":"…""#, r#""é🦀\"""#, r#""…🦀\"""#),
        (r#","keep":0"#, r#""ab""#, r#""***""#),
    ] {
        assert_eq!(
            mask("c", &format!(r#","with":"last"{more}"#), "any", value).1,
            expected
        );
    }
}

#[test]
fn email_keeps_only_the_domain_of_one_bare_address() {
    let masked = |text: &str| mask("c", r#","with":"email""#, "text", &format!("\"{text}\"")).1;
    assert_eq!(
        masked("ada+x@mail.example.com"),
        r#""***@mail.example.com""#
    );
    for text in [
        "",
        "ada",
        "@ada.lovelace",
        "a@b",
        "a@b.co, c@d.co",
        "Ada <a@b.co>",
        "a@b.co 555",
        "a@555.0100",
        "a@b..co",
    ] {
        assert_eq!(masked(text), r#""***""#, "{text}");
    }
}

#[test]
fn a_path_leaves_the_kind_that_the_column_then_has() {
    for (name, kind, value, new_kind, expected) in [
        (
            "c/a",
            "json",
            r#"{"a":1,"b":1.10}"#,
            "json",
            r#"{"a":"***","b":1.10}"#,
        ),
        (
            "c/a",
            "text",
            r#""{\"a\":1}""#,
            "text",
            r#""{\"a\":\"***\"}""#,
        ),
        (
            "c/*",
            "array<int32>",
            "[1,null]",
            "array<text>",
            r#"["***",null]"#,
        ),
        ("c/0", "array<int32>", "[1,2]", "json", r#"["***",2]"#),
        (
            "c/*/a",
            "array<json>",
            r#"[{"a":1}]"#,
            "array<json>",
            r#"[{"a":"***"}]"#,
        ),
    ] {
        assert_eq!(
            mask(name, "", kind, value),
            (Column::new("c", new_kind).required(), expected.into())
        );
    }
    assert!(!mask("c/a", r#","with":"null""#, "json", "{}").0.nullable);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (settings, cause) in [
        (r#"{"columns":["email"],"keep":2}"#, "`keep` needs"),
        (
            r#"{"columns":["email"],"with":"null","text":"x"}"#,
            "`text` needs",
        ),
        (
            r#"{"columns":["a//b"]}"#,
            "setting `columns`: expected a column name",
        ),
        (r#"{"columns":["id"]}"#, "key column `id`"),
    ] {
        let error = Step::bind::<Mask>(settings, orders())
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}
