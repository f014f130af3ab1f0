//! Reads a record's value as a change, and finds the table of a tombstone, which has no value.

use std::collections::HashMap;
use std::time::Duration;

use weir_formats::{Document, FormatError, ParsedChange, Unframer, read_change, read_row};
use weir_model::{Partition, Result};

use crate::consumer::{ConsumedRecord, ConsumerSettings, OffsetSpec, Polled, Reader};
use crate::settings::{RecordFormat, TopicSettings};

/// How many offsets from a tombstone a record is looked for that names its table.
const LOOK_BACK: i64 = 16;
const LOOK_AHEAD: i64 = 10_000;
const POLL_TIME: Duration = Duration::from_millis(100);

pub struct ValueReader {
    format: RecordFormat,
    unframer: Unframer,
    consumer: ConsumerSettings,
    /// For each partition, the table of its last record.
    last_tables: HashMap<Partition, String>,
}

impl ValueReader {
    pub fn new(settings: &TopicSettings) -> Self {
        Self {
            format: settings.format,
            unframer: Unframer::new(settings.registry.clone()),
            consumer: settings.consumer.clone(),
            last_tables: HashMap::new(),
        }
    }

    /// Returns a key or value as JSON, or `None` if it is null or in no known encoding.
    pub fn unframe<'a>(
        &mut self,
        bytes: Option<&'a [u8]>,
    ) -> Result<Option<Document<'a>>, FormatError> {
        match bytes {
            Some(bytes) => self.unframer.open(bytes),
            None => Ok(None),
        }
    }

    /// Returns the change in a value, or `None` if it holds none in the source's format.
    pub fn read<'a>(&self, json: &'a str) -> Result<Option<ParsedChange<'a>>, FormatError> {
        if !json.trim_start().starts_with('{') {
            return Ok(None);
        }
        if self.format != RecordFormat::Row
            && let Some(envelope) = read_change(json).map_err(FormatError::Value)?
        {
            return Ok(Some(envelope));
        }
        if self.format == RecordFormat::Envelope {
            return Ok(None);
        }
        Ok(read_row(json).ok())
    }

    /// Notes a record's table, for a tombstone that may follow it.
    pub fn remember_table(&mut self, partition: &Partition, table: &str) {
        if self
            .last_tables
            .get(partition)
            .is_none_or(|last| last != table)
        {
            self.last_tables.insert(partition.clone(), table.to_owned());
        }
    }

    /// Returns the table of the last record before a tombstone or, failing that, of the first one
    /// after it.
    ///
    /// A step that hides one table's key must find its tombstones too, also when one is the first
    /// record that this process reads. The records around it are then read for the purpose.
    pub fn table_of_tombstone(&mut self, tombstone: &ConsumedRecord<'_>) -> Result<String> {
        if let Some(table) = self.last_tables.get(&tombstone.topic_partition()) {
            return Ok(table.clone());
        }
        let topic = tombstone.topic();
        let mut nearby = self
            .consumer
            .clone()
            .of_partition(topic, tombstone.partition());
        nearby.start = OffsetSpec::Offset(tombstone.offset() - LOOK_BACK);
        nearby.end = Some(OffsetSpec::Offset(tombstone.offset() + LOOK_AHEAD));
        let mut reader = Reader::open(&nearby, None)?;

        let mut found = None;
        let mut has_reached_tombstone = false;
        while !has_reached_tombstone || found.is_none() {
            let polled = reader.poll(POLL_TIME, |record| {
                has_reached_tombstone = record.offset() >= tombstone.offset();
                self.table_of(record)
            })?;
            match polled {
                Polled::Record(table) => found = table?.or(found),
                Polled::Trouble(error) => return Err(error),
                Polled::Done => break,
                Polled::Idle | Polled::Offered(_) | Polled::Revoked => {}
            }
        }
        Ok(found.unwrap_or_else(|| topic.to_string()))
    }

    /// Returns the table that a record's value names, or else its topic. A tombstone has none.
    fn table_of(&mut self, record: &ConsumedRecord<'_>) -> Result<Option<String>> {
        if record.value().is_none() {
            return Ok(None);
        }
        let document = match self.unframe(record.value()) {
            Ok(document) => document,
            Err(FormatError::Value(_)) => None,
            Err(FormatError::Schema(error)) => return Err(error),
        };
        if let Some(document) = document
            && let Ok(Some(change)) = self.read(&document.json)
            && change.table.is_some()
        {
            return Ok(change.table);
        }
        Ok(Some(record.topic().to_string()))
    }
}
