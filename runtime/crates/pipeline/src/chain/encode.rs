//! Makes records of transformed events, past the tripwire and within the size limit.

use std::collections::HashMap;
use std::sync::Arc;

use weir_model::{
    Changes, Encoded, Error, Event, Field, Header, Operation, Payload, RecordSpans, Records, Rows, Shape, Span, json,
};

use super::blueprint::Blueprint;
use super::failure::{Failure, Kind};
use super::table::TableChain;
use crate::config::OnOversize;

const OMITTED_HEADER: &str = "cdc-omitted-columns";
const MAX_CLAIMED: usize = 1000;

/// The bytes of an event's key, unless it lacks a key column.
pub fn key_of(shape: &Shape, rows: &Rows, event: &Event) -> Option<Vec<u8>> {
    let mut text = String::new();
    match write_key(&mut text, shape, rows, event).ok()? {
        Encoded::Bytes(bytes) => Some(bytes),
        Encoded::Json(_) | Encoded::Null => Some(text.into_bytes()),
    }
}

#[inline]
fn write_key<'a>(out: &mut String, shape: &'a Shape, rows: &Rows, event: &Event) -> Result<Encoded, &'a Field> {
    if let Some(own) = event.parts.as_ref().and_then(|parts| parts.key.as_ref()) {
        return Ok(write_payload(out, own));
    }
    match event.operation {
        Operation::Truncate => Ok(write_payload(out, &Payload::Json(table_key(&shape.table.name)))),
        _ => {
            let start = out.len();
            shape.write_key(out, rows, event).map(|()| Encoded::Json(start..out.len()))
        }
    }
}

/// The key of a message that is about no row in particular.
pub fn table_key(table: &str) -> String {
    format!("{{\"__table\":{}}}", json::quoted(table))
}

pub fn write_payload(out: &mut String, payload: &Payload) -> Encoded {
    match payload {
        Payload::Json(text) => {
            out.push_str(text);
            Encoded::Json(out.len() - text.len()..out.len())
        }
        Payload::Bytes(bytes) => Encoded::Bytes(bytes.clone()),
        Payload::Null => Encoded::Null,
    }
}

/// Adds a record for each event, or else a failure. `records.tables` ends with the events' table.
pub fn encode(
    blueprint: &Blueprint,
    chain: &mut TableChain,
    changes: &mut Changes,
    records: &mut Records,
    failures: &mut Vec<Failure>,
) {
    let mut encoder = Encoder { blueprint, chain, records, topics: HashMap::new(), usual_topic: None };
    for event in &mut changes.events {
        let (start, count) = (encoder.records.text.len(), encoder.records.spans.len());
        if let Err((kind, cause)) = encoder.encode(&mut changes.rows, event) {
            encoder.records.text.truncate(start);
            encoder.records.spans.truncate(count);
            failures.push(Failure::new(event.clone(), kind, cause));
        }
    }
}

struct Encoder<'a> {
    blueprint: &'a Blueprint,
    chain: &'a mut TableChain,
    records: &'a mut Records,
    /// Indexes into the records' topics: of those that steps chose, and of the table's own.
    topics: HashMap<String, usize>,
    usual_topic: Option<usize>,
}

impl Encoder<'_> {
    #[inline]
    fn encode(&mut self, rows: &mut Rows, event: &mut Event) -> Result<(), (Kind, String)> {
        let start = self.records.text.len();
        let (key, value) = self.write(rows, event)?;
        let chain = &*self.chain;
        chain
            .tripwire
            .check(chain.output(), rows, event, &self.records.text[start..])
            .map_err(|cause| (Kind::Tripwire, cause))?;
        let topic = self.topic(event).map_err(|error| (Kind::Fatal(error.clone()), error.cause))?;
        let parts = event.parts.as_deref();
        let mut spans = RecordSpans {
            ordinal: event.ordinal,
            table: self.records.tables.len() - 1,
            operation: event.operation,
            partition: parts.and_then(|parts| parts.partition),
            headers: parts.map(|parts| parts.headers.clone()).unwrap_or_default(),
            topic,
            key,
            value,
        };
        if !self.blueprint.size_limit.admits(self.records.view(&spans).size()) {
            self.shrink(rows, event, &mut spans, start)?;
        }
        self.records.spans.push(spans);
        Ok(())
    }

    #[inline]
    fn write(&mut self, rows: &Rows, event: &Event) -> Result<(Encoded, Encoded), (Kind, String)> {
        let TableChain { links, input, envelope, .. } = &mut *self.chain;
        let (shape, out) = (links.last().map_or(&*input, |link| &link.bound.output), &mut self.records.text);
        let key = write_key(out, shape, rows, event)
            .map_err(|field| (Kind::Key, format!("it lacks key column {}", field.name())))?;
        let value = match event.parts.as_ref().and_then(|parts| parts.body.as_ref()) {
            Some(body) => write_payload(out, body),
            None => {
                let start = out.len();
                envelope.write(out, &shape.fields, rows, event);
                Encoded::Json(start..out.len())
            }
        };
        Ok((key, value))
    }

    #[inline]
    fn topic(&mut self, event: &Event) -> Result<usize, Error> {
        let own = event.parts.as_ref().and_then(|parts| parts.topic.as_deref());
        if let Some(index) = own.map_or(self.usual_topic, |own| self.topics.get(own).copied()) {
            return Ok(index);
        }
        let shape = self.chain.output();
        let claim = (own.map_or_else(|| shape.topic.clone(), Arc::from), self.chain.has_plain_keys());
        if !self.chain.claimed.contains(&claim) {
            self.blueprint.claims.claim(&claim.0, &shape.table.name, claim.1)?;
            if self.chain.claimed.len() >= MAX_CLAIMED {
                self.chain.claimed.clear();
            }
            self.chain.claimed.insert(claim.clone());
        }
        let index = self.records.topics.len();
        self.records.topics.push(claim.0);
        match own {
            Some(own) => _ = self.topics.insert(own.to_owned(), index),
            None => self.usual_topic = Some(index),
        }
        Ok(index)
    }

    /// Leaves out the largest columns until the record fits, if the policy says so.
    #[cold]
    fn shrink(
        &mut self,
        rows: &mut Rows,
        event: &Event,
        spans: &mut RecordSpans,
        start: usize,
    ) -> Result<(), (Kind, String)> {
        let (shape, limit) = (self.chain.output().clone(), self.blueprint.size_limit);
        let images = || [event.data, event.old].into_iter().flatten();
        let size = |field: &Field| images().filter_map(|row| rows.get(row, field.slot)).map(str::len).sum::<usize>();
        let has_body = event.parts.as_ref().is_some_and(|parts| parts.body.is_some());
        let mut columns: Vec<_> =
            shape.fields.iter().map(|field| (field, size(field))).filter(|&(_, size)| size > 0 && !has_body).collect();
        columns.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
        let sizes: Vec<_> = columns.iter().map(|&(field, size)| (field.name(), size)).collect();
        let cause = limit.describe(&self.records.view(spans), &sizes);

        if self.chain.policy.on_oversize == OnOversize::OmitColumns {
            let (mut omitted, own_headers) = (Vec::new(), spans.headers.len());
            let mut excess = self.records.view(spans).size();
            for (field, size) in columns.into_iter().filter(|(field, _)| !shape.is_key(field.slot)) {
                images().for_each(|row| rows.set_span(row, field.slot, Span::ABSENT));
                omitted.push(json::quoted(field.name()));
                // Not worth writing again while the values alone are too much.
                excess = excess.saturating_sub(size + 2 * (omitted[omitted.len() - 1].len() + 2));
                if !limit.admits(excess) {
                    continue;
                }
                spans.headers.truncate(own_headers);
                spans.headers.push(Header {
                    name: OMITTED_HEADER.into(),
                    value: Some(format!("[{}]", omitted.join(",")).into_bytes()),
                });
                self.records.text.truncate(start);
                (spans.key, spans.value) = self.write(rows, event)?;
                if limit.admits(self.records.view(spans).size()) {
                    self.blueprint.metrics.handled("oversize", "omit-columns");
                    return Ok(());
                }
            }
        }
        Err((Kind::Oversize, cause))
    }
}
