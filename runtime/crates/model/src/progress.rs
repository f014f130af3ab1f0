//! How far a source has been published.
//!
//! It is part of the stored checkpoint, so a change here is a change of that format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Opaque, Position, time};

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
    /// An unfinished snapshot and its condition, encrypted. Only a stored checkpoint has this: the
    /// engine opens it before any source sees the progress.
    Sealed(String),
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
    /// Whether the unfinished snapshot only repeats rows at the operator's wish. Any other is owed:
    /// the target lacks rows until it is done.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_backfill: bool,
}

impl TableProgress {
    /// Returns whether the snapshot that `began` then is the one that is being read.
    pub fn is_reading(&self, began: i64) -> bool {
        matches!(&self.snapshot, Snapshot::Partly(partial) if partial.began == began)
    }

    /// Returns whether the target would lack rows if the snapshot were given up now.
    pub fn owes_snapshot(&self) -> bool {
        self.snapshot != Snapshot::Done && !self.is_backfill
    }

    /// Returns whether every row is still to be read, which makes up for any change before.
    pub fn awaits_whole_snapshot(&self) -> bool {
        self.snapshot == Snapshot::Wanted && self.snapshot_condition.is_none()
    }
}

/// Why a table's published records are not equal to its rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    /// What has happened to the table, such as `a partition was dropped`. It quotes no value.
    pub cause: String,
    /// Whether rows may be alive in the target that the table no longer has. A snapshot alone
    /// does not mend that.
    pub has_stale_rows: bool,
    /// Whether no table of this name is captured at present. The records of the one that was stay
    /// in the target, which matters only once a table of the name is captured again.
    pub is_dormant: bool,
    /// When it was found, in microseconds since 1970.
    pub since: i64,
}

impl Repair {
    /// Returns the repair of a table that has rows or values which were never published.
    pub fn of_missing_rows(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            has_stale_rows: false,
            is_dormant: false,
            since: time::now(),
        }
    }

    /// Returns the repair of a table that may have lost rows without a DELETE.
    pub fn of_stale_rows(cause: impl Into<String>) -> Self {
        Self {
            has_stale_rows: true,
            ..Self::of_missing_rows(cause)
        }
    }
}

/// The maps can be large and change seldom, so clones share each until one of them changes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The position of a source that has one log.
    pub position: Option<Position>,
    /// The positions of a source that has several.
    pub partitions: Arc<BTreeMap<Partition, Position>>,
    pub tables: Arc<BTreeMap<String, TableProgress>>,
    /// The tables that need repair, by name.
    pub repairs: Arc<BTreeMap<String, Repair>>,
    /// What else the source must remember, such as who it is and what it made on the server.
    pub facts: Arc<BTreeMap<String, Opaque>>,
    /// For each table, a digest of the schema that the target was last told of.
    pub announced_schemas: Arc<BTreeMap<String, String>>,
}

impl Progress {
    /// Returns a fact, or `None` if there is none of that name and type.
    pub fn fact<T: serde::de::DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.facts.get(name)?.read()
    }

    /// Returns the captured tables that need repair, but for those that a snapshot is about to mend.
    pub fn open_repairs(
        &self,
        emits_truncate: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = (&String, &Repair)> {
        self.repairs.iter().filter(move |(name, repair)| {
            let Some(table) = self.tables.get(*name) else {
                return false;
            };
            let is_about_to_be_mended =
                table.awaits_whole_snapshot() && (!repair.has_stale_rows || emits_truncate(name));
            !repair.is_dormant && !is_about_to_be_mended
        })
    }

    /// Returns whether a table needs repair, even if a snapshot is about to mend it.
    pub fn needs_repair(&self, table: &str) -> bool {
        self.repairs
            .get(table)
            .is_some_and(|repair| !repair.is_dormant)
    }

    /// Drops the key values of a table's unfinished snapshot, which must then start over.
    pub fn forget_keys(&mut self, table: &str) {
        if let Some(table) = self.table_mut(table)
            && matches!(table.snapshot, Snapshot::Partly(_))
        {
            table.snapshot = Snapshot::Wanted;
        }
    }

    pub(crate) fn table_mut(&mut self, table: &str) -> Option<&mut TableProgress> {
        Arc::make_mut(&mut self.tables).get_mut(table)
    }
}
