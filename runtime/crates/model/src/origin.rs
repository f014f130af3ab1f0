//! Where in its source an event came from.
//!
//! Only the source knows what a place in its log means. It describes a stretch of the log once, as
//! a [`LogSegment`], and each event of that stretch adds two numbers.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use crate::Mark;

/// An event's place within its segment. The segment gives the numbers their meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// Such as a log sequence number, or the offset of a record or line.
    pub offset: u64,
    /// Such as the number of a row in its transaction, or of a line in its file.
    pub index: u64,
}

/// The value of an [`OriginField`](crate::OriginField).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OriginValue<'a> {
    Integer(i64),
    Text(Cow<'a, str>),
}

/// A stretch of a source's log that events share: a transaction, a partition or a file.
pub trait LogSegment: fmt::Debug + Send + Sync {
    /// Returns the progress from which the source would start with the event at `location`.
    fn resume_mark(&self, location: Location) -> Mark;

    /// Returns the JSON object that transforms get as the event's metadata.
    fn metadata(&self, location: Location) -> String;

    /// Writes the event's place for a person, as in "line 7".
    fn describe(&self, location: Location, f: &mut fmt::Formatter<'_>) -> fmt::Result;

    /// Returns a member of `source` in Debezium's envelope: `sequence`, or one of the dialect's
    /// [`origin_fields`](crate::Dialect::origin_fields).
    fn field(&self, _location: Location, _name: &str) -> Option<OriginValue<'_>> {
        None
    }
}

#[derive(Clone, Debug)]
pub enum Origin {
    /// The event is a row of a snapshot, and has no place in the log.
    Snapshot,
    Log {
        segment: Arc<dyn LogSegment>,
        location: Location,
    },
}

impl Origin {
    pub fn is_snapshot(&self) -> bool {
        matches!(self, Self::Snapshot)
    }

    /// Returns the progress from which the source would start with this very event.
    pub fn resume_mark(&self) -> Option<Mark> {
        match self {
            Self::Snapshot => None,
            Self::Log { segment, location } => Some(segment.resume_mark(*location)),
        }
    }

    /// Returns the JSON object that transforms get as an event's metadata.
    pub fn metadata(&self) -> String {
        match self {
            Self::Snapshot => r#"{"snapshot":true}"#.to_owned(),
            Self::Log { segment, location } => segment.metadata(*location),
        }
    }

    /// See [`LogSegment::field`].
    pub fn field(&self, name: &str) -> Option<OriginValue<'_>> {
        match self {
            Self::Snapshot => None,
            Self::Log { segment, location } => segment.field(*location, name),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Snapshot => f.write_str("the snapshot"),
            Self::Log { segment, location } => segment.describe(*location, f),
        }
    }
}
