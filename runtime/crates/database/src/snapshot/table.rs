//! Plans a group of tables, and begins the snapshot of each.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use weir_connector::Feed;
use weir_model::{
    Batch, Images, KeyRange, Mark, Operation, Origin, PartialSnapshot, Result, Rows, Snapshot,
};

use super::chunk::RangeTask;
use super::reader::{Key, Setback, SnapshotPlan, SnapshotReader, WantedTable};
use super::round::Context;
use super::status;
use crate::gate::TableWatch;
use crate::log::Log;

/// A smaller range is not worth a query of its own.
const LEAST_RANGE_ROWS: u64 = 25_000;
/// Each reader gets several ranges, so that all finish at about the same time.
const RANGES_PER_READER: u64 = 4;

pub struct PlannedTable<R: SnapshotReader> {
    pub name: String,
    pub plan: R::Plan,
    /// The condition that the plan has.
    condition: Option<String>,
    /// There is none while the stream stands still.
    pub watch: Option<TableWatch<R::Log>>,
    /// Whether one of its ranges has had a setback.
    pub is_abandoned: AtomicBool,
}

impl<R: SnapshotReader> PlannedTable<R> {
    /// Returns whether the snapshot that `began` then is to go on under this plan.
    pub fn is_current(&self, feed: &Feed, began: i64) -> bool {
        let sent = feed.sent_table(&self.name);
        !self.is_abandoned.load(Ordering::Relaxed)
            && sent.is_some_and(|sent| sent.is_reading(began))
    }
}

/// Plans those of the tables that are still wanted. Beside a stream, it returns only once their
/// rows may follow what the stream has sent.
pub async fn plan_group<R: SnapshotReader>(
    context: &Context<R::Log>,
    reader: &mut R,
    names: &[String],
) -> Result<Vec<(String, Result<PlannedTable<R>, Setback>)>> {
    let mut wanted = Vec::new();
    for name in names {
        if let Some(progress) = context.feed.sent_table(name)
            && progress.snapshot != Snapshot::Done
        {
            let name = name.clone();
            wanted.push(WantedTable { name, progress });
        }
    }
    let plans = reader.plan(&wanted).await?;
    let mut outcomes = Vec::new();
    for (WantedTable { name, progress }, plan) in wanted.into_iter().zip(plans) {
        let planned = plan.map(|plan| PlannedTable {
            watch: context.gate.as_ref().map(|gate| gate.watch(&name)),
            name: name.clone(),
            plan,
            condition: progress.snapshot_condition,
            is_abandoned: AtomicBool::new(false),
        });
        outcomes.push((name, planned));
    }

    let planned: Vec<&PlannedTable<R>> = outcomes.iter().flat_map(|(_, table)| table).collect();
    if let Some(gate) = &context.gate
        && !planned.is_empty()
    {
        // The watches have begun, so a transaction that writes from here on comes to the gate.
        let plans: Vec<_> = planned.iter().map(|table| &table.plan).collect();
        let writers = reader.writers(&plans).await?;
        for (watch, writers) in planned.iter().flat_map(|table| &table.watch).zip(writers) {
            watch.add_earlier_writers(writers);
        }
        // Changes from before the plan may have other columns, or be a TRUNCATE or a swap of the
        // table. None of them may come after its rows.
        let view = reader.view_at_end_of_log().await?;
        let requests = &gate.position_requests;
        requests
            .wait_until_sent(&context.feed, |sent| R::Log::is_sent(&view, sent))
            .await;
    }
    Ok(outcomes)
}

/// Returns the ranges that an earlier attempt left of a table, or else cuts all of it into ranges
/// and records those. There are none if the snapshot is no longer wanted as it was planned.
pub async fn begin<R: SnapshotReader>(
    context: &Context<R::Log>,
    reader: &mut R,
    table: PlannedTable<R>,
) -> Result<Vec<RangeTask<R>>, Setback> {
    let feed = &context.feed;
    let sent = feed.sent_table(&table.name).unwrap_or_default();
    if sent.snapshot == Snapshot::Done || sent.snapshot_condition != table.condition {
        return Ok(Vec::new());
    }
    let key_order = table.plan.key_order();
    let resumed = match sent.snapshot {
        Snapshot::Partly(left) if Some(&*left.key_order) == key_order => Some(left),
        _ => None,
    };
    let resumed = resumed.filter(|left| !left.ranges.is_empty());
    let rows = reader.estimate(&table.plan, resumed.as_ref()).await?;

    let partial = match resumed {
        Some(left) => left,
        None => {
            let parts = range_count(rows, context.reader_count);
            let mut cuts = Vec::new();
            if parts > 1 && key_order.is_some() {
                cuts = reader.cuts(&table.plan, rows, parts).await?;
            }
            let whole = PartialSnapshot {
                began: reader.timestamp(),
                key_order: key_order.unwrap_or_default().to_owned(),
                ranges: ranges_between(cuts),
            };
            send_beginning(context, &table, whole.clone()).await;
            whole
        }
    };
    status::show_begun(feed, &table.name, rows);
    if key_order.is_none() && context.gate.is_some() {
        tracing::info!(
            "{} has no index that gives its rows in order, so it is read in one piece, and its \
             updates and deletes hold the stream meanwhile",
            table.name
        );
    }

    let table = Arc::new(table);
    let task = |(number, range)| RangeTask::new(table.clone(), partial.began, number, range);
    Ok(partial.ranges.into_iter().map(task).collect())
}

/// Records that the snapshot has begun. If consumers may have rows that the table has not, and
/// take a TRUNCATE, one goes with that mark, so that a crash leaves both or neither.
async fn send_beginning<R: SnapshotReader>(
    context: &Context<R::Log>,
    table: &PlannedTable<R>,
    partial: PartialSnapshot,
) {
    let has_stale_rows = {
        let sent = context.feed.sent();
        let repair = sent.repairs.get(&table.name);
        repair.is_some_and(|repair| repair.has_stale_rows)
    };
    let follows_truncate = has_stale_rows
        && table.condition.is_none()
        && context.table_rules.emits_truncate(&table.name);
    let mut batch = Batch::default();
    if follows_truncate {
        let schema = table.plan.table();
        let no_rows = |_: &mut Rows| Ok::<_, Infallible>(Images::default());
        let operation = Operation::Truncate;
        let Ok(()) = batch.push(schema, operation, partial.began, Origin::Snapshot, no_rows);
    }
    batch.marks.push(Mark::SnapshotBegun {
        table: table.name.clone(),
        condition: table.condition.clone(),
        partial,
        follows_truncate,
    });
    context.feed.send(&mut batch).await;
}

/// Returns into how many ranges a table of about this many rows should be cut.
fn range_count(rows: u64, readers: usize) -> u64 {
    if readers == 1 {
        return 1;
    }
    (rows / LEAST_RANGE_ROWS).clamp(1, readers as u64 * RANGES_PER_READER)
}

/// Returns ranges that end at each of the ascending keys, and a last one that is open-ended.
fn ranges_between(cuts: Vec<Key>) -> BTreeMap<u32, KeyRange> {
    let mut ranges = BTreeMap::new();
    let mut after = None;
    let upper_bounds = cuts.into_iter().map(Some).chain([None]);
    for (number, through) in (0..).zip(upper_bounds) {
        let range = KeyRange {
            after,
            through: through.clone(),
        };
        ranges.insert(number, range);
        after = through;
    }
    ranges
}
