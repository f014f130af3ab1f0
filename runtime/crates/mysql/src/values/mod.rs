//! Writes a column's values as JSON.
//!
//! A snapshot gives a value as the server prints it, and the log as the server stores it. Both must
//! come out as the same bytes, so both go through one [`ColumnType`], and wherever they can,
//! through the same code.

mod charset;
pub mod diff;
mod document;
mod numeric;
pub mod time;
pub mod type_code;

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Add;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_database::numbers::{write_decimal, write_integer};
use weir_model::{Column, Kind, Native, json};

pub use self::charset::{CharacterMap, Charset};
pub use self::numeric::decimal_size;
use self::numeric::{write_shortest, write_stored_decimal};
use self::time::{Temporal, TimeFormat, Zone, write_iso};
use crate::bytes::{big_endian, little_endian, signed};
use crate::gtid::uuid_text;

/// A stored `YEAR` counts from here, except that 0 is year 0.
const YEAR_BASE: u32 = 1900;
const MAX_SET_LABELS: usize = 64;

/// What a column holds, as far as reading its values depends on that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Integer {
        bytes: usize,
        is_unsigned: bool,
    },
    Year,
    Bit {
        bits: usize,
    },
    Float,
    Double,
    Decimal {
        precision: usize,
        scale: usize,
    },
    Date,
    Time(TimeFormat),
    DateTime(TimeFormat),
    Timestamp(TimeFormat),
    Text(Arc<Charset>),
    /// The log holds the index of one of these labels. A snapshot reads the column as text.
    Enum(Vec<String>),
    /// The log holds a bit for each of these labels. A snapshot reads the column as text.
    Set(Vec<String>),
    Bytes {
        /// The length of a `BINARY(n)`, whose padding of zeros the log leaves out; otherwise 0.
        pad_to: usize,
    },
    /// MySQL's JSON, which is stored in a binary form.
    Json,
    /// MariaDB's JSON. Its log does not tell this and the types below from text and bytes.
    JsonText(Arc<Charset>),
    Uuid,
    Inet4,
    Inet6,
}

impl ColumnType {
    /// Returns the column's kind, as transforms know it.
    pub fn kind(&self) -> Kind {
        let digits = |format: TimeFormat| Some(format.fraction_digits() as u32);
        match *self {
            // Each integer gets the smallest kind that holds all its values.
            Self::Integer { bytes, is_unsigned } => match (bytes, is_unsigned) {
                (8, true) => Kind::Uint64,
                (8, false) | (4, true) => Kind::Int64,
                (1, _) | (2, false) => Kind::Int16,
                _ => Kind::Int32,
            },
            Self::Year => Kind::Int16,
            Self::Bit { bits: 64 } => Kind::Uint64,
            Self::Bit { .. } => Kind::Int64,
            Self::Float => Kind::Float32,
            Self::Double => Kind::Float64,
            Self::Decimal { precision, scale } => Kind::decimal(precision as u32, scale as u32),
            Self::Date => Kind::Date,
            Self::Time(format) => Kind::Time(digits(format)),
            Self::DateTime(format) => Kind::Timestamp(digits(format)),
            Self::Timestamp(format) => Kind::TimestampTz(digits(format)),
            Self::Text(_) | Self::Enum(_) | Self::Set(_) | Self::Inet4 | Self::Inet6 => Kind::Text,
            Self::Bytes { .. } => Kind::Bytes,
            Self::Json | Self::JsonText(_) => Kind::Json,
            Self::Uuid => Kind::Uuid,
        }
    }

    /// Returns what the kind leaves out about this type. A geometry is just bytes here.
    pub fn native(&self) -> Option<Native> {
        match *self {
            Self::Integer {
                bytes: 1,
                is_unsigned: false,
            } => Some(Native::Tiny),
            Self::Year => Some(Native::Year),
            Self::Bit { bits } => Some(Native::Bits(bits as u32)),
            _ => None,
        }
    }

    /// Returns what a snapshot selects for a column of this type, so that no digit is rounded away
    /// and [`Self::write_printed`] can read it.
    pub fn select_expression(&self, quoted_column: &str) -> String {
        match self {
            Self::Float | Self::Double => format!("{quoted_column} * 1e0"),
            Self::Bit { .. } => format!("CAST({quoted_column} AS UNSIGNED)"),
            Self::Uuid | Self::Inet6 => format!("CAST({quoted_column} AS BINARY(16))"),
            Self::Inet4 => format!("CAST({quoted_column} AS BINARY(4))"),
            _ => quoted_column.into(),
        }
    }

    /// Appends a value that a query gave. Returns `None` if it is not one of this type.
    #[inline]
    pub fn write_printed(&self, out: &mut String, printed: &[u8]) -> Option<()> {
        let text = || str::from_utf8(printed).ok();
        match self {
            Self::Integer { .. } | Self::Year | Self::Bit { .. } => {
                write_integer(out, without_zero_fill(text()?))
            }
            Self::Decimal { .. } => write_decimal(out, without_zero_fill(text()?)),
            // The query has widened the float to a double.
            Self::Float => write_float(out, text()?.parse::<f64>().ok()? as f32),
            Self::Double => write_float(out, text()?.parse::<f64>().ok()?),
            Self::Date | Self::Time(_) | Self::DateTime(_) => {
                write_iso(out, text()?, Zone::Unknown)
            }
            Self::Timestamp(_) => write_iso(out, text()?, Zone::Utc),
            Self::Json => {
                // The server breaks the lines of base64 without escaping the breaks.
                let document = text()?.replace('\n', "\\n");
                out.push_str(&json::compact(&document).ok()?);
                Some(())
            }
            _ => self.write_string(out, printed),
        }
    }

    /// Appends a value that the log holds. Returns `None` if it is not one of this type.
    ///
    /// A decimal or a time is first printed into `scratch` as the server would print it, and then
    /// goes the way of a snapshot's value.
    #[inline]
    pub fn write_stored(
        &self,
        out: &mut String,
        stored: &[u8],
        scratch: &mut String,
    ) -> Option<()> {
        scratch.clear();
        match self {
            Self::Integer {
                is_unsigned: true, ..
            } => write_number(out, little_endian(stored)),
            Self::Integer { .. } => write_number(out, signed(stored)),
            Self::Year => match *stored.first()? {
                0 => write_number(out, 0),
                year => write_number(out, YEAR_BASE + u32::from(year)),
            },
            Self::Bit { .. } => write_number(out, big_endian(stored)),
            Self::Float => write_float(out, f32::from_le_bytes(stored.try_into().ok()?)),
            Self::Double => write_float(out, f64::from_le_bytes(stored.try_into().ok()?)),
            Self::Decimal { precision, scale } => {
                write_stored_decimal(scratch, stored, *precision, *scale)?;
                write_decimal(out, scratch)
            }
            Self::Date => {
                Temporal::from_stored_date(stored).write(scratch);
                write_iso(out, scratch, Zone::Unknown)
            }
            Self::Time(format) => {
                Temporal::from_stored_time(stored, *format)?.write(scratch);
                write_iso(out, scratch, Zone::Unknown)
            }
            Self::DateTime(format) => {
                Temporal::from_stored_datetime(stored, *format)?.write(scratch);
                write_iso(out, scratch, Zone::Unknown)
            }
            Self::Timestamp(format) => {
                Temporal::from_stored_timestamp(stored, *format)?.write(scratch);
                write_iso(out, scratch, Zone::Utc)
            }
            Self::Enum(labels) => {
                let label = match little_endian(stored) as usize {
                    // This stands for a value that was not among the labels.
                    0 => "",
                    number => labels.get(number - 1)?,
                };
                json::write_string(out, label);
                Some(())
            }
            Self::Set(labels) => {
                join_labels(scratch, labels, little_endian(stored));
                json::write_string(out, scratch);
                Some(())
            }
            Self::Json => document::write_document(out, stored),
            _ => self.write_string(out, stored),
        }
    }

    /// Appends a value of a type whose bytes are the same in a snapshot and in the log.
    #[inline]
    fn write_string(&self, out: &mut String, bytes: &[u8]) -> Option<()> {
        match self {
            Self::Text(charset) => json::write_string(out, &charset.decode(bytes)?),
            Self::JsonText(charset) => {
                let text = charset.decode(bytes)?;
                match json::compact(&text) {
                    Ok(document) => out.push_str(&document),
                    // MariaDB's check accepts some text that is not JSON, and can be switched off.
                    Err(_) => json::write_string(out, &text),
                }
            }
            Self::Bytes { pad_to } => write_base64(out, bytes, *pad_to),
            Self::Uuid => json::write_string(out, &uuid_text(&padded(bytes)?)),
            Self::Inet4 => {
                let address = Ipv4Addr::from(padded::<4>(bytes)?);
                json::write_string(out, &address.to_string());
            }
            Self::Inet6 => {
                let address = Ipv6Addr::from(padded::<16>(bytes)?);
                json::write_string(out, &address.to_string());
            }
            _ => return None,
        }
        Some(())
    }
}

/// Completes a sentence about a row or table in which a value of this column cannot be written. It
/// never quotes the value.
pub fn has_unreadable_value(column: &Column) -> String {
    let why = if column.kind == Kind::Text {
        "has bytes that stand for no Unicode character"
    } else {
        "cannot be decoded"
    };
    format!("has a value in column {} that {why}", column.name)
}

#[inline]
fn write_number(out: &mut String, number: impl itoa::Integer) -> Option<()> {
    write_integer(out, itoa::Buffer::new().format(number))
}

fn write_float<F>(out: &mut String, number: F) -> Option<()>
where
    F: Add<Output = F> + From<f32> + std::fmt::LowerExp + std::fmt::Display,
{
    // Adding zero takes the sign off a negative zero, which MariaDB stores and does not print.
    write_shortest(out, number + F::from(0.0))
}

/// Appends the labels of a `SET` whose bits are set, with commas between them.
fn join_labels(out: &mut String, labels: &[String], bits: u64) {
    for (index, label) in labels.iter().take(MAX_SET_LABELS).enumerate() {
        if (bits >> index) & 1 == 0 {
            continue;
        }
        if !out.is_empty() {
            out.push(',');
        }
        out.push_str(label);
    }
}

fn write_base64(out: &mut String, bytes: &[u8], pad_to: usize) {
    out.push('"');
    if bytes.len() < pad_to {
        let mut padded = bytes.to_vec();
        padded.resize(pad_to, 0);
        STANDARD.encode_string(padded, out);
    } else {
        STANDARD.encode_string(bytes, out);
    }
    out.push('"');
}

/// Restores the zeros that the log leaves off the end of a value of `N` bytes.
fn padded<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let mut all = [0; N];
    all.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(all)
}

/// Takes off the zeros that a `ZEROFILL` column prints before a number.
#[inline]
fn without_zero_fill(mut number: &str) -> &str {
    while let [b'0', b'0'..=b'9', ..] = number.as_bytes() {
        number = &number[1..];
    }
    number
}
