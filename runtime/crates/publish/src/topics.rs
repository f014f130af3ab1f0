//! Looks at each topic before its first message. Otherwise a missing topic would fail that message
//! only after half a minute, and later ones could pass it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use weir_model::{Error, Result};

const REQUEST_TIME: Duration = Duration::from_secs(2);
/// A broker that is creating a topic says for a moment that it does not exist.
const CREATION_TIME: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: usize = 100_000;

#[derive(Default)]
pub struct Topics {
    known: HashSet<Arc<str>>,
}

impl Topics {
    /// Waits until all the topics exist. While no broker answers, it waits for as long as `go_on` allows.
    pub fn ensure<C: ClientContext>(
        &mut self,
        client: &Client<C>,
        topics: &[Arc<str>],
        go_on: impl Fn() -> Result<()>,
    ) -> Result<()> {
        if self.known.len() > MAX_REMEMBERED {
            self.known.clear();
        }
        let mut missing_since = None;
        let mut pause = Duration::from_millis(5);
        loop {
            let mut waiting = false;
            // All are asked for in each round, so that a broker can create them side by side.
            for topic in topics {
                if self.known.contains(topic) {
                    continue;
                }
                go_on()?;
                match partitions(client, topic) {
                    Ok(_) => _ = self.known.insert(topic.clone()),
                    Err(Code::UnknownTopicOrPartition) => {
                        if missing_since.get_or_insert_with(Instant::now).elapsed() > CREATION_TIME {
                            return Err(refusal(Code::UnknownTopicOrPartition, topic));
                        }
                    }
                    Err(code @ (Code::TopicAuthorizationFailed | Code::InvalidTopic)) => {
                        return Err(refusal(code, topic));
                    }
                    Err(_) => missing_since = None,
                }
                match self.known.contains(topic) {
                    true => missing_since = None,
                    false => waiting = true,
                }
            }
            if !waiting {
                return Ok(());
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(250));
        }
    }
}

/// How many partitions a topic has now.
pub fn partitions<C: ClientContext>(client: &Client<C>, topic: &str) -> Result<usize, Code> {
    let metadata = client.fetch_metadata(Some(topic), REQUEST_TIME).map_err(|_| Code::BrokerTransportFailure)?;
    let topic = metadata.topics().first().ok_or(Code::LeaderNotAvailable)?;
    match (topic.error(), topic.partitions().len()) {
        (Some(error), _) => Err(error.into()),
        (None, 0) => Err(Code::LeaderNotAvailable),
        (None, count) => Ok(count),
    }
}

/// What a broker's refusal means. One that is not known to last is retried from the checkpoint.
pub fn refusal(code: Code, topic: &str) -> Error {
    let (what, remedy) = match code {
        Code::UnknownTopicOrPartition | Code::UnknownTopic => ("does not exist", "create it; Weir creates no topic"),
        Code::TopicAuthorizationFailed => {
            ("is forbidden", "grant this user Write and Describe on it, and create it if it does not exist")
        }
        Code::ClusterAuthorizationFailed => (
            "cannot be written by an idempotent producer",
            "grant this user Write on the topic, and on brokers before 2.8 IdempotentWrite on the cluster",
        ),
        Code::InvalidTopic => (
            "is refused by the broker",
            "use another name: it is internal, or differs from an existing topic only in `.` and `_`",
        ),
        Code::UnknownPartition => ("lacks the partition that a step chose", "add partitions, or change the step"),
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => (
            "refused a batch as too large",
            "raise its max.message.bytes to 1048588, or lower both max_message_bytes and client.\"batch.size\" in [kafka]",
        ),
        Code::InvalidRecord => {
            ("refused a record as invalid", "a compacted topic needs a key on each record; see the broker's log")
        }
        Code::InvalidTimestamp => ("refused a record's time", "check the clocks of this machine and the broker"),
        Code::UnsupportedForMessageFormat
        | Code::UnsupportedCompressionType
        | Code::InvalidRequiredAcks
        | Code::PolicyViolation => {
            return Error::fatal(format!("topic {topic} refused a batch: {code}")).remedy("see the broker's log");
        }
        _ => return Error::environment(format!("Kafka did not take a record for topic {topic}: {code}")),
    };
    Error::fatal(format!("topic {topic} {what}")).remedy(remedy)
}
