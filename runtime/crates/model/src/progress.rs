//! How far a source has been published.
//!
//! It is part of the stored checkpoint, so a change here is a change of that format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Opaque, Position};

/// One of several logs that a source reads side by side, such as a partition of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Partition {
    pub name: Arc<str>,
    pub number: i32,
}

/// The keys above `after`, up to and including `through`; an absent bound is open. A key is its
/// columns' values as the source prints them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    pub after: Option<Vec<String>>,
    pub through: Option<Vec<String>>,
}

/// What is left of a table's snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartialSnapshot {
    /// The timestamp of all its rows, in microseconds since 1970.
    pub began: i64,
    /// A fingerprint of how the table's keys compare. The ranges mean nothing under another order.
    pub key_order: String,
    /// The ranges that are still to be read, by number.
    pub ranges: BTreeMap<u32, KeyRange>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Snapshot {
    /// All of the table is still to be read.
    Wanted,
    Partly(PartialSnapshot),
    /// The table has been published, or no snapshot was asked for.
    #[default]
    Done,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableProgress {
    /// What tells this table from another of the same name.
    pub identity: Opaque,
    /// What tells each column from another of the same name, where the source records that.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub column_identities: BTreeMap<String, Opaque>,
    pub snapshot: Snapshot,
    /// The condition that the snapshot's rows must meet, if it is not of the whole table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot_condition: Option<String>,
}

/// The maps can be large and change seldom, so clones share each until one of them changes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The position of a source that has one log.
    pub position: Option<Position>,
    /// The positions of a source that has several.
    pub partitions: Arc<BTreeMap<Partition, Position>>,
    pub tables: Arc<BTreeMap<String, TableProgress>>,
    /// What else the source must remember, such as who it is and what it made on the server.
    pub facts: Arc<BTreeMap<String, Opaque>>,
    /// For each table, a digest of the schema that the target was last told of.
    pub announced_schemas: Arc<BTreeMap<String, String>>,
}

/// One step of progress. Where a value is optional, `None` removes the entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    Position(Position),
    Partition {
        partition: Partition,
        position: Position,
    },
    Table {
        name: String,
        progress: Option<TableProgress>,
    },
    /// What is left of one range of a table's snapshot.
    Range {
        table: String,
        number: u32,
        rest: Option<KeyRange>,
    },
    Fact {
        name: String,
        value: Option<Opaque>,
    },
    AnnouncedSchema {
        table: String,
        digest: String,
    },
}

impl Mark {
    /// Returns whether an earlier mark makes no difference once this one is applied.
    pub fn replaces(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Position(_), Self::Position(_)) => true,
            (
                Self::Partition { partition, .. },
                Self::Partition {
                    partition: other, ..
                },
            ) => partition == other,
            _ => false,
        }
    }
}

impl Progress {
    pub fn apply(&mut self, mark: Mark) {
        match mark {
            Mark::Position(position) => self.position = Some(position),
            Mark::Partition {
                partition,
                position,
            } => {
                Arc::make_mut(&mut self.partitions).insert(partition, position);
            }
            Mark::Table { name, progress } => put(Arc::make_mut(&mut self.tables), name, progress),
            Mark::Range {
                table,
                number,
                rest,
            } => {
                if let Some(Snapshot::Partly(partial)) = self.snapshot_mut(&table) {
                    put(&mut partial.ranges, number, rest);
                }
            }
            Mark::Fact { name, value } => put(Arc::make_mut(&mut self.facts), name, value),
            Mark::AnnouncedSchema { table, digest } => {
                Arc::make_mut(&mut self.announced_schemas).insert(table, digest);
            }
        }
    }

    /// Returns a fact, or `None` if there is none of that name and type.
    pub fn fact<T: serde::de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.facts.get(name)?.read()
    }

    /// Drops the key values of a table's unfinished snapshot, which must then start over.
    pub fn forget_keys(&mut self, table: &str) {
        if let Some(snapshot @ Snapshot::Partly(_)) = self.snapshot_mut(table) {
            *snapshot = Snapshot::Wanted;
        }
    }

    fn snapshot_mut(&mut self, table: &str) -> Option<&mut Snapshot> {
        let table = Arc::make_mut(&mut self.tables).get_mut(table)?;
        Some(&mut table.snapshot)
    }
}

fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}
