//! Turns a topic's record into an event.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};
use weir_formats::{Change, Columns, Document, Misfit, Unframer, read_change, read_row};
use weir_kafka::{ConsumerSettings, Place, Polled, Reader, Selection};
use weir_model::{Batch, Header, Operation, Origin, Parts, Payload, Result, Table, json, time};

use super::{RecordFormat, TopicSettings};
use crate::SourceSettings;
use crate::schemaless::{Context, Decoder};

const TABLE_HEADER: &str = "cdc-table";
/// Members of a key that name its table, and are no columns.
const TABLE_MEMBERS: [&str; 3] = [
    "__table",
    "__dbz__physicalTableIdentifier",
    "__dbz__sourceIdentifier",
];
/// How far from a tombstone a record is looked for that names its table.
const LOOK_BACK: i64 = 16;
const LOOK_AHEAD: i64 = 10_000;

pub fn place_of(message: &BorrowedMessage<'_>) -> (i32, i64) {
    (message.partition(), message.offset())
}

pub struct Records {
    settings: SourceSettings,
    topics: TopicSettings,
    decoder: Decoder,
    unframer: Unframer,
    /// For each topic, a table with no columns.
    bare: HashMap<Arc<str>, Arc<Table>>,
    /// For each partition, the table of its last record, which a tombstone does not name itself.
    last_tables: HashMap<(Arc<str>, i32), String>,
}

impl Records {
    pub fn new(settings: &SourceSettings, topics: &TopicSettings) -> Self {
        Self {
            decoder: Decoder::new(settings.clone()),
            unframer: Unframer::new(topics.registry.clone()),
            bare: HashMap::new(),
            last_tables: HashMap::new(),
            settings: settings.clone(),
            topics: topics.clone(),
        }
    }

    pub fn decode(
        &mut self,
        topic: &Arc<str>,
        message: &BorrowedMessage<'_>,
        batch: &mut Batch,
    ) -> Result<()> {
        let origin = Origin::Topic {
            topic: topic.clone(),
            partition: message.partition(),
            offset: message.offset(),
        };
        let timestamp = message
            .timestamp()
            .to_millis()
            .map_or_else(time::now, |millis| millis.saturating_mul(1000));
        // Weir writes its own anew, and Debezium's can hold a key that a step is about to hide.
        let is_kept = |name: &str| {
            self.topics.verbatim
                || !(["cdc-table", "cdc-operation", "content-type"].contains(&name)
                    || name.starts_with("__debezium."))
        };
        let headers = headers_of(message).filter(|(name, _)| is_kept(name));
        let headers = headers.map(|(name, value)| Header {
            name: name.into(),
            value: value.map(Into::into),
        });
        let mut parts = Parts {
            headers: headers.collect(),
            ..Parts::default()
        };
        if self.topics.format != RecordFormat::Bytes {
            match self.decode_row(topic, message, &origin, timestamp, batch) {
                Ok(Some(None)) => return Ok(()),
                Ok(Some(Some(own))) => {
                    batch.set_parts(Parts {
                        headers: parts.headers,
                        ..own
                    });
                    return Ok(());
                }
                Ok(None)
                    if self.topics.format == RecordFormat::Auto || message.payload().is_none() => {}
                Ok(None) => parts.fault = Some("its value is not in the source's `format`".into()),
                Err(Misfit::Value(cause)) => parts.fault = Some(cause),
                Err(Misfit::Schema(error)) => return Err(error.within(origin)),
            }
        }
        if self.settings.admission.is_listed() && message.payload().is_some() {
            parts.fault.get_or_insert_with(|| {
                "its value is no row, so [source.columns] cannot be held to".into()
            });
        }
        (parts.key, parts.body) = (Some(raw(message.key())), Some(raw(message.payload())));
        let table = self.bare.entry(topic.clone()).or_insert_with(|| {
            Table {
                name: topic.to_string(),
                topic: Some(topic.clone()),
                ..Table::default()
            }
            .into()
        });
        let operation = if message.payload().is_some() {
            Operation::Insert
        } else {
            Operation::Delete
        };
        batch
            .push::<weir_model::Error>(table, operation, timestamp, origin, |_| Ok((None, None)))?;
        batch.set_parts(parts);
        Ok(())
    }

    /// `None` if the record has no row. Otherwise the parts of its event, unless its table stays out.
    fn decode_row(
        &mut self,
        topic: &Arc<str>,
        message: &BorrowedMessage<'_>,
        origin: &Origin,
        timestamp: i64,
        batch: &mut Batch,
    ) -> Result<Option<Option<Parts>>, Misfit> {
        let mut open = |bytes: Option<_>| {
            bytes
                .map(|bytes| self.unframer.open(bytes))
                .transpose()
                .map(Option::flatten)
        };
        let (key, value) = (open(message.key())?, open(message.payload())?);
        let is_tombstone =
            message.payload().is_none() || value.as_ref().is_some_and(|value| value.json == "null");
        let mut members = key
            .as_ref()
            .and_then(|key| read_row(&key.json).ok()?.data)
            .unwrap_or_default();
        let keyed_table = members
            .iter()
            .find(|(name, _)| name == "__table")
            .map(|(_, table)| json::unquoted(table));
        let headed_table = headers_of(message)
            .find(|(name, _)| *name == TABLE_HEADER)
            .and_then(|(_, name)| name);
        let named = headed_table
            .map(String::from_utf8_lossy)
            .or(keyed_table)
            .map(Cow::into_owned);
        members.retain(|(name, _)| !TABLE_MEMBERS.contains(&&**name));
        let lone = lone_key(message.key(), key.as_ref());

        let mut change = match &value {
            _ if is_tombstone => {
                let old = self.key_columns(members.clone(), lone.as_deref());
                Change {
                    operation: Operation::Delete,
                    table: None,
                    timestamp: None,
                    key: None,
                    data: None,
                    old: Some(old),
                }
            }
            Some(value) => match self.read(&value.json)? {
                Some(change) => change,
                None => return Ok(None),
            },
            None => return Ok(None),
        };
        let partition = (topic.clone(), message.partition());
        let table = match change.table.take().or(named) {
            Some(table) => table,
            None if !is_tombstone => topic.to_string(),
            None if self.last_tables.contains_key(&partition) => {
                self.last_tables[&partition].clone()
            }
            None => self.look_around(topic, message)?,
        };
        if self.last_tables.get(&partition) != Some(&table) {
            self.last_tables.insert(partition, table.clone());
        }
        change.key = Some(members).filter(|_| self.settings.key.is_empty());
        let has_key =
            !self.settings.key.is_empty() || change.key.as_ref().is_some_and(|key| !key.is_empty());
        if is_tombstone && has_key && change.old.as_ref().is_none_or(Vec::is_empty) {
            return Err("the tombstone's key does not hold the key columns".into());
        }
        let columns = if is_tombstone {
            key.as_ref()
        } else {
            value.as_ref()
        }
        .and_then(|document| document.columns.as_ref());
        let context = Context {
            table: &table,
            topic: Some(topic),
            columns,
            complete: !is_tombstone,
            origin,
        };
        change.timestamp.get_or_insert(timestamp);
        // An Avro key's id means nothing where the output goes.
        let is_framed = message.key().is_some_and(|key| key.first() == Some(&0));
        let unframed = key
            .as_ref()
            .filter(|_| is_framed)
            .map(|key| Payload::Json(key.json.to_string()));
        let key = (!has_key).then(|| unframed.unwrap_or_else(|| raw(message.key())));
        let parts = Parts {
            key,
            body: is_tombstone.then_some(Payload::Null),
            ..Parts::default()
        };
        Ok(Some(
            self.decoder.push(change, &context, batch)?.then_some(parts),
        ))
    }

    fn read<'a>(&self, text: &'a str) -> Result<Option<Change<'a>>, Misfit> {
        if !text.trim_start().starts_with('{') {
            return Ok(None);
        }
        let envelope = if self.topics.format == RecordFormat::Row {
            None
        } else {
            read_change(text).map_err(Misfit::Value)?
        };
        Ok(envelope.or_else(|| {
            read_row(text)
                .ok()
                .filter(|_| self.topics.format != RecordFormat::Envelope)
        }))
    }

    /// What a tombstone's key says about its row.
    fn key_columns<'a>(&self, members: Columns<'a>, lone: Option<&'a str>) -> Columns<'a> {
        match (&self.settings.key[..], lone) {
            ([name], Some(value)) if members.is_empty() => vec![(name.clone().into(), value)],
            _ => members,
        }
    }

    /// The table of the last record before a tombstone or, failing that, of the first one after it. A step that hides
    /// one table's key must find its tombstones too, also when one is the first record that this process reads.
    fn look_around(&mut self, topic: &Arc<str>, tombstone: &BorrowedMessage<'_>) -> Result<String> {
        let mut nearby: ConsumerSettings = self.topics.consumer.clone();
        nearby.selection = Selection {
            topics: vec![topic.to_string()],
            pattern: None,
        };
        (nearby.partition, nearby.start) = (
            Some(tombstone.partition()),
            Place::Offset(tombstone.offset() - LOOK_BACK),
        );
        nearby.end = Some(Place::Offset(tombstone.offset() + LOOK_AHEAD));
        let (mut reader, mut found, mut is_past) = (Reader::open(&nearby, None)?, None, false);
        while !(is_past && found.is_some()) {
            let polled = reader.poll(Duration::from_millis(100), |_, message| {
                is_past = message.offset() >= tombstone.offset();
                let Some(value) = message.payload() else {
                    return Ok(());
                };
                let document = match self.unframer.open(value) {
                    Err(Misfit::Schema(error)) => return Err(error),
                    opened => opened.ok().flatten(),
                };
                let table = document.and_then(|document| self.read(&document.json).ok()??.table);
                found = Some(table.unwrap_or_else(|| topic.to_string()));
                Ok(())
            });
            match polled? {
                Polled::Record(read) => read?,
                Polled::Trouble(error) => return Err(error),
                Polled::Done => break,
                _ => {}
            }
        }
        Ok(found.unwrap_or_else(|| topic.to_string()))
    }
}

fn headers_of<'a>(
    message: &'a BorrowedMessage<'_>,
) -> impl Iterator<Item = (&'a str, Option<&'a [u8]>)> {
    message
        .headers()
        .into_iter()
        .flat_map(Headers::iter)
        .map(|header| (header.key, header.value))
}

fn raw(bytes: Option<&[u8]>) -> Payload {
    bytes.map_or(Payload::Null, |bytes| Payload::Bytes(bytes.into()))
}

/// A key that is one value, as JSON.
fn lone_key(bytes: Option<&[u8]>, document: Option<&Document<'_>>) -> Option<String> {
    match document {
        Some(document) => Some(document.json.to_string()).filter(|json| !json.starts_with('{')),
        None => str::from_utf8(bytes?).ok().map(json::quoted),
    }
}
