//! What to read from a cluster, and which of librdkafka's properties a user may change.

use std::time::Duration;

use regex::Regex;
use weir_connector::SystemId;
use weir_model::{Result, Secret};

use super::offsets::OffsetSpec;
use crate::client::{self, ClientFactory, ClientProperty, Connection, refuse_property};

const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The names of the brokers' own topics start with this.
const INTERNAL_TOPIC_PREFIX: &str = "__";

/// A property that reading rests on.
struct FixedProperty {
    name: &'static str,
    value: &'static str,
    /// What another value could do.
    risk: &'static str,
}

const FIXED: [FixedProperty; 9] = [
    FixedProperty {
        name: "enable.auto.commit",
        value: "false",
        risk: "commit an offset before its output is acknowledged",
    },
    FixedProperty {
        name: "enable.auto.offset.store",
        value: "false",
        risk: "commit an offset before its output is acknowledged",
    },
    FixedProperty {
        name: "auto.offset.reset",
        value: "error",
        risk: "pass over records that were deleted before they were read",
    },
    FixedProperty {
        name: "enable.partition.eof",
        value: "true",
        risk: "hide the end of a range",
    },
    FixedProperty {
        name: "allow.auto.create.topics",
        value: "false",
        risk: "create a topic by reading it",
    },
    FixedProperty {
        name: "check.crcs",
        value: "true",
        risk: "let a damaged record through",
    },
    FixedProperty {
        name: "group.protocol",
        value: "classic",
        risk: "hand a partition on before its output is acknowledged",
    },
    FixedProperty {
        name: "partition.assignment.strategy",
        value: "roundrobin",
        risk: "hand a partition on before its output is acknowledged",
    },
    // A member that waits for its target must keep its partitions, or its records could land after
    // newer ones.
    FixedProperty {
        name: "max.poll.interval.ms",
        value: "86400000",
        risk: "reorder a key's changes during an outage",
    },
];

#[derive(Clone, Debug, Default)]
pub struct TopicSelection {
    pub topics: Vec<String>,
    /// It must match a whole name.
    pub pattern: Option<Regex>,
}

impl TopicSelection {
    pub fn only(topic: &str) -> Self {
        Self {
            topics: vec![topic.into()],
            pattern: None,
        }
    }

    /// Returns whether a topic is to be read. A pattern never means the brokers' own topics.
    pub fn has(&self, topic: &str) -> bool {
        if let Some(pattern) = &self.pattern
            && pattern.is_match(topic)
            && !topic.starts_with(INTERNAL_TOPIC_PREFIX)
        {
            return true;
        }
        self.topics.iter().any(|named| named == topic)
    }

    /// Returns the topic, if no other can ever be selected.
    pub(super) fn single_topic(&self) -> Option<&str> {
        match self.topics.as_slice() {
            [only] if self.pattern.is_none() => Some(only),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ConsumerSettings {
    pub connection: Connection,
    pub selection: TopicSelection,
    /// The only partition to read of each topic.
    pub partition: Option<i32>,
    pub start: OffsetSpec,
    /// The first record that is not read.
    pub end: Option<OffsetSpec>,
    pub request_timeout: Duration,
    /// How many requests in a row may fail after the first. With `None`, any number may.
    pub retries: Option<usize>,
    properties: Vec<ClientProperty>,
}

impl ConsumerSettings {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            selection: TopicSelection::default(),
            partition: None,
            start: OffsetSpec::Earliest,
            end: None,
            request_timeout: DEFAULT_REQUEST_TIMEOUT,
            retries: None,
            properties: Vec::new(),
        }
    }

    /// Returns the same settings for just one partition of one topic.
    #[must_use]
    pub fn of_partition(mut self, topic: &str, partition: i32) -> Self {
        self.selection = TopicSelection::only(topic);
        self.partition = Some(partition);
        self
    }

    /// Hands a property to librdkafka, unless it is unknown there or could lose a record.
    pub fn pass_through(&mut self, name: &str, value: Secret) -> Result<()> {
        let property = ClientProperty::new(name, value, &self.connection)?;
        let name = &property.name;
        if name == "group.id" {
            return Err(refuse_property(name, "[source] has `group_id` for it"));
        }
        if let Some(fixed) = FIXED.iter().find(|fixed| fixed.name == name)
            && property.value.expose() != fixed.value
        {
            let reason = format!("any value but {} could {}", fixed.value, fixed.risk);
            return Err(refuse_property(name, &reason));
        }
        self.properties.push(property);
        Ok(())
    }

    /// Reaches the cluster, and returns what a checkpoint knows it by.
    pub fn identify(&self) -> Result<SystemId> {
        client::identify(&self.connection, &self.factory())
    }

    pub(crate) fn factory(&self) -> ClientFactory {
        let mut factory = ClientFactory::new(&self.connection);
        // The first two bound memory, and the other two keep a small queue from adding delay.
        factory.set("queued.max.messages.kbytes", "8192");
        factory.set("fetch.max.bytes", "8388608");
        factory.set("fetch.queue.backoff.ms", "5");
        factory.set("fetch.wait.max.ms", "100");
        for property in &self.properties {
            factory.set(&property.name, property.value.expose());
        }
        for fixed in &FIXED {
            factory.set(fixed.name, fixed.value);
        }
        factory
    }
}
