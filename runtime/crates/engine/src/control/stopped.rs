//! What the checkpoint alone tells of a pipeline that is not running. It is only read: to acquire a
//! checkpoint in a topic would fence a process that runs elsewhere.

use weir_model::{Progress, Result};

use super::command::Command;
use super::inbox::InboxKind;
use super::report::{Activity, SnapshotReport, TableSnapshot};
use super::snapshot::check_named;
use crate::checkpoint;
use crate::config::Config;

impl Config {
    /// Returns the progress in the stored checkpoint, if there is one. It blocks.
    pub fn stored_progress(&self) -> Result<Option<Progress>> {
        let Some(checkpoint) = checkpoint::open_for_reading(self).load()? else {
            return Ok(None);
        };
        let mut progress = checkpoint.source;
        self.cursors.unseal(&mut progress);
        Ok(Some(progress))
    }

    /// Fails unless the source has snapshots at all.
    pub fn check_source_takes(&self, command: &Command) -> Result<()> {
        let pattern = command.pattern()?;
        self.source.tables_named(&pattern, &Progress::default())?;
        Ok(())
    }

    /// Fails unless a command names tables that this progress has.
    pub fn check_tables_of(&self, command: &Command, progress: &Progress) -> Result<()> {
        let pattern = command.pattern()?;
        let tables = self.source.tables_named(&pattern, progress)?;
        check_named(&pattern, &tables, progress)
    }
}

impl SnapshotReport {
    pub fn of_checkpoint(pipeline: Activity, progress: Option<&Progress>, kind: InboxKind) -> Self {
        let Some(progress) = progress else {
            return Self::unknown(pipeline);
        };
        let unfinished = TableSnapshot::all_unfinished(progress).into_values();
        Self {
            last_taken: kind.last_taken(progress),
            ..Self::new(pipeline, unfinished.collect())
        }
    }
}
