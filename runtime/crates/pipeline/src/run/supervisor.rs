//! Watches over one run: starts the source and the workers, saves the checkpoint, and winds down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tracing::Instrument;
use weir_capture::{Feed, Intake, Saved};
use weir_model::{Class, Error, Progress, Result, Snapshot};
use weir_names::Glob;
use weir_publish::{Reports, Target};

use super::flow::Flow;
use super::gate::Gate;
use super::worker::Workers;
use super::{Closing, RunOptions, Stop};
use crate::Pipeline;
use crate::chain::{Announced, Chain};
use crate::checkpoint::{Checkpoint, Ledger, Store, Trail};
use crate::guard::Watch;
use crate::pipeline::{blocking, crashed};

/// How often the checkpoint is saved while it moves, and so about how much a crash repeats.
const TICK: Duration = Duration::from_millis(250);
/// How long a stop waits for acknowledgements, and then for the source to take its leave.
const DRAIN_TIME: Duration = Duration::from_secs(10);
const PARTING_TIME: Duration = Duration::from_secs(3);
/// How long a run that follows a failed one must last, with nothing to send, to count as well.
const PROBATION: Duration = Duration::from_secs(10);
/// How often a checkpoint that can be taken away is saved even while it stands still, which shows whether it has been.
const OWNER_CHECK: Duration = Duration::from_secs(3);
const STALL_WARNING: Duration = Duration::from_secs(10);

/// What a reload needs of a run.
#[derive(Clone)]
pub struct Running {
    pub flow: Arc<Flow>,
    pub target: Arc<dyn Target>,
    pub saved: watch::Receiver<Saved>,
    pub hurry: Arc<Notify>,
}

pub struct Supervisor {
    pipeline: Arc<Pipeline>,
    store: Arc<dyn Store>,
    target: Closing,
    flow: Arc<Flow>,
    feed: Option<Feed>,
    saved: watch::Sender<Saved>,
    stop_source: watch::Sender<bool>,
    hurry: Arc<Notify>,
    /// As last saved, and the ledger's count of advances then.
    checkpoint: Checkpoint,
    saved_advances: u64,
    saved_at: Instant,
    trail: Trail<(Progress, u64, u64)>,
    save_error: Option<Error>,
    /// The ledger's counts at the last tick.
    seen: (u64, u64),
    /// Why the run before this one failed, until this one has done better. Otherwise a pipeline that
    /// fails soon after every start would look healthy.
    setback: Option<String>,
    began: Instant,
    warned: Instant,
}

impl Supervisor {
    pub fn new(
        pipeline: Arc<Pipeline>,
        store: Arc<dyn Store>,
        checkpoint: Checkpoint,
        target: Closing,
        chain: Chain,
        watch: Watch,
    ) -> Result<Self> {
        let (
            feed,
            Intake {
                batches,
                saved,
                stop: stop_source,
                hurry,
            },
        ) = weir_capture::feed(checkpoint.source.clone());
        let blueprint = chain.blueprint.clone();
        let flow = Arc::new(Flow::new(
            Gate::new(blueprint.clone()),
            Ledger::new(checkpoint.source.clone()),
            watch,
        ));
        let (acknowledging, failing) = (flow.clone(), flow.clone());
        let reports = Reports {
            acknowledged: Box::new(move |number| acknowledging.acknowledge(number)),
            failed: Box::new(move |error| failing.break_with(error)),
        };
        let workers = Arc::new(Workers {
            batches: Mutex::new(batches),
            flow: flow.clone(),
            target: target.0.clone(),
            reports: Arc::new(reports),
            metrics: pipeline.monitor.metrics.clone(),
            announced: Mutex::new(Announced::new(&checkpoint.source)),
            notes: Mutex::new((Instant::now(), 0)),
        });
        // They end when the feed closes or the flow halts. None is waited for, since one may be
        // blocked on a standard output that no one reads.
        let others = (1..pipeline.config.workers).map(|_| Chain::new(blueprint.clone()));
        for chain in std::iter::once(chain).chain(others) {
            let (workers, span) = (workers.clone(), tracing::Span::current());
            let spawned = std::thread::Builder::new()
                .name("worker".into())
                .spawn(move || span.in_scope(|| workers.work(chain)));
            spawned.map_err(|error| Error::fatal(format!("cannot start a thread: {error}")))?;
        }
        let (feed, began) = (Some(feed), Instant::now());
        Ok(Self {
            trail: Trail::new(pipeline.checkpoint_delay()),
            pipeline,
            store,
            target,
            flow,
            feed,
            saved,
            stop_source,
            hurry,
            checkpoint,
            saved_advances: 0,
            saved_at: began,
            save_error: None,
            seen: (0, 0),
            setback: None,
            began,
            warned: began,
        })
    }

    pub async fn run(
        mut self,
        options: &mut RunOptions,
        stop: &Stop,
        setback: Option<String>,
    ) -> Result<()> {
        self.setback = setback;
        let (pipeline, start, feed) = (
            self.pipeline.clone(),
            self.pipeline.start(options),
            self.feed.take().ok_or_else(crashed)?,
        );
        pipeline.monitor.source.recovered();
        pipeline.running.send_replace(Some(Running {
            flow: self.flow.clone(),
            target: self.target.0.clone(),
            saved: self.saved.subscribe(),
            hurry: self.hurry.clone(),
        }));
        let reading = async move {
            let result = pipeline
                .source
                .run(feed.clone(), &start, pipeline.monitor.source.clone())
                .await;
            // What came before a source's error still goes out.
            let _ = tokio::time::timeout(DRAIN_TIME, feed.settle()).await;
            result
        };
        let mut source = tokio::spawn(reading.in_current_span());
        let mut ended = self.supervise(&mut source, options, stop).await;

        // Whatever goes wrong from here on comes of winding down.
        self.flow.halt();
        let was_clean = self.flow.error().is_none();
        let target = self.target.0.clone();
        let close = blocking(move || {
            target.close();
            Ok(())
        });
        if self.pipeline.is_exactly_once() {
            if self.flow.is_quiet() && !self.flow.is_broken() {
                self.save(options).await;
            }
            close.await?;
        } else {
            close.await?;
            self.save(options).await;
        }
        self.observe();
        self.stop_source.send_replace(true);
        self.saved.send_modify(|saved| saved.last = true);
        if ended.is_none() {
            ended = tokio::time::timeout(PARTING_TIME, &mut source)
                .await
                .ok()
                .and_then(|result| result.ok());
            source.abort();
        }
        if let Some(error) = self.flow.error().filter(|_| !was_clean) {
            return Err(error);
        }
        // The source's error comes first, since it may last, and a failed save would only be retried.
        ended.unwrap_or(Ok(()))?;
        self.save_error.take().map_or(Ok(()), Err)?;
        if self.flow.ledger.lock().waiting() > 0 {
            if !self.pipeline.source.can_resume() {
                return Err(Error::fatal(
                    "stopped with records that are not acknowledged, and may not have arrived",
                )
                .remedy("this input cannot be read twice, so give it to Weir again"));
            }
            tracing::warn!(
                "stopping with records that are not acknowledged; the next run sends them again"
            );
        }
        let at = self
            .checkpoint
            .source
            .position
            .as_ref()
            .filter(|_| self.pipeline.keeps_checkpoint());
        let at = at
            .map(|position| format!("; the checkpoint is at {position}"))
            .unwrap_or_default();
        tracing::info!(
            "stopped after {} records{at}",
            self.pipeline.monitor.metrics.records.get()
        );
        Ok(())
    }

    /// Until the source ends, with its result, or until there is nothing left to wait for.
    async fn supervise(
        &mut self,
        source: &mut JoinHandle<Result<()>>,
        options: &mut RunOptions,
        stop: &Stop,
    ) -> Option<Result<()>> {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        // A tick ends a hurry, so one at once could make a new source wait a whole tick for its first checkpoint.
        ticks.reset();
        self.observe();
        let (mut deadline, mut hurried, mut is_paused) = (None, false, false);
        loop {
            let mut is_tick = false;
            tokio::select! {
                result = &mut *source => return Some(result.unwrap_or_else(|_| Err(crashed()))),
                () = stop.requested(), if deadline.is_none() => {}
                () = self.hurry.notified() => hurried = true,
                // Under load the ledger empties all the time, so this is heard only when it matters.
                () = self.flow.changed.notified(), if hurried || is_paused || deadline.is_some() => {}
                _ = ticks.tick() => {
                    self.observe();
                    is_tick = true;
                }
            }
            if deadline.is_none() && (stop.is_requested() || self.flow.is_halted()) {
                self.stop_source.send_replace(true);
                deadline = Some(
                    Instant::now() + DRAIN_TIME + self.pipeline.checkpoint_delay().min(DRAIN_TIME),
                );
            }
            let (is_halted, is_quiet) = (self.flow.is_halted(), self.flow.is_quiet());
            if self.flow.is_broken()
                || (is_halted && is_quiet)
                || deadline.is_some_and(|deadline| Instant::now() > deadline)
            {
                return None;
            }
            let is_due = is_tick || (hurried && is_quiet);
            hurried &= !is_tick;
            if !self.pipeline.is_exactly_once() {
                if is_due {
                    self.save(options).await;
                }
            } else if is_due || is_paused {
                // A transaction must hold just the records that its checkpoint covers.
                self.flow.set_paused(true);
                is_paused = !self.flow.is_quiet();
                if !is_paused && !self.flow.is_broken() {
                    self.save(options).await;
                    self.flow.set_paused(false);
                }
            }
        }
    }

    /// Saves the checkpoint if it has moved, and tells the source. A failure is tried again later.
    async fn save(&mut self, options: &mut RunOptions) {
        let (progress, batches, advances) = {
            let ledger = self.flow.ledger.lock();
            // An empty checkpoint would make a pipeline that has never worked look like one that has.
            let has_state = self.checkpoint.source != Progress::default() || ledger.advances > 0;
            let is_check_due =
                self.store.is_fenced() && has_state && self.saved_at.elapsed() > OWNER_CHECK;
            if (ledger.advances == self.saved_advances && !is_check_due)
                || (self.store.is_fenced() && self.save_error.is_some())
            {
                return;
            }
            let now = (ledger.progress.clone(), ledger.batches, ledger.advances);
            let Some(due) = self.trail.pass(now, ledger.records, Instant::now()) else {
                return;
            };
            due
        };
        let mut checkpoint = Checkpoint {
            target: self.checkpoint.target.clone(),
            source: progress.clone(),
            ..Checkpoint::default()
        };
        {
            let watch = self.flow.watch.lock();
            progress
                .tables
                .keys()
                .filter(|table| !watch.may_store_keys(table))
                .for_each(|table| checkpoint.source.forget_keys(table));
            checkpoint.chain = watch.memory().clone();
        }
        let store = self.store.clone();
        match blocking(move || store.save(&checkpoint).map(|()| checkpoint)).await {
            Ok(checkpoint) => {
                if self.save_error.take().is_some() {
                    tracing::info!("the checkpoint can be saved again");
                }
                // What the checkpoint now holds must not be done over if the run has to start again.
                let is_under_way = |name: &String| {
                    progress.tables.iter().any(|(table, state)| {
                        state.snapshot != Snapshot::Done && Glob::new(name).matches(table)
                    })
                };
                options.resnapshot.retain(|name| !is_under_way(name));
                options.accept_change = false;
                (self.checkpoint, self.saved_advances, self.saved_at) =
                    (checkpoint, advances, Instant::now());
                self.saved.send_replace(Saved {
                    progress: Arc::new(progress),
                    batches,
                    last: false,
                });
            }
            Err(error) => {
                self.pipeline.monitor.metrics.checkpoint_failures.inc();
                if self.store.is_fenced() {
                    self.flow.break_with(error.clone());
                } else if self.save_error.is_none() {
                    tracing::warn!("{error}");
                }
                self.save_error = Some(error);
            }
        }
    }

    /// Keeps the metrics and the health up to date, and says so when progress stalls.
    fn observe(&mut self) {
        let monitor = &self.pipeline.monitor;
        let ledger = self.flow.ledger.lock();
        let (advances, records) =
            std::mem::replace(&mut self.seen, (ledger.advances, ledger.records));
        let is_waiting = ledger.waiting() > 0 && ledger.advances == advances;
        let behind = ledger
            .oldest_waiting()
            .or(ledger.committed.filter(|_| ledger.records > records));
        monitor.metrics.records.inc_by(ledger.records - records);
        drop(ledger);
        if self.seen.1 > 0 || self.began.elapsed() > PROBATION {
            self.setback = None;
        }
        if behind.is_some() || self.setback.is_none() {
            monitor.is_behind(behind);
        }

        let trouble = self.target.0.trouble().filter(|_| is_waiting);
        if let Some(lasting) = trouble
            .clone()
            .filter(|trouble| trouble.class == Class::Fatal)
        {
            self.flow.break_with(lasting);
        }
        let source_trouble = monitor
            .source
            .lock()
            .trouble
            .clone()
            .map(|(_, cause)| cause);
        let unacknowledged = || {
            format!(
                "records are not acknowledged{}",
                trouble
                    .map(|last| format!(" (last error: {})", last.cause))
                    .unwrap_or_default()
            )
        };
        match self
            .save_error
            .as_ref()
            .map(|error| error.cause.clone())
            .or(is_waiting.then(unacknowledged))
            .or(source_trouble)
            .or_else(|| self.setback.clone())
        {
            Some(why) => monitor.is_held_up(&why),
            None => monitor.all_is_well(),
        }
        if let Some(stall) = monitor
            .stall(STALL_WARNING)
            .filter(|_| self.warned.elapsed() > STALL_WARNING)
        {
            tracing::warn!("{stall}; still trying");
            self.warned = Instant::now();
        }
    }
}
