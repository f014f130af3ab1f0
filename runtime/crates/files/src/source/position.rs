//! Places in a file: where a run goes on, and where an event came from.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_model::{Location, LogSegment, Mark, Origin, Position};

/// The first `lines` lines, which end at the byte `offset`, are done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilePosition {
    pub offset: u64,
    pub lines: u64,
}

/// A position as checkpoints store it, under the name of its kind of source.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredPosition {
    File(FilePosition),
}

impl FilePosition {
    /// Returns `None` if the position is another kind of source's.
    pub fn from_stored(position: &Position) -> Option<Self> {
        let StoredPosition::File(position) = position.read()?;
        Some(position)
    }

    pub fn mark(self) -> Mark {
        Mark::Position(Position::new(&StoredPosition::File(self)))
    }

    /// Lines count from 1.
    pub fn next_line_number(self) -> u64 {
        self.lines + 1
    }
}

/// Makes the origins of one input's lines.
pub struct LineOrigins(Arc<dyn LogSegment>);

impl LineOrigins {
    pub fn new() -> Self {
        Self(Arc::new(WholeFile))
    }

    /// Returns the origin of the line that starts at this position.
    pub fn at(&self, start: FilePosition) -> Origin {
        Origin::Log {
            segment: self.0.clone(),
            location: Location {
                offset: start.offset,
                index: start.next_line_number(),
            },
        }
    }
}

/// A file is one segment. A location in it has the offset of a line's start and the line's number.
#[derive(Debug)]
struct WholeFile;

impl LogSegment for WholeFile {
    fn resume_mark(&self, location: Location) -> Mark {
        let start = FilePosition {
            offset: location.offset,
            lines: location.index - 1,
        };
        start.mark()
    }

    fn metadata(&self, location: Location) -> String {
        let number = location.index;
        format!(r#"{{"snapshot":false,"position":"{number}","line":{number}}}"#)
    }

    fn describe(&self, location: Location, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", location.index)
    }
}
