//! Looks at each topic before its first message. Otherwise a missing topic would fail that message
//! only after half a minute, and later ones could pass it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::client::Client;
use weir_model::{Error, Findings, Result, topic};

use crate::client::Context;
use crate::codes;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// A broker that is creating a topic says for a moment that it does not exist.
const CREATION_TIME: Duration = Duration::from_secs(10);
/// The pause between two rounds of requests doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const MAX_KNOWN_TOPICS: usize = 100_000;

/// The topics that are known to exist, with the number of partitions that each had at first.
#[derive(Default)]
pub struct KnownTopics {
    partition_counts: HashMap<Arc<str>, u32>,
}

/// What a broker says about one topic.
enum TopicMetadata {
    Ready {
        partition_count: u32,
    },
    Missing,
    Refused(Error),
    /// No broker has answered, or the topic has no leader yet.
    Unsettled,
}

impl KnownTopics {
    pub fn is_full(&self) -> bool {
        self.partition_counts.len() > MAX_KNOWN_TOPICS
    }

    /// Waits until all the topics exist, and returns the number of partitions of each. While no
    /// broker answers, it waits for as long as `may_go_on` allows.
    pub fn ensure(
        &mut self,
        client: &Client<Context>,
        topics: &[Arc<str>],
        may_go_on: impl Fn() -> Result<()>,
    ) -> Result<Vec<u32>> {
        // Only a broker that answers, and creates nothing meanwhile, shows that a topic is missing.
        // Any other answer starts this clock again.
        let mut missing_since = None;
        let mut pause = FIRST_PAUSE;
        loop {
            let mut findings = Findings::default();
            let mut missing = Vec::new();
            // All are asked for in each round, so that a broker can create them side by side.
            for topic in topics {
                if self.partition_counts.contains_key(topic) {
                    continue;
                }
                may_go_on()?;
                match fetch_metadata(client, topic) {
                    TopicMetadata::Ready { partition_count } => {
                        self.partition_counts.insert(topic.clone(), partition_count);
                        missing_since = None;
                    }
                    TopicMetadata::Missing => missing.push(&**topic),
                    TopicMetadata::Refused(error) => findings.problems.push(error),
                    TopicMetadata::Unsettled => missing_since = None,
                }
            }
            if !missing.is_empty() {
                let since = missing_since.get_or_insert_with(Instant::now);
                if since.elapsed() > CREATION_TIME {
                    findings.problems.extend(explain_missing(client, &missing));
                }
            }
            findings.verdict()?;
            if let Some(counts) = self.counts_of(topics) {
                return Ok(counts);
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Returns `None` unless all the topics are known.
    fn counts_of(&self, topics: &[Arc<str>]) -> Option<Vec<u32>> {
        let count_of = |topic| self.partition_counts.get(topic).copied();
        topics.iter().map(count_of).collect()
    }
}

fn fetch_metadata(client: &Client<Context>, name: &str) -> TopicMetadata {
    let Ok(metadata) = client.fetch_metadata(Some(name), REQUEST_TIMEOUT) else {
        return TopicMetadata::Unsettled;
    };
    let Some(topic) = metadata.topics().first() else {
        return TopicMetadata::Unsettled;
    };
    let partition_count = topic.partitions().len() as u32;
    match topic.error().map(Into::into) {
        None if partition_count > 0 => TopicMetadata::Ready { partition_count },
        Some(code) if codes::is_unknown_topic(code) => TopicMetadata::Missing,
        Some(code) if codes::is_refused_topic(code) => {
            TopicMetadata::Refused(codes::produce_error(code, name))
        }
        _ => TopicMetadata::Unsettled,
    }
}

/// Returns an error for each missing topic. A broker does not say why it fails to create one, so
/// this looks for the likely reason.
fn explain_missing(client: &Client<Context>, missing: &[&str]) -> Vec<Error> {
    let mut existing = HashMap::new();
    if let Ok(metadata) = client.fetch_metadata(None, REQUEST_TIMEOUT) {
        for topic in metadata.topics() {
            existing.insert(topic::collision_key(topic.name()), topic.name().to_owned());
        }
    }
    let mut errors = Vec::new();
    for name in missing {
        errors.push(match existing.get(&topic::collision_key(name)) {
            Some(other) if other != name => Error::fatal(format!(
                "topic {name} cannot exist, since Kafka treats it and {other} as one"
            ))
            .remedy("change topic_prefix, or add a `route` step that gives it another name"),
            _ => Error::fatal(format!("topic {name} does not exist"))
                .remedy("create it; Weir creates no topic"),
        });
    }
    errors
}
