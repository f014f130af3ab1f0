//! The topics that Weir keeps its own state in, and a group's offsets. Its calls block.

use std::time::{Duration, Instant};

use rdkafka::admin::{
    AdminClient, AdminOptions, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset};
use weir_model::{Error, Result};

use crate::reader::list_of;
use crate::{Connection, ConsumerSettings, Health, Offsets, Place, Polled, Reader, unusable};

const REQUEST_TIME: Duration = Duration::from_secs(10);
/// Past the time after which brokers abort an open transaction.
const READING_TIME: Duration = Duration::from_secs(120);
/// Small segments, since only closed ones are compacted, and the topic is read whole at each start.
const COMPACTED: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.bytes", "8388608"),
    ("segment.ms", "3600000"),
    ("min.cleanable.dirty.ratio", "0.1"),
];

pub struct Admin {
    connection: Connection,
    client: AdminClient<Health>,
}

fn failed(what: &str, error: &KafkaError) -> Error {
    refused(what, error.rdkafka_error_code().unwrap_or(Code::Unknown))
}

fn refused(what: &str, code: Code) -> Error {
    use Code::{
        ClusterAuthorizationFailed, GroupAuthorizationFailed, PolicyViolation,
        TopicAuthorizationFailed,
    };
    match code {
        TopicAuthorizationFailed
        | ClusterAuthorizationFailed
        | GroupAuthorizationFailed
        | PolicyViolation
        | Code::InvalidTopic => Error::fatal(format!("cannot {what}: {code}"))
            .remedy("grant this user that right, or have an administrator do it"),
        _ => Error::environment(format!("cannot {what}: {code}")),
    }
}

impl Admin {
    pub fn new(connection: &Connection) -> Result<Self> {
        let mut config = connection.client_config();
        let client = config
            .set("allow.auto.create.topics", "false")
            .create_with_context(Health::default());
        Ok(Self {
            connection: connection.clone(),
            client: client.map_err(unusable)?,
        })
    }

    /// The number of a topic's partitions, which is 0 if it does not exist, and of brokers.
    fn look(&self, topic: &str) -> Result<(usize, usize)> {
        let what = format!("look at topic {topic}");
        let metadata = self
            .client
            .inner()
            .fetch_metadata(Some(topic), REQUEST_TIME)
            .map_err(|error| failed(&what, &error))?;
        let found = metadata.topics().first();
        match found.and_then(|found| found.error()).map(Code::from) {
            None | Some(Code::UnknownTopicOrPartition) => Ok((
                found.map_or(0, |found| found.partitions().len()),
                metadata.brokers().len(),
            )),
            Some(code) => Err(refused(&what, code)),
        }
    }

    pub fn partitions(&self, topic: &str) -> Result<usize> {
        self.look(topic).map(|(partitions, _)| partitions)
    }

    /// Makes a compacted topic with up to three replicas, unless it exists. Returns the number of its partitions.
    pub fn ensure_compacted(&self, topic: &str, partitions: i32) -> Result<usize> {
        let (what, options) = (
            format!("create topic {topic}"),
            AdminOptions::new().request_timeout(Some(REQUEST_TIME)),
        );
        let (found, brokers) = self.look(topic)?;
        if found > 0 {
            return self.check_compacted(topic, &options).map(|()| found);
        }
        let new = NewTopic::new(
            topic,
            partitions,
            TopicReplication::Fixed(brokers.clamp(1, 3) as i32),
        );
        let new = COMPACTED
            .into_iter()
            .fold(new, |new, (name, value)| new.set(name, value));
        let answer = futures_executor::block_on(self.client.create_topics([&new], &options));
        match answer.map_err(|error| failed(&what, &error))?.pop() {
            Some(Err((_, code))) if code != Code::TopicAlreadyExists => Err(refused(&what, code)),
            _ => self.wait_for(topic, 1),
        }
    }

    /// Retention would delete what is kept there. A user who may not ask is taken at their word.
    fn check_compacted(&self, topic: &str, options: &AdminOptions) -> Result<()> {
        let answer = futures_executor::block_on(
            self.client
                .describe_configs([&ResourceSpecifier::Topic(topic)], options),
        );
        let described = answer.into_iter().flatten().flatten().next();
        match described.and_then(|described| described.get("cleanup.policy")?.value.clone()) {
            Some(policy) if policy != "compact" => Err(Error::fatal(format!(
                "topic {topic} has cleanup.policy={policy}, so Kafka would delete Weir's state"
            ))
            .remedy("set it to compact")),
            _ => Ok(()),
        }
    }

    fn wait_for(&self, topic: &str, least: usize) -> Result<usize> {
        let began = Instant::now();
        loop {
            match self.partitions(topic) {
                Ok(found) if found >= least => return Ok(found),
                _ if began.elapsed() > REQUEST_TIME => {
                    return Err(Error::environment(format!("topic {topic} is not ready")));
                }
                _ => std::thread::sleep(Duration::from_millis(30)),
            }
        }
    }

    pub fn grow(&self, topic: &str, least: usize) -> Result<()> {
        if self.partitions(topic)? >= least {
            return Ok(());
        }
        let (what, options) = (
            format!("add partitions to topic {topic}"),
            AdminOptions::new().request_timeout(Some(REQUEST_TIME)),
        );
        let answer = futures_executor::block_on(
            self.client
                .create_partitions([&NewPartitions::new(topic, least)], &options),
        );
        match answer.map_err(|error| failed(&what, &error))?.pop() {
            // Another worker has been first.
            Some(Err((_, code))) if code != Code::InvalidPartitions => Err(refused(&what, code)),
            _ => self.wait_for(topic, least).map(drop),
        }
    }

    /// The offset after a partition's last record, whether or not that one is committed.
    pub fn end(&self, topic: &str, partition: i32) -> Result<i64> {
        let marks = self
            .client
            .inner()
            .fetch_watermarks(topic, partition, REQUEST_TIME);
        marks
            .map(|(_, end)| end)
            .map_err(|error| failed(&format!("find the end of topic {topic}"), &error))
    }

    /// Hands over each committed record up to the true end, which an open transaction may hold back for a while.
    /// Returns that end.
    pub fn replay(
        &self,
        topic: &str,
        partition: i32,
        mut each: impl FnMut(&[u8], Option<&[u8]>) -> Result<()>,
    ) -> Result<i64> {
        let (mut settings, began) = (
            ConsumerSettings::new(self.connection.clone()),
            Instant::now(),
        );
        (settings.selection.topics, settings.partition) = (vec![topic.into()], Some(partition));
        let mut uncommitted = settings.clone();
        uncommitted.pass_through(
            "isolation.level",
            weir_model::Secret::new("read_uncommitted"),
        )?;
        uncommitted.end = Some(Place::Latest);
        let end = Reader::open(&uncommitted, None)
            .map_err(still_new)?
            .ends()
            .next()
            .unwrap_or(0);
        settings.end = Some(Place::Exactly(end));
        let mut reader = Reader::open(&settings, None).map_err(still_new)?;
        while began.elapsed() < READING_TIME {
            match reader.poll(Duration::from_millis(20), |_, record| {
                each(record.key().unwrap_or_default(), record.payload())
            })? {
                Polled::Record(result) => result?,
                Polled::Done => return Ok(end),
                Polled::Trouble(error) => return Err(error),
                _ => {}
            }
        }
        Err(Error::environment(format!(
            "topic {topic} cannot be read to its end, perhaps for an open transaction"
        )))
    }

    fn member_of(&self, group: &str) -> Result<BaseConsumer> {
        ConsumerSettings::new(self.connection.clone())
            .client_config()
            .set("group.id", group)
            .create()
            .map_err(unusable)
    }

    pub fn offsets(&self, group: &str, settings: &ConsumerSettings) -> Result<Offsets> {
        let reader = Reader::open(
            &ConsumerSettings {
                end: Some(Place::Earliest),
                ..settings.clone()
            },
            None,
        )?;
        let list = list_of(reader.partitions().map(|key| (key, Offset::Invalid)))?;
        let found = self.member_of(group)?.committed_offsets(list, REQUEST_TIME);
        reader.read_list(
            &found
                .map_err(|error| failed(&format!("read the offsets of group {group}"), &error))?,
        )
    }

    /// The group must have no members.
    pub fn set_offsets(&self, group: &str, offsets: &Offsets) -> Result<()> {
        let list = list_of(
            offsets
                .iter()
                .map(|(key, offset)| (key, Offset::Offset(*offset))),
        )?;
        self.member_of(group)?
            .commit(&list, CommitMode::Sync)
            .map_err(|error| failed(&format!("set the offsets of group {group}"), &error))
    }

    pub fn delete_group(&self, group: &str) -> Result<()> {
        let (what, options) = (
            format!("delete group {group}"),
            AdminOptions::new().request_timeout(Some(REQUEST_TIME)),
        );
        match futures_executor::block_on(self.client.delete_groups(&[group], &options))
            .map_err(|error| failed(&what, &error))?
            .pop()
        {
            Some(Err((_, code))) if code != Code::GroupIdNotFound => Err(refused(&what, code)),
            _ => Ok(()),
        }
    }
}

/// Another broker may not have heard yet of a topic that was just made.
fn still_new(error: Error) -> Error {
    if error.cause.contains("does not exist") {
        Error::environment(error.cause)
    } else {
        error
    }
}
