//! Writes a typed key or value in one encoding.

use std::collections::HashMap;
use std::sync::Arc;

use weir_model::{Encoded, Error, Result};

use crate::registry::Offered;
use crate::typed::{Misfit, Reading, Schema, Value, full_name, interpret};
use crate::{Encoding, Output, Registry, Schemas, SubjectStrategy, avro, connect, protobuf};

const MAX_TOPICS: usize = 10_000;

pub struct Frame {
    pub schema: Schema,
    pub encoding: Encoding,
    /// `key` or `value`.
    side: &'static str,
    strategy: SubjectStrategy,
    registry: Option<Arc<Registry>>,
    /// The schema, as its encoding declares it.
    declaration: String,
    message: protobuf::Message,
    /// By topic: the id, and the schema if it is not this one.
    settled: HashMap<String, (u32, Option<Schema>)>,
}

impl Frame {
    pub fn new(output: &Output, side: &'static str, encoding: Encoding, schema: Schema) -> Self {
        let message = if encoding == Encoding::Protobuf {
            protobuf::Message::of(&schema)
        } else {
            Default::default()
        };
        let declaration = match encoding {
            Encoding::JsonWithSchema => connect::schema_json(&schema).to_string(),
            Encoding::Avro => avro::text(&schema),
            Encoding::Protobuf => message.file(&schema),
            _ => String::new(),
        };
        let registry = output
            .registry
            .clone()
            .filter(|_| encoding.needs_registry());
        Self {
            strategy: output.subject_strategy,
            settled: HashMap::new(),
            schema,
            encoding,
            side,
            registry,
            declaration,
            message,
        }
    }

    /// Whether messages are written under a schema that someone else made.
    pub fn is_foreign(&self) -> bool {
        self.registry
            .as_ref()
            .is_some_and(|registry| registry.schemas == Schemas::Latest)
    }

    fn subject(&self, topic: &str) -> String {
        let record = full_name(self.schema.name.as_deref().unwrap_or_default());
        match self.strategy {
            SubjectStrategy::Topic => format!("{topic}-{}", self.side),
            SubjectStrategy::Record => record,
            SubjectStrategy::TopicRecord => format!("{topic}-{record}"),
        }
    }

    fn offer<'a>(&'a self, subject: &'a str) -> Offered<'a> {
        Offered {
            subject,
            text: &self.declaration,
            is_protobuf: self.encoding == Encoding::Protobuf,
        }
    }

    /// Registers nothing.
    pub fn try_out(&self, topic: &str) -> Result<()> {
        match &self.registry {
            Some(registry) if self.is_foreign() => registry.latest(&self.subject(topic)).map(drop),
            Some(registry) => registry.try_out(&self.offer(&self.subject(topic))),
            None => Ok(()),
        }
    }

    /// Starts a message with its schema's id.
    fn begin(&mut self, topic: &str) -> Result<Vec<u8>> {
        if !self.settled.contains_key(topic) {
            let registry = self
                .registry
                .as_ref()
                .ok_or_else(|| Error::usage("this encoding needs [output.registry]"))?;
            let settled = match self.is_foreign() {
                true => registry
                    .latest(&self.subject(topic))
                    .map(|(id, schema)| (id, Some(schema)))?,
                false => (registry.id(&self.offer(&self.subject(topic)))?, None),
            };
            if self.settled.len() >= MAX_TOPICS {
                self.settled.clear();
            }
            self.settled.insert(topic.into(), settled);
        }
        let mut bytes = Vec::with_capacity(if self.side == "key" { 32 } else { 512 });
        bytes.push(0);
        bytes.extend(self.settled[topic].0.to_be_bytes());
        Ok(bytes)
    }

    pub fn write(&mut self, out: &mut String, topic: &str, value: &Value<'_>) -> Result<Encoded> {
        if self.encoding.needs_registry() {
            let mut bytes = self.begin(topic)?;
            if self.encoding == Encoding::Avro {
                avro::write(&mut bytes, &self.schema, value);
            } else {
                // The file's first message.
                bytes.push(0);
                self.message.write(&mut bytes, &self.schema, value);
            }
            return Ok(Encoded::Bytes(bytes));
        }
        let start = out.len();
        if self.encoding == Encoding::JsonWithSchema {
            out.extend(["{\"schema\":", &self.declaration, ",\"payload\":"]);
        }
        connect::write_payload(out, &self.schema, value);
        out.push_str(if self.encoding == Encoding::JsonWithSchema {
            "}"
        } else {
            ""
        });
        Ok(Encoded::Json(start..out.len()))
    }

    /// Fits a message's JSON to the subject's own schema, by name.
    pub fn write_foreign(
        &mut self,
        topic: &str,
        json: &str,
        reading: Reading,
    ) -> Result<Encoded, Misfit> {
        let mut bytes = self.begin(topic)?;
        let schema = self.settled[topic].1.as_ref().unwrap_or(&self.schema);
        let value = interpret(json, schema, reading).map_err(|misfit| match misfit {
            Misfit::Schema(error) => Misfit::Schema(
                error
                    .within(format_args!("subject {}", self.subject(topic)))
                    .remedy("make the columns match it with steps"),
            ),
            misfit => misfit,
        })?;
        avro::write(&mut bytes, schema, &value);
        Ok(Encoded::Bytes(bytes))
    }
}
