//! `[errors]`: the operations that a connector skips, and the failures that it tolerates.

use serde_json::json;

use super::document::{Document, Section};
use super::settings::Settings;

/// Debezium's letter for a truncate, which it skips by default.
const TRUNCATE: &str = "t";
/// Debezium's letters for the other operations, each with Weir's name.
const ROW_OPERATIONS: [(&str, &str); 3] = [("c", "insert"), ("u", "update"), ("d", "delete")];

pub fn import(settings: &mut Settings, document: &mut Document) {
    import_skipped_operations(settings, document);

    if settings.one_of("errors.tolerance", &["none", "all"]) == Some("all") {
        document.set(Section::Errors, "on_failure", "skip");
        settings.note(
            "errors.tolerance",
            "an oversize message, or one that Kafka refuses, still stops the pipeline",
        );
    }
}

fn import_skipped_operations(settings: &mut Settings, document: &mut Document) {
    let letters = settings.take("skipped.operations");
    let letters = letters.as_deref().unwrap_or(TRUNCATE).to_lowercase();
    let is_skipped = |letter: &str| letters.split(',').any(|given| given.trim() == letter);

    let on_truncate = if is_skipped(TRUNCATE) { "skip" } else { "emit" };
    document.set(Section::Errors, "on_truncate", on_truncate);

    let mut operations = Vec::new();
    for (letter, operation) in ROW_OPERATIONS {
        if is_skipped(letter) {
            operations.push(operation);
        }
    }
    if !operations.is_empty() {
        let filter = json!({"use": "filter", "when": {"operation": operations}});
        document.add_step("skipped.operations", filter);
    }
}
