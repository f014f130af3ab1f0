//! Shares the partitions of an empty topic among a group's members, which is all the membership that a cluster has.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{ClientContext, TopicPartitionList};
use weir_model::{Error, Result};

use crate::{Connection, unusable};

pub enum Change {
    Gained(Vec<u32>),
    /// No other member gets them until the listener returns, unless this one's session has ended.
    Losing(Vec<u32>),
}

struct Listener(Box<dyn Fn(Change) + Send + Sync>);

/// Dropping it leaves the group.
pub struct Member(BaseConsumer<Listener>);

impl Member {
    pub fn join(
        connection: &Connection,
        group: &str,
        topic: &str,
        session: Duration,
        listener: impl Fn(Change) + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut config = connection.client_config();
        config
            .set("group.id", group)
            .set("group.protocol", "classic")
            .set("partition.assignment.strategy", "cooperative-sticky");
        config
            .set("session.timeout.ms", session.as_millis().to_string())
            .set("heartbeat.interval.ms", "500");
        // A new pipeline is a new partition, which the group's leader must notice soon.
        config
            .set("topic.metadata.refresh.interval.ms", "1000")
            .set("enable.auto.commit", "false");
        let consumer: BaseConsumer<_> = config
            .create_with_context(Listener(Box::new(listener)))
            .map_err(unusable)?;
        consumer.subscribe(&[topic]).map_err(unusable)?;
        Ok(Self(consumer))
    }

    /// Calls the listener. Fails only on what no retry will mend.
    pub fn poll(&self, wait: Duration) -> Result<()> {
        match self.0.poll(wait).and_then(Result::err).and_then(|error| error.rdkafka_error_code()) {
            Some(
                code @ (Code::GroupAuthorizationFailed
                | Code::TopicAuthorizationFailed
                | Code::InconsistentGroupProtocol
                | Code::InvalidSessionTimeout
                | Code::Fatal),
            ) => Err(Error::fatal(format!("cannot join the group: {code}"))
                .remedy("check this user's rights, `session_timeout`, and that only Weir's workers use the group")),
            _ => Ok(()),
        }
    }
}

fn numbers(partitions: &TopicPartitionList) -> Vec<u32> {
    partitions
        .elements()
        .iter()
        .map(|entry| entry.partition().cast_unsigned())
        .collect()
}

impl ClientContext for Listener {}

impl ConsumerContext for Listener {
    fn pre_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Revoke(partitions) = rebalance {
            self.0(Change::Losing(numbers(partitions)));
        }
    }

    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(partitions) = rebalance {
            self.0(Change::Gained(numbers(partitions)));
        }
    }
}
