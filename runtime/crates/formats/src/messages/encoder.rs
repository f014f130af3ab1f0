//! Makes the records of one table's events, within the size limit.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use weir_connector::{
    Binding, DeadLetter, EncodeError, EncodeReport, EncodedBatch, Encoder, Rejection, SchemaNotice,
};
use weir_model::{Changes, Dialect, Event, Header, Operation, Result, Rows, Shape, Span, json};

use super::claims::{KeyStyle, TopicClaims};
use super::dead_letter;
use super::notice::ColumnsNotice;
use super::oversize;
use super::record::{Records, StoredRecord};
use super::size::SizeLimit;
use crate::error::FormatError;
use crate::output::TableFormat;
use crate::write::{EncodedPayload, MessageWriter};

/// The header that lists the columns which were left out of a record that was too large.
const OMITTED_HEADER: &str = "cdc-omitted-columns";
/// Steps can make up any number of topics. One that is forgotten is only claimed again.
const MAX_CACHED_CLAIMS: usize = 1000;

/// What all of a pipeline's encoders share.
pub struct EncoderContext {
    pub pipeline: String,
    pub dialect: Dialect,
    /// Whether records of topics pass byte for byte, and so get no standard headers.
    pub is_verbatim: bool,
    pub size_limit: SizeLimit,
    pub claims: TopicClaims,
}

pub struct MessageEncoder {
    context: Arc<EncoderContext>,
    format: Arc<TableFormat>,
    writer: MessageWriter,
    key_style: KeyStyle,
    omits_oversize_columns: bool,
    /// The topic that all events go to, if some must and it is known beforehand.
    certain_topic: Option<Arc<str>>,
    /// The topics that this encoder has claimed, which spares it the lock on all claims.
    claimed_topics: HashSet<Arc<str>>,
    notice: Option<Arc<ColumnsNotice>>,
}

impl MessageEncoder {
    pub fn bind(
        context: Arc<EncoderContext>,
        format: Arc<TableFormat>,
        binding: Binding<'_>,
    ) -> Result<Self> {
        let shape = binding.shape;
        let table = &shape.table;
        let writer = MessageWriter::new(format.clone(), &context.dialect, binding)
            .map_err(|error| error.within(format_args!("table {}", table.name)))?;
        let key_style = if shape.table_in_key || binding.may_set_key || table.topic.is_some() {
            KeyStyle::Distinguished
        } else {
            KeyStyle::ColumnsOnly
        };
        let mut certain_topic = None;
        if binding.has_certain_destination {
            context.claims.claim(&shape.topic, &table.name, key_style)?;
            certain_topic = Some(shape.topic.clone());
        }
        let mut notice = None;
        if let Some(topic) = &format.schema_change_topic
            && table.complete
        {
            notice = Some(ColumnsNotice::new(topic, shape, context.size_limit).into());
        }
        Ok(Self {
            context,
            format,
            writer,
            key_style,
            omits_oversize_columns: binding.omits_oversize_columns,
            certain_topic,
            claimed_topics: HashSet::new(),
            notice,
        })
    }

    fn claim(&mut self, topic: &Arc<str>, table: &str) -> Result<()> {
        if self.claimed_topics.contains(topic) {
            return Ok(());
        }
        self.context.claims.claim(topic, table, self.key_style)?;
        if self.claimed_topics.len() >= MAX_CACHED_CLAIMS {
            self.claimed_topics.clear();
        }
        self.claimed_topics.insert(topic.clone());
        Ok(())
    }
}

impl Encoder for MessageEncoder {
    fn encode(
        &mut self,
        shape: &Shape,
        changes: &mut Changes,
        out: &mut dyn EncodedBatch,
    ) -> EncodeReport {
        let records = Records::of_mut(out);
        let mut pass = EncodePass {
            encoder: self,
            shape,
            rows: &mut changes.rows,
            table_index: records.add_table(changes.table.clone()),
            records,
            shape_topic_index: None,
            own_topic_indexes: HashMap::new(),
            report: EncodeReport::default(),
        };
        for (index, event) in changes.events.iter().enumerate() {
            let text_start = pass.records.text.len();
            if let Err(error) = pass.add(event, other_half(&changes.events, index)) {
                pass.records.text.truncate(text_start);
                let event = event.clone();
                pass.report.rejections.push(Rejection { event, error });
            }
        }
        pass.report
    }

    fn encode_dead_letter(
        &mut self,
        letter: &DeadLetter<'_>,
        out: &mut dyn EncodedBatch,
    ) -> Result<(), EncodeError> {
        let context = &self.context;
        let table = &letter.table.name;
        context
            .claims
            .claim(letter.destination, table, KeyStyle::Distinguished)
            .map_err(EncodeError::Pipeline)?;
        let records = Records::of_mut(out);
        dead_letter::add(letter, &context.pipeline, context.size_limit, records)
    }

    fn destinations(&self) -> Vec<Arc<str>> {
        let mut topics = Vec::new();
        if let Some(topic) = &self.certain_topic {
            topics.push(topic.clone());
        }
        if let Some(notice) = &self.notice {
            topics.push(notice.topic.clone());
        }
        topics
    }

    fn check(&self) -> Result<()> {
        match &self.certain_topic {
            Some(topic) => self.writer.check_registry(topic),
            None => Ok(()),
        }
    }

    fn schema_notice(&self) -> Option<Arc<dyn SchemaNotice>> {
        Some(self.notice.clone()?)
    }
}

/// An encoder at work on its table's events in one batch.
struct EncodePass<'a> {
    encoder: &'a mut MessageEncoder,
    shape: &'a Shape,
    rows: &'a mut Rows,
    records: &'a mut Records,
    /// Where the records list the table, the shape's topic, and the topics that steps have chosen.
    table_index: usize,
    shape_topic_index: Option<usize>,
    own_topic_indexes: HashMap<Arc<str>, usize>,
    report: EncodeReport,
}

impl EncodePass<'_> {
    /// Adds the event's record and its tombstone, if it has them. After an error it has added none.
    #[inline]
    fn add(&mut self, event: &Event, other_half: Option<&Event>) -> Result<(), EncodeError> {
        let deletes_row = event.operation == Operation::Delete && !has_body(event);
        if deletes_row && self.encoder.format.drops_deletes() {
            return Ok(());
        }
        let text_start = self.records.text.len();
        let key = self.write_key(event)?;
        let value = self.write_value(event)?;
        let content_type = if self.encoder.context.is_verbatim {
            None
        } else {
            Some(self.encoder.writer.content_type(&value))
        };
        let mut record = StoredRecord {
            ordinal: event.ordinal,
            topic: self.topic_index(event).map_err(EncodeError::Pipeline)?,
            table: self.table_index,
            operation: event.operation,
            partition: event.parts.as_ref().and_then(|parts| parts.partition),
            headers: self.headers(event, other_half)?,
            key,
            value,
            content_type,
        };
        if !self.fits(&record) {
            self.shrink(event, &mut record, text_start)?;
        }
        if deletes_row && self.encoder.format.adds_tombstones() {
            let mut tombstone = record.clone();
            tombstone.value = EncodedPayload::Null;
            self.records.stored.push(record);
            self.records.stored.push(tombstone);
        } else {
            self.records.stored.push(record);
        }
        Ok(())
    }

    #[inline]
    fn write_key(&mut self, event: &Event) -> Result<EncodedPayload, EncodeError> {
        let writer = &mut self.encoder.writer;
        let key = writer.write_key(&mut self.records.text, self.shape, self.rows, event);
        key.map_err(key_error)
    }

    #[inline]
    fn write_value(&mut self, event: &Event) -> Result<EncodedPayload, EncodeError> {
        let writer = &mut self.encoder.writer;
        let value = writer.write_value(&mut self.records.text, self.shape, self.rows, event);
        value.map_err(value_error)
    }

    /// Returns the headers that follow the standard ones.
    #[inline]
    fn headers(
        &self,
        event: &Event,
        other_half: Option<&Event>,
    ) -> Result<Vec<Header>, EncodeError> {
        let writer = &self.encoder.writer;
        let mut headers = Vec::new();
        if let Some(other) = other_half
            && self.encoder.format.follows_debezium()
        {
            let name = match event.operation {
                Operation::Delete => "__debezium.newkey",
                _ => "__debezium.oldkey",
            };
            let other_key = writer.key_json(self.shape, self.rows, other);
            headers.push(Header {
                name: name.into(),
                value: Some(other_key.map_err(key_error)?.into()),
            });
        }
        if let Some(parts) = &event.parts {
            headers.extend_from_slice(&parts.headers);
        }
        writer.add_headers(&mut headers, event);
        Ok(headers)
    }

    /// Returns where the records list the event's topic. A new one is claimed first.
    #[inline]
    fn topic_index(&mut self, event: &Event) -> Result<usize> {
        if let Some(parts) = &event.parts
            && let Some(own_topic) = &parts.topic
        {
            return self.own_topic_index(own_topic);
        }
        if let Some(index) = self.shape_topic_index {
            return Ok(index);
        }
        let index = self.add_topic(self.shape.topic.clone())?;
        self.shape_topic_index = Some(index);
        Ok(index)
    }

    fn own_topic_index(&mut self, topic: &str) -> Result<usize> {
        if let Some(&index) = self.own_topic_indexes.get(topic) {
            return Ok(index);
        }
        let topic = Arc::<str>::from(topic);
        let index = self.add_topic(topic.clone())?;
        self.own_topic_indexes.insert(topic, index);
        Ok(index)
    }

    fn add_topic(&mut self, topic: Arc<str>) -> Result<usize> {
        self.encoder.claim(&topic, &self.shape.table.name)?;
        Ok(self.records.add_topic(topic))
    }

    #[inline]
    fn fits(&self, record: &StoredRecord) -> bool {
        let size = self.records.view(record).size();
        self.encoder.context.size_limit.admits(size)
    }

    /// Leaves out the largest columns until the record fits, if the policy says so. Its key and
    /// value are the end of the records' text, from `text_start` on.
    #[cold]
    fn shrink(
        &mut self,
        event: &Event,
        record: &mut StoredRecord,
        text_start: usize,
    ) -> Result<(), EncodeError> {
        let size_limit = self.encoder.context.size_limit;
        let mut columns = Vec::new();
        if !has_body(event) {
            columns = oversize::largest_columns(self.shape, self.rows, event);
        }
        let cause = oversize::describe(self.records.view(record), size_limit, &columns);
        if !self.encoder.omits_oversize_columns {
            return Err(EncodeError::Oversize(cause));
        }
        let header_count = record.headers.len();
        let mut least_size = self.records.view(record).size();
        let mut omitted_names = Vec::new();
        for column in columns {
            if self.shape.is_key(column.field.cell) {
                continue;
            }
            for row in oversize::images(event) {
                self.rows.set_span(row, column.field.cell, Span::ABSENT);
            }
            let name = json::quoted(column.field.name());
            // Each of the two images loses the name too, with a colon and a comma.
            least_size = least_size.saturating_sub(column.bytes + 2 * (name.len() + 2));
            omitted_names.push(name);
            // The record is not worth writing again while the other values alone are too much.
            if !size_limit.admits(least_size) {
                continue;
            }
            record.headers.truncate(header_count);
            record.headers.push(Header {
                name: OMITTED_HEADER.into(),
                value: Some(format!("[{}]", omitted_names.join(",")).into_bytes()),
            });
            self.records.text.truncate(text_start);
            record.key = self.write_key(event)?;
            record.value = self.write_value(event)?;
            if self.fits(record) {
                self.report.shrunk += 1;
                return Ok(());
            }
        }
        Err(EncodeError::Oversize(cause))
    }
}

/// Returns, for the DELETE and the INSERT that an update was split into, each other.
#[inline]
fn other_half(events: &[Event], index: usize) -> Option<&Event> {
    let event = &events[index];
    let (neighbour, wanted) = match event.operation {
        Operation::Delete => (events.get(index + 1)?, Operation::Insert),
        Operation::Insert => (events[..index].last()?, Operation::Delete),
        _ => return None,
    };
    (neighbour.ordinal == event.ordinal && neighbour.operation == wanted).then_some(neighbour)
}

/// Returns whether a body stands in the event's message in place of its row.
fn has_body(event: &Event) -> bool {
    let parts = event.parts.as_ref();
    parts.is_some_and(|parts| parts.body.is_some())
}

fn key_error(error: FormatError) -> EncodeError {
    match error {
        FormatError::Value(cause) => EncodeError::Key(cause),
        FormatError::Schema(error) => EncodeError::Pipeline(error),
    }
}

fn value_error(error: FormatError) -> EncodeError {
    match error {
        FormatError::Value(cause) => EncodeError::Value(cause),
        FormatError::Schema(error) => EncodeError::Pipeline(error),
    }
}
