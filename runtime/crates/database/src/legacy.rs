//! Reads tables in ranges of their keys, with several readers, and records how far each has come.
//!
//! A table is cut into ranges of its primary key, and each range is read in key order. A batch
//! carries the mark that moves its range's start past the batch's last row, so the checkpoint holds
//! exactly the keys that are yet to be published. Those can be read later, from a newer state of
//! the table, provided that the source publishes every change made in between. A physical position
//! would not do: an update can move an unread row to a place that has been read.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tracing::Instrument;
use weir_connector::Feed;
use weir_model::{Batch, Error, KeyRange, Mark, PartialSnapshot, Progress, Result, Snapshot};

/// A smaller range is not worth a query of its own.
const LEAST_RANGE_ROWS: u64 = 25_000;
/// Each reader gets several ranges, so that all finish at about the same time.
const RANGES_PER_READER: u64 = 4;

/// Returns into how many ranges a table of about this many rows should be cut.
pub fn range_count(rows: u64, readers: usize) -> u64 {
    if readers == 1 {
        return 1;
    }
    (rows / LEAST_RANGE_ROWS).clamp(1, readers as u64 * RANGES_PER_READER)
}

/// Returns a snapshot that has all of a table left to read. Its ranges end at each of the keys in
/// `cuts`, which ascend, and a last range is open-ended.
pub fn whole_snapshot(began: i64, key_order: String, cuts: Vec<Vec<String>>) -> PartialSnapshot {
    let mut ranges = BTreeMap::new();
    let mut after = None;
    let upper_bounds = cuts.into_iter().map(Some).chain([None]);
    for (number, through) in (0..).zip(upper_bounds) {
        ranges.insert(
            number,
            KeyRange {
                after,
                through: through.clone(),
            },
        );
        after = through;
    }
    PartialSnapshot {
        began,
        key_order,
        ranges,
    }
}

/// Returns what an earlier attempt left of a table's snapshot, if its keys were in the same order.
pub fn resumed_snapshot(
    progress: &Progress,
    table: &str,
    key_order: &str,
) -> Option<PartialSnapshot> {
    match &progress.tables.get(table)?.snapshot {
        Snapshot::Partly(left) if left.key_order == key_order && !left.ranges.is_empty() => {
            Some(left.clone())
        }
        _ => None,
    }
}

/// Returns the error with the name of the table whose snapshot it happened in.
pub fn in_snapshot(error: Error, table: &str) -> Error {
    error.within(format_args!("snapshot of {table}"))
}

/// A connection that reads one range after another.
#[async_trait]
pub trait RangeReader: Send + 'static {
    /// What a reader must know about a table, such as its query.
    type Plan: Send + Sync + 'static;

    /// Adds the rows of the task's range to `batch`, in key order, and calls
    /// [`RangeTask::send_rows`] whenever the batch is full. The rows that are left in it when this
    /// returns are sent as the range's last.
    async fn read(&mut self, task: &RangeTask<Self::Plan>, batch: &mut Batch) -> Result<()>;

    /// Disconnects cleanly. The server would otherwise log a lost client.
    async fn close(self);
}

/// One range to read.
pub struct RangeTask<Plan> {
    pub plan: Arc<Plan>,
    /// When the table's snapshot began. All its rows have this timestamp, even after a resume.
    pub began: i64,
    pub range: KeyRange,
    table: String,
    /// The range's key in [`PartialSnapshot::ranges`].
    number: u32,
    feed: Feed,
}

impl<Plan> RangeTask<Plan> {
    /// Sends rows of the range, of which the last has this key.
    pub async fn send_rows(&self, batch: &mut Batch, last_key: Vec<String>) {
        let rest = KeyRange {
            after: Some(last_key),
            through: self.range.through.clone(),
        };
        self.send(batch, Some(rest)).await;
    }

    /// Sends the last rows of the range. No other reader may be doing so at the same time.
    async fn finish(&self, batch: &mut Batch) {
        let ends_table = self.is_last_of_table();
        if ends_table {
            // The range's own mark comes after this one, and changes nothing in a finished table.
            let done = snapshot_mark(&self.feed, &self.table, Snapshot::Done);
            batch.marks.push(done);
        }
        self.send(batch, None).await;
        if ends_table {
            self.show_table_as_done();
        }
    }

    fn show_table_as_done(&self) {
        if let Some(shown) = self.feed.status().lock().snapshots.get_mut(&self.table) {
            shown.expected_rows = shown.rows;
            shown.done = true;
        }
    }

    /// Returns whether all of the table's other ranges have been sent to their ends.
    fn is_last_of_table(&self) -> bool {
        let sent = self.feed.sent();
        let Some(table) = sent.tables.get(&self.table) else {
            return false;
        };
        matches!(&table.snapshot, Snapshot::Partly(left) if left.ranges.len() == 1)
    }

    /// Sends the rows with a mark that leaves `rest` of the range to read, or with `None`, nothing.
    async fn send(&self, batch: &mut Batch, rest: Option<KeyRange>) {
        let rows = batch.len() as u64;
        batch.marks.push(Mark::Range {
            table: self.table.clone(),
            began: self.began,
            number: self.number,
            rest,
        });
        self.feed.send(batch).await;
        if let Some(shown) = self.feed.status().lock().snapshots.get_mut(&self.table) {
            shown.rows += rows;
            shown.expected_rows = shown.expected_rows.max(shown.rows);
        }
    }
}

/// Returns the mark that sets the state of an enrolled table's snapshot.
///
/// The mark replaces the table's whole entry with a copy of what was sent. That loses nothing,
/// since the stream stands still and no other reader has a range of the table at that time.
fn snapshot_mark(feed: &Feed, table: &str, snapshot: Snapshot) -> Mark {
    let mut progress = feed.sent().tables.get(table).cloned();
    if let Some(progress) = &mut progress {
        progress.snapshot = snapshot;
    }
    Mark::Table {
        name: table.to_owned(),
        progress,
    }
}

/// The ranges that are to be read, which readers take in turn.
pub struct SnapshotQueue<Plan> {
    feed: Feed,
    tasks: Mutex<VecDeque<RangeTask<Plan>>>,
    /// A reader holds this while it ends a range. Two that ended a table's last ranges at once
    /// would each see the other's as open, and neither would mark the table as done.
    ending: tokio::sync::Mutex<()>,
}

impl<Plan: Send + Sync + 'static> SnapshotQueue<Plan> {
    pub fn new(feed: &Feed) -> Self {
        Self {
            feed: feed.clone(),
            tasks: Mutex::default(),
            ending: tokio::sync::Mutex::default(),
        }
    }

    /// Queues what is left of an enrolled table, which is about `rows` rows.
    pub async fn add(&self, table: &str, plan: Plan, left: PartialSnapshot, rows: u64) {
        tracing::info!("taking a snapshot of {table}: about {rows} rows to read");
        let mark = snapshot_mark(&self.feed, table, Snapshot::Partly(left.clone()));
        self.feed.send_marks(vec![mark]).await;

        let mut status = self.feed.status().lock();
        let shown = status.snapshots.entry(table.to_owned()).or_default();
        shown.expected_rows = shown.rows + rows;
        shown.done = false;
        drop(status);

        let plan = Arc::new(plan);
        let mut tasks = self.tasks.lock();
        for (number, range) in left.ranges {
            tasks.push_back(RangeTask {
                plan: plan.clone(),
                began: left.began,
                range,
                table: table.to_owned(),
                number,
                feed: self.feed.clone(),
            });
        }
    }

    /// Reads all the ranges, each reader on a tokio task of its own. If `failure` completes first,
    /// such as when a connection that the snapshot depends on is lost, its error ends the reading.
    ///
    /// When this returns, no reader is sending any more, so a next attempt can start from what was
    /// sent. Cancelling it gives no such promise: do that only for a stop.
    pub async fn read<R: RangeReader<Plan = Plan>>(
        self,
        readers: Vec<R>,
        failure: impl Future<Output = Error>,
    ) -> Result<()> {
        let queue = Arc::new(self);
        let mut running = JoinSet::new();
        for reader in readers {
            running.spawn(queue.clone().read_ranges(reader).in_current_span());
        }
        let result = tokio::select! {
            result = join_all(&mut running) => result,
            error = failure => Err(error),
        };
        running.shutdown().await;
        result
    }

    /// Has one reader take range after range, until none is left.
    async fn read_ranges<R: RangeReader<Plan = Plan>>(
        self: Arc<Self>,
        mut reader: R,
    ) -> Result<()> {
        while let Some(task) = self.next_task() {
            let mut batch = Batch::default();
            let read = reader.read(&task, &mut batch).await;
            read.map_err(|error| in_snapshot(error, &task.table))?;
            let _ending = self.ending.lock().await;
            task.finish(&mut batch).await;
        }
        reader.close().await;
        Ok(())
    }

    fn next_task(&self) -> Option<RangeTask<Plan>> {
        self.tasks.lock().pop_front()
    }
}

/// Waits until all readers have ended, or one has failed.
async fn join_all(readers: &mut JoinSet<Result<()>>) -> Result<()> {
    while let Some(ended) = readers.join_next().await {
        match ended {
            Ok(read) => read?,
            Err(panic) => return Err(Error::fatal(format!("a snapshot reader failed: {panic}"))),
        }
    }
    Ok(())
}
