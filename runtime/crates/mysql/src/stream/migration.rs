//! Decides what a statement's effect on a table means for the pipeline: a TRUNCATE, a snapshot, a
//! report that it needs repair, or that it is captured from now on or no longer.

use weir_connector::Feed;
use weir_database::{CaptureSettings, remember_name, retire};
use weir_model::{Mark, Repair, Snapshot};

use super::columns::KnownColumns;
use super::effects::{RowLoss, TableEffect, is_garbled};
use super::tables::StreamTables;
use crate::binlog::alteration::Alteration;
use crate::enrolment::removal;
use crate::new_tables::History;
use crate::position::BinlogPlace;

/// What one transaction leaves to do, besides publishing its events.
#[derive(Default)]
pub struct Consequences {
    /// These go out with the position after the transaction, so a restart sees both or neither.
    pub marks: Vec<Mark>,
    /// Whether the tables must be selected again before the stream goes on.
    pub have_tables_changed: bool,
}

pub struct Migration<'a, 'stream> {
    pub settings: &'a CaptureSettings,
    pub feed: &'a Feed,
    pub tables: &'a mut StreamTables<'stream>,
    pub consequences: &'a mut Consequences,
    /// Where the transaction ends.
    pub end: &'a BinlogPlace,
}

impl Migration<'_, '_> {
    /// Returns whether an enrolled table's loss of rows goes out as a TRUNCATE.
    ///
    /// Unless `on_truncate` emits it, that stops the pipeline or is skipped. A migration of a table
    /// that only a pattern matched must not stop the others, and nor must a new table's history.
    pub fn is_truncate(&self, folded: &str, how: RowLoss) -> bool {
        let name = &self.tables.enrolled[folded].name;
        let follows_policy = self.tables.new.history(name, self.end).is_none()
            && (how == RowLoss::Truncate || self.tables.selector.names_outright(name));
        !self.tables.is_unpublished(folded, self.end)
            && (follows_policy || self.settings.table_rules.emits_truncate(name))
    }

    pub fn apply(&mut self, folded: &str, effect: &TableEffect) {
        let has_met_rows = self.tables.has_met_rows_of(folded);
        if effect.row_loss != Some(RowLoss::Truncate) {
            self.tables.forget_plans_of(folded);
        }
        if !self.tables.enrolled.contains_key(folded) {
            self.apply_to_other_table(folded, effect);
        } else if effect.is_removed {
            let how = effect.row_loss.unwrap_or(RowLoss::DropTable);
            self.remove(folded, &format!("it is gone after {how}"), true);
        } else {
            self.apply_to_enrolled_table(folded, effect, has_met_rows);
        }
    }

    /// Stops capturing a table that has turned out to be unusable. The next survey says why.
    pub fn skip(&mut self, folded: &str) {
        let name = self.tables.enrolled[folded].name.clone();
        self.remove(folded, "it has become unusable", false);
        self.tables.skipped.insert(name);
        self.consequences.have_tables_changed = true;
    }

    fn apply_to_other_table(&mut self, folded: &str, effect: &TableEffect) {
        if let Some(alteration) = &effect.alteration {
            self.tables.note_working_copy(folded, alteration);
        }
        if !effect.is_selected {
            return;
        }
        let is_skipped = self.tables.skipped.contains(folded);
        if effect.is_removed {
            self.tables.skipped.remove(folded);
            self.consequences.have_tables_changed |= is_skipped;
        } else if is_skipped {
            // It may have become usable.
            self.consequences.have_tables_changed |= effect.row_loss != Some(RowLoss::Truncate);
        } else if effect.is_created || effect.gains_rows {
            if !is_garbled(folded) {
                let marks = self
                    .tables
                    .enrol(folded, effect.gains_rows, &effect.renamed_columns);
                self.consequences.marks.extend(marks);
            }
            self.consequences.have_tables_changed = true;
        }
    }

    fn apply_to_enrolled_table(&mut self, folded: &str, effect: &TableEffect, has_met_rows: bool) {
        let remembered = self.tables.enrolled[folded].keys.columns.clone();
        let name = self.tables.enrolled[folded].name.clone();
        let history = self.tables.new.history(&name, self.end);
        let is_unpublished = self.tables.is_unpublished(folded, self.end);
        let emits_truncate = self.settings.table_rules.emits_truncate(&name);
        let mut repairs = Vec::new();
        let mut must_be_read = effect.gains_rows;

        if let Some(how) = effect.row_loss.filter(|_| !is_unpublished) {
            if emits_truncate {
                // Consumers that are told to clear a table must get its remaining rows again.
                must_be_read |= how == RowLoss::Partitions;
            } else if how != RowLoss::Truncate || history.is_some() {
                let cause = format!("{how} has taken rows out of it");
                repairs.push(Repair::of_stale_rows(cause));
            }
        }
        if let Some(alteration) = &effect.alteration {
            if has_met_rows && let Some(column) = remembered.typed_too_late(alteration) {
                repairs.push(Repair::of_missing_rows(format!(
                    "column {column} was renamed before Weir knew its type"
                )));
            }
            repairs.extend(self.follow_alteration(folded, alteration));
            self.consequences.have_tables_changed |= alteration.may_make_unusable;
        }
        if let Some(copy) = &effect.swapped_copy {
            // The tools leave out the rows that are duplicates under a new key.
            let cause = "an online schema change has put its copy in the table's place";
            repairs.push(if self.tables.copies_with_all_rows.remove(copy) {
                Repair::of_missing_rows(cause)
            } else {
                Repair::of_stale_rows(cause)
            });
        }
        if effect.is_created || effect.swapped_copy.is_some() {
            self.follow_replacement(folded, effect);
        }
        if effect.is_created && history == Some(History::Unseen) {
            self.tables.new.set_history(&name, History::Begun);
        }

        let marks = &mut self.consequences.marks;
        let table = &self.tables.enrolled[folded];
        if table.keys.columns != remembered {
            marks.push(table.keys.mark(&name));
        }
        // Its removal is still to come, and remembers that the records under its name are stale.
        if table.is_dropped && self.tables.is_in_survey(self.end) {
            repairs.clear();
        }
        let is_read_later = history.is_some() && self.tables.awaits_snapshot(Some(&name));
        for repair in repairs {
            if !repair.has_stale_rows && has_all_keys_left(self.feed, &name) {
                continue;
            }
            if !(is_unpublished && is_read_later) {
                marks.push(repair.mark(&name));
            }
        }
        if must_be_read {
            marks.push(Mark::SnapshotWanted {
                table: name,
                condition: None,
            });
        }
    }

    /// Notes that another table has taken an enrolled one's name.
    fn follow_replacement(&mut self, folded: &str, effect: &TableEffect) {
        let is_in_survey = self.tables.is_in_survey(self.end);
        let Some(table) = self.tables.enrolled.get_mut(folded) else {
            return;
        };
        if !is_in_survey {
            table.columns = KnownColumns::default();
        }
        let before = table.keys.columns.clone();
        table.keys.columns.take_types_of(&effect.renamed_columns);
        // A survey learns the types of the new table, for the time when it is gone.
        self.consequences.have_tables_changed |= table.keys.columns != before;
    }

    /// Returns what needs repair after an alteration, if anything may.
    fn follow_alteration(&mut self, folded: &str, alteration: &Alteration) -> Option<Repair> {
        let is_in_survey = self.tables.is_in_survey(self.end);
        let is_unpublished = self.tables.is_unpublished(folded, self.end);
        let table = self.tables.enrolled.get_mut(folded)?;
        if self.tables.has_unmarked_types {
            table.keys.columns.alter_types(alteration);
        }
        let mut reused = Vec::new();
        if !is_unpublished {
            reused = table.keys.columns.alter_names(alteration);
        }
        // The catalog showed the table as this alteration, or a later one, had left it.
        let mut changed = if is_in_survey {
            KnownColumns::default().alter(alteration)
        } else {
            table.columns.alter(alteration)
        };
        let admission = &self.settings.admission;
        // A statement need not spell a name in the letter case of the catalog, or of the list.
        let is_admitted = |column: &str| {
            let mut published = table.schema.iter().flat_map(|schema| &schema.columns);
            admission.admits_column(&table.name, column)
                || published.any(|known| known.name.eq_ignore_ascii_case(column))
        };
        changed.retain(|values| is_admitted(&values.column));
        reused.retain(|column| is_admitted(column));
        if let Some(words) = alteration.row_loss {
            return Some(Repair::of_stale_rows(format!(
                "{words} may have removed rows"
            )));
        }
        let is_in_key = |column: &str| table.keys.has_column(column);
        if let Some(values) = changed.iter().find(|values| is_in_key(&values.column)) {
            let cause = format!(
                "ALTER TABLE may have changed its key column {}",
                values.column
            );
            return Some(Repair::of_stale_rows(cause));
        }
        let cause = match changed.first() {
            Some(values) if values.is_added => {
                format!(
                    "column {} was added, with a value for every row",
                    values.column
                )
            }
            Some(values) => {
                format!(
                    "ALTER TABLE may have changed the values of column {}",
                    values.column
                )
            }
            None if alteration.narrows_charset => {
                "its text was converted to another character set".to_owned()
            }
            None => format!(
                "column {} has the name of an earlier one, whose values are still published",
                reused.first()?
            ),
        };
        Some(Repair::of_missing_rows(cause))
    }

    /// Takes a table out of the checkpoint. `has_lost_rows` says that this counts as a TRUNCATE.
    fn remove(&mut self, folded: &str, why: &str, has_lost_rows: bool) {
        let is_unpublished = self.tables.is_unpublished(folded, self.end);
        let Some(table) = self.tables.enrolled.remove(folded) else {
            return;
        };
        self.tables.forget_plans_of(folded);
        self.tables.new.remove(&table.name);
        let marks = &mut self.consequences.marks;
        if is_unpublished {
            self.feed.status().lock().snapshots.remove(&table.name);
            marks.push(removal(&table.name));
            marks.push(remember_name(&table.name));
            return;
        }
        let [removed, remembered] = retire(self.feed, &table.name, why);
        marks.push(removed);
        if has_lost_rows && self.settings.table_rules.emits_truncate(&table.name) {
            marks.push(Mark::Repair {
                table: table.name.clone(),
                repair: None,
            });
            marks.push(remember_name(&table.name));
        } else {
            marks.push(remembered);
        }
    }
}

/// Returns whether an owed snapshot of the whole table has begun, and has yet to send its first
/// row. A backfill does not count, since it can be cancelled without a report.
fn has_all_keys_left(feed: &Feed, table: &str) -> bool {
    let sent = feed.sent_table(table).unwrap_or_default();
    if !sent.owes_snapshot() {
        return false;
    }
    let Snapshot::Partly(left) = &sent.snapshot else {
        return false;
    };
    let mut covered_through = &None;
    for range in left.ranges.values() {
        if range.after != *covered_through {
            return false;
        }
        covered_through = &range.through;
    }
    // The one range of a table with no order never shrinks.
    covered_through.is_none() && !left.key_order.is_empty() && sent.snapshot_condition.is_none()
}
