//! How far a source has been published. This is the source's part of the stored checkpoint, so a
//! change here is a change of that format.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A place in PostgreSQL's write-ahead log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Lsn(pub u64);

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 & 0xffff_ffff)
    }
}

impl FromStr for Lsn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
        let lsn = text
            .split_once('/')
            .and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
        lsn.map(Self)
            .ok_or_else(|| format!("`{text}` is not a log position"))
    }
}

impl From<Lsn> for String {
    fn from(lsn: Lsn) -> Self {
        lsn.to_string()
    }
}

impl TryFrom<String> for Lsn {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A place between two transactions of MySQL's binary log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BinlogPlace {
    /// The server whose files these are.
    pub server: Arc<str>,
    pub file: Arc<str>,
    /// When the file was made, which tells it from a later one of its name; 0 if not yet known.
    pub created: u32,
    pub offset: u64,
    /// All transactions before it, where the server numbers them. They hold on its replicas too.
    pub gtids: Option<String>,
}

impl fmt::Display for BinlogPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.offset)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BinlogPosition {
    /// All before it is done.
    pub place: BinlogPlace,
    /// In the transaction that starts there, so is all before this event and row.
    pub skip: (u32, u32),
    /// Where to start reading, if that must be earlier: before the rows of a prepared XA
    /// transaction, or at an offset that a request can hold.
    pub rewind: Option<BinlogPlace>,
}

/// Where a source's log is to be read from next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    /// Stream from `lsn`. If a transaction commits exactly there, its first `skip` changes are done.
    Postgres {
        lsn: Lsn,
        skip: u64,
    },
    Mysql(Box<BinlogPosition>),
    /// `lines` lines, which end at `offset`, are done.
    File {
        offset: u64,
        lines: u64,
    },
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Postgres { lsn, skip: 0 } => write!(f, "{lsn}"),
            Self::Postgres { lsn, skip } => write!(f, "{lsn} after {skip} changes"),
            Self::Mysql(position) => write!(f, "{}", position.place),
            Self::File { lines, .. } => write!(f, "line {}", lines + 1),
        }
    }
}

/// The keys above `after`, up to and including `through`; an absent bound is open. A key is its
/// columns' values as the source prints them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    pub after: Option<Vec<String>>,
    pub through: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Snapshot {
    /// All of it is still to be read.
    Wanted,
    /// Only these ranges, by number, are still to be read.
    Partly(BTreeMap<u32, KeyRange>),
    /// Published, or never asked for.
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableProgress {
    /// Tells this table from a later one of the same name.
    pub identity: String,
    pub snapshot: Snapshot,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub position: Option<Position>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tables: BTreeMap<String, TableProgress>,
    /// What else the source must remember, such as who it is and what it made on the server.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub facts: BTreeMap<String, String>,
    /// For each partition that this run has read, the next offset. The group stores these.
    #[serde(skip)]
    pub offsets: BTreeMap<(Arc<str>, i32), i64>,
}

/// One step of progress. `None` removes an entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    Position(Position),
    Table(String, Option<TableProgress>),
    /// What is left of one range of a table's snapshot.
    Range(String, u32, Option<KeyRange>),
    Fact(String, Option<String>),
    Offset((Arc<str>, i32), i64),
}

impl Mark {
    /// Whether an earlier mark makes no difference once this one is applied.
    pub fn replaces(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Position(_), Self::Position(_)) => true,
            (Self::Offset(partition, _), Self::Offset(other, _)) => partition == other,
            _ => false,
        }
    }
}

impl Progress {
    pub fn apply(&mut self, mark: Mark) {
        fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
            match value {
                Some(value) => map.insert(key, value),
                None => map.remove(&key),
            };
        }
        match mark {
            Mark::Position(position) => self.position = Some(position),
            Mark::Offset(partition, offset) => _ = self.offsets.insert(partition, offset),
            Mark::Table(name, table) => put(&mut self.tables, name, table),
            Mark::Fact(name, fact) => put(&mut self.facts, name, fact),
            Mark::Range(name, number, rest) => {
                if let Some(TableProgress {
                    snapshot: Snapshot::Partly(ranges),
                    ..
                }) = self.tables.get_mut(&name)
                {
                    put(ranges, number, rest);
                }
            }
        }
    }

    /// Leaves out the key values of a table's unfinished snapshot, which must then start over.
    pub fn forget_keys(&mut self, table: &str) {
        if let Some(TableProgress {
            snapshot: snapshot @ Snapshot::Partly(_),
            ..
        }) = self.tables.get_mut(table)
        {
            *snapshot = Snapshot::Wanted;
        }
    }
}
