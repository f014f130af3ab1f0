//! The Kafka target.
//!
//! A batch's receipt is signed when the last of its records is acknowledged with an offset. After
//! any failure no more is sent, and the pipeline goes back to its checkpoint with a new producer,
//! so a gap can never lie behind a checkpoint.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, PurgeConfig, ThreadedProducer};
use rdkafka::{ClientContext, Message};
use weir_kafka::{Health, ProducerSettings};
use weir_model::{Class, Error, Operation, Record, Records, Result};

use crate::topics::{self, Topics, refusal};
use crate::{Receipt, Target};

/// The most memory that unacknowledged records may take. librdkafka's own bound counts only values.
const WINDOW_BYTES: usize = 24 << 20;
/// About what librdkafka allocates for a record besides its key and value.
const RECORD_OVERHEAD: usize = 500;
const PAUSE: Duration = Duration::from_millis(50);

pub struct KafkaTarget {
    producer: ThreadedProducer<Context>,
    topics: Mutex<Topics>,
}

#[derive(Default)]
struct Context {
    health: Health,
    closed: AtomicBool,
    window: Mutex<usize>,
    room: Condvar,
}

/// A batch whose records are on their way.
struct Sent {
    receipt: Receipt,
    /// One more than its unacknowledged records while it is still being queued.
    pending: AtomicUsize,
    bytes: usize,
}

impl KafkaTarget {
    pub fn new(settings: &ProducerSettings) -> Result<Self> {
        let producer = settings.client_config().create_with_context(Context::default()).map_err(|error| {
            let why = if let KafkaError::ClientConfig(_, why, ..) = error { why } else { error.to_string() };
            Error::usage(format!("cannot make a Kafka producer: {why}"))
        })?;
        Ok(Self { producer, topics: Mutex::default() })
    }

    /// What a checkpoint knows the cluster by, whatever its address.
    pub fn identify(settings: &ProducerSettings) -> Result<String> {
        weir_kafka::probe(&settings.client_config()).map(|id| format!("Kafka cluster {id}"))
    }

    fn go_on(&self) -> Result<()> {
        if self.producer.context().closed.load(Ordering::Acquire) {
            return Err(Error::environment("the Kafka producer was closed"));
        }
        self.trouble().filter(|trouble| trouble.class == Class::Fatal).map_or(Ok(()), Err)
    }

    fn wait_for_room(&self, bytes: usize) -> Result<()> {
        let context = self.producer.context();
        let mut window = context.window.lock();
        while *window > 0 && *window + bytes > WINDOW_BYTES {
            self.go_on()?;
            context.room.wait_for(&mut window, PAUSE);
        }
        *window += bytes;
        Ok(())
    }

    #[inline]
    fn produce(&self, record: &Record<'_>, partition: Option<i32>, sent: &Arc<Sent>) -> Result<()> {
        let headers = OwnedHeaders::new_with_capacity(3 + record.spans.headers.len());
        let headers = record.headers().fold(headers, |headers, (key, value)| headers.insert(Header { key, value }));
        let mut message = BaseRecord::<[u8], [u8], _>::with_opaque_to(record.topic, sent.clone()).headers(headers);
        (message.key, message.payload, message.partition) = (record.key, record.value, partition);
        sent.pending.fetch_add(1, Ordering::Relaxed);
        loop {
            if self.producer.context().closed.load(Ordering::Acquire) {
                return self.go_on();
            }
            let Err((error, returned)) = self.producer.send(message) else {
                return Ok(());
            };
            match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
                // Only where a client setting has made the library's queue smaller than the window.
                Code::QueueFull => self.go_on().map(|()| std::thread::sleep(PAUSE / 10))?,
                Code::Fatal => {
                    return Err(refusal(
                        self.producer.client().fatal_error().map_or(Code::Fatal, |(code, _)| code),
                        record.topic,
                    ));
                }
                code => return Err(refusal(code, record.topic)),
            }
            message = returned;
        }
    }

    /// A TRUNCATE concerns every key, so it must stand in order in every partition.
    fn produce_everywhere(&self, record: &Record<'_>, sent: &Arc<Sent>) -> Result<()> {
        let count =
            topics::partitions(self.producer.client(), record.topic).map_err(|code| refusal(code, record.topic))?;
        (0..).take(count).try_for_each(|partition| self.produce(record, Some(partition), sent))
    }
}

impl Target for KafkaTarget {
    fn prepare(&self, topics: &[Arc<str>]) -> Result<()> {
        self.topics.lock().ensure(self.producer.client(), topics, || self.go_on())
    }

    fn send(&self, records: &Records, receipt: Receipt) -> Result<()> {
        self.prepare(&records.topics)?;
        let bytes = records.iter().map(|record| record.size() + RECORD_OVERHEAD).sum();
        self.wait_for_room(bytes)?;
        let sent = Arc::new(Sent { receipt, pending: AtomicUsize::new(1), bytes });
        for record in records.iter() {
            match (record.spans.operation, record.spans.partition) {
                (Operation::Truncate, None) => self.produce_everywhere(&record, &sent)?,
                (_, partition) => self.produce(&record, partition.map(u32::cast_signed), &sent)?,
            }
        }
        self.producer.context().count_off(&sent);
        Ok(())
    }

    fn trouble(&self) -> Option<Error> {
        self.producer.context().health.fault()
    }

    fn close(&self) {
        self.producer.context().closed.store(true, Ordering::Release);
        if self.producer.in_flight_count() > 0 {
            self.producer.purge(PurgeConfig::default().queue().inflight());
            // Hears the last reports, among which may be the first cause of a failure.
            let _ = self.producer.flush(Duration::from_secs(1));
        }
    }
}

impl Context {
    fn count_off(&self, sent: &Sent) {
        if sent.pending.fetch_sub(1, Ordering::AcqRel) == 1 {
            *self.window.lock() -= sent.bytes;
            self.room.notify_one();
            sent.receipt.sign();
        }
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.health.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.health.error(error, reason);
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = Arc<Sent>;

    fn delivery(&self, result: &DeliveryResult<'_>, sent: Arc<Sent>) {
        let error = match result {
            Ok(message) if message.offset() >= 0 => return self.count_off(&sent),
            // The library has only inferred that this one was stored.
            Ok(message) => {
                Error::environment(format!("Kafka gave no offset for a record of topic {}", message.topic()))
            }
            Err((error, message)) => match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
                Code::PurgeQueue | Code::PurgeInflight if self.closed.load(Ordering::Acquire) => return,
                code => refusal(code, message.topic()),
            },
        };
        self.closed.store(true, Ordering::Release);
        sent.receipt.refuse(error);
    }
}
