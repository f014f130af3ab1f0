//! Brings the checkpoint's tables in line with those that a survey has selected.

use std::collections::HashSet;

use weir_connector::Feed;
use weir_database::{CaptureSettings, CapturedTable, retire};
use weir_model::{Mark, Progress, Repair, Snapshot};

use crate::known_keys::{KeyColumns, KnownKeys};
use crate::new_tables::{History, NewTables, skipped_mark};
use crate::position::BinlogPlace;
use crate::survey::{SelectedTable, Selection};

pub struct Enrolment<'a> {
    pub settings: &'a CaptureSettings,
    pub feed: &'a Feed,
    pub progress: &'a Progress,
    pub selection: &'a Selection,
    /// Where the stream stands.
    pub place: &'a BinlogPlace,
    /// Where the log ended after the survey.
    pub log_end: &'a BinlogPlace,
}

impl Enrolment<'_> {
    pub fn marks(&self) -> Vec<Mark> {
        let mut new_tables = NewTables::at(self.place, self.progress);
        let mut marks = Vec::new();
        let mut captured = Vec::new();
        for table in &self.selection.tables {
            captured.push(self.take_in(table, &mut new_tables, &mut marks));
        }
        marks.extend(self.settings.enrol(self.progress, &captured));

        let present: HashSet<&str> = captured.iter().map(|table| table.name).collect();
        for (name, known) in self.progress.tables.iter() {
            if present.contains(name.as_str()) {
                continue;
            }
            let is_unseen = KnownKeys::of(known).is_empty();
            if self.selection.gone.contains(name) {
                if is_unseen {
                    new_tables.add(name, History::Begun, self.log_end);
                }
                if known.snapshot != Snapshot::Done {
                    let table = name.clone();
                    marks.push(Mark::SnapshotCancelled { table });
                    self.feed.status().lock().snapshots.remove(name);
                }
            } else if is_unseen {
                marks.push(removal(name));
            } else if self.selection.skipped.contains_key(name) {
                marks.extend(retire(self.feed, name, "it has become unusable"));
            } else {
                marks.extend(retire(self.feed, name, "the pipeline no longer selects it"));
            }
        }
        marks.extend(new_tables.mark(self.feed));
        let skipped = self.selection.skipped.keys().cloned().collect();
        marks.extend(skipped_mark(&skipped, self.feed));
        marks
    }

    /// Returns how to enrol a table, and adds the marks that record its key.
    fn take_in<'t>(
        &self,
        table: &'t SelectedTable,
        new_tables: &mut NewTables,
        marks: &mut Vec<Mark>,
    ) -> CapturedTable<'t> {
        let name = table.name();
        let mut must_be_read = self.selection.must_be_read.contains(name);
        let key = KeyColumns::of(&table.admitted.table);
        let known = self.progress.tables.get(name);
        let mut keys = known.map(KnownKeys::of).unwrap_or_default();
        let remembered = keys.columns.clone();
        let is_at_position = self.place.has_reached(self.log_end);
        keys.columns.learn_types(&table.definition, is_at_position);
        if known.is_some() && keys.columns != remembered {
            marks.push(keys.mark(name));
        }
        match known {
            None => {
                let is_first_start = self.progress.position.is_none();
                let is_read = self
                    .settings
                    .needs_snapshot(self.progress, name, must_be_read);
                if is_read && !is_first_start {
                    new_tables.add(name, History::Unseen, self.log_end);
                } else if self.settings.is_selection_unchanged(self.progress) == Some(true) {
                    // The log has yet to bring it, with all its rows.
                    new_tables.add(name, History::Begun, self.log_end);
                }
                keys.add(key);
            }
            Some(_) if keys.is_empty() => {
                new_tables.add(name, History::Begun, self.log_end);
                keys.add(key);
                marks.push(keys.mark(name));
            }
            Some(known) if !keys.is_latest(&key) => {
                // A new key counts only with a snapshot of all rows. Otherwise its first row stops
                // the stream, unless the table has had that key before.
                must_be_read |=
                    known.snapshot != Snapshot::Done && known.snapshot_condition.is_none();
                if must_be_read || keys.contains(&key) {
                    keys.add(key);
                    marks.push(keys.mark(name));
                    let history = new_tables.history(name, self.place);
                    if !matches!(history, Some(History::Unseen | History::Begun)) {
                        let cause = "its key has changed, and its records have the old one";
                        marks.push(Repair::of_stale_rows(cause).mark(name));
                    }
                }
            }
            Some(_) => {}
        }
        CapturedTable {
            name,
            identity: keys.to_identity(),
            must_be_read,
        }
    }
}

/// Returns the mark that takes a table out of the checkpoint, and leaves no trace of it.
pub fn removal(table: &str) -> Mark {
    Mark::Table {
        name: table.to_owned(),
        progress: None,
    }
}
