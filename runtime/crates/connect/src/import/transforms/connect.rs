//! Kafka Connect's own transforms.

use serde_json::{Map, Value, json};

use super::scope::{FieldSetting, NO_EQUAL, Scope, keys_need_schema, step};
use crate::import::document::{Document, Section};
use crate::import::pattern;

/// Java's patterns for the parts of a time, each with `strftime`'s.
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
/// The values of `unix.precision`, each with Weir's name.
const TIME_UNITS: [(&str, &str); 4] = [
    ("seconds", "seconds"),
    ("milliseconds", "millis"),
    ("microseconds", "micros"),
    ("nanoseconds", "nanos"),
];

/// Returns the steps for a transform, whose class is given without its package.
pub fn import(transform: &mut Scope<'_>, document: &Document, class: &str) -> Vec<Value> {
    let is_unwrapped = document.text(Section::Output, "format") == Some("row");
    let works_on_fields = class.ends_with("$Value") || class == "ValueToKey";
    if works_on_fields && !is_unwrapped {
        transform.refuse(
            "before ExtractNewRecordState it sees the envelope and not the row, \
             so it does not do what it seems to",
        );
        return Vec::new();
    }
    match class {
        "RegexRouter" => vec![regex_router(transform)],
        "InsertHeader" => vec![insert_header(transform)],
        "DropHeaders" => vec![drop_headers(transform)],
        "ExtractField$Key" => vec![extract_key_field(transform, document)],
        "ValueToKey" => vec![value_to_key(transform)],
        "ReplaceField$Value" => replace_field(transform),
        "MaskField$Value" => vec![mask_field(transform)],
        "InsertField$Value" => vec![insert_field(transform)],
        "HeaderFrom$Value" => vec![header_from(transform)],
        "Cast$Value" => cast(transform),
        "TimestampConverter$Value" => timestamp_converter(transform),
        _ => {
            transform.refuse(NO_EQUAL);
            Vec::new()
        }
    }
}

fn regex_router(transform: &mut Scope<'_>) -> Value {
    let regex = transform.require("regex");
    let replacement = transform.require("replacement");
    let config = json!({"pattern": regex, "replacement": replacement});
    step("route", config)
}

fn insert_header(transform: &mut Scope<'_>) -> Value {
    let header = transform.require("header");
    let value = transform.require("value.literal");
    step("header", json!({"insert": {header: value}}))
}

fn drop_headers(transform: &mut Scope<'_>) -> Value {
    step("header", json!({"drop": transform.exact_names("headers")}))
}

fn extract_key_field(transform: &mut Scope<'_>, document: &Document) -> Value {
    transform.allow_only("field.syntax.version", "V1");
    if keys_need_schema(document) {
        transform.refuse("Weir gives no schema to a key that a step has made");
    }
    let column = pattern::exact(&transform.require("field"));
    step("extract", json!({"column": column, "to": "key"}))
}

fn value_to_key(transform: &mut Scope<'_>) -> Value {
    step("key", json!({"columns": transform.exact_names("fields")}))
}

fn replace_field(transform: &mut Scope<'_>) -> Vec<Value> {
    let mut steps = Vec::new();

    let mut excluded = transform.exact_names("exclude");
    excluded.extend(transform.exact_names("blacklist"));
    if !excluded.is_empty() {
        steps.push(step("drop", json!({"columns": excluded})));
    }

    let mut included = transform.exact_names("include");
    included.extend(transform.exact_names("whitelist"));
    if !included.is_empty() {
        steps.push(step("keep", json!({"columns": included})));
    }

    let mut renames = Map::new();
    for rename in transform.field_settings("renames") {
        renames.insert(rename.column, rename.value.into());
    }
    if !renames.is_empty() {
        transform.note("renaming a key column renames it in the key too");
        steps.push(step("rename", json!({"columns": renames})));
    }
    steps
}

fn mask_field(transform: &mut Scope<'_>) -> Value {
    let columns = transform.exact_names("fields");
    match transform.take_non_empty("replacement") {
        Some(text) => step("mask", json!({"columns": columns, "text": text})),
        None => step("mask", json!({"columns": columns, "with": "zero"})),
    }
}

fn insert_field(transform: &mut Scope<'_>) -> Value {
    let mut config = json!({"topic": take_new_field(transform, "topic.field")});
    if let Some(field) = take_new_field(transform, "static.field") {
        config["values"] = json!({field: transform.require("static.value")});
    }
    step("insert", config)
}

/// Takes the name of a new field, less the `!` or `?` that makes it required or optional.
fn take_new_field(transform: &mut Scope<'_>, setting: &str) -> Option<String> {
    let name = transform.take_non_empty(setting)?;
    Some(name.trim_end_matches(['!', '?']).into())
}

fn header_from(transform: &mut Scope<'_>) -> Value {
    let columns = transform.exact_names("fields");
    let names = transform.list("headers");
    let mut headers = Map::new();
    for (column, name) in columns.into_iter().zip(names) {
        headers.insert(column, name.into());
    }
    let operation = transform.one_of("operation", &["copy", "move"]);
    let operation = operation.unwrap_or("copy");
    step("header", json!({operation: headers}))
}

fn cast(transform: &mut Scope<'_>) -> Vec<Value> {
    transform.note(
        "it casts Weir's own values, so check dates and decimals; a value that does not fit fails",
    );
    let mut steps = Vec::new();
    for FieldSetting { column, value: to } in transform.field_settings("spec") {
        let mut config = json!({"columns": [column], "to": to});
        if to.starts_with("int") {
            config["fraction"] = "truncate".into();
        }
        steps.push(step("cast", config));
    }
    steps
}

fn timestamp_converter(transform: &mut Scope<'_>) -> Vec<Value> {
    let column = pattern::exact(&transform.require("field"));
    let unit = transform.choice("unix.precision", &TIME_UNITS);
    let target_type = transform.one_of("target.type", &["string", "unix"]);
    let java_format = transform.take_non_empty("format");
    transform.note("it takes the column to be a date or time; for a number, add `from`");

    let format = java_format.as_deref().and_then(strftime_format);
    let config = if target_type == Some("unix") {
        json!({"columns": [column], "to": unit.unwrap_or("millis")})
    } else if target_type == Some("string") && format.is_some() {
        json!({"columns": [column], "to": "text", "format": format})
    } else {
        transform.refuse("Weir can match only a Unix time, or text with a numeric format");
        return Vec::new();
    };
    vec![step("timestamp", config)]
}

/// Translates a format of Java's `SimpleDateFormat`, if it has only the known patterns.
fn strftime_format(java_format: &str) -> Option<String> {
    let mut format = String::new();
    let mut rest = java_format;
    while let Some(first) = rest.chars().next() {
        if let Some(opened) = rest.strip_prefix('\'') {
            let (quoted, after) = opened.split_once('\'')?;
            format += &quoted.replace('%', "%%");
            rest = after;
            continue;
        }
        // A pattern is one letter, repeated.
        let after = rest.trim_start_matches(first);
        let repeated = &rest[..rest.len() - after.len()];
        if first.is_ascii_alphabetic() {
            let (_, strftime) = TIME_PATTERNS.iter().find(|(java, _)| *java == repeated)?;
            format += strftime;
        } else {
            format += &repeated.replace('%', "%%");
        }
        rest = after;
    }
    Some(format)
}
