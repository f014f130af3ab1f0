//! One change to one row.

use std::fmt;
use std::sync::Arc;

use crate::{BinlogPosition, Lsn, Mark, Position, RowId, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Insert,
    Update,
    Delete,
    /// A row of a snapshot.
    Read,
    Truncate,
}

impl Operation {
    pub const ALL: [Self; 5] = [
        Self::Insert,
        Self::Update,
        Self::Delete,
        Self::Read,
        Self::Truncate,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Insert => "INSERT",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Read => "READ",
            Self::Truncate => "TRUNCATE",
        }
    }

    /// Reads a name in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|operation| operation.as_str().eq_ignore_ascii_case(name))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct BinlogTransaction {
    /// Right before it.
    pub start: BinlogPosition,
    pub gtid: Option<String>,
}

/// Where in its source an event came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Snapshot,
    /// `row` counts the changes before this one in the transaction that commits at `commit`, and `at` is its own place.
    Postgres {
        commit: Lsn,
        at: Lsn,
        row: u64,
        xid: u32,
    },
    /// `row` is the number of the log event in its transaction, and of the row in that event.
    Mysql {
        transaction: Arc<BinlogTransaction>,
        row: (u32, u32),
    },
    /// `number` counts from 1; `offset` is that of the line's first byte.
    Line {
        number: u64,
        offset: u64,
    },
    Topic {
        topic: Arc<str>,
        partition: i32,
        offset: i64,
    },
}

impl Origin {
    /// The progress from which a source would start with this very event.
    pub fn before(&self) -> Option<Mark> {
        Some(Mark::Position(match *self {
            Self::Snapshot => return None,
            Self::Topic {
                ref topic,
                partition,
                offset,
            } => {
                return Some(Mark::Offset((topic.clone(), partition), offset));
            }
            Self::Mysql {
                ref transaction,
                row,
            } => Position::Mysql(Box::new(BinlogPosition {
                skip: row,
                ..transaction.start.clone()
            })),
            Self::Postgres { commit, row, .. } => Position::Postgres {
                lsn: commit,
                skip: row,
            },
            Self::Line { number, offset } => Position::File {
                offset,
                lines: number - 1,
            },
        }))
    }

    /// The JSON object that transforms get as an event's metadata.
    pub fn metadata(&self) -> String {
        match self {
            Self::Snapshot => r#"{"snapshot":true}"#.to_owned(),
            Self::Postgres {
                commit, row, xid, ..
            } => {
                format!(
                    r#"{{"snapshot":false,"position":"{commit}:{row}","lsn":"{commit}","transaction":{xid}}}"#
                )
            }
            Self::Mysql {
                transaction,
                row: (event, row),
            } => {
                let (place, gtid) = (
                    &transaction.start.place,
                    transaction
                        .gtid
                        .as_deref()
                        .map_or("null".into(), json::quoted),
                );
                let [position, file] =
                    [&format!("{place}:{event}:{row}"), &*place.file].map(json::quoted);
                format!(
                    r#"{{"snapshot":false,"position":{position},"file":{file},"offset":{},"transaction":{gtid}}}"#,
                    place.offset
                )
            }
            Self::Line { number, .. } => {
                format!(r#"{{"snapshot":false,"position":"{number}","line":{number}}}"#)
            }
            Self::Topic {
                topic,
                partition,
                offset,
            } => format!(
                r#"{{"snapshot":false,"position":"{partition}:{offset}","topic":{},"partition":{partition},"offset":{offset}}}"#,
                json::quoted(topic)
            ),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Snapshot => f.write_str("the snapshot"),
            Self::Postgres { commit, row, .. } => {
                write!(f, "change {} of the commit at {commit}", row + 1)
            }
            Self::Mysql { transaction, .. } => write!(f, "{}", transaction.start.place),
            Self::Line { number, .. } => write!(f, "line {number}"),
            Self::Topic {
                topic,
                partition,
                offset,
            } => write!(f, "offset {offset} of {topic}-{partition}"),
        }
    }
}

/// A message's key or value, where it is not made from the row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payload {
    /// Valid, compact JSON.
    Json(String),
    Bytes(Vec<u8>),
    /// As a value, a tombstone.
    Null,
}

impl Payload {
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Json(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            Self::Null => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub name: String,
    pub value: Option<Vec<u8>>,
}

/// What steps, or the topic that it was read from, have set on an event besides its columns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parts {
    pub key: Option<Payload>,
    pub topic: Option<String>,
    pub partition: Option<u32>,
    pub headers: Vec<Header>,
    pub body: Option<Payload>,
    /// Why the source could not read it, which fails the event before any step.
    pub fault: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Event {
    /// The event's place in its batch. Events split from one share it.
    pub ordinal: u32,
    pub operation: Operation,
    /// Microseconds since 1970, in UTC.
    pub timestamp: i64,
    /// Absent for a TRUNCATE, and for a DELETE that has only a before image.
    pub data: Option<RowId>,
    pub old: Option<RowId>,
    pub origin: Origin,
    /// Boxed, since most events have none.
    pub parts: Option<Box<Parts>>,
}

impl Event {
    /// The images that say which row this is, the better one first.
    pub fn identifying_rows(&self) -> [Option<RowId>; 2] {
        match self.operation {
            Operation::Delete => [self.old, self.data],
            _ => [self.data, self.old],
        }
    }

    pub fn parts_mut(&mut self) -> &mut Parts {
        self.parts.get_or_insert_default()
    }
}
