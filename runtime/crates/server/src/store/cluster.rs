//! Workers that share their connectors and reports through compacted topics, and their slots through a group.
//!
//! A slot is a partition of a topic that stays empty. Holding one is no proof of being alone, since a frozen worker
//! believes that it still does; a task is safe only because taking its checkpoint fences whoever had it before.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::Message;
use weir_kafka::{
    Admin, Change, ConsumerSettings, Member, Place, Polled, ProducerSettings, Reader,
};
use weir_model::{Error, Result};
use weir_publish::{Entry, KafkaTarget, Target};

use super::Store;
use crate::board::{Report, TaskId};
use crate::connector::Connector;
use crate::settings::Settings;
use crate::state::Shared;

const POLL: Duration = Duration::from_millis(100);
const SYNC_TIME: Duration = Duration::from_secs(10);
/// Longer than a task takes to stop.
const HANDING_TIME: Duration = Duration::from_secs(45);

type Apply = fn(&Shared, &str, Option<&[u8]>, bool) -> Result<()>;

pub struct Cluster {
    admin: Admin,
    group: String,
    producer: ProducerSettings,
    /// Replaced after a failure.
    target: Mutex<Option<Arc<KafkaTarget>>>,
    /// The offset after the last connector's record that is known here.
    known: Arc<AtomicI64>,
    is_closed: Arc<AtomicBool>,
    membership: Mutex<Option<JoinHandle<()>>>,
}

impl Cluster {
    pub fn open(settings: &Settings, group: &str, shared: Arc<Shared>) -> Result<Self> {
        let producer = settings.hosting.producer()?;
        if producer.weaker.is_some() {
            return Err(Error::usage(
                "a cluster keeps its state in Kafka, so its workers cannot have acks = 1",
            ));
        }
        let mut cluster = Self {
            admin: Admin::new(&producer.connection)?,
            group: group.into(),
            producer,
            target: Mutex::default(),
            known: Arc::default(),
            is_closed: Arc::default(),
            membership: Mutex::default(),
        };
        shared.slots.lock().held = Some(BTreeSet::new());
        cluster.known = cluster.follow("configs", &shared, apply_connector)?;
        cluster.follow("status", &shared, apply_report)?;
        let slots = cluster.topic("slots");
        cluster.admin.ensure_compacted(&slots, 1)?;
        let listening = shared.clone();
        let listener = move |change| change_slots(&listening, change);
        let member = Member::join(
            &cluster.producer.connection,
            group,
            &slots,
            settings.session_timeout,
            listener,
        )?;
        cluster.membership = Mutex::new(Some(
            cluster.keep_polling(shared, move |_| member.poll(POLL))?,
        ));
        Ok(cluster)
    }

    fn topic(&self, part: &str) -> String {
        format!("{}-{part}", self.group)
    }

    /// Reads a topic to its end, and goes on in the background. Returns how far that has got.
    fn follow(&self, part: &str, shared: &Arc<Shared>, apply: Apply) -> Result<Arc<AtomicI64>> {
        let topic = self.topic(part);
        self.admin.ensure_compacted(&topic, 1)?;
        let end = self.admin.replay(&topic, 0, |key, value| {
            apply(shared, &String::from_utf8_lossy(key), value, false)
        })?;
        let mut settings = ConsumerSettings::new(self.producer.connection.clone());
        (
            settings.selection.topics,
            settings.partition,
            settings.start,
        ) = (vec![topic], Some(0), Place::Exactly(end));
        let (mut reader, known) = (
            Reader::open(&settings, None)?,
            Arc::new(AtomicI64::new(end)),
        );
        let reached = known.clone();
        self.keep_polling(shared.clone(), move |shared| {
            let polled = reader.poll(POLL, |_, record| {
                let applied = apply(
                    shared,
                    &String::from_utf8_lossy(record.key().unwrap_or_default()),
                    record.payload(),
                    true,
                );
                applied.map(|()| reached.store(record.offset() + 1, Ordering::Release))
            });
            if let Polled::Record(applied) = polled? {
                applied
            } else {
                Ok(())
            }
        })?;
        Ok(known)
    }

    fn keep_polling(
        &self,
        shared: Arc<Shared>,
        mut poll: impl FnMut(&Shared) -> Result<()> + Send + 'static,
    ) -> Result<JoinHandle<()>> {
        let is_closed = self.is_closed.clone();
        let life = move || {
            while !is_closed.load(Ordering::Acquire) {
                if let Err(error) = poll(&shared) {
                    return shared.fail(error);
                }
            }
        };
        thread::Builder::new()
            .name("cluster".into())
            .spawn(life)
            .map_err(|error| Error::fatal(format!("cannot start a thread: {error}")))
    }

    fn write(&self, part: &str, entries: Vec<(String, Option<Vec<u8>>)>) -> Result<()> {
        let target = match &mut *self.target.lock() {
            Some(target) => target.clone(),
            none => none
                .insert(KafkaTarget::new(&self.producer)?.into())
                .clone(),
        };
        let (topic, (keys, values)) = (
            &self.topic(part),
            entries.into_iter().unzip::<_, _, Vec<_>, Vec<_>>(),
        );
        let written = target.put(keys.iter().zip(values).map(|(key, value)| Entry {
            topic,
            partition: 0,
            key,
            value,
        }));
        // What was refused must not arrive later.
        written.inspect_err(|_| {
            self.target
                .lock()
                .take()
                .into_iter()
                .for_each(|target| target.close())
        })
    }
}

fn apply_connector(shared: &Shared, name: &str, value: Option<&[u8]>, _: bool) -> Result<()> {
    shared.apply(
        name,
        value
            .map(Connector::parse)
            .transpose()
            .map_err(|error| error.within(name.escape_debug()))?,
    );
    Ok(())
}

/// Another report follows soon, so one that cannot be read is passed over.
fn apply_report(shared: &Shared, key: &str, value: Option<&[u8]>, is_live: bool) -> Result<()> {
    let id = key
        .rsplit_once('/')
        .and_then(|(name, task)| Some((name.to_owned(), task.parse().ok()?)));
    if let (Some(id), Ok(report)) = (id, value.map(serde_json::from_slice).transpose()) {
        shared.board.lock().post(id, report, is_live);
    }
    Ok(())
}

fn change_slots(shared: &Shared, change: Change) {
    let losing = match (change, shared.slots.lock().held.get_or_insert_default()) {
        (Change::Gained(slots), held) => {
            held.extend(slots);
            Vec::new()
        }
        (Change::Losing(slots), held) => {
            held.retain(|slot| !slots.contains(slot));
            slots
        }
    };
    shared.changed.notify_one();
    let began = Instant::now();
    while losing
        .iter()
        .any(|slot| shared.slots.lock().busy.contains(slot))
        && began.elapsed() < HANDING_TIME
    {
        thread::sleep(Duration::from_millis(20));
    }
}

impl Store for Cluster {
    fn sync(&self) -> Result<()> {
        let (end, began) = (self.admin.end(&self.topic("configs"), 0)?, Instant::now());
        while self.known.load(Ordering::Acquire) < end {
            if began.elapsed() > SYNC_TIME {
                return Err(Error::environment(
                    "this worker cannot catch up with the cluster's configuration",
                ));
            }
            thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    fn put(&self, name: &str, connector: Option<Connector>) -> Result<()> {
        let highest = connector
            .iter()
            .flat_map(|connector| &connector.tasks)
            .map(|task| task.slot as usize)
            .max();
        highest
            .map(|slot| self.admin.grow(&self.topic("slots"), slot + 1))
            .transpose()?;
        self.write(
            "configs",
            vec![(
                name.into(),
                connector.and_then(|connector| serde_json::to_vec(&connector).ok()),
            )],
        )?;
        self.sync()
    }

    fn report(&self, reports: Vec<(TaskId, Option<Report>)>) -> Result<()> {
        let entry = |((name, task), report): (TaskId, Option<Report>)| {
            (
                format!("{name}/{task}"),
                report.and_then(|report| serde_json::to_vec(&report).ok()),
            )
        };
        self.write("status", reports.into_iter().map(entry).collect())
    }

    fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        // Leaving tells the others at once, but must not hold up the exit while the brokers are away.
        let (membership, began) = (self.membership.lock().take(), Instant::now());
        while membership
            .as_ref()
            .is_some_and(|thread| !thread.is_finished())
            && began.elapsed() < SYNC_TIME
        {
            thread::sleep(Duration::from_millis(10));
        }
    }
}
