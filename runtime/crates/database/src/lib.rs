//! What Weir's database sources share.
//!
//! The [`drive`] function runs any database that implements [`Capture`]. It owns the order of
//! snapshot and stream, stopping and retries. Beside it are the rules for table names, the
//! enrolment of tables in the checkpoint, the pool of snapshot readers, and the sockets, TLS and
//! pacing of a replication stream.

mod driver;
mod enrolment;
mod names;
pub mod net;
pub mod numbers;
mod pace;
mod run;
mod settings;
mod snapshot;

pub use driver::{Capture, CaptureSession, StreamEnd, drive};
pub use enrolment::CapturedTable;
pub use names::{BareName, LetterCase, NameRules, TablePattern, TablePatterns};
pub use pace::{Load, Pace};
pub use run::RunContext;
pub use settings::{CaptureSettings, DatabaseSettings};
pub use snapshot::{
    RangeReader, RangeTask, SnapshotQueue, in_snapshot, range_count, resumed_snapshot,
    whole_snapshot,
};
