//! MySQL's binary JSON, written as the server prints it but compact, so that a document from the
//! log equals the same one from a snapshot.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_model::json;

use super::numeric::{write_shortest, write_stored_decimal};
use super::time::Temporal;
use super::type_code;
use crate::bytes::{Reader, signed};

/// The deepest nesting that is read. The server allows 100 levels.
pub const MAX_DEPTH: usize = 128;
/// The server breaks base64 into lines that hold this many bytes.
const BASE64_LINE_BYTES: usize = 57;
/// The text of a real document is at most this many times its stored size, and this much more.
const MAX_GROWTH: usize = 16;
const GROWTH_ALLOWANCE: usize = 64;

/// The bytes of each count and offset in a small container, and in a large one.
const SMALL_WIDTH: usize = 2;
const LARGE_WIDTH: usize = 4;
const KEY_LENGTH_BYTES: usize = 2;

/// The byte that says what kind of value follows.
mod tag {
    pub const SMALL_OBJECT: u8 = 0;
    pub const LARGE_OBJECT: u8 = 1;
    pub const SMALL_ARRAY: u8 = 2;
    pub const LARGE_ARRAY: u8 = 3;
    pub const LITERAL: u8 = 4;
    pub const INT16: u8 = 5;
    pub const UINT16: u8 = 6;
    pub const INT32: u8 = 7;
    pub const UINT32: u8 = 8;
    pub const INT64: u8 = 9;
    pub const UINT64: u8 = 10;
    pub const DOUBLE: u8 = 11;
    pub const STRING: u8 = 12;
    /// A value of an SQL type that JSON does not have.
    pub const OPAQUE: u8 = 15;
}

/// The literals, by the byte after their tag.
const LITERALS: [&str; 3] = ["null", "true", "false"];

/// Appends a stored document as JSON text. Returns `None` if it is malformed.
pub fn write_document(out: &mut String, stored: &[u8]) -> Option<()> {
    let Some((&tag, data)) = stored.split_first() else {
        // A NOT NULL column holds no bytes at all if it was given no value.
        out.push_str("null");
        return Some(());
    };
    let max_length = out.len() + GROWTH_ALLOWANCE + MAX_GROWTH * stored.len();
    DocumentWriter { out, max_length }.value(tag, data, 0)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Container {
    Object,
    Array,
}

struct DocumentWriter<'a> {
    out: &'a mut String,
    /// Without this bound, offsets that point to one place many times could make `out` grow
    /// exponentially.
    max_length: usize,
}

impl DocumentWriter<'_> {
    /// Appends the value that `data` starts with.
    fn value(&mut self, tag: u8, data: &[u8], depth: usize) -> Option<()> {
        if depth > MAX_DEPTH || self.out.len() > self.max_length {
            return None;
        }
        let mut fields = Reader::new(data);
        match tag {
            tag::SMALL_OBJECT => self.container(Container::Object, SMALL_WIDTH, data, depth)?,
            tag::LARGE_OBJECT => self.container(Container::Object, LARGE_WIDTH, data, depth)?,
            tag::SMALL_ARRAY => self.container(Container::Array, SMALL_WIDTH, data, depth)?,
            tag::LARGE_ARRAY => self.container(Container::Array, LARGE_WIDTH, data, depth)?,
            tag::LITERAL => {
                let literal = LITERALS.get(fields.size(1)?)?;
                self.out.push_str(literal);
            }
            tag::INT16 => self.integer(signed(fields.take(2)?)),
            tag::INT32 => self.integer(signed(fields.take(4)?)),
            tag::INT64 => self.integer(signed(fields.take(8)?)),
            tag::UINT16 => self.integer(fields.number(2)?),
            tag::UINT32 => self.integer(fields.number(4)?),
            tag::UINT64 => self.integer(fields.number(8)?),
            tag::DOUBLE => self.double(f64::from_bits(fields.number(8)?))?,
            tag::STRING => self.string(take_counted(&mut fields)?)?,
            tag::OPAQUE => {
                let sql_type = fields.byte()?;
                self.opaque(sql_type, take_counted(&mut fields)?)?;
            }
            _ => return None,
        }
        Some(())
    }

    fn integer(&mut self, number: impl itoa::Integer) {
        self.out.push_str(itoa::Buffer::new().format(number));
    }

    /// Appends a double, which the server never prints as if it were an integer.
    fn double(&mut self, number: f64) -> Option<()> {
        let start = self.out.len();
        write_shortest(self.out, number)?;
        if !self.out[start..].contains(['.', 'e']) {
            self.out.push_str(".0");
        }
        Some(())
    }

    fn string(&mut self, bytes: &[u8]) -> Option<()> {
        json::write_string(self.out, str::from_utf8(bytes).ok()?);
        Some(())
    }

    /// Appends an object or array. It is stored as a count, its size, an entry for each key, an
    /// entry for each value, and then what the entries point to, by offsets from its start.
    fn container(
        &mut self,
        kind: Container,
        width: usize,
        data: &[u8],
        depth: usize,
    ) -> Option<()> {
        let mut entries = Reader::new(data);
        let count = entries.size(width)?;
        let whole = data.get(..entries.size(width)?)?;
        let key_entries_bytes = match kind {
            Container::Object => count.checked_mul(width + KEY_LENGTH_BYTES)?,
            Container::Array => 0,
        };
        let mut key_entries = Reader::new(entries.take(key_entries_bytes)?);

        self.out.push(match kind {
            Container::Object => '{',
            Container::Array => '[',
        });
        for index in 0..count {
            if index > 0 {
                self.out.push(',');
            }
            if kind == Container::Object {
                let offset = key_entries.size(width)?;
                let length = key_entries.size(KEY_LENGTH_BYTES)?;
                self.string(whole.get(offset..)?.get(..length)?)?;
                self.out.push(':');
            }
            let tag = entries.byte()?;
            let value = if is_inline(tag, width) {
                entries.take(width)?
            } else {
                whole.get(entries.size(width)?..)?
            };
            self.value(tag, value, depth + 1)?;
        }
        self.out.push(match kind {
            Container::Object => '}',
            Container::Array => ']',
        });
        Some(())
    }

    /// Appends a value of an SQL type that JSON does not have.
    fn opaque(&mut self, sql_type: u8, data: &[u8]) -> Option<()> {
        match (sql_type, data) {
            (type_code::NEWDECIMAL, [precision, scale, stored @ ..]) => {
                write_stored_decimal(self.out, stored, (*precision).into(), (*scale).into())
            }
            (type_code::VAR_STRING, _) => self.string(data),
            (type_code::DATE, _) => self.temporal(data, Temporal::from_packed_date),
            (type_code::TIME, _) => self.temporal(data, Temporal::from_packed_time),
            (type_code::DATETIME | type_code::TIMESTAMP, _) => {
                self.temporal(data, Temporal::from_packed_datetime)
            }
            _ => {
                let mut lines = Vec::new();
                for line in data.chunks(BASE64_LINE_BYTES) {
                    lines.push(STANDARD.encode(line));
                }
                let text = format!("\"base64:type{sql_type}:{}\"", lines.join("\\n"));
                self.out.push_str(&text);
                Some(())
            }
        }
    }

    fn temporal(&mut self, data: &[u8], unpack: fn(i64) -> Temporal) -> Option<()> {
        let packed = i64::from_le_bytes(*data.first_chunk()?);
        self.out.push('"');
        unpack(packed).write(self.out);
        self.out.push('"');
        Some(())
    }
}

/// Returns whether a value is small enough to stand in its entry, in place of an offset.
fn is_inline(tag: u8, width: usize) -> bool {
    match tag {
        tag::LITERAL | tag::INT16 | tag::UINT16 => true,
        tag::INT32 | tag::UINT32 => width == LARGE_WIDTH,
        _ => false,
    }
}

/// Reads a length that has seven bits in each byte, and then that many bytes.
fn take_counted<'a>(data: &mut Reader<'a>) -> Option<&'a [u8]> {
    const MAX_LENGTH_BYTES: u32 = 5;
    const MORE_FOLLOWS: u8 = 0x80;
    let mut length = 0;
    for index in 0..MAX_LENGTH_BYTES {
        let byte = data.byte()?;
        length |= u64::from(byte & !MORE_FOLLOWS) << (7 * index);
        if byte & MORE_FOLLOWS == 0 {
            return data.take(length.try_into().ok()?);
        }
    }
    None
}
