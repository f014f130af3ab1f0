//! A table's key and value as typed values: their schemas, and what an event puts in them.

use std::collections::HashSet;
use std::sync::Arc;

use weir_model::{Error, Event, Field, Native, Operation, Result, RowId, Rows, Shape};

use super::debezium_topic;
use super::facts::{Added, Facts};
use crate::typed::{
    ABSENT, Conventions, Kind, Meaning, Misfit, Reading, Schema, Value, identifier, interpret,
};
use crate::{Deletes, Encoding, Format, Home, Output};

const PLACEHOLDER: &str = "__debezium_unavailable_value";
/// What Debezium's ByLogicalTableRouter adds to a key.
const PHYSICAL_TABLE: &str = "__dbz__physicalTableIdentifier";

pub struct Layout {
    output: Arc<Output>,
    debezium: bool,
    /// Of schemas.
    namespace: String,
    pub facts: Facts,
    added: Vec<Added>,
    key: Vec<Schema>,
    columns: Vec<Schema>,
    time: Schema,
}

impl Layout {
    pub fn new(output: &Arc<Output>, home: &Home, shape: &Shape) -> Result<Self> {
        let (debezium, table) = (output.follows_debezium(), &shape.table.name);
        let facts = Facts::new(home, output, table);
        let [for_key, for_value] = [output.key_encoding, output.value_encoding]
            .map(|encoding| Conventions::new(output, home, encoding));
        let schema = |conventions: Conventions, field: &Field| {
            let schema = conventions.schema(&field.column);
            if field.column.nullable {
                schema.optional()
            } else {
                schema
            }
        };
        Ok(Self {
            namespace: if debezium {
                debezium_topic(&format!("{}.{table}", output.server_name))
            } else {
                table.clone()
            },
            added: output
                .add_fields
                .iter()
                .map(|wanted| facts.added(wanted))
                .collect::<Result<_>>()?,
            key: shape
                .key
                .iter()
                .map(|field| schema(for_key, field))
                .collect(),
            columns: shape
                .fields
                .iter()
                .map(|field| schema(for_value, field))
                .collect(),
            time: for_value.of_kind("timestamptz", Native::Plain, 0),
            output: output.clone(),
            debezium,
            facts,
        })
    }

    pub fn key_schema(&self, shape: &Shape) -> Schema {
        let mut members: Vec<_> = shape
            .key
            .iter()
            .map(|field| field.name())
            .zip(self.key.iter().cloned())
            .collect();
        match (shape.table_in_key, self.debezium) {
            (true, true) => members.push((PHYSICAL_TABLE, Schema::of(Kind::String))),
            (true, false) => members.insert(0, ("__table", Schema::of(Kind::String))),
            (false, _) => {}
        }
        Schema::record(format!("{}.Key", self.namespace), members)
    }

    pub fn key<'a>(
        &'a self,
        shape: &'a Shape,
        rows: &'a Rows,
        event: &Event,
    ) -> Result<Value<'a>, Misfit> {
        let mut values = Vec::with_capacity(self.key.len() + 1);
        values
            .extend((shape.table_in_key && !self.debezium).then(|| Value::text(&shape.table.name)));
        for (field, schema) in shape.key.iter().zip(&self.key) {
            let text = rows
                .first(event.identifying_rows(), field.slot)
                .ok_or_else(|| super::lacks_key(field))?;
            // A row must have one key, from a snapshot and from the log.
            let reading = Reading {
                debezium: self.debezium,
                ..Reading::default()
            };
            values
                .push(interpret(text, schema, reading).map_err(|misfit| in_column(misfit, field))?);
        }
        values.extend((shape.table_in_key && self.debezium).then(|| Value::text(&self.namespace)));
        Ok(Value::List(values))
    }

    fn flags_deletes(&self) -> bool {
        self.output.format == Format::Row && self.output.deletes == Deletes::Flag
    }

    fn row_schema(&self, shape: &Shape) -> Schema {
        let column = |(field, schema): (&Arc<Field>, &Schema)| {
            // In Avro, only a nullable column can be added without a default, and Weir knows no defaults.
            let stays = self.debezium
                && (self.output.value_encoding != Encoding::Avro || shape.is_key(field.slot));
            (
                field.name().to_owned(),
                if stays {
                    schema.clone()
                } else {
                    schema.clone().optional()
                },
            )
        };
        let mut members: Vec<_> = shape.fields.iter().zip(&self.columns).map(column).collect();
        let flag = Schema::of(if self.debezium {
            Kind::String
        } else {
            Kind::Boolean
        })
        .optional();
        members.extend(self.flags_deletes().then(|| ("__deleted".into(), flag)));
        members.extend(
            self.added
                .iter()
                .map(|added| (added.name.clone(), added.schema.clone())),
        );
        let names = Schema {
            default: Some("[]".into()),
            ..Schema::of(Kind::Array(Schema::of(Kind::String).into()))
        };
        members.extend((!self.debezium).then(|| (ABSENT.into(), names)));
        Schema::record(format!("{}.Value", self.namespace), members)
    }

    pub fn value_schema(&self, shape: &Shape) -> Schema {
        let (row, name, text) = (
            self.row_schema(shape),
            format!("{}.Envelope", self.namespace),
            Schema::of(Kind::String),
        );
        let image = row.clone().optional();
        match self.output.format {
            Format::Row => row,
            Format::Weir => {
                let head = [
                    ("operation", text.clone()),
                    ("table", text),
                    ("timestamp", self.time.clone()),
                ];
                Schema::record(
                    name,
                    head.into_iter()
                        .chain([("data", image.clone()), ("oldData", image)]),
                )
            }
            Format::Debezium => {
                let images = [("before", image.clone()), ("after", image)];
                Schema {
                    version: Some(2),
                    ..Schema::record(name, images.into_iter().chain(self.facts.schemas()))
                }
            }
        }
    }

    /// `time` is the event's, as JSON.
    pub fn value<'a>(
        &'a self,
        shape: &'a Shape,
        rows: &'a Rows,
        event: &'a Event,
        time: &'a str,
    ) -> Result<Value<'a>, Misfit> {
        let is_delete = event.operation == Operation::Delete;
        let image = |row: Option<RowId>, is_old| {
            row.map_or(Ok(Value::Null), |row| {
                self.row(shape, rows, event, row, is_old)
            })
        };
        let old = if is_delete {
            event.old.or(event.data)
        } else {
            event.old
        };
        Ok(match self.output.format {
            Format::Row => image(if is_delete { old } else { event.data }, is_delete)?,
            Format::Weir => Value::List(vec![
                Value::text(event.operation.as_str()),
                Value::text(&shape.table.name),
                interpret(time, &self.time, Reading::default())?,
                image(event.data, is_delete)?,
                image(event.old, true)?,
            ]),
            Format::Debezium => {
                let images = [
                    image(old, true)?,
                    image(event.data.filter(|_| !is_delete), false)?,
                ];
                Value::List(images.into_iter().chain(self.facts.values(event)).collect())
            }
        })
    }

    fn row<'a>(
        &'a self,
        shape: &'a Shape,
        rows: &'a Rows,
        event: &'a Event,
        row: RowId,
        is_old: bool,
    ) -> Result<Value<'a>, Misfit> {
        let reading = Reading {
            stored: false,
            debezium: self.debezium,
            snapshot: event.operation == Operation::Read,
        };
        let (mut values, mut absent) = (Vec::with_capacity(self.columns.len() + 2), Vec::new());
        for (field, schema) in shape.fields.iter().zip(&self.columns) {
            let value = match rows.get(row, field.slot) {
                // A step or an older schema may have put a null where the catalog allows none.
                Some("null") if !self.debezium => Ok(Value::Null),
                Some(text) => interpret(text, schema, reading),
                None if !self.debezium => {
                    absent.push(Value::text(field.name()));
                    Ok(Value::Null)
                }
                None if is_old => Ok(schema.null_or_zero()),
                None => self.placeholder(schema),
            };
            values.push(value.map_err(|misfit| in_column(misfit, field))?);
        }
        values.extend(self.extras(event));
        values.extend((!self.debezium).then_some(Value::List(absent)));
        Ok(Value::List(values))
    }

    /// What the `row` format has after the columns.
    pub fn extras<'a>(&'a self, event: &'a Event) -> Vec<Value<'a>> {
        let is_delete = event.operation == Operation::Delete;
        let flag = if self.debezium {
            Value::text(if is_delete { "true" } else { "false" })
        } else {
            Value::Boolean(is_delete)
        };
        let mut extras = Vec::from_iter(self.flags_deletes().then_some(flag));
        if !self.added.is_empty() {
            let facts = self.facts.values(event);
            extras.extend(self.added.iter().map(|added| added.pick(&facts)));
        }
        extras
    }

    fn placeholder(&self, schema: &Schema) -> Result<Value<'_>, Misfit> {
        let text = self.output.placeholder.as_deref().unwrap_or(PLACEHOLDER);
        match (&schema.kind, schema.meaning) {
            (Kind::String | Kind::Any, _) => Ok(Value::text(text)),
            (Kind::Bytes, Meaning::Plain) => Ok(Value::Bytes(text.into())),
            (Kind::Array(items), _) if matches!(items.kind, Kind::Int(32..)) => {
                Ok(Value::List(text.bytes().map(|byte| Value::Int(byte.into())).collect()))
            }
            (Kind::Array(items), _) => Ok(Value::List(vec![self.placeholder(items)?])),
            _ => Err("the source did not capture it, and its type has no placeholder; have whole rows logged".into()),
        }
    }
}

fn in_column(misfit: Misfit, field: &Field) -> Misfit {
    misfit.within(&format!("column {}", field.name()))
}

/// Refuses a schema that an encoding cannot declare.
pub fn check_declarable(schema: &Schema, encoding: Encoding) -> Result<()> {
    let mut names = HashSet::new();
    for (name, member) in schema.members() {
        if member.kind == Kind::Any {
            return Err(Error::usage(format!(
                "column {name} has no declared type, which an encoding with a schema needs"
            ))
            .remedy("`cast` it, or have the step that writes it declare its kind"));
        }
        if !names.insert(if encoding.needs_registry() {
            identifier(name)
        } else {
            name.clone()
        }) {
            return Err(Error::usage(format!(
                "column {name} would have the same name as another in its schema"
            ))
            .remedy("add a `rename` step"));
        }
        check_declarable(member, encoding)?;
    }
    Ok(())
}
