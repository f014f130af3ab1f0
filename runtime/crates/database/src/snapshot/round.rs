//! Has a set of readers work until no snapshot is wanted.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Instrument;
use weir_connector::{Feed, TableRules};
use weir_model::{Error, Mark, Repair, Result, Snapshot};

use super::chunk::{AfterChunk, RangeTask, read_chunk};
use super::pacing::Pacing;
use super::queue::{Next, Queue, Turns};
use super::reader::{Setback, SnapshotReader};
use super::status;
use super::table::{PlannedTable, begin, plan_group};
use crate::gate::Gate;
use crate::log::Log;
use crate::settings::CaptureSettings;

/// How often a reader with nothing to do looks for work.
const IDLE_PAUSE: Duration = Duration::from_millis(10);
/// The pause after a table's setback starts at this, and doubles with each further one.
const FIRST_SETBACK_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE_FOR_MIGRATION: Duration = Duration::from_secs(2);
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);

/// What to do when one table's snapshot fails in a way that will not pass by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnTableFailure {
    Stop,
    /// Warn, and try again from time to time: someone may mend the cause while the stream runs.
    Retry,
}

/// What all tasks of a round work with.
pub struct Context<L: Log> {
    pub feed: Feed,
    pub table_rules: TableRules,
    pub reader_count: usize,
    /// There is none while the stream stands still.
    pub gate: Option<Arc<Gate<L>>>,
    pub pacing: Pacing<L>,
}

enum Task<R: SnapshotReader> {
    Begin(PlannedTable<R>),
    Read(RangeTask<R>),
}

pub struct Round<R: SnapshotReader> {
    context: Context<R::Log>,
    on_failure: OnTableFailure,
    work: Mutex<Work<R>>,
}

struct Work<R: SnapshotReader> {
    queue: Queue<Task<R>>,
    requests: watch::Receiver<()>,
    /// For each table whose last task had a setback, the pause before it is planned again.
    pauses: HashMap<String, Duration>,
}

impl<R: SnapshotReader> Round<R> {
    pub fn new(
        settings: &CaptureSettings,
        feed: &Feed,
        gate: Option<&Arc<Gate<R::Log>>>,
        on_failure: OnTableFailure,
    ) -> Self {
        let mut requests = feed.watch_wanted_snapshots();
        requests.mark_changed();
        let turns = match gate {
            Some(_) => Turns::Shared,
            None => Turns::InOrder,
        };
        Self {
            context: Context {
                feed: feed.clone(),
                table_rules: settings.table_rules.clone(),
                reader_count: settings.snapshot_readers,
                gate: gate.cloned(),
                pacing: Pacing::new(settings.snapshot_rate),
            },
            on_failure,
            work: Mutex::new(Work {
                queue: Queue::new(turns),
                requests,
                pauses: HashMap::new(),
            }),
        }
    }

    /// Runs each reader as a task in `running`, until all have ended or one has failed.
    pub async fn run(self, readers: Vec<R>, running: &mut JoinSet<Result<()>>) -> Result<()> {
        let round = Arc::new(self);
        for reader in readers {
            running.spawn(round.clone().work_with(reader).in_current_span());
        }
        while let Some(ended) = running.join_next().await {
            ended.map_err(|panic| Error::fatal(format!("a snapshot reader failed: {panic}")))??;
        }
        Ok(())
    }

    async fn work_with(self: Arc<Self>, mut reader: R) -> Result<()> {
        loop {
            match self.next() {
                Next::Plan(tables) => self.plan(&mut reader, tables).await?,
                Next::Run(Task::Begin(table)) => self.begin(&mut reader, table).await?,
                Next::Run(Task::Read(range)) => self.read(&mut reader, range).await?,
                Next::Wait => tokio::time::sleep(IDLE_PAUSE).await,
                Next::Finished => break,
            }
        }
        reader.close().await;
        Ok(())
    }

    fn next(&self) -> Next<Task<R>> {
        let feed = &self.context.feed;
        let now = Instant::now();
        let mut work = self.work.lock();
        if work.requests.has_changed().unwrap_or(false) {
            work.requests.mark_unchanged();
            for table in work.queue.update(&feed.sent(), now) {
                status::show_waiting(feed, &table);
            }
        }
        work.queue.next(now)
    }

    async fn plan(&self, reader: &mut R, tables: Vec<String>) -> Result<()> {
        for (name, planned) in plan_group(&self.context, reader, &tables).await? {
            match planned {
                Ok(table) => self.push(&name, Task::Begin(table), Duration::ZERO),
                Err(setback) => self.set_back(&name, setback).await?,
            }
        }
        for table in &tables {
            self.release(table);
        }
        Ok(())
    }

    async fn begin(&self, reader: &mut R, table: PlannedTable<R>) -> Result<()> {
        let name = table.name.clone();
        match begin(&self.context, reader, table).await {
            Ok(ranges) => {
                let queue = &mut self.work.lock().queue;
                for range in ranges.into_iter().rev() {
                    queue.push_first(&name, Task::Read(range), Instant::now());
                }
            }
            Err(setback) => self.set_back(&name, setback).await?,
        }
        self.release(&name);
        Ok(())
    }

    async fn read(&self, reader: &mut R, mut range: RangeTask<R>) -> Result<()> {
        let table = range.table.clone();
        match read_chunk(&self.context, reader, &mut range).await {
            Ok(AfterChunk::Ended) => {}
            Ok(AfterChunk::More) => {
                self.work.lock().pauses.remove(&table.name);
                self.push(&table.name, Task::Read(range), Duration::ZERO);
            }
            Ok(AfterChunk::NotYet(pause)) => self.push(&table.name, Task::Read(range), pause),
            Err(setback) => {
                // The table's other ranges end too, so that it can be planned again.
                if !table.is_abandoned.swap(true, Ordering::Relaxed) {
                    self.set_back(&table.name, setback).await?;
                }
            }
        }
        self.release(&table.name);
        Ok(())
    }

    fn push(&self, table: &str, task: Task<R>, pause: Duration) {
        let due = Instant::now() + pause;
        self.work.lock().queue.push(table, task, due);
    }

    /// Ends one of a table's tasks. After its last, the table is done or must be planned again.
    fn release(&self, table: &str) {
        let feed = &self.context.feed;
        let mut work = self.work.lock();
        if !work.queue.release(table) {
            return;
        }
        let sent = feed.sent_table(table);
        if sent.is_some_and(|sent| sent.snapshot != Snapshot::Done) {
            let pause = work.pauses.get(table).copied().unwrap_or_default();
            work.queue.wait_again(table, Instant::now() + pause);
        } else {
            work.pauses.remove(table);
        }
    }

    /// Deals with one table's setback. It fails if that is to end the round.
    async fn set_back(&self, table: &str, setback: Setback) -> Result<()> {
        let feed = &self.context.feed;
        let (obstacle, longest_pause) = match setback {
            Setback::Altered => (
                "it was altered or rewritten after the snapshot began".to_owned(),
                LONGEST_PAUSE_FOR_MIGRATION,
            ),
            Setback::Forbidden => (
                "Weir's user lacks the right to SELECT from it".to_owned(),
                LONGEST_PAUSE_FOR_MIGRATION,
            ),
            Setback::Locked => (
                "another session has it locked".to_owned(),
                LONGEST_PAUSE_FOR_MIGRATION,
            ),
            Setback::Failed(error) => {
                let error = error.within(format_args!("snapshot of {table}"));
                let sent = feed.sent_table(table).unwrap_or_default();
                if !error.is_retryable() && sent.snapshot_condition.is_some() {
                    give_up_conditional(feed, table, error).await;
                    return Ok(());
                }
                if error.is_retryable() || self.on_failure == OnTableFailure::Stop {
                    return Err(error);
                }
                (error.to_string(), LONGEST_PAUSE_AFTER_FAILURE)
            }
        };
        status::show_obstacle(feed, table, obstacle);
        let mut work = self.work.lock();
        if self.context.gate.is_none() {
            // The stream must move on before the table can be read as it has become.
            work.queue.give_up(table);
        }
        let pause = work.pauses.get(table).map(|pause| *pause * 2);
        let pause = longest_pause.min(pause.unwrap_or(FIRST_SETBACK_PAUSE));
        work.pauses.insert(table.to_owned(), pause);
        Ok(())
    }
}

/// Ends a snapshot whose condition has failed. Nobody can mend that, only ask with another.
async fn give_up_conditional(feed: &Feed, table: &str, error: Error) {
    status::show_failure(feed, table, error);
    let given_up = Mark::SnapshotGivenUp {
        table: table.to_owned(),
        repair: Repair::of_missing_rows("a snapshot of some of its rows has failed"),
    };
    feed.send_marks(vec![given_up]).await;
}
