//! From a message's key or value, in any encoding that Weir reads, to JSON with Weir's own values.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use weir_model::{Column, json};

use crate::typed::{self, ABSENT, Misfit, Reading, Schema};
use crate::{Registry, avro, connect};

const MAX_REMEMBERED: usize = 2_000;

pub struct Document<'a> {
    pub json: Cow<'a, str>,
    /// The row's columns, where the message has a schema. They are the same `Arc` for as long as that is.
    pub columns: Option<Arc<[Column]>>,
}

struct Known {
    schema: Schema,
    columns: Option<Arc<[Column]>>,
}

impl Known {
    fn new(schema: Schema) -> Self {
        let image = [("op", "after"), ("operation", "data")]
            .into_iter()
            .find_map(|(mark, row)| {
                schema
                    .member(mark)
                    .and(schema.member(row))
                    .filter(|row| !row.members().is_empty())
            });
        let column = |(name, schema): &(String, Schema)| Column {
            kind: typed::kind_of(schema),
            nullable: schema.is_optional(),
            ..Column::untyped(name)
        };
        let members = image
            .unwrap_or(&schema)
            .members()
            .iter()
            .filter(|(name, _)| name != ABSENT);
        Self {
            columns: Some(members.map(column).collect::<Arc<[_]>>()).filter(|all| !all.is_empty()),
            schema,
        }
    }

    fn document<'a>(&self, value: &typed::Value<'_>) -> Document<'a> {
        let mut json = String::new();
        typed::restore(&mut json, &self.schema, value);
        Document {
            json: json.into(),
            columns: self.columns.clone(),
        }
    }
}

#[derive(Default)]
pub struct Unframer {
    registry: Option<Arc<Registry>>,
    by_id: HashMap<u32, Option<Known>>,
    inline: HashMap<String, Known>,
}

impl Unframer {
    pub fn new(registry: Option<Arc<Registry>>) -> Self {
        Self {
            registry,
            ..Self::default()
        }
    }

    /// `None` for bytes that are neither JSON nor, with a registry, Avro under one of its schemas.
    pub fn open<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<Document<'a>>, Misfit> {
        if let (Some(registry), [0, a, b, c, d, datum @ ..]) = (&self.registry, bytes) {
            let id = u32::from_be_bytes([*a, *b, *c, *d]);
            if !self.by_id.contains_key(&id) {
                let known = registry.by_id(id)?.map(Known::new);
                if self.by_id.len() >= MAX_REMEMBERED {
                    self.by_id.clear();
                }
                self.by_id.insert(id, known);
            }
            let Some(Some(known)) = self.by_id.get(&id) else {
                return Ok(None);
            };
            return Ok(avro::read(datum, &known.schema).map(|value| known.document(&value)));
        }
        let Ok(text) = str::from_utf8(bytes).map(|text| text.trim_start_matches('\u{feff}')) else {
            return Ok(None);
        };
        let (mut schema, mut payload, mut count) = (None, None, 0);
        let is_object = json::members(text, |name, value| {
            count += 1;
            match &*name {
                "schema" => schema = Some(value),
                "payload" => payload = Some(value),
                _ => {}
            }
        });
        match (is_object.is_ok(), schema.zip(payload)) {
            (true, Some(("null", payload))) if count == 2 => Ok(Some(Document {
                json: payload.into(),
                columns: None,
            })),
            (true, Some((schema, payload))) if count == 2 && schema.starts_with('{') => {
                self.with_schema(schema, payload).map(Some)
            }
            (true, _) => Ok(Some(Document {
                json: text.into(),
                columns: None,
            })),
            (false, _) => Ok(json::compact(text).ok().map(|json| Document {
                json: json.into(),
                columns: None,
            })),
        }
    }

    fn with_schema<'a>(&mut self, schema: &str, payload: &str) -> Result<Document<'a>, Misfit> {
        if !self.inline.contains_key(schema) {
            if self.inline.len() >= MAX_REMEMBERED {
                self.inline.clear();
            }
            let json = schema
                .parse()
                .map_err(|_| "its inline schema nests too deep")?;
            self.inline
                .insert(schema.into(), Known::new(connect::read_schema(&json, 0)));
        }
        let known = &self.inline[schema];
        let value = typed::interpret(
            payload,
            &known.schema,
            Reading {
                stored: true,
                ..Reading::default()
            },
        );
        // Names in a payload could be anything, so the cause is not passed on.
        value
            .map(|value| known.document(&value))
            .map_err(|_| "its payload does not fit its inline schema".into())
    }
}
