//! The Kafka target.
//!
//! A batch's receipt is signed when the last of its records is acknowledged with an offset. After
//! any failure no more is sent, and the pipeline goes back to its checkpoint with new producers,
//! so a gap can never lie behind a checkpoint.

mod dispatch;
mod state;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, PurgeConfig, ThreadedProducer};
use rdkafka::{ClientContext, Message};
use weir_kafka::{Health, ProducerSettings};
use weir_model::{Class, Error, Operation, Record, Records, Result};

use self::dispatch::Dispatcher;
pub use self::state::Entry;
use crate::lanes::Lanes;
use crate::refusal::refusal;
use crate::topics::Topics;
use crate::window::Window;
use crate::{Receipt, Target};

/// About what librdkafka allocates for a record besides its key and value.
const RECORD_OVERHEAD: usize = 500;

pub struct KafkaTarget {
    /// One for each lane. The first also asks about topics.
    producers: Vec<ThreadedProducer<Context>>,
    shared: Arc<Shared>,
    topics: Mutex<Topics>,
    window_bytes: usize,
    in_transaction: AtomicBool,
}

#[derive(Default)]
struct Shared {
    health: Health,
    closed: AtomicBool,
    /// The brokers would give no producer id. The library then drops its queue without saying why.
    denied: AtomicBool,
    window: Window,
    dispatcher: Arc<Dispatcher>,
    /// With `acks = 1` the library infers nothing, and an endpoint need not give offsets.
    is_weaker: bool,
}

struct Context(Arc<Shared>);

/// A batch whose records are on their way.
struct Sent {
    receipt: Receipt,
    /// One more than its unacknowledged records while it is still being queued.
    pending: AtomicUsize,
    bytes: usize,
}

impl KafkaTarget {
    pub fn new(settings: &ProducerSettings) -> Result<Self> {
        let (config, shared) = (
            settings.client_config(),
            Arc::new(Shared {
                is_weaker: settings.weaker.is_some(),
                ..Shared::default()
            }),
        );
        let create = |_| {
            config
                .create_with_context(Context(shared.clone()))
                .map_err(weir_kafka::unusable)
        };
        let producers: Vec<_> = (0..settings.throughput.producers.max(1))
            .map(create)
            .collect::<Result<_>>()?;
        if !settings.has_own_linger() {
            shared.dispatcher.start(producers.clone())?;
        }
        Ok(Self {
            producers,
            shared,
            topics: Mutex::default(),
            window_bytes: settings.throughput.window_bytes,
            in_transaction: settings.is_transactional.into(),
        })
    }

    /// What a checkpoint knows the cluster by, whatever its address.
    pub fn identify(settings: &ProducerSettings) -> Result<String> {
        weir_kafka::identify(&settings.connection, &settings.client_config())
    }

    fn go_on(&self) -> Result<()> {
        self.shared.is_open()?;
        self.trouble()
            .filter(|trouble| trouble.class == Class::Fatal)
            .map_or(Ok(()), Err)
    }

    /// The number of partitions that each topic had when this run first met it.
    fn first_counts(&self, topics: &[Arc<str>]) -> Result<Vec<u32>> {
        let mut known = self.topics.lock();
        if known.is_full() {
            // A new count can put a key in another lane.
            self.shared.window.wait(|used| used == 0, || self.go_on())?;
            *known = Topics::default();
        }
        known.ensure(self.producers[0].client(), topics, || self.go_on())
    }

    /// The number of partitions that a topic has now, which one lane's producer learns by asking.
    fn count_now(&self, lane: usize, topic: &str) -> Result<u32> {
        Ok(
            Topics::default().ensure(self.producers[lane].client(), &[topic.into()], || {
                self.go_on()
            })?[0],
        )
    }

    #[inline]
    fn produce(
        &self,
        lane: usize,
        record: &Record<'_>,
        partition: Option<u32>,
        sent: &Arc<Sent>,
    ) -> Result<()> {
        self.shared.is_open()?;
        let headers = OwnedHeaders::new_with_capacity(3 + record.spans.headers.len());
        let headers = record.headers().fold(headers, |headers, (key, value)| {
            headers.insert(Header { key, value })
        });
        let mut message = BaseRecord::<[u8], [u8], _>::with_opaque_to(record.topic, sent.clone())
            .headers(headers);
        (message.key, message.payload, message.partition) =
            (record.key, record.value, partition.map(u32::cast_signed));
        sent.pending.fetch_add(1, Ordering::Relaxed);
        self.producers[lane].send(message).or_else(|(error, _)| {
            self.is_alive(record.topic)?;
            Err(refusal(
                error.rdkafka_error_code().unwrap_or(Code::Unknown),
                record.topic,
            ))
        })
    }

    /// A TRUNCATE concerns every key, so it must stand in order in every partition.
    fn produce_everywhere(&self, record: &Record<'_>, sent: &Arc<Sent>) -> Result<()> {
        self.shared.dispatcher.queued();
        // Lanes keep no order among themselves, so all of them are emptied before it and after.
        let is_alone = |used| used == sent.bytes && sent.pending.load(Ordering::Acquire) == 1;
        let settle = || {
            self.shared.window.wait(
                |used| self.producers.len() == 1 || is_alone(used),
                || self.go_on(),
            )
        };
        settle()?;
        (0..self.count_now(0, record.topic)?)
            .try_for_each(|partition| self.produce(0, record, Some(partition), sent))?;
        settle().inspect(|()| self.shared.dispatcher.acknowledged())
    }

    /// Fails if a producer has given up for good. What is queued after that would never be reported.
    fn is_alive(&self, topic: &str) -> Result<()> {
        let fatal = self
            .producers
            .iter()
            .find_map(|producer| producer.client().fatal_error());
        fatal.map_or(Ok(()), |(code, _)| Err(refusal(code, topic)))
    }
}

impl Target for KafkaTarget {
    fn prepare(&self, topics: &[Arc<str>]) -> Result<()> {
        self.first_counts(topics).map(drop)
    }

    fn send(&self, records: &Records, receipt: Receipt) -> Result<()> {
        let mut counts = self.first_counts(&records.topics)?;
        let lanes = records.topics.iter().zip(&counts);
        let lanes: Vec<_> = lanes
            .map(|(topic, &count)| Lanes::new(self.producers.len(), topic, count))
            .collect();
        let bytes: usize = records
            .iter()
            .map(|record| record.size() + RECORD_OVERHEAD)
            .sum();
        self.shared.window.wait(
            |used| used == 0 || used + bytes <= self.window_bytes,
            || self.go_on(),
        )?;
        self.shared.window.take(bytes);
        let sent = Arc::new(Sent {
            receipt,
            pending: AtomicUsize::new(1),
            bytes,
        });
        for record in records.iter() {
            let (lane, count) = (
                lanes[record.spans.topic].of(&record),
                &mut counts[record.spans.topic],
            );
            if let Some(chosen) = record.spans.partition.filter(|chosen| chosen >= count) {
                *count = self.count_now(lane, record.topic)?;
                if chosen >= *count {
                    let cause = format!(
                        "a step chose a partition past the {count} that topic {} has",
                        record.topic
                    );
                    return Err(Error::fatal(cause).remedy("add partitions, or change the step"));
                }
            }
            match (record.spans.operation, record.spans.partition) {
                (Operation::Truncate, None) => self.produce_everywhere(&record, &sent)?,
                (_, partition) => self.produce(lane, &record, partition, &sent)?,
            }
        }
        records
            .topics
            .first()
            .map_or(Ok(()), |topic| self.is_alive(topic))?;
        self.shared.dispatcher.queued();
        self.shared.count_off(&sent);
        Ok(())
    }

    fn trouble(&self) -> Option<Error> {
        self.shared
            .health
            .has_met_other_cluster()
            .then(other_cluster)
            .or_else(|| self.shared.health.fault())
    }

    fn close(&self) {
        self.shared.closed.store(true, Ordering::Release);
        self.shared.dispatcher.end();
        let busy: Vec<_> = self
            .producers
            .iter()
            .filter(|producer| producer.in_flight_count() > 0)
            .collect();
        busy.iter()
            .for_each(|producer| producer.purge(PurgeConfig::default().queue().inflight()));
        // Hears the last reports, among which may be the first cause of a failure.
        busy.iter()
            .for_each(|producer| _ = producer.flush(Duration::from_secs(1)));
        if self.in_transaction.swap(false, Ordering::AcqRel) {
            // Otherwise consumers would wait behind it until it times out.
            let _ = self.producers[0].abort_transaction(Duration::from_secs(1));
        }
    }
}

impl Drop for KafkaTarget {
    fn drop(&mut self) {
        self.shared.dispatcher.end();
    }
}

impl Shared {
    #[inline]
    fn is_open(&self) -> Result<()> {
        match self.closed.load(Ordering::Acquire) {
            true => Err(Error::environment("the Kafka producer was closed")),
            false => Ok(()),
        }
    }

    fn count_off(&self, sent: &Sent) {
        if sent.pending.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.dispatcher.acknowledged();
            self.window.free(sent.bytes);
            sent.receipt.sign();
        }
    }
}

fn other_cluster() -> Error {
    Error::fatal(
        "another Kafka cluster has taken the place of the one that this pipeline publishes to",
    )
    .remedy(
        "bring the first one back, or give the pipeline another --name to start over on this one",
    )
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.0.health.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.0.denied.fetch_or(
            reason.contains("Cluster authorization failed"),
            Ordering::AcqRel,
        );
        self.0.health.error(error, reason);
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = Arc<Sent>;

    fn delivery(&self, result: &DeliveryResult<'_>, sent: Arc<Sent>) {
        let shared = &*self.0;
        let error = match result {
            _ if shared.health.has_met_other_cluster() => other_cluster(),
            Ok(message) if message.offset() >= 0 || shared.is_weaker => {
                return shared.count_off(&sent);
            }
            // The library has only inferred that this one was stored.
            Ok(message) => Error::environment(format!(
                "Kafka gave no offset for a record of topic {}",
                message.topic()
            )),
            Err((error, message)) => match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
                Code::PurgeQueue | Code::PurgeInflight if shared.is_open().is_err() => return,
                _ if shared.denied.load(Ordering::Acquire) => {
                    refusal(Code::ClusterAuthorizationFailed, message.topic())
                }
                Code::InvalidMessage | Code::InvalidMessageSize if shared.is_weaker => {
                    refusal(Code::InvalidRecord, message.topic())
                }
                code => refusal(code, message.topic()),
            },
        };
        // The cause goes first, so that a sender that finds the target closed cannot hide it.
        sent.receipt.refuse(error);
        shared.closed.store(true, Ordering::Release);
    }
}
