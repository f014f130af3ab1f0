//! From an event to a message's key and value.

mod envelope;
mod facts;
mod frame;
mod layout;

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_model::{
    Encoded, Error, Event, Field, Header, Operation, Payload, Result, Rows, Shape, json, time,
    write_object,
};

pub use self::envelope::Envelope;
use self::facts::Added;
use self::frame::Frame;
use self::layout::{Layout, check_declarable};
use crate::typed::{Kind, Misfit, Reading, Value};
use crate::{Deletes, Encoding, Format, Home, Output, connect};

const MAX_TOPIC_CHARS: usize = 249;

/// Debezium replaces what a topic's name cannot hold.
pub fn debezium_topic(name: &str) -> String {
    let legal = |c: char| {
        if c.is_ascii_alphanumeric() || "._-".contains(c) {
            c
        } else {
            '_'
        }
    };
    name.chars().map(legal).take(MAX_TOPIC_CHARS).collect()
}

fn lacks_key(field: &Field) -> Misfit {
    Misfit::Value(format!("it lacks key column {}", field.name()))
}

/// For one table as the chain leaves it.
pub struct Writer {
    output: Arc<Output>,
    envelope: Envelope,
    layout: Layout,
    key: Frame,
    value: Frame,
    headers: Vec<Added>,
    /// An event's time as JSON.
    time: String,
}

impl Writer {
    /// `sets` says whether a step may set the key, and the body.
    pub fn new(output: Arc<Output>, home: &Home, shape: &Shape, sets: [bool; 2]) -> Result<Self> {
        let layout = Layout::new(&output, home, shape)?;
        let key = Frame::new(
            &output,
            "key",
            output.key_encoding,
            layout.key_schema(shape),
        );
        let value = Frame::new(
            &output,
            "value",
            output.value_encoding,
            layout.value_schema(shape),
        );
        // A table with no columns has only tombstones and raw bytes.
        let needs_schema = |frame: &Frame| {
            frame.encoding.has_schema() && !frame.is_foreign() && !shape.fields.is_empty()
        };
        for (frame, is_set, part) in [(&key, sets[0], "key"), (&value, sets[1], "value")] {
            if needs_schema(frame) && is_set {
                return Err(undeclared(&format!(
                    "a step sets the {part}, and declares no schema for it"
                )));
            }
            if needs_schema(frame) && shape.table.complete {
                check_declarable(&frame.schema, frame.encoding)?;
            }
        }
        if needs_schema(&value) && shape.table.complete && !shape.complete {
            return Err(undeclared(
                "a step may add columns that it does not declare",
            ));
        }
        let headers = output
            .add_headers
            .iter()
            .map(|wanted| layout.facts.added(wanted))
            .collect::<Result<_>>()?;
        Ok(Self {
            envelope: Envelope::new(&shape.table.name),
            time: String::new(),
            output,
            layout,
            key,
            value,
            headers,
        })
    }

    pub fn output(&self) -> &Arc<Output> {
        &self.output
    }

    /// Asks the registry whether it would take this table's schemas.
    pub fn try_out(&self, topic: &str) -> Result<()> {
        self.key
            .try_out(topic)
            .and_then(|()| self.value.try_out(topic))
    }

    pub fn content_type(&self, value: &Encoded) -> &'static str {
        match (self.value.encoding, value) {
            (Encoding::Json, Encoded::Bytes(_)) => Encoding::Bytes.content_type(),
            (encoding, _) => encoding.content_type(),
        }
    }

    #[inline]
    pub fn key(
        &mut self,
        out: &mut String,
        shape: &Shape,
        rows: &Rows,
        event: &Event,
    ) -> Result<Encoded, Misfit> {
        let (debezium, topic, start) = (
            self.output.follows_debezium(),
            shape.topic_of(event),
            out.len(),
        );
        if let Some(own) = event.parts.as_ref().and_then(|parts| parts.key.as_ref()) {
            return own_part(&mut self.key, out, topic, own, debezium);
        }
        let is_typed = debezium || (self.key.encoding.has_schema() && !self.key.is_foreign());
        if event.operation == Operation::Truncate {
            let key = Payload::Json(format!(
                "{{\"__table\":{}}}",
                json::quoted(&shape.table.name)
            ));
            let is_plain = !debezium && !self.key.encoding.has_schema();
            return own_part(
                &mut self.key,
                out,
                topic,
                if is_plain { &key } else { &Payload::Null },
                debezium,
            );
        }
        if !is_typed {
            shape.write_key(out, rows, event).map_err(lacks_key)?;
            return finish(
                &mut self.key,
                out,
                start,
                topic,
                lone(&shape.key).filter(|_| !shape.table_in_key),
                false,
            );
        }
        if self
            .key
            .schema
            .members()
            .iter()
            .any(|(_, column)| column.kind == Kind::Any)
        {
            declared(&self.key, shape)?;
        }
        let value = self.layout.key(shape, rows, event)?;
        if matches!(self.key.encoding, Encoding::String | Encoding::Bytes) {
            return Ok(Encoded::Bytes(struct_text(&self.key, &value).into()));
        }
        typed(&mut self.key, out, topic, &value)
    }

    /// The key as plain JSON, for the headers of a key change.
    pub fn key_text(&self, shape: &Shape, rows: &Rows, event: &Event) -> Result<String, Misfit> {
        let mut text = String::new();
        connect::write_payload(
            &mut text,
            &self.key.schema,
            &self.layout.key(shape, rows, event)?,
        );
        Ok(text)
    }

    #[inline]
    pub fn value(
        &mut self,
        out: &mut String,
        shape: &Shape,
        rows: &Rows,
        event: &Event,
    ) -> Result<Encoded, Misfit> {
        let (debezium, topic, start) = (
            self.output.follows_debezium(),
            shape.topic_of(event),
            out.len(),
        );
        if let Some(own) = event.parts.as_ref().and_then(|parts| parts.body.as_ref()) {
            return own_part(&mut self.value, out, topic, own, debezium);
        }
        let is_row = self.output.format == Format::Row;
        if is_row
            && event.operation == Operation::Delete
            && self.output.deletes == Deletes::Tombstone
        {
            return Ok(Encoded::Null);
        }
        if debezium || (self.value.encoding.has_schema() && !self.value.is_foreign()) {
            declared(&self.value, shape)?;
            if self.output.format == Format::Weir {
                self.time.replace_range(.., "\"");
                time::write(&mut self.time, event.timestamp);
                self.time.push('"');
            }
            return typed(
                &mut self.value,
                out,
                topic,
                &self.layout.value(shape, rows, event, &self.time)?,
            );
        }
        if let Some(row) = event
            .data
            .filter(|_| self.value.is_foreign() && event.operation != Operation::Delete)
            && let Some(field) = shape
                .fields
                .iter()
                .find(|field| shape.complete && rows.get(row, field.slot).is_none())
        {
            return Err(Misfit::Value(format!(
                "the source did not capture column {}, which the subject's schema cannot say",
                field.name()
            )));
        }
        match is_row {
            true => self.write_row(out, shape, rows, event),
            false => self.envelope.write(out, &shape.fields, rows, event),
        }
        finish(
            &mut self.value,
            out,
            start,
            topic,
            lone(&shape.fields).filter(|_| is_row),
            false,
        )
    }

    fn write_row(&self, out: &mut String, shape: &Shape, rows: &Rows, event: &Event) {
        let row = event.identifying_rows().into_iter().flatten().next();
        let mut any = row.is_some_and(|row| write_object(out, &shape.fields, rows, row));
        out.push_str(if row.is_none() { "{}" } else { "" });
        for (value, (name, schema)) in self
            .layout
            .extras(event)
            .iter()
            .zip(&self.value.schema.members()[shape.fields.len()..])
        {
            out.pop();
            out.push_str(if std::mem::replace(&mut any, true) {
                ","
            } else {
                ""
            });
            json::write_string(out, name);
            out.push(':');
            connect::write_payload(out, schema, value);
            out.push('}');
        }
    }

    /// Those of `add_headers`.
    pub fn add_headers(&self, headers: &mut Vec<Header>, event: &Event) {
        for added in &self.headers {
            let mut text = String::new();
            connect::write_payload(
                &mut text,
                &added.schema,
                &added.pick(&self.layout.facts.values(event)),
            );
            let value = (text != "null").then(|| json::unquoted(&text).as_bytes().to_vec());
            headers.push(Header {
                name: added.name.clone(),
                value,
            });
        }
    }
}

fn undeclared(cause: &str) -> Error {
    Error::usage(format!("{cause}, which an encoding with a schema needs"))
        .remedy("choose the encoding \"json\", or change the step")
}

/// A source with no schema shows that only when it has a row.
fn declared(frame: &Frame, shape: &Shape) -> Result<()> {
    match frame.encoding.has_schema() && !frame.is_foreign() && !shape.table.complete {
        true => Err(undeclared(&format!(
            "the source gives no types for {}",
            shape.table.name
        ))),
        false => Ok(()),
    }
}

fn lone(fields: &[Arc<Field>]) -> Option<&Field> {
    if let [only] = fields {
        Some(only)
    } else {
        None
    }
}

fn typed(
    frame: &mut Frame,
    out: &mut String,
    topic: &str,
    value: &Value<'_>,
) -> Result<Encoded, Misfit> {
    if frame.encoding.has_schema() && !frame.is_foreign() {
        return Ok(frame.write(out, topic, value)?);
    }
    let start = out.len();
    connect::write_payload(out, &frame.schema, value);
    finish(frame, out, start, topic, None, true)
}

/// Gives the JSON from `start` on its encoding. An object of one `lone` column stands for that column's value.
#[inline]
fn finish(
    frame: &mut Frame,
    out: &mut String,
    start: usize,
    topic: &str,
    lone: Option<&Field>,
    stored: bool,
) -> Result<Encoded, Misfit> {
    if frame.encoding == Encoding::Json {
        return Ok(Encoded::Json(start..out.len()));
    }
    let text = out.split_off(start);
    if frame.is_foreign() {
        return frame.write_foreign(
            topic,
            &text,
            Reading {
                stored,
                ..Reading::default()
            },
        );
    }
    let mut members = Vec::new();
    let _ = json::members(&text, |_, value| members.push(value));
    Ok(match (lone, &members[..]) {
        (Some(_), ["null"]) => Encoded::Null,
        (Some(field), [value])
            if frame.encoding == Encoding::Bytes && field.column.kind == "bytes" =>
        {
            Encoded::Bytes(
                STANDARD
                    .decode(json::unquoted(value).as_bytes())
                    .map_err(|_| "its bytes are not base64")?,
            )
        }
        (Some(_), [value]) => Encoded::Bytes(json::unquoted(value).as_bytes().to_vec()),
        _ => Encoded::Bytes(text.into()),
    })
}

/// A key or body that a step, or the topic that is read, has given.
fn own_part(
    frame: &mut Frame,
    out: &mut String,
    topic: &str,
    own: &Payload,
    debezium: bool,
) -> Result<Encoded, Misfit> {
    let start = out.len();
    match (own, frame.encoding) {
        (Payload::Null, _) => return Ok(Encoded::Null),
        (Payload::Json(text), Encoding::String | Encoding::Bytes) => {
            return Ok(Encoded::Bytes(json::unquoted(text).as_bytes().to_vec()));
        }
        (Payload::Json(text), encoding) if encoding == Encoding::Json || frame.is_foreign() => {
            out.push_str(text)
        }
        // Connect's converter quotes a string.
        (Payload::Bytes(bytes), Encoding::Json) if debezium => match str::from_utf8(bytes) {
            Ok(text) => connect::write_string(out, text),
            Err(_) => return Ok(Encoded::Bytes(bytes.clone())),
        },
        (Payload::Bytes(bytes), encoding) if !encoding.has_schema() => {
            return Ok(Encoded::Bytes(bytes.clone()));
        }
        _ => return Err(undeclared("a record's key or value comes with no schema").into()),
    }
    finish(frame, out, start, topic, None, false)
}

/// What Connect's StringConverter makes of a key.
fn struct_text(frame: &Frame, key: &Value<'_>) -> String {
    let Value::List(values) = key else {
        return String::new();
    };
    let members = frame
        .schema
        .members()
        .iter()
        .zip(values)
        .filter(|(_, value)| **value != Value::Null);
    let member = |((name, schema), value): (&(String, _), &Value<'_>)| {
        let mut json = String::new();
        connect::write_payload(&mut json, schema, value);
        format!("{name}={}", json::unquoted(&json))
    };
    format!(
        "Struct{{{}}}",
        members.map(member).collect::<Vec<_>>().join(",")
    )
}
