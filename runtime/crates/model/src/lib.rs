//! What flows through Weir: tables, events in batches, positions, records and errors.
//!
//! Nothing here does I/O.

mod batch;
mod error;
mod event;
pub mod json;
mod progress;
mod record;
mod shape;
mod table;
pub mod time;
pub mod topic;

pub use batch::{Batch, Changes, RowId, Rows, Span};
pub use error::{Class, Error, Findings, Result, Secret, suggestion};
pub use event::{BinlogTransaction, Event, Header, Operation, Origin, Parts, Payload};
pub use progress::{
    BinlogPlace, BinlogPosition, KeyRange, Lsn, Mark, Position, Progress, Snapshot, TableProgress,
};
pub use record::{Encoded, Record, RecordSpans, Records};
pub use shape::{Field, Shape, write_object};
pub use table::{Column, MAX_COLUMNS, Native, Table};
