//! Kafka Connect's own transforms.

use serde_json::{Map, Value, json};

use super::{Own, step};
use crate::file::File;
use crate::pattern;

const ON_ENVELOPE: &str = "before ExtractNewRecordState it sees the envelope and not the row, so it does not do what it seems to";
/// Java's patterns for a time, and `strftime`'s.
const TIME_PATTERNS: [(&str, &str); 10] = [
    ("yyyy", "%Y"),
    ("yy", "%y"),
    ("MM", "%m"),
    ("dd", "%d"),
    ("HH", "%H"),
    ("mm", "%M"),
    ("ss", "%S"),
    ("SSS", "%3f"),
    ("XXX", "Z"),
    ("Z", "%z"),
];

pub fn steps(own: &mut Own<'_>, class: &str, is_row: bool, file: &File) -> Vec<Value> {
    match class {
        "RegexRouter" => {
            vec![step(
                "route",
                json!({"pattern": own.require("regex"), "replacement": own.require("replacement")}),
            )]
        }
        "InsertHeader" => {
            vec![step(
                "header",
                json!({"insert": {own.require("header"): own.require("value.literal")}}),
            )]
        }
        "DropHeaders" => vec![step("header", json!({"drop": own.columns("headers")}))],
        "ExtractField$Key" => {
            own.only("field.syntax.version", "V1");
            if file
                .get("output", "key_encoding")
                .is_some_and(|encoding| encoding == "avro" || encoding == "json-with-schema")
            {
                own.refuse("Weir gives no schema to a key that a step has made");
            }
            vec![step(
                "extract",
                json!({"column": pattern::exact(&own.require("field")), "to": "key"}),
            )]
        }
        _ if is_row => on_row(own, class),
        _ => {
            own.refuse(if class.ends_with("$Value") || class == "ValueToKey" {
                ON_ENVELOPE
            } else {
                "Weir has no equal of it"
            });
            Vec::new()
        }
    }
}

fn on_row(own: &mut Own<'_>, class: &str) -> Vec<Value> {
    match class {
        "ValueToKey" => vec![step("key", json!({"columns": own.columns("fields")}))],
        "ReplaceField$Value" => replace(own),
        "MaskField$Value" => {
            let (columns, text) = (own.columns("fields"), own.take("replacement"));
            vec![step(
                "mask",
                json!({"columns": columns, "with": text.is_none().then_some("zero"), "text": text}),
            )]
        }
        "InsertField$Value" => {
            let mut name = |setting| {
                own.take(setting)
                    .map(|name| name.trim_end_matches(['!', '?']).to_owned())
            };
            let (topic, field) = (name("topic.field"), name("static.field"));
            vec![step(
                "insert",
                json!({"topic": topic, "values": field.map(|field| json!({field: own.require("static.value")}))}),
            )]
        }
        "HeaderFrom$Value" => {
            let headers = Map::from_iter(
                own.columns("fields")
                    .into_iter()
                    .zip(own.list("headers").into_iter().map(Value::from)),
            );
            let operation = own
                .choice("operation", &[("copy", "copy"), ("move", "move")])
                .unwrap_or("copy");
            vec![step("header", json!({operation: headers}))]
        }
        "Cast$Value" => {
            own.note("it casts Weir's own values, so check dates and decimals; a value that does not fit fails");
            let cast = |(column, to): (String, String)| {
                let fraction = to.starts_with("int").then_some("truncate");
                step(
                    "cast",
                    json!({"columns": [column], "to": to, "fraction": fraction}),
                )
            };
            own.pairs("spec").into_iter().map(cast).collect()
        }
        "TimestampConverter$Value" => timestamp(own),
        _ => {
            own.refuse("Weir has no equal of it");
            Vec::new()
        }
    }
}

fn replace(own: &mut Own<'_>) -> Vec<Value> {
    let mut steps = Vec::new();
    for (transform, names) in [
        ("drop", ["exclude", "blacklist"]),
        ("keep", ["include", "whitelist"]),
    ] {
        let columns = names.map(|name| own.columns(name)).concat();
        steps.extend((!columns.is_empty()).then(|| step(transform, json!({"columns": columns}))));
    }
    let renames = Map::from_iter(
        own.pairs("renames")
            .into_iter()
            .map(|(from, to)| (from, to.into())),
    );
    if !renames.is_empty() {
        own.note("renaming a key column renames it in the key too");
        steps.push(step("rename", json!({"columns": renames})));
    }
    steps
}

fn timestamp(own: &mut Own<'_>) -> Vec<Value> {
    let units = [
        ("seconds", "seconds"),
        ("milliseconds", "millis"),
        ("microseconds", "micros"),
        ("nanoseconds", "nanos"),
    ];
    let (column, unit) = (
        pattern::exact(&own.require("field")),
        own.choice("unix.precision", &units).unwrap_or("millis"),
    );
    let (is_text, format) = (
        own.choice("target.type", &[("string", true), ("unix", false)]),
        own.take("format"),
    );
    own.note("it takes the column to be a date or time; for a number, add `from`");
    match (is_text, format.as_deref().and_then(strftime)) {
        (Some(true), Some(format)) => {
            vec![step(
                "timestamp",
                json!({"columns": [column], "to": "text", "format": format}),
            )]
        }
        (Some(false), _) => vec![step("timestamp", json!({"columns": [column], "to": unit}))],
        _ => {
            own.refuse("Weir can match only a Unix time, or text with a numeric format");
            Vec::new()
        }
    }
}

fn strftime(mut java: &str) -> Option<String> {
    let mut out = String::new();
    while let Some(first) = java.chars().next() {
        if first == '\'' {
            let (text, rest) = java[1..].split_once('\'')?;
            (out, java) = (out + &text.replace('%', "%%"), rest);
            continue;
        }
        let (run, rest) = java.split_at(java.len() - java.trim_start_matches(first).len());
        match first.is_ascii_alphabetic() {
            true => out += TIME_PATTERNS.iter().find(|(known, _)| *known == run)?.1,
            false => out += &run.replace('%', "%%"),
        }
        java = rest;
    }
    Some(out)
}
