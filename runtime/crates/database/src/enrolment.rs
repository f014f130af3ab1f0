//! Which tables the checkpoint knows, and which of them still need a snapshot.
//!
//! To *enrol* a table is to give it an entry in the checkpoint. The snapshot mode counts only at
//! that moment; from then on the entry says whether rows are still to be read. To *retire* a table
//! is to take its entry out. Its records stay in the target, which a dormant repair remembers.

use weir_connector::{Feed, SnapshotMode, digest};
use weir_model::{Mark, Opaque, Progress, Repair, Snapshot, TableProgress};

use crate::settings::CaptureSettings;

/// The fact that holds a digest of the settings which choose the tables.
const SELECTION_FACT: &str = "selection";
/// The names of retired tables are remembered up to this number, the latest ones.
const MOST_RETIRED: usize = 1_000;

/// A table that the pipeline captures now.
pub struct CapturedTable<'a> {
    pub name: &'a str,
    /// What tells it from an earlier table of the same name, such as one that was dropped.
    pub identity: Opaque,
    /// Whether it is to be read whatever its snapshot mode, or read again if it is enrolled.
    pub must_be_read: bool,
}

impl CaptureSettings {
    /// Returns whether a run from `progress` has rows of this table to read.
    pub fn needs_snapshot(&self, progress: &Progress, table: &str, must_be_read: bool) -> bool {
        if must_be_read {
            return true;
        }
        match progress.tables.get(table) {
            Some(known) => known.snapshot != Snapshot::Done,
            None => {
                let mode = self.table_rules.snapshot_mode(table);
                mode.unwrap_or(self.snapshot_mode) == SnapshotMode::Initial
            }
        }
    }

    /// Returns the marks that enrol those of the tables that are new, and ask for the snapshots of
    /// those that must be read again. Only those two kinds get their `identity` recorded.
    pub fn enrol(&self, progress: &Progress, tables: &[CapturedTable<'_>]) -> Vec<Mark> {
        let mut marks = Vec::new();
        for table in tables {
            let name = table.name.to_owned();
            let identity = table.identity.clone();
            if !progress.tables.contains_key(table.name) {
                let snapshot = if self.needs_snapshot(progress, table.name, table.must_be_read) {
                    Snapshot::Wanted
                } else {
                    Snapshot::Done
                };
                let progress = Some(TableProgress {
                    identity,
                    snapshot,
                    ..TableProgress::default()
                });
                marks.push(Mark::Table { name, progress });
            } else if table.must_be_read {
                marks.push(Mark::Identity {
                    table: name.clone(),
                    identity,
                });
                marks.push(Mark::SnapshotWanted {
                    table: name,
                    condition: None,
                });
            }
            if let Some(repair) = progress.repairs.get(table.name)
                && repair.is_dormant
            {
                let stale_rows = || Repair::of_stale_rows(&repair.cause);
                marks.push(Mark::Repair {
                    table: table.name.to_owned(),
                    repair: repair.has_stale_rows.then(stale_rows),
                });
            }
        }
        let selection = Opaque::new(&self.selection_digest());
        if progress.facts.get(SELECTION_FACT) != Some(&selection) {
            marks.push(Mark::Fact {
                name: SELECTION_FACT.to_owned(),
                value: Some(selection),
            });
        }
        marks.extend(forget_oldest_retired(progress));
        marks
    }

    /// Returns whether the settings that choose the tables are those of the last enrolment. If so,
    /// a table that is not enrolled has appeared since. A checkpoint of format 1 does not tell.
    pub fn is_selection_unchanged(&self, progress: &Progress) -> Option<bool> {
        let recorded: String = progress.fact(SELECTION_FACT)?;
        Some(recorded == self.selection_digest())
    }

    fn selection_digest(&self) -> String {
        let mut text = String::new();
        for patterns in [
            &self.tables,
            &self.exclude,
            &self.admission.table_patterns(),
        ] {
            for pattern in patterns {
                text += &format!("{pattern}\0");
            }
            text.push('\n');
        }
        digest(text.as_bytes())
    }
}

/// Returns the mark that remembers a name whose records no table keeps up to date any more.
pub fn remember_retired(table: &str) -> Mark {
    let cause = "a table of this name was published before, and then was not captured for a while";
    let repair = Repair {
        is_dormant: true,
        ..Repair::of_stale_rows(cause)
    };
    repair.mark(table)
}

/// Returns the mark that remembers a retired name which has no rows in the target. The pipeline's
/// settings may still mention it, and a start must be able to tell that from a mistyped name.
pub fn remember_name(table: &str) -> Mark {
    let repair = Repair {
        is_dormant: true,
        ..Repair::of_missing_rows("a table of this name was captured before")
    };
    repair.mark(table)
}

/// Logs that a table is no longer captured, and returns the marks that retire it. `why` ends the
/// sentence. Its last change must have been sent, or be in the batch that takes the marks.
pub fn retire(feed: &Feed, table: &str, why: &str) -> [Mark; 2] {
    tracing::warn!("table {table} is no longer captured: {why}");
    feed.status().lock().snapshots.remove(table);
    let removal = Mark::Table {
        name: table.to_owned(),
        progress: None,
    };
    [removal, remember_retired(table)]
}

fn forget_oldest_retired(progress: &Progress) -> Vec<Mark> {
    let mut retired: Vec<_> = progress.repairs.iter().collect();
    retired.retain(|(table, _)| !progress.tables.contains_key(*table));
    retired.sort_by_key(|(_, repair)| std::cmp::Reverse(repair.since));
    let forget = |(table, _): (&String, _)| Mark::Repair {
        table: table.clone(),
        repair: None,
    };
    retired.into_iter().skip(MOST_RETIRED).map(forget).collect()
}
