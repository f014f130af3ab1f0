//! Makes the tasks that run here match the connectors' records and this worker's slots.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::{JoinHandle, spawn_blocking};
use tracing::Instrument;
use weir_model::{Error, Result, time};
use weir_pipeline::{Pipeline, REPLACED, RunOptions, Stop};

use crate::Server;
use crate::board::{Detail, REPORT_EVERY, Report, State, TaskId};
use crate::connector::{self, Connector, Target, Task, VERSION};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Compaction keeps only a task's last report, so a new worker would otherwise never hear the detail.
const DETAIL_EVERY: Duration = Duration::from_secs(30);

struct Local {
    connector: Arc<Connector>,
    task: Task,
    stop: Stop,
    run: Option<JoinHandle<Result<()>>>,
    failure: Option<(Instant, Error)>,
    detail: Detail,
    reported: Option<(Instant, State)>,
    detailed: Option<Instant>,
}

pub async fn run(server: Arc<Server>, stop: &Stop) -> Result<()> {
    let (mut tasks, mut reporting) = (BTreeMap::<TaskId, Local>::new(), None::<JoinHandle<()>>);
    let (mut looked, mut silent_until) = (Instant::now(), Instant::now());
    loop {
        // A worker that was frozen has yet to hear which slots it has lost, and must not report on those.
        if std::mem::replace(&mut looked, Instant::now()).elapsed()
            > server.settings.session_timeout
        {
            silent_until = looked + REPORT_EVERY;
        }
        let failure = server.shared.failure.lock().clone();
        let is_ending = stop.is_requested() || failure.is_some();
        for (id, local) in &mut tasks {
            local.collect(&server, id).await;
        }
        reconcile(&server, &mut tasks, is_ending);
        if is_ending && tasks.is_empty() {
            return failure.map_or(Ok(()), Err);
        }
        if looked >= silent_until && reporting.as_ref().is_none_or(JoinHandle::is_finished) {
            let due = tasks
                .iter_mut()
                .filter_map(|(id, local)| Some((id.clone(), Some(local.report(&server, id)?))));
            let (reports, server) = (due.collect::<Vec<_>>(), server.clone());
            let post = move |reports| {
                _ = server
                    .store
                    .report(reports)
                    .inspect_err(|error| tracing::warn!("cannot report: {error}"))
            };
            reporting = (!reports.is_empty()).then(|| spawn_blocking(move || post(reports)));
        }
        let _ = tokio::time::timeout(LOOK_EVERY, server.shared.changed.notified()).await;
    }
}

fn reconcile(server: &Arc<Server>, tasks: &mut BTreeMap<TaskId, Local>, is_ending: bool) {
    let (connectors, mut slots) = (
        server.shared.connectors.lock().clone(),
        server.shared.slots.lock(),
    );
    let mut wanted = BTreeMap::new();
    for connector in connectors.values().filter(|_| !is_ending) {
        let own = (0..).zip(&connector.tasks).filter(|(_, task)| {
            slots
                .held
                .as_ref()
                .is_none_or(|held| held.contains(&task.slot))
        });
        wanted.extend(
            own.map(|(number, task)| ((connector.name.clone(), number), (connector, *task))),
        );
    }
    tasks.retain(|id, local| {
        let is_same = |(connector, task): &&(&Arc<Connector>, Task)| {
            *task == local.task && connector.target == local.connector.target
        };
        // A worker that had lost this slot without knowing it may have fenced this one. The group settles that.
        let is_displaced = local.failure.as_ref().is_some_and(|(at, error)| {
            error.cause.starts_with(&format!("{REPLACED}worker "))
                && at.elapsed() > server.settings.session_timeout
        });
        match wanted
            .get(id)
            .filter(is_same)
            .filter(|_| !is_displaced && !local.stop.is_requested())
        {
            Some((connector, _)) => local.connector = Arc::clone(connector),
            None => local.stop.request(),
        }
        let stays = local.run.is_some() || !local.stop.is_requested();
        if !stays {
            server.shared.monitors.lock().remove(id);
        }
        stays
    });
    for (id, (connector, task)) in wanted {
        tasks
            .entry(id)
            .or_insert_with_key(|id| Local::start(server, id, connector.clone(), task));
    }
    slots.busy = tasks
        .values()
        .filter(|local| local.run.is_some())
        .map(|local| local.task.slot)
        .collect();
}

impl Local {
    fn start(server: &Arc<Server>, id: &TaskId, connector: Arc<Connector>, task: Task) -> Self {
        let (stop, span) = (
            Stop::default(),
            tracing::error_span!("task", connector = id.0, number = id.1),
        );
        let life =
            live(server.clone(), id.clone(), connector.clone(), stop.clone()).instrument(span);
        Self {
            run: (connector.target == Target::Running).then(|| tokio::spawn(life)),
            detail: server
                .shared
                .board
                .lock()
                .report(id, task)
                .detail
                .unwrap_or_default(),
            failure: None,
            reported: None,
            detailed: None,
            connector,
            task,
            stop,
        }
    }

    async fn collect(&mut self, server: &Server, id: &TaskId) {
        let Some(run) = self.run.take_if(|run| run.is_finished()) else {
            return;
        };
        if let Err(error) = run.await.unwrap_or_else(|_| {
            Err(Error::fatal(
                "the task crashed, which is a bug; nothing is lost",
            ))
        }) {
            match self.stop.is_requested() {
                true => tracing::warn!(
                    "task {} of connector {} did not stop cleanly: {error}",
                    id.1,
                    id.0
                ),
                false => tracing::error!("task {} of connector {} has failed: {error}", id.1, id.0),
            }
            self.failure = Some((Instant::now(), error));
        }
        server.shared.changed.notify_one();
    }

    /// `None` unless one is due. A task that is on its way out leaves the word to its successor.
    fn report(&mut self, server: &Server, id: &TaskId) -> Option<Report> {
        let state = match (self.connector.target, &self.failure) {
            (_, Some(_)) => State::Failed,
            (Target::Running, _) => State::Running,
            (Target::Paused, _) => State::Paused,
            (Target::Stopped, _) => State::Stopped,
        };
        if self.stop.is_requested()
            || self
                .reported
                .is_some_and(|(at, told)| told == state && at.elapsed() < REPORT_EVERY)
        {
            return None;
        }
        self.reported = Some((Instant::now(), state));
        let (monitor, mut detail) = (
            server.shared.monitors.lock().get(id).cloned(),
            self.detail.clone(),
        );
        if std::mem::replace(&mut detail.topics_epoch, self.connector.topics_epoch)
            != self.connector.topics_epoch
        {
            detail.topics.clear();
        }
        if let Some(monitor) = &monitor {
            monitor.hand_over(&mut detail.topics, &mut detail.tables);
        }
        let is_news =
            detail != self.detail || self.detailed.is_none_or(|at| at.elapsed() > DETAIL_EVERY);
        (self.detail, self.detailed) = (detail, is_news.then(Instant::now).or(self.detailed));
        let scrub = |text: &str| server.settings.hosting.secrets.scrub(text).into_owned();
        let mut figures = monitor.map(|monitor| monitor.figures()).unwrap_or_default();
        figures.stall = figures
            .stall
            .as_deref()
            .filter(|_| self.run.is_some())
            .map(scrub);
        Some(Report {
            version: VERSION,
            state,
            worker_id: server.settings.id.clone(),
            epoch: self.task.epoch,
            at: time::now(),
            trace: self
                .failure
                .as_ref()
                .map(|(_, error)| scrub(&error.to_string()).chars().take(10_000).collect()),
            figures,
            detail: is_news.then(|| self.detail.clone()),
        })
    }
}

async fn live(
    server: Arc<Server>,
    id: TaskId,
    connector: Arc<Connector>,
    stop: Stop,
) -> Result<()> {
    let (loading, number) = (server.clone(), id.1);
    let load = move || {
        let config = connector::configure(
            &loading.settings,
            &connector.name,
            &connector.config,
            number,
        );
        let why = |refusals: weir_import::Refusals| {
            refusals
                .into_iter()
                .map(|(_, why)| why)
                .collect::<Vec<_>>()
                .join("\n")
        };
        Pipeline::new(
            config.map_err(|refusals| Error::usage(why(refusals)))?,
            &loading.host,
        )
    };
    let pipeline = spawn_blocking(load)
        .await
        .map_err(|_| Error::fatal("loading the task crashed, which is a bug"))??;
    server
        .shared
        .monitors
        .lock()
        .insert(id, pipeline.monitor.clone());
    let result = pipeline.run(RunOptions::default(), &stop).await;
    // Closing Kafka's clients can block.
    spawn_blocking(move || drop(pipeline));
    result
}
