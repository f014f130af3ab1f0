//! What to read from a cluster, and the consumer's settings.

use std::str::FromStr;
use std::time::Duration;

use rdkafka::ClientConfig;
use regex::Regex;
use weir_model::{Error, Result, Secret, time};

use crate::Connection;
use crate::producer::check_passed;

/// Settings that reading rests on: a name, its value, and what another would cost.
const FIXED: [(&str, &str, &str); 9] = [
    (
        "enable.auto.commit",
        "false",
        "commit an offset before its output is acknowledged",
    ),
    (
        "enable.auto.offset.store",
        "false",
        "commit an offset before its output is acknowledged",
    ),
    (
        "auto.offset.reset",
        "error",
        "pass over records that were deleted before they were read",
    ),
    ("enable.partition.eof", "true", "hide the end of a range"),
    (
        "allow.auto.create.topics",
        "false",
        "create a topic by reading it",
    ),
    ("check.crcs", "true", "let a damaged record through"),
    (
        "group.protocol",
        "classic",
        "hand a partition on before its output is acknowledged",
    ),
    (
        "partition.assignment.strategy",
        "roundrobin",
        "hand a partition on before its output is acknowledged",
    ),
    // A member that waits for its target must keep its partitions, or its records could land after newer ones.
    (
        "max.poll.interval.ms",
        "86400000",
        "reorder a key's changes during an outage",
    ),
];

/// A place in each partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Earliest,
    Latest,
    Offset(i64),
    /// An offset that is not held within the partition's committed records.
    Exactly(i64),
    /// The first record at or after this time, in milliseconds.
    Time(i64),
}

impl FromStr for Place {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let timed = || time::parse(text).map(|micros| Self::Time(micros.div_euclid(1000).max(0)));
        match text.trim().to_ascii_lowercase().as_str() {
            "earliest" => Some(Self::Earliest),
            "latest" => Some(Self::Latest),
            number if number.bytes().all(|byte| byte.is_ascii_digit()) => {
                number.parse().ok().map(Self::Offset)
            }
            _ => timed(),
        }
        .ok_or("must be earliest, latest, an offset, or a time such as 2026-10-15T08:30:00Z")
    }
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub topics: Vec<String>,
    /// For whole names.
    pub pattern: Option<Regex>,
}

impl Selection {
    /// A pattern never means the brokers' own topics.
    pub fn has(&self, topic: &str) -> bool {
        let by_pattern = self
            .pattern
            .as_ref()
            .is_some_and(|pattern| pattern.is_match(topic) && !topic.starts_with("__"));
        by_pattern || self.topics.iter().any(|named| named == topic)
    }
}

#[derive(Clone, Debug)]
pub struct ConsumerSettings {
    pub connection: Connection,
    pub selection: Selection,
    pub partition: Option<i32>,
    pub start: Place,
    /// The first record that is not read.
    pub end: Option<Place>,
    /// For each request.
    pub timeout: Duration,
    /// How many requests in a row may fail after the first; any number by default.
    pub retries: Option<usize>,
    /// Filled by `pass_through`.
    pub client: Vec<(String, Secret)>,
}

impl ConsumerSettings {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            selection: Selection::default(),
            partition: None,
            start: Place::Earliest,
            end: None,
            timeout: Duration::from_secs(10),
            retries: None,
            client: Vec::new(),
        }
    }

    /// Hands a setting to librdkafka, unless it is unknown there or could lose a record.
    pub fn pass_through(&mut self, name: &str, value: Secret) -> Result<()> {
        let name = check_passed(name, &value, &self.connection)?;
        let why = match FIXED.iter().find(|(fixed, ..)| *fixed == name) {
            Some((_, fixed, cost)) if value.expose() != *fixed => {
                format!("any value but {fixed} could {cost}")
            }
            None if name == "group.id" => "[source] has `group_id` for it".into(),
            _ => {
                self.client.push((name, value));
                return Ok(());
            }
        };
        Err(Error::usage(format!("client setting {name} is refused: {why}")).remedy("leave it out"))
    }

    /// The result holds secrets, and must not be printed.
    pub fn client_config(&self) -> ClientConfig {
        let mut config = self.connection.client_config();
        config
            .set("queued.max.messages.kbytes", "8192")
            .set("fetch.max.bytes", "8388608");
        config
            .set("fetch.queue.backoff.ms", "5")
            .set("fetch.wait.max.ms", "100");
        self.client
            .iter()
            .for_each(|(name, value)| _ = config.set(name, value.expose()));
        FIXED
            .into_iter()
            .for_each(|(name, value, _)| _ = config.set(name, value));
        config
    }
}
