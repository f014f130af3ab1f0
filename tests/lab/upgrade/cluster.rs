//! The upgrade of a cluster of `runtime serve` workers.

use std::time::Duration;

use serde_json::{Value, json};
use weir_tests::{Runtime, Worker, unique_name, wait_until};

use super::accounts::Accounts;
use super::case::{Database, Delivery, Phase, Stop};
use super::checkpoint::{OldCheckpoint, StoredCheckpoint};
use super::lab::Lab;

/// With this, the snapshots outlast the rebalances that start their tasks and move them.
const NETWORK_DELAY: Duration = Duration::from_millis(25);
const CONNECTORS: [(Database, Delivery); 3] = [
    (Database::Postgres, Delivery::ExactlyOnce),
    (Database::Mysql, Delivery::ExactlyOnce),
    (Database::Postgres, Delivery::AtLeastOnce),
];
/// What the first release says of a checkpoint of format 2.
const NEWER_FORMAT: &str = "has a newer format";

struct Cluster<'a> {
    lab: &'a Lab,
    group: String,
    connectors: Vec<Connector<'a>>,
}

struct Connector<'a> {
    accounts: Accounts<'a>,
    stored: StoredCheckpoint<'a>,
}

/// Stops both workers at once, and starts two of the new build.
pub fn upgrade_whole(lab: &Lab, phase: Phase, stop: Stop) -> String {
    let mut cluster = Cluster::new(lab, phase);
    let [first, second] = cluster.run_old_workers(phase);
    stop.end(vec![first.process, second.process]);
    let checkpoints = cluster.old_checkpoints();
    lab.restore_network();
    let first = cluster.start_worker(&lab.new);
    let second = cluster.start_worker(&lab.new);
    cluster.finish([first, second], &checkpoints)
}

/// Replaces one worker and then the other. Between the two, the new worker is restarted, so that
/// the tasks which it has migrated fall to the old one.
pub fn upgrade_one_at_a_time(lab: &Lab, phase: Phase) -> String {
    let mut cluster = Cluster::new(lab, phase);
    let [first, second] = cluster.run_old_workers(phase);
    first.process.terminate().expect_success();
    let first = cluster.start_worker(&lab.new);
    cluster.wait_for_tasks_on([&first, &second]);
    wait_until("the new worker to migrate a checkpoint", || {
        !cluster.migrated_connectors().is_empty()
    });

    first.process.terminate().expect_success();
    let migrated = cluster.migrated_connectors();
    for name in &migrated {
        expect_refusal(&second, name);
    }
    assert_eq!(
        cluster.migrated_connectors(),
        migrated,
        "the old worker has written over a checkpoint of format 2"
    );

    let first = cluster.start_worker(&lab.new);
    second.process.terminate().expect_success();
    let checkpoints = cluster.old_checkpoints();
    lab.restore_network();
    let second = cluster.start_worker(&lab.new);
    // No task is restarted by hand.
    let findings = cluster.finish([first, second], &checkpoints);
    format!(
        "{findings}; {} migrated of {} tasks failed on the old worker, and recovered unaided",
        migrated.len(),
        CONNECTORS.len()
    )
}

/// Waits until the connector's task has failed on the old worker, for the right reason.
fn expect_refusal(old: &Worker, name: &str) {
    let task = old.wait_for_state(name, "FAILED");
    let trace = task["trace"].as_str().unwrap_or_default();
    assert!(
        task["worker_id"] == old.id() && trace.contains(NEWER_FORMAT),
        "{name} has failed for another reason: {task}"
    );
}

impl<'a> Cluster<'a> {
    fn new(lab: &'a Lab, phase: Phase) -> Self {
        let group = unique_name("cluster");
        let positions_topic = format!("{group}-positions");
        let mut connectors = Vec::new();
        for (database, delivery) in CONNECTORS {
            let accounts = Accounts::start(lab, database, delivery, phase);
            let stored = StoredCheckpoint::in_topic(&lab.kafka, &positions_topic, &accounts.name);
            connectors.push(Connector { accounts, stored });
        }
        Self {
            lab,
            group,
            connectors,
        }
    }

    fn start_worker(&self, build: &Runtime) -> Worker {
        let arguments = format!(
            "--group {} --opt serve.session_timeout=6s --opt kafka.window=1MiB",
            self.group
        );
        Worker::start_on(build, &self.lab.kafka.proxied_bootstrap(), &arguments)
    }

    /// Starts two old workers and the connectors, and waits until all have come to the phase.
    fn run_old_workers(&mut self, phase: Phase) -> [Worker; 2] {
        let first = self.start_worker(&self.lab.old);
        let second = self.start_worker(&self.lab.old);
        if phase == Phase::Snapshot {
            self.lab.slow_network(NETWORK_DELAY);
        }
        for connector in &self.connectors {
            first.create(&connector.accounts.name, &connector.config());
        }
        self.wait_for_tasks_on([&first, &second]);
        self.wait_for_all("the moment to stop", &first, |connector| {
            let checkpoint = connector.stored.poll_old();
            connector.accounts.is_ready_to_stop(checkpoint)
        });
        for connector in &mut self.connectors {
            connector.accounts.mark();
        }
        [first, second]
    }

    /// Waits until every task runs on one of the workers, and each of them has a task.
    fn wait_for_tasks_on(&self, workers: [&Worker; 2]) {
        wait_until("the tasks to run on both workers", || {
            let mut counts = [0, 0];
            let listing = workers[0].get("/connectors?expand=status");
            for connector in &self.connectors {
                let task = &listing[&connector.accounts.name]["status"]["tasks"][0];
                for (count, worker) in counts.iter_mut().zip(workers) {
                    if task["state"] == "RUNNING" && task["worker_id"] == worker.id() {
                        *count += 1;
                    }
                }
            }
            !counts.contains(&0) && counts.iter().sum::<usize>() == self.connectors.len()
        });
    }

    /// Waits until `condition` holds for every connector, and fails at once if a task does.
    fn wait_for_all(
        &mut self,
        what: &str,
        worker: &Worker,
        mut condition: impl FnMut(&mut Connector<'a>) -> bool,
    ) {
        wait_until(what, || {
            let mut holds_for_all = true;
            for connector in &mut self.connectors {
                let task = worker.task(&connector.accounts.name);
                assert!(task["state"] != "FAILED", "a task has failed: {task}");
                holds_for_all &= condition(connector);
            }
            holds_for_all
        });
    }

    /// Returns the last checkpoint that an old worker has stored for each connector.
    fn old_checkpoints(&mut self) -> Vec<OldCheckpoint> {
        let mut checkpoints = Vec::new();
        for connector in &mut self.connectors {
            checkpoints.push(connector.stored.last_old());
        }
        checkpoints
    }

    /// Returns the names of the connectors whose checkpoints have format 2.
    fn migrated_connectors(&mut self) -> Vec<String> {
        let mut names = Vec::new();
        for connector in &mut self.connectors {
            if connector.stored.is_migrated() {
                names.push(connector.accounts.name.clone());
            }
        }
        names
    }

    /// Lets the new workers catch up under writes, stops all, and audits each connector's topic.
    fn finish(mut self, [first, second]: [Worker; 2], checkpoints: &[OldCheckpoint]) -> String {
        self.wait_for_tasks_on([&first, &second]);
        for connector in &mut self.connectors {
            connector.accounts.mark();
        }
        self.wait_for_all("the new workers to catch up", &first, |connector| {
            connector.accounts.has_published_marker()
        });
        for connector in &mut self.connectors {
            connector.accounts.stop_writing();
        }
        self.wait_for_all("the last changes", &first, |connector| {
            connector.accounts.has_published_marker()
        });
        Stop::Terminate.end(vec![first.process, second.process]);

        let mut findings = Vec::new();
        for (connector, checkpoint) in self.connectors.iter().zip(checkpoints) {
            findings.push(connector.accounts.audit(checkpoint).to_string());
        }
        for connector in &mut self.connectors {
            connector.stored.expect_migrated();
        }
        findings.join("; ")
    }
}

impl Connector<'_> {
    fn config(&self) -> Value {
        let accounts = &self.accounts;
        json!({
            "source.url": accounts.url,
            "source.tables": accounts.table,
            "kafka.topic_prefix": accounts.topic_prefix,
            "kafka.delivery": accounts.delivery.to_string(),
            "output.schema_change_topic": accounts.schema_change_topic,
            "transform.1.use": "mask",
            "transform.1.config.columns": "email",
        })
    }
}
