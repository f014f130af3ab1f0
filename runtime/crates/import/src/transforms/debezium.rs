//! Debezium's own transforms.

use serde_json::{Map, Value, json};

use super::{Own, step};
use crate::file::File;
use crate::pattern;

pub fn steps(own: &mut Own<'_>, class: &str, is_conditional: bool, file: &mut File) -> Vec<Value> {
    match class {
        "ExtractNewRecordState" if !is_conditional => unwrap(own, file),
        "ByLogicalTableRouter" => logical_router(own),
        "outbox.EventRouter" => outbox(own, file),
        _ => {
            own.refuse(if is_conditional {
                "Weir has no equal of it with a predicate"
            } else {
                "Weir has no equal of it"
            });
            Vec::new()
        }
    }
}

fn unwrap(own: &mut Own<'_>, file: &mut File) -> Vec<Value> {
    // Each is what becomes of the delete, and whether the tombstone after it stays.
    let modes = [
        ("tombstone", ("tombstone", false)),
        ("delete-to-tombstone", ("tombstone", false)),
        ("drop", ("drop", false)),
        ("rewrite", ("flag", false)),
        ("rewrite-with-tombstone", ("flag", true)),
    ];
    let has_tombstones = file
        .get("output", "tombstones")
        .is_none_or(|tombstones| tombstones == true);
    let older = own.choice(
        "delete.handling.mode",
        &[("none", "tombstone"), ("drop", "drop"), ("rewrite", "flag")],
    );
    let (deletes, keeps_tombstones) = match (
        own.choice("delete.tombstone.handling.mode", &modes),
        older,
        own.flag("drop.tombstones"),
    ) {
        (Some(mode), ..) => mode,
        (None, None, None) => ("tombstone", false),
        (None, None | Some("drop"), Some(false)) if has_tombstones => ("tombstone", false),
        (None, older, drops) => (older.unwrap_or("drop"), drops == Some(false)),
    };
    file.set("output", "format", "row");
    file.set("output", "values", "debezium");
    file.set("output", "deletes", deletes);
    file.set("output", "tombstones", keeps_tombstones && has_tombstones);
    file.set("errors", "on_truncate", "skip");
    for (setting, key) in [("add.fields", "add_fields"), ("add.headers", "add_headers")] {
        own.only(&format!("{setting}.prefix"), "__");
        file.set(
            "output",
            key,
            Some(own.list(setting)).filter(|facts| !facts.is_empty()),
        );
    }
    let route = |column: String| {
        step(
            "route",
            json!({"topic": format!("{{column:{}}}", pattern::exact(&column))}),
        )
    };
    own.take("route.by.field").map(route).into_iter().collect()
}

fn logical_router(own: &mut Own<'_>) -> Vec<Value> {
    own.only("key.field.name", "__dbz__physicalTableIdentifier");
    let (regex, is_unique) = (
        own.require("topic.regex"),
        own.flag("key.enforce.uniqueness").unwrap_or(true),
    );
    let config = json!({"pattern": regex, "replacement": own.require("topic.replacement"), "table_in_key": is_unique});
    let mut route = step("route", config);
    // Only the tables that it routes may get another key.
    match pattern::globs(&regex) {
        Some(topics) => route["when"] = json!({"topic": topics}),
        None if is_unique => own.refuse(pattern::TOO_GENERAL),
        None => {}
    }
    own.note("schemas keep each table's own name");
    vec![route]
}

fn outbox(own: &mut Own<'_>, file: &mut File) -> Vec<Value> {
    let is_expanded = own.flag("table.expand.json.payload").unwrap_or(false);
    match file.get("output", "value_encoding").and_then(Value::as_str) {
        Some("json") if is_expanded => own.note("a payload keeps its null members"),
        Some("string" | "bytes") if !is_expanded => own.note("a payload of JSON goes out without spaces"),
        _ => own.refuse("Weir sends the payload itself, as JsonConverter without schemas does with table.expand.json.payload, or as StringConverter does without"),
    }
    if file
        .get("output", "key_encoding")
        .is_some_and(|encoding| encoding == "avro" || encoding == "json-with-schema")
    {
        own.refuse(
            "Weir gives no schema to a key that a step has made; use StringConverter for keys",
        );
    }
    own.only("route.topic.regex", "(?<routedByValue>.*)");
    let column = pattern::exact(
        &own.take("route.by.field")
            .unwrap_or_else(|| "aggregatetype".into()),
    );
    let topic = own
        .take("route.topic.replacement")
        .unwrap_or_else(|| "outbox.event.${routedByValue}".into());
    let mut headers = Map::new();
    for (column, place) in own.pairs("table.fields.additional.placement") {
        match place.split_once(':').unwrap_or((&place, &column)) {
            ("header", name) => _ = headers.insert(column.clone(), name.into()),
            _ => own.refuse("a further column can only be placed in a header"),
        }
    }
    let mut named = |part: &str| {
        own.take(&format!("table.field.event.{part}"))
            .map(|column| pattern::exact(&column))
    };
    let mut config = json!({"id": named("id"), "key": named("key"), "payload": named("payload")});
    config["topic"] = topic
        .replace("${routedByValue}", &format!("{{column:{column}}}"))
        .into();
    config["headers"] = Some(headers)
        .filter(|headers| !headers.is_empty())
        .map(Value::Object)
        .into();
    config["tombstone_on_empty"] = own.flag("route.tombstone.on.empty.payload").into();
    let behaviours = [("warn", true), ("error", true), ("fatal", false)];
    config["discard_updates"] = own
        .choice("table.op.invalid.behavior", &behaviours)
        .unwrap_or(true)
        .into();
    vec![step("outbox", config)]
}
