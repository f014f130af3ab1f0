//! Debezium's own transforms.

use serde_json::{Map, Value, json};

use super::predicates::Condition;
use super::scope::{FieldSetting, NO_EQUAL, Scope, keys_need_schema, step};
use crate::import::document::{Document, Section};
use crate::import::pattern;

/// What `ExtractNewRecordState` does with a delete, and with the tombstone that follows it.
#[derive(Clone, Copy)]
struct DeleteHandling {
    /// The value for `deletes` in `[output]`.
    deletes: &'static str,
    keeps_tombstones: bool,
}

impl DeleteHandling {
    const TOMBSTONE: Self = Self::without_tombstones("tombstone");
    const DROP: Self = Self::without_tombstones("drop");
    const FLAG: Self = Self::without_tombstones("flag");
    const FLAG_AND_TOMBSTONE: Self = Self {
        deletes: "flag",
        keeps_tombstones: true,
    };

    const fn without_tombstones(deletes: &'static str) -> Self {
        Self {
            deletes,
            keeps_tombstones: false,
        }
    }
}

/// The values of `delete.tombstone.handling.mode`.
const DELETE_MODES: [(&str, DeleteHandling); 5] = [
    ("tombstone", DeleteHandling::TOMBSTONE),
    ("delete-to-tombstone", DeleteHandling::TOMBSTONE),
    ("drop", DeleteHandling::DROP),
    ("rewrite", DeleteHandling::FLAG),
    ("rewrite-with-tombstone", DeleteHandling::FLAG_AND_TOMBSTONE),
];
/// The values of the older `delete.handling.mode`, each with the value for `deletes`.
const OLDER_DELETE_MODES: [(&str, &str); 3] =
    [("none", "tombstone"), ("drop", "drop"), ("rewrite", "flag")];

/// Returns the steps for a transform, whose class is given without its package.
pub fn import(
    transform: &mut Scope<'_>,
    document: &mut Document,
    class: &str,
    condition: &Condition,
) -> Vec<Value> {
    let is_conditional = matches!(condition, Condition::When(_));
    match class {
        // It becomes the format of the whole pipeline, which can have no condition.
        "ExtractNewRecordState" if !is_conditional => extract_new_state(transform, document),
        "ByLogicalTableRouter" => vec![logical_table_router(transform)],
        "outbox.EventRouter" => vec![outbox_router(transform, document)],
        _ if is_conditional => {
            transform.refuse(format!("{NO_EQUAL} with a predicate"));
            Vec::new()
        }
        _ => {
            transform.refuse(NO_EQUAL);
            Vec::new()
        }
    }
}

fn extract_new_state(transform: &mut Scope<'_>, document: &mut Document) -> Vec<Value> {
    let gets_tombstones = document.flag(Section::Output, "tombstones").unwrap_or(true);
    let handling = take_delete_handling(transform, gets_tombstones);
    let has_tombstones = gets_tombstones && handling.keeps_tombstones;
    document.set(Section::Output, "format", "row");
    document.set(Section::Output, "values", "debezium");
    document.set(Section::Output, "deletes", handling.deletes);
    document.set(Section::Output, "tombstones", has_tombstones);
    document.set(Section::Errors, "on_truncate", "skip");

    for (setting, key) in [("add.fields", "add_fields"), ("add.headers", "add_headers")] {
        transform.allow_only(&format!("{setting}.prefix"), "__");
        let added = transform.list(setting);
        if !added.is_empty() {
            document.set(Section::Output, key, added);
        }
    }

    match transform.exact_name("route.by.field") {
        Some(column) => vec![step("route", json!({"topic": placeholder(&column)}))],
        None => Vec::new(),
    }
}

/// `gets_tombstones` says whether a tombstone follows each delete that reaches the transform.
fn take_delete_handling(transform: &mut Scope<'_>, gets_tombstones: bool) -> DeleteHandling {
    let older_deletes = transform.choice("delete.handling.mode", &OLDER_DELETE_MODES);
    let mode = transform.choice("delete.tombstone.handling.mode", &DELETE_MODES);
    let drops_tombstones = transform.flag("drop.tombstones");
    if let Some(mode) = mode {
        return mode;
    }
    if older_deletes.is_none() && drops_tombstones.is_none() {
        return DeleteHandling::TOMBSTONE;
    }

    // By default, the two older settings drop both the delete and its tombstone.
    let deletes = older_deletes.unwrap_or("drop");
    let keeps_tombstones = drops_tombstones == Some(false);
    if deletes == "drop" && keeps_tombstones && gets_tombstones {
        // One tombstone is all that remains of the two.
        return DeleteHandling::TOMBSTONE;
    }
    DeleteHandling {
        deletes,
        keeps_tombstones,
    }
}

/// Returns what stands for a column's value in the name of a topic.
fn placeholder(column: &str) -> String {
    format!("{{column:{column}}}")
}

fn logical_table_router(transform: &mut Scope<'_>) -> Value {
    transform.allow_only("key.field.name", "__dbz__physicalTableIdentifier");
    let regex = transform.require("topic.regex");
    let table_in_key = transform.flag("key.enforce.uniqueness").unwrap_or(true);
    let config = json!({
        "pattern": regex,
        "replacement": transform.require("topic.replacement"),
        "table_in_key": table_in_key,
    });
    let mut route = step("route", config);
    // Only the tables that it routes may get another key.
    match pattern::globs(&regex) {
        Some(topics) => route["when"] = json!({"topic": topics}),
        None if table_in_key => transform.refuse(pattern::TOO_GENERAL),
        None => {}
    }
    transform.note("schemas keep each table's own name");
    route
}

fn outbox_router(transform: &mut Scope<'_>, document: &Document) -> Value {
    check_outbox_converters(transform, document);
    let topic = take_outbox_topic(transform);
    let headers = take_outbox_headers(transform);
    let id = transform.exact_name("table.field.event.id");
    let key = transform.exact_name("table.field.event.key");
    let payload = transform.exact_name("table.field.event.payload");
    let tombstone_on_empty = transform.flag("route.tombstone.on.empty.payload");
    let on_update = transform.one_of("table.op.invalid.behavior", &["warn", "error", "fatal"]);
    let config = json!({
        "id": id,
        "key": key,
        "payload": payload,
        "topic": topic,
        "headers": headers,
        "tombstone_on_empty": tombstone_on_empty,
        "discard_updates": on_update != Some("fatal"),
    });
    step("outbox", config)
}

fn check_outbox_converters(transform: &mut Scope<'_>, document: &Document) {
    let is_expanded = transform.flag("table.expand.json.payload").unwrap_or(false);
    match document.text(Section::Output, "value_encoding") {
        Some("json") if is_expanded => transform.note("a payload keeps its null members"),
        Some("string" | "bytes") if !is_expanded => {
            transform.note("a payload of JSON goes out without spaces");
        }
        _ => transform.refuse(
            "Weir sends the payload itself, as JsonConverter without schemas does with \
             table.expand.json.payload, or as StringConverter does without",
        ),
    }
    if keys_need_schema(document) {
        transform.refuse(
            "Weir gives no schema to a key that a step has made; use StringConverter for keys",
        );
    }
}

fn take_outbox_topic(transform: &mut Scope<'_>) -> String {
    transform.allow_only("route.topic.regex", "(?<routedByValue>.*)");
    let column = transform.exact_name("route.by.field");
    let column = column.as_deref().unwrap_or("aggregatetype");
    let topic = transform.take_non_empty("route.topic.replacement");
    let topic = topic.as_deref().unwrap_or("outbox.event.${routedByValue}");
    topic.replace("${routedByValue}", &placeholder(column))
}

/// Each item has the form `COLUMN:PLACEMENT` or `COLUMN:PLACEMENT:NAME`.
fn take_outbox_headers(transform: &mut Scope<'_>) -> Option<Map<String, Value>> {
    let mut headers = Map::new();
    let items = transform.field_settings("table.fields.additional.placement");
    for FieldSetting { column, value } in &items {
        let (placement, name) = value.split_once(':').unwrap_or((value, column));
        if placement == "header" {
            headers.insert(column.clone(), name.into());
        } else {
            transform.refuse("a further column can only be placed in a header");
        }
    }
    if headers.is_empty() {
        None
    } else {
        Some(headers)
    }
}
