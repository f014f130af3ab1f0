//! A value that fits its schema.

use std::borrow::Cow;
use std::fmt::Write;

use super::schema::{DataType, LogicalType, Schema};

/// A value in the form that its schema stores.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum<'a> {
    Null,
    Boolean(bool),
    /// An integer, or the index of an enum's symbol.
    Int(i64),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(Vec<u8>),
    /// A value of [`DataType::Any`].
    Json(&'a str),
    /// An array's items, or a struct's members in its schema's order.
    List(Vec<Self>),
    /// A map's names and values.
    Entries(Vec<(Cow<'a, str>, Self)>),
    /// The index of a union's branch, and the value in it.
    Branch(usize, Box<Self>),
}

impl<'a> Datum<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    /// Returns what Debezium puts where it has no value.
    pub fn null_or_zero(schema: &Schema) -> Self {
        if schema.is_optional() {
            return Self::Null;
        }
        match (&schema.data_type, schema.logical_type) {
            (DataType::Boolean, _) => Self::Boolean(false),
            (DataType::Int(_), _) => Self::Int(0),
            (DataType::Float32 | DataType::Float64, _) => Self::Float(0.0),
            (DataType::Bytes, LogicalType::Decimal { .. }) => Self::Bytes(vec![0]),
            (DataType::Bytes, _) => Self::Bytes(Vec::new()),
            (DataType::Array(_), _) => Self::List(Vec::new()),
            (DataType::Struct(_), LogicalType::VariableDecimal) => {
                Self::List(vec![Self::Int(0), Self::Bytes(vec![0])])
            }
            (DataType::Struct(members), _) => {
                let zeros = members
                    .iter()
                    .map(|member| Self::null_or_zero(&member.schema));
                Self::List(zeros.collect())
            }
            (DataType::String, logical_type) => Self::zero_text(logical_type),
            _ => Self::Null,
        }
    }

    fn zero_text(logical_type: LogicalType) -> Self {
        match logical_type {
            LogicalType::IsoDate => Self::text("1970-01-01Z"),
            LogicalType::IsoTime | LogicalType::ZonedTime => Self::text("00:00:00Z"),
            LogicalType::IsoTimestamp | LogicalType::ZonedTimestamp { .. } => {
                Self::text("1970-01-01T00:00:00Z")
            }
            LogicalType::DecimalText { scale } => Self::text(format!("{:.*}", scale.into(), 0.0)),
            _ => Self::text(""),
        }
    }
}

/// Appends a float as JSON. What JSON has no number for becomes a string.
pub fn write_float(out: &mut String, number: f64, data_type: &DataType) {
    let single = number as f32;
    // Writing to a string cannot fail.
    let _ = match number {
        _ if number.is_nan() => out.write_str("\"NaN\""),
        f64::INFINITY => out.write_str("\"Infinity\""),
        f64::NEG_INFINITY => out.write_str("\"-Infinity\""),
        _ if *data_type == DataType::Float32 && single.is_finite() => write!(out, "{single:?}"),
        _ => write!(out, "{number:?}"),
    };
}
