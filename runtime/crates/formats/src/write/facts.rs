//! What Debezium's envelope says about an event, besides its rows: `source`, `op` and the times.

use weir_model::{
    Dialect, Error, Event, Family, Operation, Origin, OriginField, OriginFieldType, OriginValue,
    Result, time,
};

use crate::output::TableFormat;
use crate::typed::{DataType, Datum, Member, Nullability, Schema};

const VERSION: &str = concat!("weir-", env!("CARGO_PKG_VERSION"));
const SNAPSHOT_STATES: &str =
    "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";
/// How many members the envelope has after `before` and `after`.
const FACT_COUNT: usize = 6;
/// The place of `source` among those members.
const SOURCE: usize = 0;
/// The place of `op`. It and the members after it hold single values, which can be added to a row.
const OP: usize = 2;
/// The most members that `source` has ahead of the dialect's own.
const COMMON_SOURCE_MEMBERS: usize = 11;

/// Makes the facts of one table's events.
pub struct Facts {
    dialect: Dialect,
    server_name: String,
    is_rehearsal: bool,
    /// The first part of the table's name: its schema, or in MySQL its database.
    namespace: String,
    table: String,
}

/// A fact that `add_fields` or `add_headers` asks for.
pub struct AddedFact {
    pub name: String,
    pub schema: Schema,
    place: FactPlace,
}

/// An index into the members of the envelope after its rows, or into those of `source`.
enum FactPlace {
    InEnvelope(usize),
    InSource(usize),
}

impl AddedFact {
    /// Returns this fact out of all that [`Facts::values`] gave.
    pub fn pick<'a>(&self, facts: &[Datum<'a>; FACT_COUNT]) -> Datum<'a> {
        match (&self.place, &facts[SOURCE]) {
            (FactPlace::InEnvelope(index), _) => facts[*index].clone(),
            (FactPlace::InSource(index), Datum::List(source)) => source[*index].clone(),
            (FactPlace::InSource(_), _) => Datum::Null,
        }
    }
}

impl Facts {
    pub fn new(dialect: &Dialect, format: &TableFormat, table: &str) -> Self {
        let (namespace, table) = table.split_once('.').unwrap_or(("", table));
        Self {
            dialect: dialect.clone(),
            server_name: format.server_name.clone(),
            is_rehearsal: format.is_rehearsal,
            namespace: namespace.into(),
            table: table.into(),
        }
    }

    /// Returns the envelope's members after `before` and `after`.
    pub fn members(&self) -> [Member; FACT_COUNT] {
        let transaction = Schema::of(DataType::Struct(vec![
            Member::new("id", text()),
            Member::new("total_order", long()),
            Member::new("data_collection_order", long()),
        ]));
        [
            Member::new("source", self.source_schema()),
            Member::new("transaction", transaction.named("event.block").optional()),
            Member::new("op", text()),
            Member::new("ts_ms", long().optional()),
            Member::new("ts_us", long().optional()),
            Member::new("ts_ns", long().optional()),
        ]
    }

    /// Returns an event's facts, in the order of [`Facts::members`].
    pub fn values<'a>(&'a self, event: &'a Event) -> [Datum<'a>; FACT_COUNT] {
        let processed_at = if self.is_rehearsal {
            event.timestamp
        } else {
            time::now()
        };
        let op = match event.operation {
            Operation::Insert => "c",
            Operation::Update => "u",
            Operation::Delete => "d",
            Operation::Read => "r",
            Operation::Truncate => "t",
        };
        let transaction = Datum::Null;
        [
            self.source(event),
            transaction,
            Datum::text(op),
            as_millis(processed_at),
            Datum::Int(processed_at),
            as_nanos(processed_at),
        ]
    }

    fn source_schema(&self) -> Schema {
        let mut snapshot = text()
            .named("io.debezium.data.Enum")
            .with_parameter("allowed", SNAPSHOT_STATES);
        snapshot.nullability = Nullability::NullLast;
        snapshot.default = Some("\"false\"".into());
        let mut members = vec![
            Member::new("version", text()),
            Member::new("connector", text()),
            Member::new("name", text()),
            Member::new("ts_ms", long()),
            Member::new("snapshot", snapshot),
            Member::new("db", text()),
            Member::new("sequence", text().optional()),
            Member::new("ts_us", long().optional()),
            Member::new("ts_ns", long().optional()),
        ];
        match self.dialect.family {
            Family::Standard => {
                members.push(Member::new("schema", text()));
                members.push(Member::new("table", text()));
            }
            Family::Mysql => members.push(Member::new("table", text().optional())),
        }
        for field in self.dialect.origin_fields {
            members.push(Member::new(field.name, origin_schema(field)));
        }
        let name = format!("io.debezium.connector.{}.Source", self.dialect.connector);
        Schema::of(DataType::Struct(members)).named(&name)
    }

    /// Returns `source`, in the order of [`Facts::source_schema`].
    fn source<'a>(&'a self, event: &'a Event) -> Datum<'a> {
        let snapshot = match event.operation {
            Operation::Read => "true",
            _ => "false",
        };
        let database = self.dialect.database.as_ref().unwrap_or(&self.namespace);
        let sequence = event.origin.field("sequence");
        let origin_fields = self.dialect.origin_fields;
        let mut values = Vec::with_capacity(COMMON_SOURCE_MEMBERS + origin_fields.len());
        values.extend([
            Datum::text(VERSION),
            Datum::text(self.dialect.connector),
            Datum::text(&self.server_name),
            as_millis(event.timestamp),
            Datum::text(snapshot),
            Datum::text(database),
            sequence.map_or(Datum::Null, origin_datum),
            Datum::Int(event.timestamp),
            as_nanos(event.timestamp),
        ]);
        if self.dialect.family == Family::Standard {
            values.push(Datum::text(&self.namespace));
        }
        values.push(Datum::text(&self.table));
        for field in origin_fields {
            values.push(origin_field(&event.origin, field));
        }
        Datum::List(values)
    }

    /// Reads a list of `FACT[:NAME]`, as in the `add.fields` of Debezium's ExtractNewRecordState.
    pub fn added(&self, wanted: &[String]) -> Result<Vec<AddedFact>> {
        wanted.iter().map(|entry| self.added_fact(entry)).collect()
    }

    fn added_fact(&self, entry: &str) -> Result<AddedFact> {
        let (fact, name) = entry.split_once(':').unwrap_or((entry, entry));
        let added = |member: &Member, place| AddedFact {
            name: format!("__{}", name.replace('.', "_")),
            schema: member.schema.clone().optional(),
            place,
        };
        let envelope = self.members();
        for (index, member) in envelope.iter().enumerate().skip(OP) {
            if member.name == fact {
                return Ok(added(member, FactPlace::InEnvelope(index)));
            }
        }
        let source = envelope[SOURCE].schema.members();
        for (index, member) in source.iter().enumerate() {
            if member.name == fact.trim_start_matches("source.") {
                return Ok(added(member, FactPlace::InSource(index)));
            }
        }
        let known: Vec<&str> = source.iter().map(|member| member.name.as_str()).collect();
        let error = Error::usage(format!("`{fact}` is no fact that can be added"));
        Err(error.remedy(format!(
            "use op, ts_ms, ts_us or ts_ns, or source. and one of {}",
            known.join(", ")
        )))
    }
}

fn text() -> Schema {
    Schema::of(DataType::String)
}

fn long() -> Schema {
    Schema::of(DataType::Int(64))
}

fn as_millis<'a>(micros: i64) -> Datum<'a> {
    Datum::Int(micros.div_euclid(1000))
}

fn as_nanos<'a>(micros: i64) -> Datum<'a> {
    Datum::Int(micros.saturating_mul(1000))
}

fn origin_schema(field: &OriginField) -> Schema {
    let schema = match field.field_type {
        OriginFieldType::Int32 => Schema::of(DataType::Int(32)),
        OriginFieldType::Int64 => long(),
        OriginFieldType::Text => text(),
    };
    if field.is_optional {
        schema.optional()
    } else {
        schema
    }
}

fn origin_field<'a>(origin: &'a Origin, field: &OriginField) -> Datum<'a> {
    match origin.field(field.name) {
        Some(value) => origin_datum(value),
        None if field.is_optional => Datum::Null,
        None if field.field_type == OriginFieldType::Text => Datum::text(""),
        None => Datum::Int(0),
    }
}

fn origin_datum(value: OriginValue<'_>) -> Datum<'_> {
    match value {
        OriginValue::Integer(number) => Datum::Int(number),
        OriginValue::Text(text) => Datum::Text(text),
    }
}
