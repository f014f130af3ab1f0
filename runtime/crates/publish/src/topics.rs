//! Looks at each topic before its first message. Otherwise a missing topic would fail that message
//! only after half a minute, and later ones could pass it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use weir_model::{Error, Findings, Result, topic};

use crate::refusal::refusal;

const REQUEST_TIME: Duration = Duration::from_secs(3);
/// A broker that is creating a topic says for a moment that it does not exist.
const CREATION_TIME: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: usize = 100_000;

/// The topics that are known to exist, with the number of partitions that each had at first.
#[derive(Default)]
pub struct Topics {
    known: HashMap<Arc<str>, u32>,
}

impl Topics {
    pub fn is_full(&self) -> bool {
        self.known.len() > MAX_REMEMBERED
    }

    /// Waits until all the topics exist, and counts their partitions. While no broker answers, it
    /// waits for as long as `go_on` allows.
    pub fn ensure<C: ClientContext>(
        &mut self,
        client: &Client<C>,
        topics: &[Arc<str>],
        go_on: impl Fn() -> Result<()>,
    ) -> Result<Vec<u32>> {
        let mut missing_since = None;
        let mut pause = Duration::from_millis(5);
        loop {
            let (mut findings, mut missing) = (Findings::default(), Vec::new());
            // All are asked for in each round, so that a broker can create them side by side.
            for topic in topics {
                if self.known.contains_key(topic) {
                    continue;
                }
                go_on()?;
                match partitions(client, topic) {
                    Err(Code::UnknownTopicOrPartition) => missing.push(&**topic),
                    Err(code @ (Code::TopicAuthorizationFailed | Code::InvalidTopic)) => {
                        findings.problems.push(refusal(code, topic));
                    }
                    // Only a broker that answers, and creates nothing meanwhile, shows that a topic is missing.
                    other => {
                        self.known
                            .extend(other.ok().map(|count| (topic.clone(), count)));
                        missing_since = None;
                    }
                }
            }
            if !missing.is_empty()
                && missing_since.get_or_insert_with(Instant::now).elapsed() > CREATION_TIME
            {
                findings.problems.extend(explain_missing(client, &missing));
            }
            findings.verdict()?;
            if let Some(counts) = topics
                .iter()
                .map(|topic| self.known.get(topic).copied())
                .collect()
            {
                return Ok(counts);
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(250));
        }
    }
}

/// How many partitions a topic has now.
fn partitions<C: ClientContext>(client: &Client<C>, topic: &str) -> Result<u32, Code> {
    let metadata = client
        .fetch_metadata(Some(topic), REQUEST_TIME)
        .map_err(|_| Code::BrokerTransportFailure)?;
    let topic = metadata.topics().first().ok_or(Code::LeaderNotAvailable)?;
    match (topic.error(), u32::try_from(topic.partitions().len())) {
        (Some(error), _) => Err(error.into()),
        (None, Ok(count @ 1..)) => Ok(count),
        (None, _) => Err(Code::LeaderNotAvailable),
    }
}

/// A broker does not say why it fails to create a topic, so the likely reason is looked for.
fn explain_missing<C: ClientContext>(client: &Client<C>, missing: &[&str]) -> Vec<Error> {
    let metadata = client.fetch_metadata(None, REQUEST_TIME);
    let names = metadata
        .iter()
        .flat_map(|metadata| metadata.topics())
        .map(|topic| topic.name());
    let existing: HashMap<_, _> = names
        .map(|name| (topic::collision_key(name), name))
        .collect();
    let explain = |name: &&str| match existing
        .get(&topic::collision_key(name))
        .filter(|other| *other != name)
    {
        Some(other) => Error::fatal(format!(
            "topic {name} cannot exist, since Kafka treats it and {other} as one"
        ))
        .remedy("change topic_prefix, or add a `route` step that gives it another name"),
        None => Error::fatal(format!("topic {name} does not exist"))
            .remedy("create it; Weir creates no topic"),
    };
    missing.iter().map(explain).collect()
}
