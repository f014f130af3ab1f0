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

use parking_lot::Mutex;
use rdkafka::Message;
use serde::Serialize;
use weir_kafka::{
    Admin, Change, ConsumerSettings, Member, Place, Polled, ProducerSettings, Reader,
};
use weir_model::{Error, Result};
use weir_publish::{Entry, KafkaTarget, Target};

use super::contract::{StatusUpdate, Store};
use crate::board::Arrival;
use crate::record::{Connector, TaskId};
use crate::settings::Settings;
use crate::state::Shared;

/// The topics of records and of reports have one partition, so that all workers see one order.
const PARTITION: i32 = 0;
const POLL_TIMEOUT: Duration = Duration::from_millis(100);
const SYNC_TIMEOUT: Duration = Duration::from_secs(10);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(10);
/// It is longer than a task takes to stop.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(45);
const WAIT_INTERVAL: Duration = Duration::from_millis(2);

/// Takes in a record of one of the cluster's topics, given its key and its value.
type Apply = fn(&Shared, &str, Option<&[u8]>, Arrival) -> Result<()>;

pub struct ClusterStore {
    admin: Admin,
    configs_topic: String,
    status_topic: String,
    assignments_topic: String,
    producer_settings: ProducerSettings,
    /// It is made when it is needed, and again after a failure.
    producer: Mutex<Option<Arc<KafkaTarget>>>,
    /// The offset after the last connector's record that is known here.
    configs_read_to: Arc<AtomicI64>,
    pollers: Pollers,
    /// The thread that keeps this worker in the group.
    membership: JoinHandle<()>,
}

impl ClusterStore {
    pub fn open(settings: &Settings, group: &str, shared: Arc<Shared>) -> Result<Self> {
        let producer_settings = settings.hosting.producer()?;
        if producer_settings.weaker.is_some() {
            return Err(Error::usage(
                "a cluster keeps its state in Kafka, so its workers cannot have acks = 1",
            ));
        }
        let connection = &producer_settings.connection;
        let admin = Admin::new(connection)?;
        let pollers = Pollers {
            shared: shared.clone(),
            is_closed: Arc::default(),
        };

        let configs_topic = format!("{group}-configs");
        let status_topic = format!("{group}-status");
        let configs_read_to =
            pollers.follow(&admin, connection, &configs_topic, apply_connector)?;
        pollers.follow(&admin, connection, &status_topic, apply_report)?;

        let assignments_topic = format!("{group}-slots");
        admin.ensure_compacted(&assignments_topic, 1)?;
        let member = Member::join(
            connection,
            group,
            &assignments_topic,
            settings.session_timeout,
            move |change| apply_rebalance(&shared, change),
        )?;
        let membership = pollers.spawn(move || member.poll(POLL_TIMEOUT))?;

        Ok(Self {
            admin,
            configs_topic,
            status_topic,
            assignments_topic,
            producer_settings,
            producer: Mutex::default(),
            configs_read_to,
            pollers,
            membership,
        })
    }

    fn producer(&self) -> Result<Arc<KafkaTarget>> {
        let mut current = self.producer.lock();
        if let Some(producer) = &*current {
            return Ok(producer.clone());
        }
        let producer = Arc::new(KafkaTarget::new(&self.producer_settings)?);
        *current = Some(producer.clone());
        Ok(producer)
    }

    /// Returns once the brokers have acknowledged the records.
    fn write(&self, topic: &str, records: &[JsonRecord]) -> Result<()> {
        let entries = records.iter().map(|record| Entry {
            topic,
            partition: PARTITION as u32,
            key: &record.key,
            value: record.value.clone(),
        });
        let written = self.producer()?.put(entries);
        if written.is_err()
            && let Some(producer) = self.producer.lock().take()
        {
            // What was reported as refused must not arrive later.
            producer.close();
        }
        written
    }
}

impl Store for ClusterStore {
    fn sync(&self) -> Result<()> {
        let end = self.admin.end(&self.configs_topic, PARTITION)?;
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
            self.admin.grow(&self.assignments_topic, partitions)?;
        }
        let record = JsonRecord::new(connector.name.clone(), &connector)?;
        self.write(&self.configs_topic, &[record])?;
        self.sync()
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.write(&self.configs_topic, &[JsonRecord::tombstone(name.into())])?;
        self.sync()
    }

    fn report(&self, updates: Vec<StatusUpdate>) -> Result<()> {
        let mut records = Vec::new();
        for update in &updates {
            let key = status_key(&update.task);
            records.push(match &update.report {
                Some(report) => JsonRecord::new(key, report)?,
                None => JsonRecord::tombstone(key),
            });
        }
        self.write(&self.status_topic, &records)
    }

    fn close(&self) {
        self.pollers.is_closed.store(true, Ordering::Release);
        // Leaving the group tells the others at once, but must not hold up the exit while the
        // brokers are away.
        wait_until(LEAVE_TIMEOUT, || self.membership.is_finished());
    }
}

struct JsonRecord {
    key: String,
    value: Option<Vec<u8>>,
}

impl JsonRecord {
    fn new(key: String, value: &impl Serialize) -> Result<Self> {
        let json = serde_json::to_vec(value)
            .map_err(|error| Error::fatal(format!("cannot write a record as JSON: {error}")))?;
        Ok(Self {
            key,
            value: Some(json),
        })
    }

    fn tombstone(key: String) -> Self {
        Self { key, value: None }
    }
}

/// Starts the threads that poll Kafka's clients, and ends them together.
struct Pollers {
    shared: Arc<Shared>,
    is_closed: Arc<AtomicBool>,
}

impl Pollers {
    /// Reads a topic to its end, and goes on in the background. Returns the offset that the
    /// reading has reached, which is kept up to date.
    fn follow(
        &self,
        admin: &Admin,
        connection: &weir_kafka::Connection,
        topic: &str,
        apply: Apply,
    ) -> Result<Arc<AtomicI64>> {
        let shared = self.shared.clone();
        admin.ensure_compacted(topic, 1)?;
        let end = admin.replay(topic, PARTITION, |key, value| {
            let key = String::from_utf8_lossy(key);
            apply(&shared, &key, value, Arrival::Replayed)
        })?;

        let mut settings = ConsumerSettings::new(connection.clone());
        settings.selection.topics = vec![topic.into()];
        settings.partition = Some(PARTITION);
        settings.start = Place::Exactly(end);
        let mut reader = Reader::open(&settings, None)?;
        let read_to = Arc::new(AtomicI64::new(end));
        let progress = read_to.clone();
        self.spawn(move || {
            let polled = reader.poll(POLL_TIMEOUT, |_, record| {
                let key = String::from_utf8_lossy(record.key().unwrap_or_default());
                apply(&shared, &key, record.payload(), Arrival::Live)?;
                progress.store(record.offset() + 1, Ordering::Release);
                Ok(())
            });
            match polled? {
                Polled::Record(applied) => applied,
                _ => Ok(()),
            }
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

fn apply_connector(shared: &Shared, name: &str, value: Option<&[u8]>, _: Arrival) -> Result<()> {
    let Some(json) = value else {
        shared.remove_connector(name);
        return Ok(());
    };
    let connector = Connector::parse(json).map_err(|error| error.within(name.escape_debug()))?;
    shared.insert_connector(name.into(), connector);
    Ok(())
}

/// Another report follows soon, so one that cannot be read is passed over.
fn apply_report(shared: &Shared, key: &str, value: Option<&[u8]>, arrival: Arrival) -> Result<()> {
    let Some(task) = parse_status_key(key) else {
        return Ok(());
    };
    match value.map(serde_json::from_slice) {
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
fn apply_rebalance(shared: &Shared, change: Change) {
    match change {
        Change::Gained(gained) => {
            shared.assignments.lock().held.extend(gained);
            shared.changed.notify_one();
        }
        Change::Losing(lost) => {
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
