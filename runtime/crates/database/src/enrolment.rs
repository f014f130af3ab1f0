//! Which tables the checkpoint knows, and which of them still need a snapshot.
//!
//! To *enrol* a table is to give it an entry in the checkpoint. The snapshot mode counts only at
//! that moment; from then on the entry says whether rows are still to be read.

use std::collections::HashSet;

use weir_connector::SnapshotMode;
use weir_model::{Mark, Opaque, Progress, Snapshot, TableProgress};

use crate::settings::CaptureSettings;

/// A table that the pipeline captures now.
pub struct CapturedTable<'a> {
    pub name: &'a str,
    /// What tells it from an earlier table of the same name, such as one that was dropped.
    pub identity: Opaque,
    /// Whether the user asked to have it published again.
    pub is_resnapshot: bool,
}

impl CaptureSettings {
    /// Returns whether a run from `progress` has rows of this table to read.
    pub fn needs_snapshot(&self, progress: &Progress, table: &str, is_resnapshot: bool) -> bool {
        if is_resnapshot {
            return true;
        }
        match progress.tables.get(table) {
            Some(known) => known.snapshot != Snapshot::Done,
            None => {
                let mode = self
                    .table_rules
                    .snapshot_mode(table)
                    .unwrap_or(self.snapshot_mode);
                mode == SnapshotMode::Initial
            }
        }
    }

    /// Returns the marks that bring the checkpoint's tables in line with those captured now.
    pub fn enrol(&self, progress: &Progress, tables: &[CapturedTable<'_>]) -> Vec<Mark> {
        let mut marks = Vec::new();
        let captured: HashSet<&str> = tables.iter().map(|table| table.name).collect();
        for name in progress.tables.keys() {
            if !captured.contains(name.as_str()) {
                // This removes the entry. Should the table come back, it is enrolled as a new one.
                marks.push(Mark::Table {
                    name: name.clone(),
                    progress: None,
                });
            }
        }
        for table in tables {
            if progress.tables.contains_key(table.name) && !table.is_resnapshot {
                continue;
            }
            let snapshot = if self.needs_snapshot(progress, table.name, table.is_resnapshot) {
                Snapshot::Wanted
            } else {
                Snapshot::Done
            };
            marks.push(Mark::Table {
                name: table.name.to_owned(),
                progress: Some(TableProgress {
                    identity: table.identity.clone(),
                    snapshot,
                    ..TableProgress::default()
                }),
            });
        }
        marks
    }
}
