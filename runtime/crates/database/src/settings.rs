//! The settings that every database source has.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_config::{Count, Pattern, TimeSpan};
use weir_connector::{Admission, SnapshotMode, SourceContext, TableRules};
use weir_model::{Error, Result};

const LEAST_STALL_TIMEOUT: Duration = Duration::from_secs(1);

/// The keys of `[source]` for any database.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct DatabaseSettings {
    /// `initial` publishes a table's rows before its changes, and `never` only its changes.
    snapshot_mode: SnapshotMode,
    /// How many connections read a snapshot at once.
    snapshot_readers: Count<1, 64>,
    /// How long the server may stay silent before the connection counts as lost.
    stall_timeout: TimeSpan,
}

impl Default for DatabaseSettings {
    fn default() -> Self {
        Self {
            snapshot_mode: SnapshotMode::Initial,
            snapshot_readers: Count(2),
            stall_timeout: TimeSpan(Duration::from_secs(60)),
        }
    }
}

/// What a pipeline asks of its database, from `[source]` and `[[table]]`.
#[derive(Clone, Debug)]
pub struct CaptureSettings {
    pub pipeline: String,
    pub tables: Vec<Pattern>,
    pub admission: Admission,
    pub table_rules: TableRules,
    /// The mode of the tables that have none of their own.
    pub snapshot_mode: SnapshotMode,
    pub snapshot_readers: usize,
    pub stall_timeout: Duration,
}

impl CaptureSettings {
    pub fn read(context: &SourceContext<'_>) -> Result<Self> {
        let settings: DatabaseSettings = context.section.read_part()?;
        if !context.selection.key.is_empty() {
            return Err(Error::usage("`key` is for a file of bare rows")
                .remedy("leave it out: a table's key is its primary key"));
        }
        if settings.stall_timeout.0 < LEAST_STALL_TIMEOUT {
            return Err(Error::usage("stall_timeout is too short").remedy("give at least 1s"));
        }
        Ok(Self {
            pipeline: context.pipeline.to_owned(),
            tables: context.selection.tables.clone(),
            admission: context.selection.admission.clone(),
            table_rules: context.table_rules.clone(),
            snapshot_mode: settings.snapshot_mode,
            snapshot_readers: settings.snapshot_readers.0,
            stall_timeout: settings.stall_timeout.0,
        })
    }
}
