//! From a datum and its schema to Weir's own JSON and kinds.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_model::{Kind, json};

use super::datum::{Datum, write_float};
use super::schema::{ABSENT, DataType, LogicalType, Member, Schema};
use super::{decimal, time};

/// A double holds every integer up to this one. Weir writes larger ones as strings.
const MAX_EXACT_INTEGER: u64 = (1 << 53) - 1;
/// Debezium's stand-ins for infinity lie beyond this, in any unit.
const LEAST_INFINITE_COUNT: u64 = 9_223_372_036_000_000_000;
/// The digits of a second's fraction that Debezium's ZonedTimestamp is taken to have.
const ZONED_FRACTION_DIGITS: u32 = 6;

/// Appends a datum as JSON with Weir's own values.
pub fn restore(out: &mut String, schema: &Schema, datum: &Datum<'_>) {
    if let Some(json) = logical_json(schema.logical_type, datum) {
        out.push_str(&json);
        return;
    }
    match (datum, &schema.data_type) {
        (Datum::Boolean(flag), _) => out.push_str(if *flag { "true" } else { "false" }),
        (Datum::Int(index), DataType::Enum(symbols)) => {
            json::write_string(out, &symbols[*index as usize]);
        }
        (Datum::Int(number), _) => write_integer(out, *number),
        (Datum::Float(number), data_type) => write_float(out, *number, data_type),
        (Datum::Text(text), _) => json::write_string(out, text),
        (Datum::Bytes(bytes), _) => json::write_string(out, &STANDARD.encode(bytes)),
        (Datum::Json(text), _) => json::write_compact(out, text),
        (Datum::Branch(index, inner), DataType::Union(branches)) => {
            restore(out, &branches[*index], inner);
        }
        (Datum::List(values), DataType::Array(items)) => write_array(out, items, values),
        (Datum::List(values), DataType::Struct(members)) => write_struct(out, members, values),
        (Datum::Entries(entries), DataType::Map(values)) => {
            out.push('{');
            for (name, value) in entries {
                write_member(out, name, values, value);
            }
            out.push('}');
        }
        _ => out.push_str("null"),
    }
}

fn write_integer(out: &mut String, number: i64) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    if number.unsigned_abs() > MAX_EXACT_INTEGER {
        json::write_string(out, digits);
    } else {
        out.push_str(digits);
    }
}

fn write_array(out: &mut String, items: &Schema, values: &[Datum<'_>]) {
    out.push('[');
    for (index, value) in values.iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        restore(out, items, value);
    }
    out.push(']');
}

/// Appends an object without the members that the struct lists as absent, and without that list.
fn write_struct(out: &mut String, members: &[Member], values: &[Datum<'_>]) {
    let list = members.iter().position(|member| member.name == ABSENT);
    let absent_names = match list.and_then(|index| values.get(index)) {
        Some(Datum::List(names)) => &names[..],
        _ => &[],
    };
    out.push('{');
    for (member, value) in members.iter().zip(values) {
        if member.name != ABSENT && !absent_names.contains(&Datum::text(&member.name)) {
            write_member(out, &member.name, &member.schema, value);
        }
    }
    out.push('}');
}

/// Appends a member to the object that is open at the end of `out`.
fn write_member(out: &mut String, name: &str, schema: &Schema, value: &Datum<'_>) {
    let is_first = out.ends_with('{');
    if !is_first {
        out.push(',');
    }
    json::write_string(out, name);
    out.push(':');
    restore(out, schema, value);
}

/// Returns the JSON that a logical type's datum stands for. `None` leaves the datum as it is
/// stored, which is right for a placeholder too.
fn logical_json(logical_type: LogicalType, datum: &Datum<'_>) -> Option<String> {
    match (logical_type, datum) {
        (LogicalType::Decimal { scale }, Datum::Bytes(bytes)) => {
            decimal::to_json(bytes, scale.into())
        }
        (LogicalType::VariableDecimal, Datum::List(members)) => match &members[..] {
            [Datum::Int(scale), Datum::Bytes(bytes)] => decimal::to_json(bytes, *scale),
            _ => None,
        },
        (LogicalType::Json(_), Datum::Text(text)) => json::compact(text).ok(),
        _ => time_text(logical_type, datum).map(|text| format!("\"{text}\"")),
    }
}

fn time_text(logical_type: LogicalType, datum: &Datum<'_>) -> Option<String> {
    let mut text = String::new();
    match (logical_type, datum) {
        (LogicalType::Date, Datum::Int(days)) => time::write_date(&mut text, *days)?,
        (LogicalType::Time(unit), Datum::Int(count)) => {
            time::write_clock(&mut text, i128::from(*count) * unit.nanoseconds(), 0);
        }
        (LogicalType::Timestamp { .. }, Datum::Int(count))
            if count.unsigned_abs() >= LEAST_INFINITE_COUNT =>
        {
            text.push_str(if *count < 0 { "-infinity" } else { "infinity" });
        }
        (LogicalType::Timestamp { unit, zoned }, Datum::Int(count)) => {
            time::write_timestamp(&mut text, i128::from(*count) * unit.nanoseconds(), 0)?;
            if zoned {
                text.push_str("+00:00");
            }
        }
        (LogicalType::ZonedTimestamp { .. }, Datum::Text(stored)) => {
            time::write_timestamp(&mut text, time::parse_timestamp(stored)?, 0)?;
            text.push_str("+00:00");
        }
        _ => return None,
    }
    Some(text)
}

/// Returns the kind of the values that [`restore`] makes of this schema's.
pub fn kind_of(schema: &Schema) -> Kind {
    match schema.logical_type {
        LogicalType::Decimal { scale } => match schema.precision() {
            Some(precision) => Kind::decimal(precision, scale),
            None => Kind::Decimal(None),
        },
        LogicalType::VariableDecimal => Kind::Decimal(None),
        LogicalType::Uuid => Kind::Uuid,
        LogicalType::Json(_) => Kind::Json,
        LogicalType::Date => Kind::Date,
        LogicalType::Time(unit) => Kind::Time(Some(unit.fraction_digits())),
        LogicalType::Timestamp { unit, zoned: true } => {
            Kind::TimestampTz(Some(unit.fraction_digits()))
        }
        LogicalType::Timestamp { unit, .. } => Kind::Timestamp(Some(unit.fraction_digits())),
        LogicalType::ZonedTimestamp { .. } => Kind::TimestampTz(Some(ZONED_FRACTION_DIGITS)),
        _ => kind_of_stored(&schema.data_type),
    }
}

fn kind_of_stored(data_type: &DataType) -> Kind {
    match data_type {
        DataType::Any => Kind::Any,
        DataType::Boolean => Kind::Boolean,
        DataType::Int(..=16) => Kind::Int16,
        DataType::Int(17..=32) => Kind::Int32,
        DataType::Int(_) => Kind::Int64,
        DataType::Float32 => Kind::Float32,
        DataType::Float64 => Kind::Float64,
        DataType::String | DataType::Enum(_) => Kind::Text,
        DataType::Bytes | DataType::Fixed(_) => Kind::Bytes,
        DataType::Array(items) => Kind::Array(Box::new(kind_of(items))),
        DataType::Map(_) | DataType::Struct(_) | DataType::Union(_) | DataType::Null => Kind::Json,
    }
}
