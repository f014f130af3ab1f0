//! From a value with a schema to Weir's own JSON and kinds.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_model::json;

use super::{ABSENT, Kind, Meaning, Schema, Unit, Value, decimal, time};

const MAX_EXACT: u64 = (1 << 53) - 1;
/// Debezium's stand-ins for infinity lie beyond this, in any unit.
const LEAST_INFINITE: u64 = 9_223_372_036_000_000_000;

pub fn restore(out: &mut String, schema: &Schema, value: &Value<'_>) {
    if let Some(json) = meant(schema, value) {
        return out.push_str(&json);
    }
    match (value, &schema.kind) {
        (Value::Null, _) => out.push_str("null"),
        (Value::Boolean(flag), _) => _ = write!(out, "{flag}"),
        (Value::Int(index), Kind::Enum(symbols)) => {
            json::write_string(out, &symbols[*index as usize])
        }
        (Value::Int(number), _) if number.unsigned_abs() > MAX_EXACT => {
            _ = write!(out, "\"{number}\"")
        }
        (Value::Int(number), _) => _ = write!(out, "{number}"),
        (Value::Float(number), kind) => crate::connect::write_float(out, *number, kind),
        (Value::Text(text), _) => json::write_string(out, text),
        (Value::Bytes(bytes), _) => json::write_string(out, &STANDARD.encode(bytes)),
        (Value::Json(text), _) => json::write_compact(out, text),
        (Value::Branch(index, value), Kind::Union(branches)) => {
            restore(out, &branches[*index], value)
        }
        (Value::List(values), Kind::Array(items)) => {
            out.push('[');
            for (index, value) in values.iter().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                restore(out, items, value);
            }
            out.push(']');
        }
        (Value::Entries(entries), Kind::Map(values)) => {
            object(
                out,
                entries
                    .iter()
                    .map(|(name, value)| (&**name, &**values, value)),
            );
        }
        (Value::List(values), Kind::Struct(members)) => {
            let all = || {
                members
                    .iter()
                    .zip(values)
                    .map(|((name, schema), value)| (name.as_str(), schema, value))
            };
            let absent = match all().find(|(name, ..)| *name == ABSENT) {
                Some((_, _, Value::List(names))) => &names[..],
                _ => &[],
            };
            object(
                out,
                all().filter(|(name, ..)| *name != ABSENT && !absent.contains(&Value::text(*name))),
            );
        }
        _ => out.push_str("null"),
    }
}

fn object<'a>(
    out: &mut String,
    members: impl Iterator<Item = (&'a str, &'a Schema, &'a Value<'a>)>,
) {
    out.push('{');
    for (index, (name, schema, value)) in members.enumerate() {
        out.push_str(if index > 0 { "," } else { "" });
        json::write_string(out, name);
        out.push(':');
        restore(out, schema, value);
    }
    out.push('}');
}

/// `None` leaves the value as it is stored, which is right for a placeholder too.
fn meant(schema: &Schema, value: &Value<'_>) -> Option<String> {
    let mut out = String::new();
    let nanos = |count: i64, unit: Unit| i128::from(count) * i128::from(unit);
    match (schema.meaning, value) {
        (Meaning::Decimal { scale }, Value::Bytes(bytes)) => {
            return decimal::to_json(bytes, scale.into());
        }
        (Meaning::VariableDecimal, Value::List(parts)) => {
            let [Value::Int(scale), Value::Bytes(bytes)] = &parts[..] else {
                return None;
            };
            return decimal::to_json(bytes, *scale);
        }
        (Meaning::Json { .. }, Value::Text(text)) => return json::compact(text).ok(),
        (Meaning::Date, Value::Int(days)) => time::write_date(&mut out, *days)?,
        (Meaning::Time(unit), Value::Int(count)) => {
            time::write_clock(&mut out, nanos(*count, unit), 0)
        }
        (Meaning::Timestamp { .. }, Value::Int(count))
            if count.unsigned_abs() >= LEAST_INFINITE =>
        {
            out.push_str(if *count < 0 { "-infinity" } else { "infinity" });
        }
        (Meaning::Timestamp { unit, zoned }, Value::Int(count)) => {
            time::write_moment(&mut out, nanos(*count, unit), 0)?;
            out.push_str(if zoned { "+00:00" } else { "" });
        }
        (Meaning::ZonedTimestamp { .. }, Value::Text(text)) => {
            time::write_moment(&mut out, time::moment(text)?, 0)?;
            out.push_str("+00:00");
        }
        _ => return None,
    }
    Some(format!("\"{out}\""))
}

pub fn kind_of(schema: &Schema) -> String {
    let digits = |unit: Unit| 9 - unit.ilog10();
    match (schema.meaning, &schema.kind) {
        (Meaning::Decimal { scale }, _) => {
            let precision = schema
                .parameters
                .iter()
                .find(|(name, _)| name.ends_with("precision"));
            precision.map_or_else(
                || "decimal".into(),
                |(_, precision)| format!("decimal({precision},{scale})"),
            )
        }
        (Meaning::VariableDecimal, _) => "decimal".into(),
        (Meaning::Uuid, _) => "uuid".into(),
        (Meaning::Date, _) => "date".into(),
        (Meaning::Time(unit), _) => format!("time({})", digits(unit)),
        (Meaning::Timestamp { unit, zoned }, _) => {
            format!(
                "timestamp{}({})",
                if zoned { "tz" } else { "" },
                digits(unit)
            )
        }
        (Meaning::ZonedTimestamp { .. }, _) => "timestamptz(6)".into(),
        (Meaning::Json { .. }, _)
        | (_, Kind::Map(_) | Kind::Struct(_) | Kind::Union(_) | Kind::Null) => "json".into(),
        (_, Kind::Any) => "any".into(),
        (_, Kind::Boolean) => "boolean".into(),
        (_, Kind::Int(bits)) => format!("int{}", bits.max(&16)),
        (_, Kind::Float32) => "float32".into(),
        (_, Kind::Float64) => "float64".into(),
        (_, Kind::String | Kind::Enum(_)) => "text".into(),
        (_, Kind::Bytes | Kind::Fixed(_)) => "bytes".into(),
        (_, Kind::Array(items)) => format!("array<{}>", kind_of(items)),
    }
}
