//! Which tables need a snapshot, and how far each has come, for any database.
//!
//! A table is cut into ranges of its primary key, and each range is read in key order. A batch
//! carries the mark that moves its range's start past the batch's last row, so the checkpoint holds
//! exactly the keys that are yet to be published. Those can be read later, from a newer state of the
//! table, provided that the source publishes every change made in between. A physical position would
//! not do: an update can move an unread row to a place that has been read.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use weir_model::{Batch, KeyRange, Mark, Progress, Snapshot, TableProgress};

use crate::ledger::Ledger;
use crate::{SnapshotMode, SnapshotStatus, SourceSettings, SourceStatus};

/// A smaller range is not worth a query of its own.
const LEAST_ROWS: u64 = 25_000;
/// Several ranges for each reader, so that all finish at about the same time.
const RANGES_PER_READER: u64 = 4;

/// A table that is captured now.
pub struct Enrolled<'a> {
    pub name: &'a str,
    pub identity: String,
    /// Whether the user asked to have it published again.
    pub again: bool,
}

/// The marks that bring the checkpoint's tables in line with those that are captured now.
pub fn enrol(progress: &Progress, settings: &SourceSettings, tables: &[Enrolled<'_>]) -> Vec<Mark> {
    let present: BTreeMap<_, _> = tables.iter().map(|table| (table.name, table)).collect();
    let gone = progress
        .tables
        .keys()
        .filter(|name| !present.contains_key(name.as_str()));
    let mut marks: Vec<_> = gone
        .flat_map(|name| {
            [
                Mark::Table(name.clone(), None),
                Mark::Fact(beginning(name), None),
            ]
        })
        .collect();
    for table in tables
        .iter()
        .filter(|table| table.again || !progress.tables.contains_key(table.name))
    {
        let wanted = is_due(progress, settings, table.name, table.again);
        let snapshot = if wanted {
            Snapshot::Wanted
        } else {
            Snapshot::Done
        };
        marks.push(Mark::Table(
            table.name.into(),
            Some(TableProgress {
                identity: table.identity.clone(),
                snapshot,
            }),
        ));
    }
    marks
}

/// Whether a run from `progress` has rows of this table to read.
pub fn is_due(progress: &Progress, settings: &SourceSettings, table: &str, again: bool) -> bool {
    let usual = || settings.snapshot_mode_of(table) == SnapshotMode::Initial;
    again
        || progress
            .tables
            .get(table)
            .map_or_else(usual, |known| known.snapshot != Snapshot::Done)
}

/// Into how many ranges a table of about this many rows should be cut.
pub fn range_count(rows: u64, readers: usize) -> u64 {
    if readers > 1 {
        (rows / LEAST_ROWS).clamp(1, readers as u64 * RANGES_PER_READER)
    } else {
        1
    }
}

/// The fact that holds when a table's unfinished snapshot began, and how its keys were ordered.
fn beginning(table: &str) -> String {
    format!("snapshot of {table}")
}

/// What is left of one table's snapshot.
pub struct Remainder {
    /// The timestamp of all its rows.
    pub began: i64,
    /// Describes how keys compare. Ranges mean nothing under another order.
    order: String,
    pub ranges: BTreeMap<u32, KeyRange>,
}

impl Remainder {
    /// The whole table, cut after each of `cuts`, which ascend.
    pub fn whole(began: i64, order: String, cuts: Vec<Vec<String>>) -> Self {
        let bounds: Vec<_> = [None]
            .into_iter()
            .chain(cuts.into_iter().map(Some))
            .chain([None])
            .collect();
        let ranges = bounds.windows(2).map(|pair| KeyRange {
            after: pair[0].clone(),
            through: pair[1].clone(),
        });
        Self {
            began,
            order,
            ranges: (0..).zip(ranges).collect(),
        }
    }

    /// What an earlier attempt left, if its keys were in the same order.
    pub fn resumed(progress: &Progress, table: &str, order: &str) -> Option<Self> {
        let Snapshot::Partly(ranges) = &progress.tables.get(table)?.snapshot else {
            return None;
        };
        let (began, earlier) = progress.facts.get(&beginning(table))?.split_once(' ')?;
        let began = began
            .parse()
            .ok()
            .filter(|_| earlier == order && !ranges.is_empty())?;
        Some(Self {
            began,
            order: order.to_owned(),
            ranges: ranges.clone(),
        })
    }
}

/// One range to read. `T` is what the source needs to know about the table.
pub struct Task<T> {
    pub table: Arc<T>,
    pub began: i64,
    pub range: KeyRange,
    name: String,
    number: u32,
}

/// The ranges that readers take in turn.
pub struct Work<T> {
    ledger: Arc<Ledger>,
    status: Arc<SourceStatus>,
    tasks: Mutex<VecDeque<Task<T>>>,
    /// Held by a reader that ends a range, so that exactly one finds that it ended the table.
    ending: tokio::sync::Mutex<()>,
}

impl<T> Work<T> {
    pub fn new(ledger: Arc<Ledger>, status: Arc<SourceStatus>) -> Self {
        Self {
            ledger,
            status,
            tasks: Mutex::default(),
            ending: tokio::sync::Mutex::default(),
        }
    }

    /// Queues what is left of an enrolled table, which is about `rows` rows.
    pub async fn add(&self, name: &str, table: T, remainder: Remainder, rows: u64) {
        let Remainder {
            began,
            order,
            ranges,
        } = remainder;
        let fact = Mark::Fact(beginning(name), Some(format!("{began} {order}")));
        self.ledger
            .mark(vec![
                fact,
                self.state(name, Snapshot::Partly(ranges.clone())),
            ])
            .await;
        let mut status = self.status.lock();
        let shown = status.snapshots.entry(name.to_owned()).or_default();
        *shown = SnapshotStatus {
            rows: shown.rows,
            expected_rows: shown.rows + rows,
            done: false,
        };
        let table = Arc::new(table);
        let task = |(number, range)| Task {
            table: table.clone(),
            began,
            range,
            name: name.to_owned(),
            number,
        };
        self.tasks.lock().extend(ranges.into_iter().map(task));
    }

    pub fn take(&self) -> Option<Task<T>> {
        self.tasks.lock().pop_front()
    }

    /// Sends rows of a range, of which the last has this key.
    pub async fn advance(&self, task: &Task<T>, batch: &mut Batch, key: Vec<String>) {
        self.send(
            task,
            batch,
            Some(KeyRange {
                after: Some(key),
                through: task.range.through.clone(),
            }),
        )
        .await;
    }

    /// Sends the last rows of a range.
    pub async fn finish(&self, task: &Task<T>, batch: &mut Batch) {
        let _turn = self.ending.lock().await;
        let is_last = self.ledger.sent(|sent| {
            matches!(sent.tables.get(&task.name), Some(TableProgress { snapshot: Snapshot::Partly(left), .. }) if left.len() == 1)
        });
        if is_last {
            batch.marks.extend([
                self.state(&task.name, Snapshot::Done),
                Mark::Fact(beginning(&task.name), None),
            ]);
        }
        self.send(task, batch, None).await;
        if is_last && let Some(shown) = self.status.lock().snapshots.get_mut(&task.name) {
            (shown.expected_rows, shown.done) = (shown.rows, true);
        }
    }

    async fn send(&self, task: &Task<T>, batch: &mut Batch, rest: Option<KeyRange>) {
        let rows = batch.len() as u64;
        batch
            .marks
            .push(Mark::Range(task.name.clone(), task.number, rest));
        self.ledger.send(batch).await;
        if let Some(shown) = self.status.lock().snapshots.get_mut(&task.name) {
            shown.rows += rows;
            shown.expected_rows = shown.expected_rows.max(shown.rows);
        }
    }

    fn state(&self, name: &str, snapshot: Snapshot) -> Mark {
        let identity = self
            .ledger
            .sent(|sent| sent.tables.get(name).map(|table| table.identity.clone()));
        Mark::Table(
            name.to_owned(),
            identity.map(|identity| TableProgress { identity, snapshot }),
        )
    }
}
