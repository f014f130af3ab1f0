//! Reading a topic as an independent consumer.

use std::collections::HashSet;
use std::fmt;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use super::REQUEST_TIMEOUT;
use crate::{WAIT_LIMIT, wait_for};

/// A message as the broker holds it.
#[derive(Clone, PartialEq, Eq)]
pub struct Record {
    pub partition: i32,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    pub fn key_text(&self) -> &str {
        text(self.key.as_deref().expect("the record has a key"))
    }

    pub fn value_text(&self) -> &str {
        text(self.value.as_deref().expect("the record has a value"))
    }

    pub fn key_json(&self) -> Value {
        serde_json::from_str(self.key_text()).expect("the key is JSON")
    }

    pub fn value_json(&self) -> Value {
        serde_json::from_str(self.value_text()).expect("the value is JSON")
    }

    /// Returns the text of the last header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().rfind(|(found, _)| found == name)?;
        value.as_deref().map(text)
    }

    fn copy(message: &BorrowedMessage<'_>) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            partition: message.partition(),
            offset: message.offset(),
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: headers
                .map(|header| (header.key.to_owned(), header.value.map(Vec::from)))
                .collect(),
        }
    }
}

/// Writes one line, with bytes as text.
impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |bytes: &Option<Vec<u8>>| {
            String::from_utf8_lossy(bytes.as_deref().unwrap_or(b"(null)")).into_owned()
        };
        write!(
            f,
            "{}@{} {} => {}",
            self.partition,
            self.offset,
            show(&self.key),
            show(&self.value)
        )?;
        for (name, value) in &self.headers {
            write!(f, " {name}={}", show(value))?;
        }
        Ok(())
    }
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).expect("the bytes are UTF-8")
}

/// Reads every partition of one topic from its start. It rides out the loss of a broker.
pub struct TopicReader {
    consumer: BaseConsumer,
    topic: String,
    /// Empty until the topic exists.
    partitions: Vec<i32>,
}

impl TopicReader {
    pub(super) fn new(mut config: ClientConfig, topic: &str) -> Self {
        // The client wants a group's name even though partitions are assigned by hand.
        config
            .set("group.id", "weir-tests")
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true");
        config
            .set("fetch.wait.max.ms", "20")
            .set("fetch.queue.backoff.ms", "10")
            .set("fetch.error.backoff.ms", "50");
        Self {
            consumer: config.create().expect("create a consumer"),
            topic: topic.to_owned(),
            partitions: Vec::new(),
        }
    }

    /// Returns the records that have arrived since the last call, without waiting for more.
    pub fn poll(&mut self) -> Vec<Record> {
        self.assign_if_unassigned();
        // Errors here are ends of partitions and lost connections, which the client mends by
        // itself.
        let arrived = std::iter::from_fn(|| self.consumer.poll(Duration::from_millis(1)));
        arrived
            .filter_map(Result::ok)
            .map(|message| Record::copy(&message))
            .collect()
    }

    /// Waits for the next record, and returns it the moment that it arrives.
    pub fn receive(&mut self) -> Record {
        let began = Instant::now();
        while began.elapsed() < WAIT_LIMIT {
            self.assign_if_unassigned();
            if let Some(Ok(message)) = self.consumer.poll(Duration::from_millis(100)) {
                return Record::copy(&message);
            }
        }
        panic!("gave up waiting for a record of topic {}", self.topic)
    }

    /// Hands over the whole topic, from its start, one record at a time.
    pub fn read_to_end(self, mut visit: impl FnMut(Record)) {
        self.read_to_end_with_times(|record, _| visit(record));
    }

    /// The same, with each record's timestamp.
    pub fn read_to_end_with_times(mut self, mut visit: impl FnMut(Record, SystemTime)) {
        self.partitions = wait_for("a topic's metadata", || self.list_partitions());
        self.assign();
        let mut open: HashSet<_> = self.partitions.iter().copied().collect();
        let mut last_record = Instant::now();
        let mut last_error = None;
        while !open.is_empty() {
            assert!(
                last_record.elapsed() < WAIT_LIMIT,
                "gave up reading topic {}: {last_error:?}",
                self.topic
            );
            match self.consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => {
                    let millis = message.timestamp().to_millis().unwrap_or_default();
                    let time = UNIX_EPOCH + Duration::from_millis(millis.unsigned_abs());
                    visit(Record::copy(&message), time);
                    last_record = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => {
                    open.remove(&partition);
                }
                Some(Err(error)) => last_error = Some(error),
                None => {}
            }
        }
    }

    /// Returns the sum of the partitions' end offsets, which the brokers give without sending a
    /// record; `None` if they do not answer.
    pub fn end_offsets(&self) -> Option<i64> {
        let mut ends = TopicPartitionList::new();
        for partition in self.list_partitions()? {
            ends.add_partition_offset(&self.topic, partition, Offset::End)
                .expect("a valid offset");
        }
        if ends.count() > 0 {
            ends = self
                .consumer
                .offsets_for_times(ends, REQUEST_TIMEOUT)
                .ok()?;
        }
        let mut sum = 0;
        for end in ends.elements() {
            end.error().ok()?;
            match end.offset() {
                Offset::Offset(offset) if offset >= 0 => sum += offset,
                _ => return None,
            }
        }
        Some(sum)
    }

    fn assign_if_unassigned(&mut self) {
        if self.partitions.is_empty()
            && let Some(partitions) = self.list_partitions()
        {
            self.partitions = partitions;
            self.assign();
        }
    }

    /// Returns the topic's partitions, none if it does not exist, and `None` if the cluster cannot
    /// tell yet.
    fn list_partitions(&self) -> Option<Vec<i32>> {
        let metadata = self
            .consumer
            .fetch_metadata(Some(&self.topic), REQUEST_TIMEOUT)
            .ok()?;
        let topic = metadata.topics().first()?;
        match topic.error() {
            None | Some(RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) => {
                let partitions = topic.partitions().iter();
                Some(partitions.map(|partition| partition.id()).collect())
            }
            Some(_) => None,
        }
    }

    fn assign(&self) {
        if self.partitions.is_empty() {
            return;
        }
        let mut list = TopicPartitionList::new();
        for &partition in &self.partitions {
            list.add_partition_offset(&self.topic, partition, Offset::Beginning)
                .expect("a valid offset");
        }
        self.consumer.assign(&list).expect("assign partitions");
    }
}
