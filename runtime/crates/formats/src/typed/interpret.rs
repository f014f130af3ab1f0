//! From JSON to the value that a schema wants. Nothing is rounded or cut to make it fit.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_model::{Error, json};

use super::time::{self, DAY};
use super::{ABSENT, Kind, MICROS, MILLIS, Meaning, Misfit, Schema, Value, decimal, identifier};

/// Debezium's counts for PostgreSQL's infinite timestamps, as the JDBC driver has them in milliseconds.
const INFINITY: i64 = 9_223_372_036_825_200_000;
const MINUS_INFINITY: i64 = -9_223_372_036_832_400_000;

#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// The JSON already is what the schema stores, as in the payload of Connect's JSON.
    pub stored: bool,
    /// What has no counterpart gets Debezium's stand-in, in place of failing.
    pub debezium: bool,
    pub snapshot: bool,
}

pub fn interpret<'a>(
    text: &'a str,
    schema: &'a Schema,
    reading: Reading,
) -> Result<Value<'a>, Misfit> {
    if let Kind::Union(branches) = &schema.kind {
        let attempt = |(index, branch)| {
            Some(Value::Branch(
                index,
                interpret(text, branch, reading).ok()?.into(),
            ))
        };
        return branches
            .iter()
            .enumerate()
            .find_map(attempt)
            .ok_or_else(|| "it fits no branch of its union".into());
    }
    if text == "null" && (schema.is_optional() || matches!(schema.kind, Kind::Null | Kind::Any)) {
        return Ok(Value::Null);
    }
    if reading.stored || schema.meaning == Meaning::Plain {
        return plain(text, schema, reading);
    }
    match meant(text, schema, reading) {
        Some(value) => fitted(value, &schema.kind),
        None if reading.debezium && is_time(schema.meaning) && text != "null" => {
            stand_in(text, schema)
        }
        None if is_time(schema.meaning) => {
            Err("this time has no such form; time_mode = \"text\" carries any".into())
        }
        None if matches!(
            schema.meaning,
            Meaning::Decimal { .. } | Meaning::VariableDecimal
        ) =>
        {
            Err(
                "it is no number of the column's scale; decimal_mode = \"string\" carries any"
                    .into(),
            )
        }
        None => Err("it is not of its column's type".into()),
    }
}

fn plain<'a>(text: &'a str, schema: &'a Schema, reading: Reading) -> Result<Value<'a>, Misfit> {
    let value = match &schema.kind {
        _ if text == "null" => return Err("it is null, which its schema does not allow".into()),
        Kind::Any => Some(Value::Json(text)),
        Kind::Null | Kind::Union(_) => None,
        Kind::Boolean => text.parse().ok().map(Value::Boolean),
        Kind::Int(_) => json::unquoted(text).parse().ok().map(Value::Int),
        Kind::Float32 | Kind::Float64 => json::unquoted(text).parse().ok().map(Value::Float),
        Kind::String => Some(Value::Text(json::unquoted(text))),
        Kind::Bytes | Kind::Fixed(_) => bytes(text).map(Value::Bytes),
        Kind::Enum(symbols) => symbols
            .iter()
            .position(|symbol| *symbol == json::unquoted(text))
            .map(|index| Value::Int(index as i64)),
        Kind::Array(items) => {
            let elements = json::elements(text).ok_or("it is no array")?;
            let item = |item: &'a str| match item.starts_with('[')
                && items.kind == Kind::String
                && items.meaning == Meaning::Plain
            {
                true => Err(
                    "it has several dimensions, which a schema cannot hold; cast it to json".into(),
                ),
                false => interpret(item, items, reading),
            };
            Some(Value::List(elements.map(item).collect::<Result<_, _>>()?))
        }
        Kind::Map(values) => {
            let entries = members(text)?
                .into_iter()
                .map(|(name, value)| Ok((name, interpret(value, values, reading)?)));
            Some(Value::Entries(entries.collect::<Result<_, Misfit>>()?))
        }
        Kind::Struct(wanted) => Some(record(text, wanted, reading)?),
    };
    fitted(value.ok_or("it is not of its schema's type")?, &schema.kind)
}

fn fitted<'a>(value: Value<'a>, kind: &Kind) -> Result<Value<'a>, Misfit> {
    match (value, kind) {
        (Value::Int(number), Kind::Int(bits)) if !matches!(number >> (bits - 1), 0 | -1) => {
            Err("it is out of its type's range".into())
        }
        (Value::Bytes(bytes), Kind::Fixed(size)) if bytes.len() != *size => {
            Err("it has the wrong length".into())
        }
        (value, _) => Ok(value),
    }
}

fn members(text: &str) -> Result<Vec<(Cow<'_, str>, &str)>, Misfit> {
    let mut members = Vec::new();
    json::members(text, |name, value| members.push((name, value)))
        .map_err(|_| "it is no object")?;
    Ok(members)
}

/// By name, for a schema that someone else made.
fn record<'a>(
    text: &'a str,
    wanted: &'a [(String, Schema)],
    reading: Reading,
) -> Result<Value<'a>, Misfit> {
    let mut given = members(text)?;
    let mut values = Vec::with_capacity(wanted.len());
    for (name, schema) in wanted {
        let found = given.iter().position(|(known, _)| known == name);
        let found = found.or_else(|| {
            given
                .iter()
                .position(|(known, _)| identifier(known) == *name)
        });
        let value = match (found, &schema.default) {
            (Some(index), _) => interpret(given.remove(index).1, schema, reading),
            (None, _) if name == ABSENT => Ok(Value::List(Vec::new())),
            (None, Some(default)) => interpret(
                default,
                schema,
                Reading {
                    stored: true,
                    ..reading
                },
            ),
            (None, None) if schema.is_optional() => Ok(Value::Null),
            (None, None) => {
                Err(Error::fatal("the schema needs this field, and the row lacks it").into())
            }
        };
        values.push(value.map_err(|misfit| misfit.within(name))?);
    }
    match given.first() {
        Some((name, _)) => Err(Error::fatal(format!("the schema has no field {name}")).into()),
        None => Ok(Value::List(values)),
    }
}

fn bytes(text: &str) -> Option<Vec<u8>> {
    STANDARD
        .decode(json::unquoted(text).as_bytes())
        .ok()
        .filter(|_| text.starts_with('"'))
}

fn meant<'a>(json_text: &'a str, schema: &Schema, reading: Reading) -> Option<Value<'a>> {
    let text = json::unquoted(json_text);
    let count = |nanos: i128, unit: i64| {
        i64::try_from(nanos.div_euclid(unit.into()))
            .ok()
            .map(Value::Int)
    };
    let mut out = String::new();
    Some(match schema.meaning {
        Meaning::Json {
            spaced,
            spaced_in_snapshot,
        } if spaced || (spaced_in_snapshot && reading.snapshot) => {
            Value::text(with_spaces(json_text))
        }
        Meaning::Json { .. } => Value::text(json_text),
        _ if json_text == "null" => return None,
        Meaning::Plain | Meaning::Uuid => Value::Text(text),
        Meaning::DecimalText { .. } => Value::Text(match &*text {
            "NaN" if reading.debezium => "NAN".into(),
            "Infinity" if reading.debezium => "POSITIVE_INFINITY".into(),
            "-Infinity" if reading.debezium => "NEGATIVE_INFINITY".into(),
            _ => text,
        }),
        Meaning::Decimal { scale } => Value::Bytes(sign_extended(
            decimal::unscaled(&text, scale)?,
            &schema.kind,
        )),
        Meaning::VariableDecimal => decimal::variable(&text).map(|(scale, bytes)| {
            Value::List(vec![Value::Int(scale.into()), Value::Bytes(bytes)])
        })?,
        Meaning::Hex => Value::text(hex::encode(bytes(json_text)?)),
        Meaning::Bits(length) => bits(json_text, length, &schema.kind)?,
        Meaning::Geometry => geometry(&bytes(json_text)?, schema.member("x").is_some())?,
        Meaning::Date | Meaning::Time(_) | Meaning::Timestamp { .. }
            if !json_text.starts_with('"') =>
        {
            Value::Int(json_text.parse().ok()?)
        }
        Meaning::Date => Value::Int(time::days(&text)?),
        Meaning::Time(unit) => {
            let is_of_a_day =
                |nanos: &i128| (0..=DAY).contains(nanos) || (reading.debezium && unit != MILLIS);
            count(time::clock(&text).filter(is_of_a_day)?, unit)?
        }
        Meaning::Timestamp { unit, .. } => count(time::moment(&text)?, unit)?,
        Meaning::Duration => count(time::duration(&text)?, MICROS)?,
        Meaning::IsoDate => time::days(&text).map(|_| Value::text(format!("{text}Z")))?,
        Meaning::IsoTimestamp => time::moment(&text).map(|_| Value::text(format!("{text}Z")))?,
        Meaning::IsoTime | Meaning::ZonedTime => {
            let is_of_a_day =
                |nanos: &i128| schema.meaning == Meaning::ZonedTime || (0..=DAY).contains(nanos);
            time::write_clock(
                &mut out,
                time::zoned_clock(&text)
                    .filter(is_of_a_day)?
                    .rem_euclid(DAY),
                0,
            );
            Value::text(out + "Z")
        }
        Meaning::ZonedTimestamp { digits, mysql } => {
            let digits = if mysql && (reading.snapshot || !text.contains('.')) {
                0
            } else {
                digits
            };
            time::write_moment(&mut out, time::moment(&text)?, digits)?;
            Value::text(out + "Z")
        }
    })
}

fn is_time(meaning: Meaning) -> bool {
    use Meaning::{Date, IsoDate, IsoTime, IsoTimestamp, Time, Timestamp, ZonedTimestamp};
    matches!(
        meaning,
        Date | Time(_)
            | Timestamp { .. }
            | IsoDate
            | IsoTime
            | IsoTimestamp
            | ZonedTimestamp { .. }
    )
}

/// What Debezium gives for an infinite time, a zero date, or a time that is longer than a day.
fn stand_in<'a>(text: &str, schema: &Schema) -> Result<Value<'a>, Misfit> {
    let is_future = match text {
        "\"infinity\"" => true,
        "\"-infinity\"" => false,
        _ if !text.contains("-00")
            && !matches!(schema.meaning, Meaning::Time(_) | Meaning::IsoTime) =>
        {
            return Err("this time has no such form; time_mode = \"text\" carries any".into());
        }
        _ => return Ok(schema.null_or_zero()),
    };
    Ok(match (schema.meaning, is_future) {
        (Meaning::ZonedTimestamp { .. }, _) => Value::text(text.trim_matches('"').to_owned()),
        (Meaning::Timestamp { unit: MILLIS, .. }, _) => {
            Value::Int(if is_future { INFINITY } else { MINUS_INFINITY })
        }
        (Meaning::Timestamp { .. }, _) => Value::Int(if is_future { i64::MAX } else { i64::MIN }),
        (Meaning::IsoTimestamp, true) => Value::text("+292278994-08-16T23:00:00Z"),
        (Meaning::IsoTimestamp, false) => Value::text("-292275055-05-16T23:00:00Z"),
        _ => {
            return Err(
                "an infinite date has no such form; time_mode = \"text\" carries any".into(),
            );
        }
    })
}

impl Schema {
    /// What Debezium puts where it has no value.
    pub fn null_or_zero(&self) -> Value<'static> {
        match (&self.kind, self.meaning) {
            _ if self.is_optional() => Value::Null,
            (Kind::Boolean, _) => Value::Boolean(false),
            (Kind::Int(_), _) => Value::Int(0),
            (Kind::Float32 | Kind::Float64, _) => Value::Float(0.0),
            (Kind::Bytes, Meaning::Decimal { .. }) => Value::Bytes(vec![0]),
            (Kind::Bytes, _) => Value::Bytes(Vec::new()),
            (Kind::Array(_), _) => Value::List(Vec::new()),
            (Kind::Struct(_), Meaning::VariableDecimal) => {
                Value::List(vec![Value::Int(0), Value::Bytes(vec![0])])
            }
            (Kind::Struct(members), _) => Value::List(
                members
                    .iter()
                    .map(|(_, member)| member.null_or_zero())
                    .collect(),
            ),
            (Kind::String, Meaning::IsoDate) => Value::text("1970-01-01Z"),
            (Kind::String, Meaning::IsoTime | Meaning::ZonedTime) => Value::text("00:00:00Z"),
            (Kind::String, Meaning::IsoTimestamp | Meaning::ZonedTimestamp { .. }) => {
                Value::text("1970-01-01T00:00:00Z")
            }
            (Kind::String, Meaning::DecimalText { scale }) => {
                Value::text(format!("{:.*}", scale.into(), 0.0))
            }
            (Kind::String, _) => Value::text(""),
            _ => Value::Null,
        }
    }
}

fn sign_extended(bytes: Vec<u8>, kind: &Kind) -> Vec<u8> {
    let Kind::Fixed(size) = kind else {
        return bytes;
    };
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) {
        0xff
    } else {
        0
    };
    std::iter::repeat_n(sign, size.saturating_sub(bytes.len()))
        .chain(bytes)
        .collect()
}

fn with_spaces(json: &str) -> String {
    let (mut out, mut in_string, mut escaped) =
        (String::with_capacity(json.len() * 9 / 8), false, false);
    for character in json.chars() {
        out.push(character);
        match character {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => in_string = !in_string,
            ':' | ',' if !in_string => out.push(' '),
            _ => {}
        }
    }
    out
}

/// PostgreSQL gives the digits, and MySQL their number. Debezium has the lowest byte first.
fn bits<'a>(json: &str, length: usize, kind: &Kind) -> Option<Value<'a>> {
    let text = json::unquoted(json);
    let is_digits = json.starts_with('"') && text.len() == length;
    let digits = if is_digits {
        text.into_owned()
    } else {
        format!("{:b}", text.parse::<u64>().ok()?)
    };
    let byte = |chunk: &[u8]| u8::from_str_radix(str::from_utf8(chunk).ok()?, 2).ok();
    let mut bytes = digits
        .as_bytes()
        .rchunks(8)
        .map(byte)
        .collect::<Option<Vec<_>>>()?;
    bytes.resize(length.div_ceil(8).max(bytes.len()), 0);
    Some(if *kind == Kind::Boolean {
        Value::Boolean(bytes != [0])
    } else {
        Value::Bytes(bytes)
    })
}

/// MySQL stores the SRID, and then WKB with the lowest byte first.
fn geometry<'a>(stored: &[u8], is_point: bool) -> Option<Value<'a>> {
    let (srid, wkb) = stored.split_first_chunk()?;
    let axis = |at: usize| {
        Some(Value::Float(f64::from_le_bytes(
            *wkb.get(at..)?.first_chunk()?,
        )))
    };
    let mut members = if is_point {
        vec![axis(5)?, axis(13)?]
    } else {
        Vec::new()
    };
    let srid = Some(i32::from_le_bytes(*srid)).filter(|&srid| srid != 0);
    members.extend([
        Value::Bytes(wkb.to_vec()),
        srid.map_or(Value::Null, |srid| Value::Int(srid.into())),
    ]);
    Some(Value::List(members))
}
