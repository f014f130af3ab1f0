//! Puts a record's JSON in one form, so that two records can be compared as text.
//!
//! Numbers keep their digits, so 1.10 is not 1.1, and columns keep their order. Spaces and the way
//! a string is escaped do not count.

use weir_model::json;

/// Every record has these headers, and every envelope these fields, so a case leaves them out.
const USUAL_HEADERS: [&str; 3] = ["cdc-table", "cdc-operation", "content-type"];
const USUAL_FIELDS: [&str; 2] = ["table", "timestamp"];
const ENVELOPE_FIELDS: [&str; 3] = ["operation", "table", "timestamp"];
const RECORD_ORDER: [&str; 5] = ["topic", "partition", "key", "headers", "value"];
/// What lies deeper is compared as it is written.
const MAX_DEPTH: usize = 64;

#[derive(PartialEq, Eq)]
pub struct Member<'a> {
    pub name: String,
    /// The value, as JSON.
    pub value: &'a str,
}

/// Returns an object's members in their order. Any other value has none.
pub fn members(object: &str) -> Vec<Member<'_>> {
    let mut members = Vec::new();
    let add = |name: std::borrow::Cow<'_, str>, value| {
        members.push(Member {
            name: name.into_owned(),
            value,
        });
    };
    json::members(object, add).ok();
    members
}

pub fn canonical_record(record: &str) -> String {
    let mut parts = members(record);
    parts.sort_by_key(|part| RECORD_ORDER.iter().position(|name| *name == part.name));
    let mut written = Vec::new();
    for Member { name, value } in parts {
        let value = match name.as_str() {
            "headers" => canonical_object(value, &USUAL_HEADERS, 0),
            "value" if is_envelope(value) => canonical_object(value, &USUAL_FIELDS, 0),
            _ => canonical_value(value, 0),
        };
        if name == "headers" && value == "{}" {
            continue;
        }
        written.push(format!("{}:{value}", json::quoted(&name)));
    }
    format!("{{{}}}", written.join(","))
}

fn is_envelope(value: &str) -> bool {
    let fields = members(value);
    let has_field = |name: &&str| fields.iter().any(|field| field.name == *name);
    ENVELOPE_FIELDS.iter().all(has_field)
}

fn canonical_value(value: &str, depth: usize) -> String {
    if depth == MAX_DEPTH {
        return json::compact(value).unwrap_or_default();
    }
    match value.as_bytes().first() {
        Some(b'{') => canonical_object(value, &[], depth + 1),
        Some(b'[') => canonical_array(value, depth + 1),
        Some(b'"') => json::quoted(&json::unquoted(value)),
        _ => value.into(),
    }
}

fn canonical_object(object: &str, left_out: &[&str], member_depth: usize) -> String {
    let mut written = Vec::new();
    for Member { name, value } in members(object) {
        if !left_out.contains(&name.as_str()) {
            let value = canonical_value(value, member_depth);
            written.push(format!("{}:{value}", json::quoted(&name)));
        }
    }
    format!("{{{}}}", written.join(","))
}

fn canonical_array(array: &str, item_depth: usize) -> String {
    let mut written = Vec::new();
    for item in json::elements(array).into_iter().flatten() {
        written.push(canonical_value(item, item_depth));
    }
    format!("[{}]", written.join(","))
}

/// Names the innermost member in which two objects first differ, with both its values. There is
/// none if the objects themselves have different members.
pub fn first_difference<'a>(mut expected: &'a str, mut actual: &'a str) -> Option<String> {
    let mut path = Vec::new();
    while path.len() <= MAX_DEPTH {
        let expected_members = members(expected);
        let actual_members = members(actual);
        if expected_members.is_empty() || !have_same_names(&expected_members, &actual_members) {
            break;
        }
        let mut pairs = expected_members.into_iter().zip(actual_members);
        let (wanted, got) = pairs.find(|(wanted, got)| wanted != got)?;
        path.push(wanted.name);
        expected = wanted.value;
        actual = got.value;
    }
    if path.is_empty() {
        return None;
    }
    Some(format!(
        "{}: expected {expected}, got {actual}",
        path.join(".")
    ))
}

fn have_same_names(some: &[Member<'_>], others: &[Member<'_>]) -> bool {
    let other_names = others.iter().map(|member| &member.name);
    some.iter().map(|member| &member.name).eq(other_names)
}
