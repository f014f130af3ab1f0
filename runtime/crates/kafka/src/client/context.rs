//! The callbacks through which librdkafka reports to Weir. Every client has the same context.
//!
//! Its part for producers, which hears of each delivery, is in `producer::delivery`.

use std::sync::Arc;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::health::Health;

pub type NativeConsumer = BaseConsumer<Context>;

/// What a group asks of one of its members. The group waits until the member has assigned or
/// unassigned the partitions.
pub enum Rebalance<'a> {
    Assign(&'a TopicPartitionList),
    Revoke(&'a TopicPartitionList),
    /// The rebalance has failed, and the member must let go of its partitions.
    Failed(&'a TopicPartitionList),
}

type RebalanceHandler = Box<dyn Fn(&NativeConsumer, Rebalance<'_>) + Send + Sync>;

#[derive(Default)]
pub struct Context {
    pub health: Arc<Health>,
    /// Only a consumer that joins a group needs one.
    on_rebalance: Option<RebalanceHandler>,
}

impl Context {
    /// Returns the context of a client that shares its health with others.
    pub fn sharing(health: Arc<Health>) -> Self {
        Self {
            health,
            on_rebalance: None,
        }
    }

    /// Returns the context of a group's member. The handler is called from the consumer's `poll`,
    /// and while the consumer closes.
    pub fn of_member(
        on_rebalance: impl Fn(&NativeConsumer, Rebalance<'_>) + Send + Sync + 'static,
    ) -> Self {
        Self {
            health: Arc::default(),
            on_rebalance: Some(Box::new(on_rebalance)),
        }
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("Kafka client: {facility}: {message}");
        self.health.note_log_line(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!("Kafka client: {error}: {reason}");
        self.health.note_error(reason);
    }
}

impl ConsumerContext for Context {
    fn rebalance(
        &self,
        consumer: &NativeConsumer,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let rebalance = match event {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => Rebalance::Assign(partitions),
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__REVOKE_PARTITIONS => Rebalance::Revoke(partitions),
            _ => Rebalance::Failed(partitions),
        };
        if let Some(handler) = &self.on_rebalance {
            handler(consumer, rebalance);
        }
    }
}
