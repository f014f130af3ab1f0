//! Counts off the brokers' acknowledgements, and signs or refuses each batch's receipt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rdkafka::Message;
use rdkafka::message::DeliveryResult;
use rdkafka::producer::ProducerContext;
use weir_connector::Receipt;
use weir_model::{Error, Result};

use super::dispatch::Dispatcher;
use super::settings::Acks;
use super::window::Window;
use crate::client::Context;
use crate::codes;

/// What the thread that sends shares with the threads that hear the delivery reports.
pub struct InFlight {
    pub window: Window,
    pub dispatcher: Arc<Dispatcher>,
    acks: Acks,
    is_closed: AtomicBool,
}

impl InFlight {
    pub fn new(acks: Acks) -> Self {
        Self {
            window: Window::default(),
            dispatcher: Arc::default(),
            acks,
            is_closed: AtomicBool::new(false),
        }
    }

    /// Lets no more records be sent.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        if self.is_closed() {
            return Err(Error::environment("the Kafka producer was closed"));
        }
        Ok(())
    }

    #[inline]
    fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }
}

/// A batch whose records are on their way. Each record carries a reference to it.
pub struct PendingBatch {
    in_flight: Arc<InFlight>,
    receipt: Receipt,
    /// How much of the window it takes.
    pub bytes: usize,
    /// Its unacknowledged records, and one more until all of them are queued.
    outstanding: AtomicUsize,
}

impl PendingBatch {
    /// Takes `bytes` of the window until the batch is acknowledged.
    pub fn new(in_flight: Arc<InFlight>, receipt: Receipt, bytes: usize) -> Arc<Self> {
        in_flight.window.take(bytes);
        Arc::new(Self {
            in_flight,
            receipt,
            bytes,
            outstanding: AtomicUsize::new(1),
        })
    }

    #[inline]
    pub fn add_record(&self) {
        self.outstanding.fetch_add(1, Ordering::Relaxed);
    }

    /// Returns whether all the records so far are acknowledged, while more are still to be queued.
    pub fn is_acknowledged_so_far(&self) -> bool {
        self.outstanding.load(Ordering::Acquire) == 1
    }

    /// Notes that the last record is queued, so that the receipt can be signed.
    pub fn finish_queueing(&self) {
        self.in_flight.dispatcher.batch_queued();
        self.count_off();
    }

    #[inline]
    fn count_off(&self) {
        if self.outstanding.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.in_flight.dispatcher.batch_acknowledged();
            self.in_flight.window.free(self.bytes);
            self.receipt.sign();
        }
    }

    fn refuse(&self, error: Error) {
        // The cause goes first, so that a sender that finds the producer closed cannot hide it.
        self.receipt.refuse(error);
        self.in_flight.close();
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = Arc<PendingBatch>;

    fn delivery(&self, result: &DeliveryResult<'_>, batch: Arc<PendingBatch>) {
        if self.health.has_met_other_cluster() {
            return batch.refuse(other_cluster());
        }
        let acks = batch.in_flight.acks;
        match result {
            Ok(message) if message.offset() >= 0 => batch.count_off(),
            // With `acks = 1` the library infers nothing, and an endpoint need not give offsets.
            Ok(_) if acks != Acks::All => batch.count_off(),
            // The library has only inferred that this one was stored.
            Ok(message) => batch.refuse(Error::environment(format!(
                "Kafka gave no offset for a record of topic {}",
                message.topic()
            ))),
            Err((error, message)) => {
                let code = codes::of(error);
                if codes::is_purge(code) && batch.in_flight.is_closed() {
                    return;
                }
                let topic = message.topic();
                batch.refuse(match acks {
                    _ if self.health.is_denied_producer_id() => codes::producer_id_denied(topic),
                    Acks::All => codes::produce_error(code, topic),
                    Acks::One { .. } => codes::produce_error_with_acks_one(code, topic),
                });
            }
        }
    }
}

pub fn other_cluster() -> Error {
    Error::fatal(
        "another Kafka cluster has taken the place of the one that this pipeline publishes to",
    )
    .remedy(
        "bring the first one back, or give the pipeline another --name to start over on this one",
    )
}
