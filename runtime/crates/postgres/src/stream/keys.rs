//! Finds a table's key among the columns of a Relation message.
//!
//! The message marks the replica identity, which need not be the key, and does not give the key's
//! order. The catalog has both, but for the table as it is at present: its columns may have been
//! renamed since the changes were made.

use super::pgoutput::{IdentitySetting, Relation};
use crate::catalog::{KeySource, ReplicaIdentity, TableDefinition};

/// Returns the columns whose old values the changes after this message hold.
pub fn replica_identity(relation: &Relation) -> ReplicaIdentity {
    match relation.identity {
        IdentitySetting::Full => ReplicaIdentity::Full,
        _ => ReplicaIdentity::Columns(marked_columns(relation)),
    }
}

/// Returns the key's columns, in key order, under the names that they have in `relation`.
/// `last_known` has their names in an earlier message.
pub fn key_in(
    relation: &Relation,
    definition: &TableDefinition,
    last_known: &[String],
) -> Option<Vec<String>> {
    let has_all = |names: &[String]| names.iter().all(|name| has_column(relation, name));
    let marked = marked_columns(relation);
    let is_setting = definition.key_source == KeySource::Setting;
    if relation.identity == IdentitySetting::Default && !marked.is_empty() && !is_setting {
        // A default identity is the primary key as it was.
        let is_last_known =
            marked.len() == last_known.len() && marked.iter().all(|name| last_known.contains(name));
        if definition.key.is_empty() && is_last_known {
            return Some(last_known.to_vec());
        }
        return Some(in_key_order(marked, &definition.key));
    }
    let present = definition.key_names();
    if definition.has_usable_key() && has_all(&present) {
        return Some(present);
    }
    if !last_known.is_empty() && has_all(last_known) {
        return Some(last_known.to_vec());
    }
    key_by_place(relation, definition)
}

fn marked_columns(relation: &Relation) -> Vec<String> {
    let marked = relation.columns.iter().filter(|column| column.in_identity);
    marked.map(|column| column.name.clone()).collect()
}

fn has_column(relation: &Relation, name: &str) -> bool {
    relation.columns.iter().any(|column| column.name == name)
}

/// Puts the names of a key's columns, which are in the table's order, into the key's. `key` has the
/// columns' numbers, which ascend in the table's order, and which no rename changes.
fn in_key_order(names: Vec<String>, key: &[u16]) -> Vec<String> {
    if names.len() != key.len() {
        // The table has another key by now, which tells nothing about the order of this one.
        return names;
    }
    let mut ordered = Vec::new();
    for number in key {
        let columns_before = key.iter().filter(|other| *other < number).count();
        ordered.push(names[columns_before].clone());
    }
    ordered
}

/// Finds a key of which a column has been renamed. If nothing else has changed, except that columns
/// were added at the end, then a column's place tells which it is.
fn key_by_place(relation: &Relation, definition: &TableDefinition) -> Option<Vec<String>> {
    // The stream has generated columns only where the publication asks for them.
    let mut present = Vec::new();
    for column in &definition.columns {
        if !column.is_generated || has_column(relation, &column.name) {
            present.push(column);
        }
    }
    if present.len() < relation.columns.len() || definition.key.is_empty() {
        return None;
    }
    for (present, sent) in present.iter().zip(&relation.columns) {
        if present.type_oid != sent.type_oid {
            return None;
        }
    }
    let mut key = Vec::new();
    for &number in &definition.key {
        let place = present.iter().position(|column| column.number == number)?;
        key.push(relation.columns.get(place)?.name.clone());
    }
    Some(key)
}
