//! The connector's chain of `transforms`. Each becomes steps, keys of `[output]`, or a refusal.

mod connect;
mod debezium;
mod predicates;
mod scope;

use serde_json::{Value, json};

use self::predicates::{Condition, Predicates};
use self::scope::Scope;
use super::document::{Document, Section};
use super::settings::Settings;

const CONNECT_PACKAGE: &str = "org.apache.kafka.connect.transforms.";
const DEBEZIUM_PACKAGE: &str = "io.debezium.transforms.";

pub fn import(settings: &mut Settings, document: &mut Document) {
    let predicates = Predicates::take(settings);
    let mut has_outbox_router = false;
    for name in settings.list("transforms") {
        let prefix = format!("transforms.{name}");
        let mut transform = Scope::new(settings, &prefix);
        let class = transform.require("type");
        let Some(condition) = predicates.take_condition(&mut transform) else {
            transform.refuse("its predicate is not in `predicates`");
            continue;
        };
        // Weir never writes a column's default, whatever this says.
        transform.take_non_empty("replace.null.with.default");

        if is_outbox_router(&class) && !matches!(condition, Condition::IsTombstone) {
            has_outbox_router = true;
        }
        for mut step in import_transform(&mut transform, document, &class, &condition) {
            if let Condition::When(when) = &condition {
                restrict(&mut step, when);
            }
            document.add_step(&prefix, step);
        }
    }

    // Only the outbox router gives a record a value that is not a row.
    let value_encoding = document.text(Section::Output, "value_encoding");
    if matches!(value_encoding, Some("string" | "bytes")) && !has_outbox_router {
        settings.refuse(
            "value.converter",
            "Weir does not write a row as this converter does",
        );
    }
}

fn is_outbox_router(class: &str) -> bool {
    class.starts_with(DEBEZIUM_PACKAGE) && class.ends_with("EventRouter")
}

/// Returns the steps that do what a transform does.
fn import_transform(
    transform: &mut Scope<'_>,
    document: &mut Document,
    class: &str,
    condition: &Condition,
) -> Vec<Value> {
    let is_filter = class.strip_prefix(CONNECT_PACKAGE) == Some("Filter");
    match condition {
        Condition::When(_) if is_filter => return vec![json!({"use": "filter"})],
        Condition::IsTombstone if is_filter => {
            drop_tombstones(document);
            return Vec::new();
        }
        _ => {}
    }
    if is_filter || matches!(condition, Condition::IsTombstone) {
        transform.refuse("Weir cannot apply it with this predicate");
        Vec::new()
    } else if let Some(class) = class.strip_prefix(CONNECT_PACKAGE) {
        connect::import(transform, document, class)
    } else if let Some(class) = class.strip_prefix(DEBEZIUM_PACKAGE) {
        debezium::import(transform, document, class, condition)
    } else {
        transform.refuse("Weir has no such transform; write it with `runtime transform new`");
        Vec::new()
    }
}

fn drop_tombstones(document: &mut Document) {
    let is_unwrapped = document.text(Section::Output, "format") == Some("row");
    let flags_deletes = document.text(Section::Output, "deletes") == Some("flag");
    if is_unwrapped && !flags_deletes {
        // The delete is itself the tombstone.
        document.set(Section::Output, "deletes", "drop");
    } else {
        document.set(Section::Output, "tombstones", false);
    }
}

/// Makes a step apply only where `when` holds, besides any condition that it has.
fn restrict(step: &mut Value, when: &Value) {
    step["when"] = match step.get("when") {
        Some(own) => json!({"all": [own, when]}),
        None => when.clone(),
    };
}
