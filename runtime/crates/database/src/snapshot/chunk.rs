//! Reads the next part of a range, and sends its rows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_model::{Batch, KeyRange, Mark, Result, Snapshot};

use super::pacing::ChunkSize;
use super::reader::{Key, Setback, SnapshotPlan, SnapshotReader};
use super::round::Context;
use super::status;
use super::table::PlannedTable;
use crate::gate::{ChunkPermit, Gate};
use crate::log::Log;

/// How long an announced chunk waits for queries to see the commits that have passed.
const OPENING_TIME: Duration = Duration::from_millis(50);
const OPENING_POLL: Duration = Duration::from_millis(2);
/// A chunk that could not open is tried again after as long as it has waited, within these bounds.
const SHORTEST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
/// The operator is told of a wait that is longer than this.
const REPORTED_WAIT: Duration = Duration::from_secs(2);

/// One range that is being read.
pub struct RangeTask<R: SnapshotReader> {
    pub table: Arc<PlannedTable<R>>,
    began: i64,
    /// The range's key in [`weir_model::PartialSnapshot::ranges`].
    number: u32,
    /// What is left of it.
    range: KeyRange,
    size: ChunkSize,
    /// Since when its next chunk has been unable to open.
    blocked_since: Option<Instant>,
}

impl<R: SnapshotReader> RangeTask<R> {
    pub fn new(table: Arc<PlannedTable<R>>, began: i64, number: u32, range: KeyRange) -> Self {
        Self {
            table,
            began,
            number,
            range,
            size: ChunkSize::default(),
            blocked_since: None,
        }
    }
}

pub enum AfterChunk {
    /// The range has been read, or is no longer to be.
    Ended,
    More,
    /// No chunk could open. The next try is due after this pause.
    NotYet(Duration),
}

/// The rows that one statement is to read.
///
/// For each row, the reader checks [`Chunk::wants_rows`], adds the row to `batch`, and calls
/// [`Chunk::count_row`]. If that says so, it calls [`Chunk::send`]. The rows that are left in the
/// batch when the reader returns are sent as the range's last.
pub struct Chunk<'a, L: Log> {
    pub range: KeyRange,
    /// The most rows to select. With none, the rest of the range is read.
    pub limit: Option<u64>,
    /// The timestamp of the rows. It is the same for all of a table, even after a resume.
    pub began: i64,
    pub batch: Batch,
    context: &'a Context<L>,
    table: &'a str,
    number: u32,
    permit: Option<ChunkPermit<'a, L>>,
    rows_read: u64,
    rows_sent: u64,
    first_row_at: Option<Instant>,
    /// Whether the chunk has been revoked, or its snapshot cancelled.
    is_cut_off: bool,
}

impl<L: Log> Chunk<'_, L> {
    /// Returns false once the statement's further rows are to be passed over.
    #[inline]
    pub fn wants_rows(&self) -> bool {
        !self.is_cut_off
    }

    /// Counts a row that has been added to the batch. Returns whether the batch is to be sent.
    #[inline]
    pub fn count_row(&mut self) -> bool {
        if self.rows_read == 0 {
            self.first_row_at = Some(Instant::now());
        }
        self.rows_read += 1;
        self.batch.is_full() || Some(self.rows_read) == self.limit
    }

    /// Sends the batch, whose last row has this key. In a table with no order, the key is empty.
    pub async fn send(&mut self, last_key: Key) {
        let rest = KeyRange {
            after: (!last_key.is_empty()).then_some(last_key),
            through: self.range.through.clone(),
        };
        self.send_leaving(Some(rest.clone())).await;
        if !self.is_cut_off {
            self.range = rest;
        }
        // A chunk with a limit waits before it opens, where that holds up nothing.
        let holds_stream = self
            .permit
            .as_ref()
            .is_some_and(ChunkPermit::has_held_stream);
        if self.limit.is_none() && !holds_stream {
            self.context.pacing.wait_for_rate().await;
        }
    }

    /// Sends the batch with a mark that leaves `rest` of the range to read, or with `None`, nothing.
    async fn send_leaving(&mut self, rest: Option<KeyRange>) {
        let Context { feed, pacing, .. } = self.context;
        let sent = feed.sent_table(self.table);
        if !sent.is_some_and(|sent| sent.is_reading(self.began)) {
            self.is_cut_off = true;
            return;
        }
        let rows = self.batch.len() as u64;
        self.batch.marks.push(Mark::Range {
            table: self.table.to_owned(),
            began: self.began,
            number: self.number,
            rest,
        });
        if let Some(permit) = &self.permit {
            pacing.wait_for_window(feed).await;
            if !permit.send(feed.send(&mut self.batch)).await {
                self.is_cut_off = true;
                return;
            }
        } else {
            feed.send(&mut self.batch).await;
        }
        self.rows_sent += rows;
        pacing.count_sent(feed, rows);
        status::show_rows(feed, self.table, rows);
    }
}

/// Reads a range's next chunk, which while the stream stands still is all the rest.
pub async fn read_chunk<R: SnapshotReader>(
    context: &Context<R::Log>,
    reader: &mut R,
    task: &mut RangeTask<R>,
) -> Result<AfterChunk, Setback> {
    let table = task.table.clone();
    context.pacing.wait_for_rate().await;
    if !table.is_current(&context.feed, task.began) {
        return Ok(AfterChunk::Ended);
    }
    let mut permit = None;
    let mut limit = None;
    if let (Some(gate), Some(watch)) = (&context.gate, &table.watch) {
        context.pacing.wait_for_stream(&context.feed, gate).await;
        let is_ordered = table.plan.key_order().is_some();
        let announced = watch.announce(is_ordered);
        if !open(context, gate, reader, &announced).await? {
            return Ok(not_yet(context, task));
        }
        task.blocked_since = None;
        permit = Some(announced);
        limit = is_ordered.then(|| context.pacing.limit(task.size));
    }

    let mut chunk = Chunk {
        range: task.range.clone(),
        limit,
        began: task.began,
        batch: Batch::default(),
        context,
        table: &table.name,
        number: task.number,
        permit,
        rows_read: 0,
        rows_sent: 0,
        first_row_at: None,
        is_cut_off: false,
    };
    reader.read(&table.plan, &mut chunk).await?;
    if !chunk.is_cut_off && Some(chunk.rows_read) != limit {
        chunk.send_leaving(None).await;
        if !chunk.is_cut_off {
            let sent = context.feed.sent_table(&table.name);
            if sent.is_some_and(|sent| sent.snapshot == Snapshot::Done) {
                status::show_done(&context.feed, &table.name);
            }
            return Ok(AfterChunk::Ended);
        }
    }

    let has_sent_rows = chunk.rows_sent > 0;
    adapt(task, chunk);
    if has_sent_rows && limit.is_some() && task.range.through.is_none() {
        // Later rows come through the stream. Without this bound, inserts could outrun the reader.
        task.range.through = reader.last_key(&table.plan).await?;
    }
    Ok(AfterChunk::More)
}

/// Tries for a moment to open an announced chunk, and returns whether it has.
async fn open<R: SnapshotReader>(
    context: &Context<R::Log>,
    gate: &Gate<R::Log>,
    reader: &mut R,
    permit: &ChunkPermit<'_, R::Log>,
) -> Result<bool> {
    // A table that nobody writes to needs no view of its own, which saves a round trip.
    if let Some(view) = context.pacing.recent_view()
        && permit.open(&view)
    {
        return Ok(true);
    }
    let began = Instant::now();
    loop {
        let view = Arc::new(reader.view().await?);
        context.pacing.note_view(&view);
        gate.forget_seen(&view);
        if permit.open(&view) {
            return Ok(true);
        }
        if permit.is_revoked() || began.elapsed() > OPENING_TIME {
            return Ok(false);
        }
        tokio::time::sleep(OPENING_POLL).await;
    }
}

fn not_yet<R: SnapshotReader>(context: &Context<R::Log>, task: &mut RangeTask<R>) -> AfterChunk {
    let waited = task
        .blocked_since
        .get_or_insert_with(Instant::now)
        .elapsed();
    if waited > REPORTED_WAIT {
        let obstacle = "a transaction that has written to it is still open, or its commit is not \
                        yet visible";
        status::show_obstacle(&context.feed, &task.table.name, obstacle.to_owned());
    }
    AfterChunk::NotYet(waited.clamp(SHORTEST_RETRY, LONGEST_RETRY))
}

/// Closes a chunk that has not ended its range, and fits the next one to how it went.
fn adapt<R: SnapshotReader>(task: &mut RangeTask<R>, chunk: Chunk<'_, R::Log>) {
    task.range = chunk.range;
    let (Some(permit), Some(watch)) = (chunk.permit, &task.table.watch) else {
        return;
    };
    if chunk.rows_sent == 0 {
        watch.lengthen_hold();
    } else if !chunk.is_cut_off {
        watch.shorten_hold();
    }
    task.size = if chunk.is_cut_off {
        ChunkSize::after_revocation(task.size, chunk.rows_sent)
    } else {
        let took = chunk.first_row_at.map_or(Duration::ZERO, |at| at.elapsed());
        ChunkSize::after(chunk.rows_sent, took, permit.has_held_stream())
    };
}
