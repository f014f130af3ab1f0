//! Builds the events that a guest sees: the columns and parts that its plan reads, and no more.

use std::ops::Range;

use weir_model::{Event, Operation, Payload, RowId, Rows, write_object};

use crate::BoundStep;
use crate::abi::{self, LentEvent, Parts};

/// Keeps its buffers between calls.
#[derive(Default)]
pub struct Handover {
    text: String,
    images: Vec<[Option<Range<usize>>; 2]>,
}

impl Handover {
    pub fn lend<'a>(
        &'a mut self,
        bound: &'a BoundStep,
        rows: &Rows,
        events: impl Iterator<Item = &'a Event> + Clone,
    ) -> Vec<LentEvent<'a>> {
        self.text.clear();
        self.text.shrink_to(1 << 20);
        self.images.clear();
        let mut image = |row: Option<RowId>| {
            let start = self.text.len();
            write_object(&mut self.text, &bound.effect.reads, rows, row?)
                .then_some(start..self.text.len())
        };
        self.images.extend(
            events
                .clone()
                .map(|event| [image(event.data), image(event.old)]),
        );

        let text = self.text.as_str();
        let reads = bound.plan.reads_parts;
        let lend = |(event, [data, old]): (&'a Event, &[Option<Range<usize>>; 2])| {
            let parts = |part| event.parts.as_deref().filter(|_| reads.contains(part));
            LentEvent {
                operation: operation(event.operation),
                timestamp_micros: event.timestamp,
                data: data.clone().map(|range| &text[range]),
                old_data: old.clone().map(|range| &text[range]),
                key: reads
                    .contains(Parts::KEY)
                    .then(|| key(bound, rows, event))
                    .flatten(),
                topic: reads
                    .contains(Parts::TOPIC)
                    .then(|| bound.input.topic_of(event)),
                partition: parts(Parts::PARTITION).and_then(|parts| parts.partition),
                headers: parts(Parts::HEADERS).map(|parts| {
                    parts
                        .headers
                        .iter()
                        .cloned()
                        .map(|header| abi::Header {
                            name: header.name,
                            value: header.value,
                        })
                        .collect()
                }),
                metadata: reads
                    .contains(Parts::METADATA)
                    .then(|| event.origin.metadata()),
                body: parts(Parts::BODY)
                    .and_then(|parts| parts.body.as_ref())
                    .map(payload),
                extra: None,
            }
        };
        events.zip(&self.images).map(lend).collect()
    }
}

fn key(bound: &BoundStep, rows: &Rows, event: &Event) -> Option<abi::Payload> {
    if let Some(own) = event.parts.as_ref().and_then(|parts| parts.key.as_ref()) {
        return Some(payload(own));
    }
    let mut text = String::new();
    let has_key = event.operation != Operation::Truncate
        && bound.input.write_key(&mut text, rows, event).is_ok();
    has_key.then_some(abi::Payload::Json(text))
}

fn payload(payload: &Payload) -> abi::Payload {
    match payload.clone() {
        Payload::Json(text) => abi::Payload::Json(text),
        Payload::Bytes(bytes) => abi::Payload::Bytes(bytes),
        Payload::Null => abi::Payload::Null,
    }
}

fn operation(operation: Operation) -> abi::Operation {
    match operation {
        Operation::Insert => abi::Operation::Insert,
        Operation::Update => abi::Operation::Update,
        Operation::Delete => abi::Operation::Delete,
        Operation::Read => abi::Operation::Read,
        Operation::Truncate => abi::Operation::Truncate,
    }
}
