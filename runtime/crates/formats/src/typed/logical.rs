//! From one of Weir's values to what a logical type stores: a date to its count of days, a decimal
//! to its bytes, and so on.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_model::json;

use super::datum::Datum;
use super::decimal;
use super::options::InterpretOptions;
use super::schema::{DataType, JsonSpacing, LogicalType, Schema, TimeUnit};
use super::time::{self, DAY};
use crate::error::FormatError;

/// Debezium's counts of milliseconds for PostgreSQL's infinite timestamps, which are those of the
/// JDBC driver.
const INFINITY_MILLIS: i64 = 9_223_372_036_825_200_000;
const MINUS_INFINITY_MILLIS: i64 = -9_223_372_036_832_400_000;
/// The same two times as text.
const INFINITY_TEXT: &str = "+292278994-08-16T23:00:00Z";
const MINUS_INFINITY_TEXT: &str = "-292275055-05-16T23:00:00Z";
/// Where a point's coordinates stand in its well-known binary, after the byte order and the type.
const WKB_X_OFFSET: usize = 5;
const WKB_Y_OFFSET: usize = 13;

const NO_FORM_FOR_TIME: &str = "this time has no such form; time_mode = \"text\" carries any";

/// Returns what the schema's logical type stores for a value.
pub fn convert<'a>(
    json: &'a str,
    schema: &Schema,
    options: InterpretOptions,
) -> Result<Datum<'a>, FormatError> {
    if let Some(datum) = exact(json, schema, options) {
        return Ok(datum);
    }
    match schema.logical_type {
        LogicalType::Date
        | LogicalType::Time(_)
        | LogicalType::Timestamp { .. }
        | LogicalType::IsoDate
        | LogicalType::IsoTime
        | LogicalType::IsoTimestamp
        | LogicalType::ZonedTimestamp { .. } => {
            if options.follows_debezium && json != "null" {
                stand_in_for_time(json, schema)
            } else {
                Err(NO_FORM_FOR_TIME.into())
            }
        }
        LogicalType::Decimal { .. } | LogicalType::VariableDecimal => Err(FormatError::from(
            "it is no number of the column's scale; decimal_mode = \"string\" carries any",
        )),
        _ => Err("it is not of its column's type".into()),
    }
}

/// Returns the bytes that a JSON string has in base64.
pub fn base64_bytes(json: &str) -> Option<Vec<u8>> {
    if !json.starts_with('"') {
        return None;
    }
    STANDARD.decode(json::unquoted(json).as_bytes()).ok()
}

/// Returns `None` if the logical type has no form for the value.
fn exact<'a>(json: &'a str, schema: &Schema, options: InterpretOptions) -> Option<Datum<'a>> {
    let text = json::unquoted(json);
    match schema.logical_type {
        // Only in a JSON column is null a value like any other.
        LogicalType::Json(spacing) => Some(json_text(json, spacing, options)),
        _ if json == "null" => None,
        LogicalType::Plain | LogicalType::Uuid => Some(Datum::Text(text)),
        LogicalType::DecimalText { .. } => Some(decimal_text(text, options)),
        LogicalType::Decimal { scale } => {
            let bytes = decimal::unscaled(&text, scale)?;
            Some(Datum::Bytes(sign_extended(bytes, &schema.data_type)))
        }
        LogicalType::VariableDecimal => {
            let scale = decimal::least_scale(&text)?;
            let bytes = decimal::unscaled(&text, scale)?;
            let members = vec![Datum::Int(scale.into()), Datum::Bytes(bytes)];
            Some(Datum::List(members))
        }
        LogicalType::Hex => Some(Datum::text(hex::encode(base64_bytes(json)?))),
        LogicalType::Bits(length) => bits(json, length, &schema.data_type),
        LogicalType::Geometry => geometry(&base64_bytes(json)?, schema),
        // A number is taken to be the count already.
        LogicalType::Date | LogicalType::Time(_) | LogicalType::Timestamp { .. }
            if !json.starts_with('"') =>
        {
            json.parse().ok().map(Datum::Int)
        }
        LogicalType::Date => time::parse_date(&text).map(Datum::Int),
        LogicalType::Time(unit) => {
            let nanos = time::parse_clock(&text)?;
            // Debezium's finer units carry MySQL's times, which can be negative or many days long.
            let allows_any_length = options.follows_debezium && unit != TimeUnit::Millis;
            if !is_within_a_day(nanos) && !allows_any_length {
                return None;
            }
            count(nanos, unit)
        }
        LogicalType::Timestamp { unit, .. } => count(time::parse_timestamp(&text)?, unit),
        LogicalType::Duration => count(time::parse_duration(&text)?, TimeUnit::Micros),
        LogicalType::IsoDate => time::parse_date(&text).map(|_| Datum::text(format!("{text}Z"))),
        LogicalType::IsoTimestamp => {
            time::parse_timestamp(&text).map(|_| Datum::text(format!("{text}Z")))
        }
        LogicalType::IsoTime => {
            let nanos = time::parse_zoned_clock(&text)?;
            is_within_a_day(nanos).then(|| utc_clock(nanos))
        }
        LogicalType::ZonedTime => time::parse_zoned_clock(&text).map(utc_clock),
        LogicalType::ZonedTimestamp { digits, mysql } => {
            let is_unpadded = mysql && (options.is_snapshot || !text.contains('.'));
            let digits = if is_unpadded { 0 } else { digits };
            let mut utc = String::new();
            time::write_timestamp(&mut utc, time::parse_timestamp(&text)?, digits)?;
            Some(Datum::text(utc + "Z"))
        }
    }
}

/// Returns what Debezium gives for an infinite time, a zero date, or a time longer than a day.
fn stand_in_for_time<'a>(json: &str, schema: &Schema) -> Result<Datum<'a>, FormatError> {
    if json == "\"infinity\"" || json == "\"-infinity\"" {
        return infinite_time(json.trim_matches('"'), schema.logical_type);
    }
    let is_zero_date = json.contains("-00");
    let is_clock = matches!(
        schema.logical_type,
        LogicalType::Time(_) | LogicalType::IsoTime
    );
    if is_zero_date || is_clock {
        return Ok(Datum::null_or_zero(schema));
    }
    Err(NO_FORM_FOR_TIME.into())
}

fn infinite_time<'a>(text: &str, logical_type: LogicalType) -> Result<Datum<'a>, FormatError> {
    let is_past = text.starts_with('-');
    match logical_type {
        LogicalType::ZonedTimestamp { .. } => Ok(Datum::text(text.to_owned())),
        LogicalType::Timestamp { unit, .. } => Ok(Datum::Int(match unit {
            TimeUnit::Millis if is_past => MINUS_INFINITY_MILLIS,
            TimeUnit::Millis => INFINITY_MILLIS,
            _ if is_past => i64::MIN,
            _ => i64::MAX,
        })),
        LogicalType::IsoTimestamp if is_past => Ok(Datum::text(MINUS_INFINITY_TEXT)),
        LogicalType::IsoTimestamp => Ok(Datum::text(INFINITY_TEXT)),
        _ => Err("an infinite date has no such form; time_mode = \"text\" carries any".into()),
    }
}

/// `24:00:00` counts as within a day.
fn is_within_a_day(nanos: i128) -> bool {
    (0..=DAY).contains(&nanos)
}

fn count<'a>(nanos: i128, unit: TimeUnit) -> Option<Datum<'a>> {
    let units = nanos.div_euclid(unit.nanoseconds());
    i64::try_from(units).ok().map(Datum::Int)
}

fn utc_clock<'a>(nanos: i128) -> Datum<'a> {
    let mut text = String::new();
    time::write_clock(&mut text, nanos.rem_euclid(DAY), 0);
    Datum::text(text + "Z")
}

fn decimal_text(text: Cow<'_, str>, options: InterpretOptions) -> Datum<'_> {
    match &*text {
        "NaN" if options.follows_debezium => Datum::text("NAN"),
        "Infinity" if options.follows_debezium => Datum::text("POSITIVE_INFINITY"),
        "-Infinity" if options.follows_debezium => Datum::text("NEGATIVE_INFINITY"),
        _ => Datum::Text(text),
    }
}

/// Pads a number in two's complement to the size of a fixed type.
fn sign_extended(bytes: Vec<u8>, data_type: &DataType) -> Vec<u8> {
    let DataType::Fixed(size) = data_type else {
        return bytes;
    };
    let is_negative = bytes.first().is_some_and(|first| first.cast_signed() < 0);
    let padding = if is_negative { 0xff } else { 0 };
    let mut extended = vec![padding; size.saturating_sub(bytes.len())];
    extended.extend(bytes);
    extended
}

fn json_text(json: &str, spacing: JsonSpacing, options: InterpretOptions) -> Datum<'_> {
    match spacing {
        JsonSpacing::Always => Datum::text(with_spaces(json)),
        JsonSpacing::InSnapshots if options.is_snapshot => Datum::text(with_spaces(json)),
        JsonSpacing::InSnapshots | JsonSpacing::Never => Datum::text(json),
    }
}

/// Returns compact JSON with a space after each `:` and `,`.
fn with_spaces(json: &str) -> String {
    let mut spaced = String::with_capacity(json.len() * 9 / 8);
    let mut is_in_string = false;
    let mut is_escaped = false;
    for character in json.chars() {
        spaced.push(character);
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_in_string = !is_in_string,
            ':' | ',' if !is_in_string => spaced.push(' '),
            _ => {}
        }
    }
    spaced
}

/// PostgreSQL gives a string of binary digits, and MySQL the number that they make. Debezium has
/// bytes, the lowest first.
fn bits<'a>(json: &str, length: usize, data_type: &DataType) -> Option<Datum<'a>> {
    let text = json::unquoted(json);
    let digits = if json.starts_with('"') && text.len() == length {
        text.into_owned()
    } else {
        format!("{:b}", text.parse::<u64>().ok()?)
    };
    let mut bytes = Vec::new();
    for eight_digits in digits.as_bytes().rchunks(8) {
        bytes.push(u8::from_str_radix(str::from_utf8(eight_digits).ok()?, 2).ok()?);
    }
    bytes.resize(length.div_ceil(8).max(bytes.len()), 0);
    match data_type {
        DataType::Boolean => Some(Datum::Boolean(bytes != [0])),
        _ => Some(Datum::Bytes(bytes)),
    }
}

/// MySQL stores the SRID and then the well-known binary, both with the lowest byte first.
fn geometry<'a>(stored: &[u8], schema: &Schema) -> Option<Datum<'a>> {
    let (srid, wkb) = stored.split_first_chunk()?;
    let mut members = Vec::new();
    let is_point = schema.member("x").is_some();
    if is_point {
        for offset in [WKB_X_OFFSET, WKB_Y_OFFSET] {
            let coordinate = wkb.get(offset..)?.first_chunk()?;
            members.push(Datum::Float(f64::from_le_bytes(*coordinate)));
        }
    }
    members.push(Datum::Bytes(wkb.to_vec()));
    members.push(match i32::from_le_bytes(*srid) {
        0 => Datum::Null,
        srid => Datum::Int(srid.into()),
    });
    Some(Datum::List(members))
}
