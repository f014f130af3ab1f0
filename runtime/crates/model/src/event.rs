//! One change to one row.

use crate::{Origin, RowId};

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

/// A message's key or value, where it is not made from the row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payload {
    /// Valid, compact JSON.
    Json(String),
    Bytes(Vec<u8>),
    /// No bytes at all. As a message's value, this is a tombstone.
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
    /// The source has looked for the values that the log left out, and the row was gone. A later
    /// event removes or moves it, so it does no lasting harm that this one lacks them.
    pub is_superseded: bool,
    /// There is one if the source has read values for it from a row that has changed since.
    pub later_values: Option<LaterValues>,
}

/// Values in an event that may be from a later version of its row. Each is named by its cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaterValues {
    /// The values that the log left out, and that were read from the table.
    pub reselected: Vec<usize>,
    /// The values from the log that the row did not have any more by then.
    pub outdated: Vec<usize>,
}

impl Parts {
    /// Returns how many bytes of memory the parts use.
    pub(crate) fn bytes(&self) -> usize {
        let mut bytes = size_of::<Self>();
        for payload in [&self.key, &self.body].into_iter().flatten() {
            bytes += payload.bytes().map_or(0, <[u8]>::len);
        }
        for header in &self.headers {
            bytes += header.name.len() + header.value.as_ref().map_or(0, Vec::len);
        }
        bytes
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    /// The event's place in its batch. Events split from one share it.
    pub ordinal: u32,
    pub operation: Operation,
    /// Microseconds since 1970, in UTC.
    pub timestamp: i64,
    /// The row. A TRUNCATE has none, and nor has a DELETE that has only a before image.
    pub data: Option<RowId>,
    /// The before image, where the source gave one.
    pub old: Option<RowId>,
    pub origin: Origin,
    /// These are boxed, since most events have none.
    pub parts: Option<Box<Parts>>,
}

impl Event {
    /// Returns the images that say which row this is, the better one first.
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
