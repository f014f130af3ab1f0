//! Records of Weir's own state, and the transactions that they can close.

use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer;
use weir_kafka::{Offsets, ProducerSettings, list_of};
use weir_model::{Class, Encoded, Error, Operation, RecordSpans, Records, Result, Table};

use super::KafkaTarget;
use crate::{MAX_MESSAGE_BYTES, Receipt, Reports, Target};

const PATIENCE: Duration = Duration::from_secs(15);

/// An entry of a compacted topic.
pub struct Entry<'a> {
    pub topic: &'a str,
    pub partition: u32,
    pub key: &'a str,
    pub value: Option<Vec<u8>>,
}

impl KafkaTarget {
    /// Fences whoever had this id, settles their open transaction, and begins one.
    pub fn transactional(settings: &ProducerSettings, id: &str) -> Result<Self> {
        let target = Self::new(&settings.transactional(id))?;
        let producer = &target.producers[0];
        producer
            .init_transactions(PATIENCE)
            .and_then(|()| producer.begin_transaction())
            .map_err(|error| target.explain(&error))?;
        Ok(target)
    }

    /// Sends entries, and waits until they are acknowledged.
    pub fn put<'a>(&self, entries: impl IntoIterator<Item = Entry<'a>>) -> Result<()> {
        let mut records = Records {
            tables: vec![Table::default().into()],
            ..Records::default()
        };
        for Entry {
            topic,
            partition,
            key,
            value,
        } in entries
        {
            if value
                .as_ref()
                .is_some_and(|value| value.len() + key.len() > MAX_MESSAGE_BYTES)
            {
                return Err(Error::fatal(format!(
                    "the entry {key} is too large for topic {topic}"
                ))
                .remedy("split the pipeline"));
            }
            records.spans.push(RecordSpans {
                ordinal: 0,
                topic: records.topics.len(),
                table: 0,
                operation: Operation::Insert,
                partition: Some(partition),
                key: Encoded::Bytes(key.into()),
                value: value.map_or(Encoded::Null, Encoded::Bytes),
                content_type: None,
                headers: Vec::new(),
            });
            records.topics.push(topic.into());
        }
        let (signed, outcome) = sync_channel(1);
        let refused = signed.clone();
        let reports = Reports {
            acknowledged: Box::new(move |_| _ = signed.try_send(Ok(()))),
            failed: Box::new(move |error| _ = refused.try_send(Err(error))),
        };
        self.send(
            &records,
            Receipt {
                batch: 0,
                reports: Arc::new(reports),
            },
        )?;
        outcome.recv_timeout(PATIENCE).unwrap_or_else(|_| {
            Err(Error::environment(
                "Kafka has not acknowledged Weir's state",
            ))
        })
    }

    /// Commits all that was sent, with this entry and a group's offsets, and begins the next transaction. After an error
    /// only a new producer can tell whether it was committed.
    pub fn commit(
        &self,
        entry: Entry<'_>,
        offsets: Option<(&Offsets, &ConsumerGroupMetadata)>,
    ) -> Result<()> {
        let producer = &self.producers[0];
        self.put([entry])?;
        if let Some((offsets, member)) = offsets {
            let list = list_of(
                offsets
                    .iter()
                    .map(|(key, offset)| (key, Offset::Offset(*offset))),
            )?;
            producer
                .send_offsets_to_transaction(&list, member, PATIENCE)
                .map_err(|error| self.explain(&error))?;
        }
        // With a report still being served, the library would sleep for a tenth of a second.
        let began = Instant::now();
        while producer.in_flight_count() > 0 && began.elapsed() < Duration::from_millis(20) {
            std::thread::sleep(Duration::from_micros(100));
        }
        producer
            .commit_transaction(PATIENCE)
            .and_then(|()| producer.begin_transaction())
            .map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &KafkaError) -> Error {
        let cause = format!("a Kafka transaction has failed: {error}");
        match error.rdkafka_error_code() {
            Some(
                Code::TransactionalIdAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::TopicAuthorizationFailed,
            ) => Error::fatal(cause).remedy(
                "grant this user Write and Describe on the transactional id and its topics",
            ),
            Some(Code::InvalidTransactionTimeout | Code::UnsupportedFeature) => Error::fatal(cause),
            _ => self
                .trouble()
                .filter(|trouble| trouble.class == Class::Fatal)
                .unwrap_or_else(|| Error::environment(cause)),
        }
    }
}
