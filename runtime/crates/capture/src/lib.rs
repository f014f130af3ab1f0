//! Sources: where changes come from.
//!
//! A source decodes straight into batches and hands them to its [`Feed`]. It learns what is safely
//! published only from the saved checkpoint, and never lets its server discard anything beyond that.

mod access;
mod admission;
mod feed;
mod file;
mod ledger;
mod mysql;
mod net;
mod numbers;
mod pace;
mod postgres;
mod schemaless;
mod settings;
mod snapshot;
mod source;
mod status;
mod topics;

pub use access::Access;
pub use admission::{Admission, OnUnlisted};
pub use feed::{Feed, Intake, Queued, Saved, feed};
pub use file::script;
#[cfg(feature = "fuzzing")]
pub use mysql::fuzzing as mysql_fuzzing;
#[cfg(feature = "fuzzing")]
pub use postgres::fuzzing as postgres_fuzzing;
pub use settings::{SnapshotMode, SourceSettings};
pub use source::{Source, Start};
pub use status::{Backoff, SnapshotStatus, SourceStatus};
pub use topics::{Membership, RecordFormat, TopicSettings, TopicSurvey};
