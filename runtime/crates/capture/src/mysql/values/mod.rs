//! Values as JSON. A snapshot gives a value as the server prints it, and the log as it stores it.
//! Both go through one [`Form`], and wherever they can, through the same code.

mod charset;
pub mod diff;
mod document;
mod numeric;
mod time;

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_model::{Native, json};

pub use self::charset::{Charset, Charsets};
pub use self::numeric::decimal_size;
use self::numeric::{write_shortest, write_stored_decimal};
use self::time::{Moment, write_iso};
use super::bytes::{big_endian, little_endian, signed};
use super::gtid::uuid;
use crate::numbers::{write_decimal, write_integer};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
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
    /// Each with its digits of fraction, or `None` in the storage of before MySQL 5.6.
    Time(Option<usize>),
    DateTime(Option<usize>),
    Timestamp(Option<usize>),
    Text(Arc<Charset>),
    /// The labels, for the log. A snapshot reads these two as text.
    Enum(Vec<String>),
    Set(Vec<String>),
    /// The log leaves out the zeros that pad a `BINARY(n)` to `least` bytes.
    Bytes {
        least: usize,
    },
    Json,
    /// MariaDB's own types, which its log does not tell from text and bytes.
    JsonText(Arc<Charset>),
    Uuid,
    Inet4,
    Inet6,
}

impl Form {
    /// The column's kind, as transforms know it.
    pub fn kind(&self) -> String {
        match *self {
            Self::Integer {
                bytes: 8,
                is_unsigned: true,
            }
            | Self::Bit { bits: 64 } => "uint64".into(),
            Self::Integer { bytes: 8, .. }
            | Self::Integer {
                bytes: 4,
                is_unsigned: true,
            }
            | Self::Bit { .. } => "int64".into(),
            Self::Integer { bytes: 1, .. }
            | Self::Integer {
                bytes: 2,
                is_unsigned: false,
            }
            | Self::Year => "int16".into(),
            Self::Integer { .. } => "int32".into(),
            Self::Float => "float32".into(),
            Self::Double => "float64".into(),
            Self::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
            Self::Date => "date".into(),
            Self::Time(digits) => format!("time({})", digits.unwrap_or(0)),
            Self::DateTime(digits) => format!("timestamp({})", digits.unwrap_or(0)),
            Self::Timestamp(digits) => format!("timestamptz({})", digits.unwrap_or(0)),
            Self::Text(_) | Self::Enum(_) | Self::Set(_) | Self::Inet4 | Self::Inet6 => {
                "text".into()
            }
            Self::Bytes { .. } => "bytes".into(),
            Self::Json | Self::JsonText(_) => "json".into(),
            Self::Uuid => "uuid".into(),
        }
    }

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

    /// What a snapshot selects for a column, so that no digit is rounded away.
    pub fn selected(&self, column: &str) -> String {
        match self {
            Self::Float | Self::Double => format!("{column} * 1e0"),
            Self::Bit { .. } => format!("CAST({column} AS UNSIGNED)"),
            Self::Uuid | Self::Inet6 => format!("CAST({column} AS BINARY(16))"),
            Self::Inet4 => format!("CAST({column} AS BINARY(4))"),
            _ => column.into(),
        }
    }

    /// Appends a value as a query gave it. `None` if it is not one of this form.
    #[inline]
    pub fn write_printed(&self, out: &mut String, printed: &[u8]) -> Option<()> {
        let text = || str::from_utf8(printed).ok();
        match self {
            Self::Integer { .. } | Self::Year | Self::Bit { .. } => {
                write_integer(out, without_zero_fill(text()?))
            }
            Self::Decimal { .. } => write_decimal(out, without_zero_fill(text()?)),
            Self::Float => write_shortest(out, text()?.parse::<f64>().ok()? as f32 + 0.0),
            Self::Double => write_shortest(out, text()?.parse::<f64>().ok()? + 0.0),
            Self::Date | Self::Time(_) | Self::DateTime(_) => write_iso(out, text()?, false),
            Self::Timestamp(_) => write_iso(out, text()?, true),
            // The server breaks the lines of base64 without escaping the breaks.
            Self::Json => json::compact(&text()?.replace('\n', "\\n"))
                .ok()
                .map(|compact| out.push_str(&compact)),
            _ => self.write_string(out, printed),
        }
    }

    /// Appends a value as the log holds it. `None` if it is not one of this form.
    #[inline]
    pub fn write_stored(
        &self,
        out: &mut String,
        stored: &[u8],
        scratch: &mut String,
    ) -> Option<()> {
        let mut digits = itoa::Buffer::new();
        scratch.clear();
        let moment = match self {
            Self::Integer {
                is_unsigned: true, ..
            } => return write_integer(out, digits.format(little_endian(stored))),
            Self::Integer { .. } => return write_integer(out, digits.format(signed(stored))),
            Self::Year => {
                return write_integer(
                    out,
                    digits.format(
                        stored
                            .first()
                            .map(|&year| if year == 0 { 0 } else { 1900 + u32::from(year) })?,
                    ),
                );
            }
            Self::Bit { .. } => return write_integer(out, digits.format(big_endian(stored))),
            // Adding zero takes the sign off a zero, which MariaDB stores and does not print.
            Self::Float => {
                return write_shortest(out, f32::from_le_bytes(stored.try_into().ok()?) + 0.0);
            }
            Self::Double => {
                return write_shortest(out, f64::from_le_bytes(stored.try_into().ok()?) + 0.0);
            }
            Self::Decimal { precision, scale } => {
                return write_stored_decimal(scratch, stored, *precision, *scale)
                    .and_then(|()| write_decimal(out, scratch));
            }
            Self::Enum(labels) => {
                // Index 0 stands for a value that was not among the labels.
                let label = (little_endian(stored) as usize)
                    .checked_sub(1)
                    .map_or(Some(""), |index| labels.get(index).map(String::as_str));
                return label.map(|label| json::write_string(out, label));
            }
            Self::Set(labels) => {
                for (_, label) in labels
                    .iter()
                    .take(64)
                    .enumerate()
                    .filter(|(index, _)| little_endian(stored) >> index & 1 == 1)
                {
                    scratch.extend([if scratch.is_empty() { "" } else { "," }, label]);
                }
                json::write_string(out, scratch);
                return Some(());
            }
            Self::Json => return document::write_document(out, stored),
            Self::Date => Moment::stored_date(stored),
            Self::Time(digits) => Moment::stored_time(stored, digits.is_none())?,
            Self::DateTime(digits) => Moment::stored_datetime(stored, digits.is_none())?,
            Self::Timestamp(digits) => Moment::stored_timestamp(stored, digits.is_none())?,
            _ => return self.write_string(out, stored),
        };
        moment.write(scratch);
        write_iso(out, scratch, matches!(self, Self::Timestamp(_)))
    }

    /// The forms whose bytes are the same in both.
    #[inline]
    fn write_string(&self, out: &mut String, bytes: &[u8]) -> Option<()> {
        match self {
            Self::Text(charset) => json::write_string(out, &charset.decode(bytes)?),
            Self::JsonText(charset) => {
                // MariaDB's check accepts some text that is not JSON, and can be switched off.
                let text = charset.decode(bytes)?;
                out.push_str(&json::compact(&text).unwrap_or_else(|_| json::quoted(&text)));
            }
            Self::Bytes { least } => {
                out.push('"');
                match bytes.len() < *least {
                    true => {
                        STANDARD.encode_string([bytes, &vec![0; least - bytes.len()]].concat(), out)
                    }
                    false => STANDARD.encode_string(bytes, out),
                }
                out.push('"');
            }
            Self::Uuid => json::write_string(out, &uuid(&padded(bytes)?)),
            Self::Inet4 => {
                json::write_string(out, &Ipv4Addr::from(padded::<4>(bytes)?).to_string())
            }
            Self::Inet6 => {
                json::write_string(out, &Ipv6Addr::from(padded::<16>(bytes)?).to_string())
            }
            _ => return None,
        }
        Some(())
    }
}

fn padded<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    let mut all = [0; N];
    all.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(all)
}

#[inline]
fn without_zero_fill(mut number: &str) -> &str {
    while let [b'0', b'0'..=b'9', ..] = number.as_bytes() {
        number = &number[1..];
    }
    number
}
