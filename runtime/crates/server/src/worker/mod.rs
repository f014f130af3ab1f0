//! The worker's loop. It makes the tasks that run here match the connectors' records and this
//! worker's assignments, and reports on them.

mod inbox;
mod task;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;
use weir_engine::Stop;
use weir_model::Result;

use self::task::{LocalTask, WantedTask};
use crate::board::REPORT_INTERVAL;
use crate::record::TaskId;
use crate::server::Server;
use crate::state::{Assignments, Records};
use crate::store::StatusUpdate;

/// The longest that the loop sleeps when nothing wakes it.
const ROUND_INTERVAL: Duration = Duration::from_millis(100);

/// Runs until `stop` or a failure of the store, and then until all its tasks have ended.
pub async fn run(server: Arc<Server>, stop: &Stop) -> Result<()> {
    let mut worker = Worker {
        server: server.clone(),
        tasks: BTreeMap::new(),
        last_round: Instant::now(),
        silent_until: Instant::now(),
        reporting: None,
    };
    loop {
        worker.notice_freeze();
        let failure = server.shared.failure();
        let is_ending = stop.is_requested() || failure.is_some();
        for task in worker.tasks.values_mut() {
            task.collect_result(&server).await;
        }
        if is_ending {
            worker.reconcile(&Records::new());
        } else {
            worker.reconcile(&server.shared.connectors());
        }
        if is_ending && worker.tasks.is_empty() {
            return failure.map_or(Ok(()), Err);
        }
        worker.send_due_reports();
        let changed = server.shared.changed.notified();
        timeout(ROUND_INTERVAL, changed).await.ok();
    }
}

struct Worker {
    server: Arc<Server>,
    tasks: BTreeMap<TaskId, LocalTask>,
    last_round: Instant,
    silent_until: Instant,
    /// The latest write of reports. There is one at a time, so that they stay in order.
    reporting: Option<JoinHandle<()>>,
}

impl Worker {
    /// A worker that was frozen has yet to hear which assignments it has lost, and must not
    /// report on those, so it stays silent for a while.
    fn notice_freeze(&mut self) {
        let now = Instant::now();
        if now - self.last_round > self.server.settings.session_timeout {
            self.silent_until = now + REPORT_INTERVAL;
        }
        self.last_round = now;
    }

    /// Stops the tasks that should not run here, and starts those that should. A task that is to
    /// start again does so only once it has ended.
    fn reconcile(&mut self, connectors: &Records) {
        let server = &self.server;
        // The lock is held throughout, so that the group cannot take away an assignment between
        // the start of its task and its being marked as busy.
        let mut assignments = server.shared.assignments.lock();
        let wanted = wanted_tasks(connectors, &assignments);

        for (id, task) in &mut self.tasks {
            match wanted.get(id) {
                Some(wanted) if task.can_go_on_as(wanted, server) => task.update(wanted),
                _ => task.request_stop(),
            }
            if task.has_stopped() {
                server.shared.monitors.lock().remove(id);
            }
        }
        self.tasks.retain(|_, task| !task.has_stopped());
        for (id, wanted) in wanted {
            let entry = self.tasks.entry(id);
            entry.or_insert_with_key(|id| LocalTask::start(server, id.clone(), wanted));
        }

        let running = self.tasks.values().filter(|task| task.is_running());
        assignments.busy = running.map(LocalTask::assignment).collect();
    }

    fn send_due_reports(&mut self) {
        let is_silent = self.last_round < self.silent_until;
        let is_writing = self.reporting.as_ref().is_some_and(|w| !w.is_finished());
        if is_silent || is_writing {
            return;
        }
        let mut updates = Vec::new();
        for (id, task) in &mut self.tasks {
            if let Some(report) = task.report_if_due(&self.server) {
                updates.push(StatusUpdate {
                    task: id.clone(),
                    report: Some(report),
                });
            }
        }
        if updates.is_empty() {
            return;
        }
        let server = self.server.clone();
        self.reporting = Some(spawn_blocking(move || {
            if let Err(error) = server.store.report(updates) {
                tracing::warn!("cannot report: {error}");
            }
        }));
    }
}

/// Returns the tasks whose assignments this worker holds.
fn wanted_tasks(connectors: &Records, assignments: &Assignments) -> BTreeMap<TaskId, WantedTask> {
    let mut wanted = BTreeMap::new();
    for connector in connectors.values() {
        for (number, task) in connector.task_numbers().zip(&connector.tasks) {
            if assignments.holds(task.assignment) {
                let task = WantedTask {
                    connector: connector.clone(),
                    task: *task,
                };
                wanted.insert(connector.task_id(number), task);
            }
        }
    }
    wanted
}
