//! The events in a run's output.

use std::collections::{BTreeMap, HashMap};

use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// A published event. Its key and rows are the very bytes that were published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub operation: String,
    pub table: String,
    pub timestamp: String,
    pub key: String,
    pub data: String,
    pub old: Option<String>,
}

/// Returns the members of a JSON object, each as it was written.
pub fn members(json: &str) -> HashMap<String, &RawValue> {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error}: {json}"))
}

/// Reads a run's output, but for a last line that a kill cut short.
pub fn events(output: &str) -> Vec<Event> {
    let event = |line| {
        let record = members(line);
        let value = members(record["value"].get());
        let text = |name: &str| serde_json::from_str(value[name].get()).expect("a string");
        Event {
            operation: text("operation"),
            table: text("table"),
            timestamp: text("timestamp"),
            key: record["key"].to_string(),
            data: value
                .get("data")
                .map(ToString::to_string)
                .unwrap_or_default(),
            old: value.get("oldData").map(ToString::to_string),
        }
    };
    output
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(event)
        .collect()
}

/// Returns each event as `OPERATION data`, then ` was oldData` if it has that.
pub fn briefs(output: &str) -> Vec<String> {
    let brief = |event: Event| match event.old {
        Some(old) => format!("{} {} was {old}", event.operation, event.data),
        None => format!("{} {}", event.operation, event.data),
    };
    events(output).into_iter().map(brief).collect()
}

pub fn reads(events: &[Event]) -> impl Iterator<Item = &Event> {
    events.iter().filter(|event| event.operation == "READ")
}

/// Fails unless each key's events, merged in order, are the stored rows, which are JSON objects.
#[track_caller]
pub fn assert_merged(table: &str, events: &[Event], stored: &[Option<String>]) {
    let mut merged: BTreeMap<&str, Map<String, Value>> = BTreeMap::new();
    for event in events.iter().filter(|event| event.table == table) {
        match event.operation.as_str() {
            "DELETE" => {
                merged.remove(event.key.as_str());
            }
            "TRUNCATE" => merged.clear(),
            _ => merged
                .entry(&event.key)
                .or_default()
                .extend(object(&event.data)),
        }
    }
    let sorted = |rows: Vec<Map<String, Value>>| {
        let mut rows: Vec<_> = rows
            .into_iter()
            .map(|row| format!("{:?}", BTreeMap::from_iter(row)))
            .collect();
        rows.sort();
        rows
    };
    let stored = sorted(stored.iter().flatten().map(|row| object(row)).collect());
    let merged = sorted(merged.into_values().collect());
    let difference = merged
        .iter()
        .zip(&stored)
        .find(|(merged, stored)| merged != stored);
    assert_eq!(
        (merged.len(), difference),
        (stored.len(), None),
        "published and stored rows of {table}"
    );
}

fn object(json: &str) -> Map<String, Value> {
    serde_json::from_str(json).expect("a row is an object")
}
