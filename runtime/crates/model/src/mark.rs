//! The steps by which a source moves its [`Progress`] on.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{
    KeyRange, Opaque, PartialSnapshot, Partition, Position, Progress, Repair, Snapshot,
    TableProgress,
};

/// One step of progress. Where a value is optional, `None` removes the entry.
///
/// The stream, the readers of snapshots and the operator's requests all send marks, and none waits
/// for another. So a mark about a snapshot says which one it means, and does nothing to a later one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    Position(Position),
    Partition {
        partition: Partition,
        position: Position,
    },
    /// Replaces all that is known of a table.
    Table {
        name: String,
        progress: Option<TableProgress>,
    },
    /// Replaces an enrolled table's identity alone.
    Identity {
        table: String,
        identity: Opaque,
    },
    /// Asks for a snapshot of an enrolled table, in place of any that is unfinished. An unfinished
    /// one of the whole table starts over, and is not narrowed to the condition.
    SnapshotWanted {
        table: String,
        condition: Option<String>,
    },
    /// As `SnapshotWanted`, but at the operator's wish. A snapshot that is owed stays so.
    BackfillWanted {
        table: String,
        condition: Option<String>,
    },
    /// Ends a table's unfinished snapshot. If that was owed, the table needs this repair, unless it
    /// needs one already.
    SnapshotGivenUp {
        table: String,
        repair: Repair,
    },
    /// Ends the unfinished snapshot of a table that has no rows left to read.
    SnapshotCancelled {
        table: String,
    },
    /// Starts the reading of a table, if a snapshot with this condition is still wanted. One of the
    /// whole table mends what needs repair, except for stale rows unless it `follows_truncate`.
    SnapshotBegun {
        table: String,
        condition: Option<String>,
        partial: PartialSnapshot,
        follows_truncate: bool,
    },
    /// What is left of one range of the snapshot that `began` then. It is done with its last range.
    Range {
        table: String,
        began: i64,
        number: u32,
        rest: Option<KeyRange>,
    },
    /// Records why a table needs repair. A repair for stale rows yields only to another such.
    Repair {
        table: String,
        repair: Option<Repair>,
    },
    Fact {
        name: String,
        value: Option<Opaque>,
    },
    AnnouncedSchema {
        table: String,
        digest: String,
    },
}

impl Mark {
    /// Returns whether an earlier mark makes no difference once this one is applied.
    pub fn replaces(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Position(_), Self::Position(_)) => true,
            (
                Self::Partition { partition, .. },
                Self::Partition {
                    partition: other, ..
                },
            ) => partition == other,
            _ => false,
        }
    }

    /// Returns whether it can change which tables are to be read.
    pub fn changes_wanted_snapshots(&self) -> bool {
        matches!(
            self,
            Self::Table { .. }
                | Self::SnapshotWanted { .. }
                | Self::BackfillWanted { .. }
                | Self::SnapshotGivenUp { .. }
                | Self::SnapshotCancelled { .. }
        )
    }
}

impl Repair {
    /// Returns the mark that records this for a table.
    pub fn mark(self, table: &str) -> Mark {
        Mark::Repair {
            table: table.to_owned(),
            repair: Some(self),
        }
    }
}

impl Progress {
    pub fn apply(&mut self, mark: Mark) {
        match mark {
            Mark::Position(position) => self.position = Some(position),
            Mark::Partition {
                partition,
                position,
            } => {
                Arc::make_mut(&mut self.partitions).insert(partition, position);
            }
            Mark::Table { name, progress } => put(Arc::make_mut(&mut self.tables), name, progress),
            Mark::Identity { table, identity } => {
                if let Some(table) = self.table_mut(&table) {
                    table.identity = identity;
                }
            }
            Mark::SnapshotWanted { table, condition } => {
                if let Some(table) = self.table_mut(&table) {
                    table.is_backfill = false;
                    table.want_snapshot(condition);
                }
            }
            Mark::BackfillWanted { table, condition } => {
                if let Some(table) = self.table_mut(&table) {
                    table.is_backfill = !table.owes_snapshot();
                    table.want_snapshot(condition);
                }
            }
            Mark::SnapshotGivenUp { table, repair } => self.give_up_snapshot(table, repair),
            Mark::SnapshotCancelled { table } => {
                if let Some(table) = self.table_mut(&table) {
                    table.end_snapshot();
                }
            }
            Mark::SnapshotBegun {
                table,
                condition,
                partial,
                follows_truncate,
            } => self.begin_snapshot(&table, condition, partial, follows_truncate),
            Mark::Range {
                table,
                began,
                number,
                rest,
            } => {
                if let Some(table) = self.table_mut(&table) {
                    table.move_range(began, number, rest);
                }
            }
            Mark::Repair { table, repair } => self.set_repair(table, repair),
            Mark::Fact { name, value } => put(Arc::make_mut(&mut self.facts), name, value),
            Mark::AnnouncedSchema { table, digest } => {
                Arc::make_mut(&mut self.announced_schemas).insert(table, digest);
            }
        }
    }

    fn begin_snapshot(
        &mut self,
        name: &str,
        condition: Option<String>,
        partial: PartialSnapshot,
        follows_truncate: bool,
    ) {
        let Some(table) = self.table_mut(name) else {
            return;
        };
        if table.snapshot == Snapshot::Done || table.snapshot_condition != condition {
            return;
        }
        table.snapshot = Snapshot::Partly(partial);
        let is_mended = |repair: &Repair| follows_truncate || !repair.has_stale_rows;
        if condition.is_none() && self.repairs.get(name).is_some_and(is_mended) {
            Arc::make_mut(&mut self.repairs).remove(name);
            // The report is gone, but the table is mended only once the snapshot is done.
            if let Some(table) = self.table_mut(name) {
                table.is_backfill = false;
            }
        }
    }

    fn give_up_snapshot(&mut self, name: String, repair: Repair) {
        let Some(table) = self.table_mut(&name) else {
            return;
        };
        let was_owed = table.owes_snapshot();
        table.end_snapshot();
        if was_owed && !self.needs_repair(&name) {
            self.set_repair(name, Some(repair));
        }
    }

    fn set_repair(&mut self, table: String, repair: Option<Repair>) {
        if let (Some(old), Some(new)) = (self.repairs.get(&table), &repair)
            && old.has_stale_rows
            && !new.has_stale_rows
        {
            return;
        }
        put(Arc::make_mut(&mut self.repairs), table, repair);
    }
}

impl TableProgress {
    fn want_snapshot(&mut self, condition: Option<String>) {
        let is_whole_unfinished =
            self.snapshot != Snapshot::Done && self.snapshot_condition.is_none();
        self.snapshot = Snapshot::Wanted;
        if !is_whole_unfinished {
            self.snapshot_condition = condition;
        }
    }

    fn move_range(&mut self, began: i64, number: u32, rest: Option<KeyRange>) {
        let Snapshot::Partly(partial) = &mut self.snapshot else {
            return;
        };
        if partial.began != began {
            return;
        }
        put(&mut partial.ranges, number, rest);
        if partial.ranges.is_empty() {
            self.end_snapshot();
        }
    }

    fn end_snapshot(&mut self) {
        self.snapshot = Snapshot::Done;
        self.snapshot_condition = None;
        self.is_backfill = false;
    }
}

fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}
