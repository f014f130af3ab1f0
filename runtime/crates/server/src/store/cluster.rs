//! The store of a cluster. Its workers share their connectors and reports through compacted
//! topics, and their assignments through a consumer group.
//!
//! An assignment is a partition of a topic that stays empty. Holding one is no proof of being
//! alone, since a frozen worker believes that it still does; a task is safe only because taking
//! its checkpoint fences whoever had it before.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde::Serialize;
use weir_kafka::{
    Acks, Admin, AssignmentChange, Connection, GroupMember, ProducerSettings, StateProducer,
    StateReader, StateRecord,
};
use weir_model::{Error, Result};

use super::contract::{StatusUpdate, Store};
use crate::board::Arrival;
use crate::group::Group;
use crate::record::{Connector, TaskId};
use crate::state::Shared;

/// The topics of records and of reports have one partition, so that all workers see one order.
const PARTITION: i32 = 0;
const POLL_TIMEOUT: Duration = Duration::from_millis(100);
const SYNC_TIMEOUT: Duration = Duration::from_secs(10);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(10);
/// It is longer than a task takes to stop.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(45);
const WAIT_INTERVAL: Duration = Duration::from_millis(2);

/// Takes in a record of one of the cluster's topics.
type Apply = fn(&Shared, StateRecord, Arrival) -> Result<()>;

pub struct ClusterStore {
    group: Group,
    admin: Admin,
    producer: StateProducer,
    /// The offset after the last connector's record that is known here.
    configs_read_to: Arc<AtomicI64>,
    pollers: Pollers,
    /// The thread that keeps this worker in the group.
    membership: JoinHandle<()>,
}

impl ClusterStore {
    /// Reads the cluster's topics, and only then joins its group, so that this worker knows the
    /// tasks of whatever assignments it is given.
    pub fn open(
        group: &Group,
        brokers: &ProducerSettings,
        session_timeout: Duration,
        shared: Arc<Shared>,
    ) -> Result<Self> {
        if matches!(brokers.acks, Acks::One { .. }) {
            return Err(Error::usage(
                "a cluster keeps its state in Kafka, so its workers cannot have acks = 1",
            ));
        }
        let connection = &brokers.connection;
        let admin = Admin::new(connection)?;
        let pollers = Pollers {
            shared: shared.clone(),
            is_closed: Arc::default(),
        };

        admin.ensure_compacted(&group.configs_topic(), 1)?;
        let configs_read_to =
            pollers.follow(connection, &group.configs_topic(), apply_connector)?;
        admin.ensure_compacted(&group.status_topic(), 1)?;
        pollers.follow(connection, &group.status_topic(), apply_report)?;

        admin.ensure_compacted(&group.assignments_topic(), 1)?;
        let member = GroupMember::join(
            connection,
            group.name(),
            &group.assignments_topic(),
            session_timeout,
            move |change| apply_rebalance(&shared, change),
        )?;
        let membership = pollers.spawn(move || member.poll(POLL_TIMEOUT))?;

        Ok(Self {
            group: group.clone(),
            admin,
            producer: StateProducer::new(brokers),
            configs_read_to,
            pollers,
            membership,
        })
    }

    /// Returns once the record has come back, so that the writer reads what it wrote.
    fn write_config(&self, record: StateRecord) -> Result<()> {
        let topic = self.group.configs_topic();
        self.producer.write(&topic, PARTITION, &[record])?;
        self.sync()
    }
}

impl Store for ClusterStore {
    fn sync(&self) -> Result<()> {
        let end = self
            .admin
            .end_offset(&self.group.configs_topic(), PARTITION)?;
        let is_caught_up = || self.configs_read_to.load(Ordering::Acquire) >= end;
        if !wait_until(SYNC_TIMEOUT, is_caught_up) {
            return Err(Error::environment(
                "this worker cannot catch up with the cluster's configuration",
            ));
        }
        Ok(())
    }

    fn put(&self, connector: Connector) -> Result<()> {
        // The partitions come first, so that no record names an assignment that no one can hold.
        if let Some(highest) = connector.assignments().max() {
            let partitions = highest as usize + 1;
            self.admin
                .grow(&self.group.assignments_topic(), partitions)?;
        }
        self.write_config(json_record(connector.name.clone(), &connector)?)
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.write_config(tombstone(name.into()))
    }

    fn report(&self, updates: Vec<StatusUpdate>) -> Result<()> {
        let mut records = Vec::new();
        for update in &updates {
            let key = status_key(&update.task);
            records.push(match &update.report {
                Some(report) => json_record(key, report)?,
                None => tombstone(key),
            });
        }
        let topic = self.group.status_topic();
        self.producer.write(&topic, PARTITION, &records)
    }

    fn close(&self) {
        self.pollers.is_closed.store(true, Ordering::Release);
        // Leaving the group tells the others at once, but must not hold up the exit while the
        // brokers are away.
        wait_until(LEAVE_TIMEOUT, || self.membership.is_finished());
    }
}

fn json_record(key: String, value: &impl Serialize) -> Result<StateRecord> {
    let json = serde_json::to_vec(value)
        .map_err(|error| Error::fatal(format!("cannot write a record as JSON: {error}")))?;
    Ok(StateRecord {
        key,
        value: Some(json),
    })
}

fn tombstone(key: String) -> StateRecord {
    StateRecord { key, value: None }
}

/// Starts the threads that poll Kafka's clients, and ends them together.
struct Pollers {
    shared: Arc<Shared>,
    is_closed: Arc<AtomicBool>,
}

impl Pollers {
    /// Reads a topic to its end, and goes on in the background. Returns the offset that the
    /// reading has reached, which is kept up to date.
    fn follow(&self, connection: &Connection, topic: &str, apply: Apply) -> Result<Arc<AtomicI64>> {
        let shared = self.shared.clone();
        let end = StateReader::replay(connection, topic, PARTITION, |record| {
            apply(&shared, record, Arrival::Replayed)
        })?;

        let mut reader = StateReader::follow(connection, topic, PARTITION, end)?;
        let read_to = Arc::new(AtomicI64::new(end));
        let progress = read_to.clone();
        self.spawn(move || {
            if let Some(record) = reader.poll(POLL_TIMEOUT)? {
                apply(&shared, record, Arrival::Live)?;
                progress.store(reader.next_offset(), Ordering::Release);
            }
            Ok(())
        })?;
        Ok(read_to)
    }

    /// Calls `poll` again and again until the store is closed. An error ends the worker.
    fn spawn(
        &self,
        mut poll: impl FnMut() -> Result<()> + Send + 'static,
    ) -> Result<JoinHandle<()>> {
        let shared = self.shared.clone();
        let is_closed = self.is_closed.clone();
        let thread = thread::Builder::new().name("cluster".into());
        let started = thread.spawn(move || {
            while !is_closed.load(Ordering::Acquire) {
                if let Err(error) = poll() {
                    shared.fail(error);
                    return;
                }
            }
        });
        started.map_err(|error| Error::fatal(format!("cannot start a thread: {error}")))
    }
}

fn apply_connector(shared: &Shared, record: StateRecord, _: Arrival) -> Result<()> {
    let name = record.key;
    let Some(json) = record.value else {
        shared.remove_connector(&name);
        return Ok(());
    };
    let connector = Connector::parse(&json).map_err(|error| error.within(name.escape_debug()))?;
    shared.insert_connector(name, connector);
    Ok(())
}

/// Another report follows soon, so one that cannot be read is passed over.
fn apply_report(shared: &Shared, record: StateRecord, arrival: Arrival) -> Result<()> {
    let Some(task) = parse_status_key(&record.key) else {
        return Ok(());
    };
    match record.value.as_deref().map(serde_json::from_slice) {
        Some(Ok(report)) => shared.board.lock().post(task, report, arrival),
        Some(Err(_)) => {}
        None => shared.board.lock().forget(&task),
    }
    Ok(())
}

fn status_key(task: &TaskId) -> String {
    format!("{}/{}", task.connector, task.number)
}

fn parse_status_key(key: &str) -> Option<TaskId> {
    let (connector, number) = key.rsplit_once('/')?;
    Some(TaskId {
        connector: connector.into(),
        number: number.parse().ok()?,
    })
}

/// The group gives a lost assignment to another worker only when this returns, so it waits for
/// the task to end here.
fn apply_rebalance(shared: &Shared, change: AssignmentChange) {
    match change {
        AssignmentChange::Gained(gained) => {
            shared.assignments.lock().held.extend(gained);
            shared.changed.notify_one();
        }
        AssignmentChange::Losing(lost) => {
            let is_lost = |assignment: &u32| lost.contains(assignment);
            shared.assignments.lock().held.retain(|held| !is_lost(held));
            shared.changed.notify_one();
            wait_until(HANDOVER_TIMEOUT, || {
                !shared.assignments.lock().busy.iter().any(is_lost)
            });
        }
    }
}

/// Blocks until the condition holds or the time is up, and says whether it holds.
fn wait_until(timeout: Duration, condition: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + timeout;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(WAIT_INTERVAL);
    }
    true
}
