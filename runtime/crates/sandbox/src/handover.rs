//! Builds what a guest sees, and no more: of a table, the columns in its grant; of an event, the
//! columns and parts that its plan reads. The latter runs for every event.

use std::ops::Range;

use weir_model::{Event, Header, Operation, Payload, RowId, Rows, Shape, write_object};

use crate::abi::{self, LentEvent, Parts};
use crate::bound::BoundStep;
use crate::grant::{Allow, Grant};

/// A buffer that one large call has grown beyond this is given back.
const MAX_KEPT_BYTES: usize = 1 << 20;

/// Returns the table as a guest with this grant is shown it.
pub fn visible_table(shape: &Shape, grant: &Grant) -> abi::Table {
    let name = &shape.table.name;
    let mut columns = Vec::new();
    for field in &shape.fields {
        if grant.covers(name, field.name()) {
            columns.push(abi::Column {
                name: field.name().to_owned(),
                kind: field.column.kind.to_string(),
                nullable: field.column.nullable,
            });
        }
    }
    let mut key = Vec::new();
    for field in &shape.key {
        if grant.covers(name, field.name()) {
            key.push(field.name().to_owned());
        }
    }
    let shows_topic = !shape.topic_varies && grant.allows(Allow::Topic);
    abi::Table {
        name: name.clone(),
        columns,
        key,
        complete: shape.complete,
        topic: shows_topic.then(|| shape.topic.to_string()),
        extra: None,
    }
}

/// Writes events for a guest, and keeps its buffers between calls.
#[derive(Default)]
pub struct Handover {
    /// The JSON objects of all the images in one call.
    text: String,
    images: Vec<ImageRanges>,
}

/// Where one event's images are in the text.
struct ImageRanges {
    data: Option<Range<usize>>,
    old: Option<Range<usize>>,
}

impl Handover {
    /// Returns the events at these indexes, as the guest sees them.
    pub fn lend<'a>(
        &'a mut self,
        bound: &'a BoundStep,
        rows: &Rows,
        events: &'a [Event],
        indexes: &[usize],
    ) -> Vec<LentEvent<'a>> {
        self.text.clear();
        self.text.shrink_to(MAX_KEPT_BYTES);
        self.images.clear();
        // All the text is written before any is borrowed, since the buffer moves as it grows.
        for &index in indexes {
            let data = self.write_image(bound, rows, events[index].data);
            let old = self.write_image(bound, rows, events[index].old);
            self.images.push(ImageRanges { data, old });
        }

        let text = self.text.as_str();
        let with_images = indexes.iter().zip(&self.images);
        with_images
            .map(|(&index, images)| lend_event(bound, rows, &events[index], text, images))
            .collect()
    }

    /// Returns where the image was written, unless it has none of the columns that the step reads.
    #[inline]
    fn write_image(
        &mut self,
        bound: &BoundStep,
        rows: &Rows,
        row: Option<RowId>,
    ) -> Option<Range<usize>> {
        let start = self.text.len();
        let has_columns = write_object(&mut self.text, &bound.effect.reads, rows, row?);
        has_columns.then_some(start..self.text.len())
    }
}

#[inline]
fn lend_event<'a>(
    bound: &'a BoundStep,
    rows: &Rows,
    event: &'a Event,
    text: &'a str,
    images: &ImageRanges,
) -> LentEvent<'a> {
    let mut lent = LentEvent {
        operation: guest_operation(event.operation),
        timestamp_micros: event.timestamp,
        data: images.data.clone().map(|range| &text[range]),
        old_data: images.old.clone().map(|range| &text[range]),
        key: None,
        topic: None,
        partition: None,
        headers: None,
        metadata: None,
        body: None,
        extra: None,
    };
    let reads = bound.plan.reads_parts;
    if reads.contains(Parts::KEY) {
        lent.key = guest_key(bound, rows, event);
    }
    if reads.contains(Parts::TOPIC) {
        lent.topic = Some(bound.input.topic_of(event));
    }
    if reads.contains(Parts::METADATA) {
        lent.metadata = Some(event.origin.metadata());
    }
    if let Some(parts) = &event.parts {
        if reads.contains(Parts::PARTITION) {
            lent.partition = parts.partition;
        }
        if reads.contains(Parts::HEADERS) {
            lent.headers = Some(parts.headers.iter().map(guest_header).collect());
        }
        if reads.contains(Parts::BODY) {
            lent.body = parts.body.as_ref().map(guest_payload);
        }
    }
    lent
}

/// Returns the event's own key if it has one, or else the key that its columns give.
fn guest_key(bound: &BoundStep, rows: &Rows, event: &Event) -> Option<abi::Payload> {
    if let Some(parts) = &event.parts
        && let Some(own_key) = &parts.key
    {
        return Some(guest_payload(own_key));
    }
    if event.operation == Operation::Truncate {
        return None;
    }
    let mut key = String::new();
    bound.input.write_key(&mut key, rows, event).ok()?;
    Some(abi::Payload::Json(key))
}

fn guest_header(header: &Header) -> abi::Header {
    abi::Header {
        name: header.name.clone(),
        value: header.value.clone(),
    }
}

fn guest_payload(payload: &Payload) -> abi::Payload {
    match payload {
        Payload::Json(text) => abi::Payload::Json(text.clone()),
        Payload::Bytes(bytes) => abi::Payload::Bytes(bytes.clone()),
        Payload::Null => abi::Payload::Null,
    }
}

fn guest_operation(operation: Operation) -> abi::Operation {
    match operation {
        Operation::Insert => abi::Operation::Insert,
        Operation::Update => abi::Operation::Update,
        Operation::Delete => abi::Operation::Delete,
        Operation::Read => abi::Operation::Read,
        Operation::Truncate => abi::Operation::Truncate,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use weir_model::Table;

    use super::*;
    use crate::effect::Applies;

    fn plan_that_adds(column: abi::Column) -> abi::Plan {
        let write = abi::Write {
            column,
            keeps_distinct: false,
            hides: false,
            paths: Vec::new(),
        };
        abi::Plan {
            writes: Some(vec![write]),
            per_event: true,
            reads: None,
            removes: Vec::new(),
            keeps: None,
            renames: Vec::new(),
            key: None,
            table_in_key: false,
            topic: None,
            reads_parts: Parts::empty(),
            writes_parts: Parts::empty(),
            discards: false,
            splits: false,
            append_only: false,
            unmatched: Vec::new(),
            extra: None,
        }
    }

    #[test]
    fn the_next_step_is_shown_a_kind_exactly_as_it_was_declared() {
        let input = Shape::new(Arc::new(Table::default()), "t".into(), false);
        let grant = Grant::WholeEvent;
        for kind in ["int64", "decimal(12, 2)", "vector(3)", "TEXT", "array<", ""] {
            let column = abi::Column {
                name: "added".into(),
                kind: kind.into(),
                nullable: true,
            };
            let plan = plan_that_adds(column.clone());
            let bound = BoundStep::new(&input, &grant, plan, Applies::ToAllEvents).unwrap();
            assert_eq!(visible_table(&bound.output, &grant).columns, [column]);
        }
    }
}
