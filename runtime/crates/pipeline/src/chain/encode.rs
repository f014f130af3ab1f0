//! Makes records of transformed events, past the tripwire and within the size limit.

use std::collections::HashMap;
use std::sync::Arc;

use weir_formats::Misfit;
use weir_model::{
    Changes, Encoded, Error, Event, Field, Header, Operation, Payload, RecordSpans, Records, Rows,
    Shape, Span, json,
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
    match event.parts.as_ref().and_then(|parts| parts.key.as_ref()) {
        Some(own) => Some(own.bytes().unwrap_or_default().to_vec()),
        None => shape
            .write_key(&mut text, rows, event)
            .ok()
            .map(|()| text.into_bytes()),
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
    let mut encoder = Encoder {
        blueprint,
        chain,
        records,
        topics: HashMap::new(),
        usual_topic: None,
    };
    let Changes { events, rows, .. } = changes;
    for (index, event) in events.iter().enumerate() {
        let (start, count) = (encoder.records.text.len(), encoder.records.spans.len());
        if let Err((kind, cause)) = encoder.encode(rows, event, other_half(events, index)) {
            encoder.records.text.truncate(start);
            encoder.records.spans.truncate(count);
            failures.push(Failure::new(event.clone(), kind, cause));
        }
    }
}

/// For the DELETE and the INSERT that an update was split into, each other.
#[inline]
fn other_half(events: &[Event], index: usize) -> Option<&Event> {
    let (event, wanted) = match events[index].operation {
        Operation::Delete => (events.get(index + 1)?, Operation::Insert),
        Operation::Insert => (events.get(index.checked_sub(1)?)?, Operation::Delete),
        _ => return None,
    };
    (event.ordinal == events[index].ordinal && event.operation == wanted).then_some(event)
}

fn failed(kind: Kind) -> impl FnOnce(Misfit) -> (Kind, String) {
    |misfit| match misfit {
        Misfit::Value(cause) => (kind, cause),
        Misfit::Schema(error) => (Kind::Fatal(error.clone()), error.cause),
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
    fn encode(
        &mut self,
        rows: &mut Rows,
        event: &Event,
        other_half: Option<&Event>,
    ) -> Result<(), (Kind, String)> {
        let (start, parts) = (self.records.text.len(), event.parts.as_deref());
        let is_row_delete =
            event.operation == Operation::Delete && parts.is_none_or(|parts| parts.body.is_none());
        if is_row_delete && self.chain.policy.output.drops_deletes() {
            return Ok(());
        }
        let is_plain = self.chain.policy.output.is_plain_json();
        let check = |chain: &TableChain, rows: &Rows, encoded: Option<&str>| {
            chain
                .tripwire
                .check(chain.output(), rows, event, encoded)
                .map_err(|cause| (Kind::Tripwire, cause))
        };
        // Writing may register a schema under a topic's name, which must not hold a protected value.
        if !is_plain {
            check(self.chain, rows, None)?;
        }
        let (key, value) = self.write(rows, event)?;
        if is_plain {
            check(self.chain, rows, Some(&self.records.text[start..]))?;
        }
        let topic = self
            .topic(event)
            .map_err(|error| (Kind::Fatal(error.clone()), error.cause))?;
        let chain = &*self.chain;
        let mut headers = parts.map(|parts| parts.headers.clone()).unwrap_or_default();
        chain.writer.add_headers(&mut headers, event);
        if let Some(other) = other_half.filter(|_| chain.policy.output.follows_debezium()) {
            let name = if event.operation == Operation::Delete {
                "__debezium.newkey"
            } else {
                "__debezium.oldkey"
            };
            let key = chain
                .writer
                .key_text(chain.output(), rows, other)
                .map_err(failed(Kind::Key))?;
            headers.insert(
                0,
                Header {
                    name: name.into(),
                    value: Some(key.into()),
                },
            );
        }
        let mut spans = RecordSpans {
            ordinal: event.ordinal,
            table: self.records.tables.len() - 1,
            operation: event.operation,
            partition: parts.and_then(|parts| parts.partition),
            content_type: (!self.blueprint.is_verbatim).then(|| chain.writer.content_type(&value)),
            headers,
            topic,
            key,
            value,
        };
        if !self
            .blueprint
            .size_limit
            .admits(self.records.view(&spans).size())
        {
            self.shrink(rows, event, &mut spans, start)?;
        }
        let tombstone =
            (is_row_delete && self.chain.policy.output.adds_tombstones()).then(|| RecordSpans {
                value: Encoded::Null,
                ..spans.clone()
            });
        self.records.spans.push(spans);
        self.records.spans.extend(tombstone);
        Ok(())
    }

    #[inline]
    fn write(&mut self, rows: &Rows, event: &Event) -> Result<(Encoded, Encoded), (Kind, String)> {
        let TableChain {
            links,
            input,
            writer,
            ..
        } = &mut *self.chain;
        let (shape, out) = (
            links.last().map_or(&*input, |link| &link.bound.output),
            &mut self.records.text,
        );
        let key = writer
            .key(out, shape, rows, event)
            .map_err(failed(Kind::Key))?;
        Ok((
            key,
            writer
                .value(out, shape, rows, event)
                .map_err(failed(Kind::Format))?,
        ))
    }

    #[inline]
    fn topic(&mut self, event: &Event) -> Result<usize, Error> {
        let own = event
            .parts
            .as_ref()
            .and_then(|parts| parts.topic.as_deref());
        if let Some(index) = own.map_or(self.usual_topic, |own| self.topics.get(own).copied()) {
            return Ok(index);
        }
        let shape = self.chain.output();
        let claim = (
            own.map_or_else(|| shape.topic.clone(), Arc::from),
            self.chain.has_plain_keys(),
        );
        if !self.chain.claimed.contains(&claim) {
            self.blueprint
                .claims
                .claim(&claim.0, &shape.table.name, claim.1)?;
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
        let size = |field: &Field| {
            images()
                .filter_map(|row| rows.get(row, field.slot))
                .map(str::len)
                .sum::<usize>()
        };
        let has_body = event
            .parts
            .as_ref()
            .is_some_and(|parts| parts.body.is_some());
        let mut columns: Vec<_> = shape
            .fields
            .iter()
            .map(|field| (field, size(field)))
            .filter(|&(_, size)| size > 0 && !has_body)
            .collect();
        columns.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
        let sizes: Vec<_> = columns
            .iter()
            .map(|&(field, size)| (field.name(), size))
            .collect();
        let cause = limit.describe(&self.records.view(spans), &sizes);

        if self.chain.policy.on_oversize == OnOversize::OmitColumns {
            let (mut omitted, own_headers) = (Vec::new(), spans.headers.len());
            let mut excess = self.records.view(spans).size();
            for (field, size) in columns
                .into_iter()
                .filter(|(field, _)| !shape.is_key(field.slot))
            {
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
