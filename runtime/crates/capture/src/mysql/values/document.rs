//! MySQL's binary JSON, written as the server prints it but compact, so that it equals a snapshot's.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_model::json;

use super::numeric::{write_shortest, write_stored_decimal};
use super::time::Moment;
use crate::mysql::bytes::{Reader, signed};

/// The server allows 100 levels.
pub const MAX_DEPTH: usize = 128;
const BASE64_LINE_BYTES: usize = 57;

pub fn write_document(out: &mut String, stored: &[u8]) -> Option<()> {
    let Some((&kind, data)) = stored.split_first() else {
        // What a NOT NULL column holds if it was given no value.
        out.push_str("null");
        return Some(());
    };
    // Offsets that point to one place many times could make the text grow without bound.
    let limit = out.len() + 64 + 16 * stored.len();
    Writer { out, limit }.value(kind, Reader(data), 0)
}

struct Writer<'a> {
    out: &'a mut String,
    limit: usize,
}

impl Writer<'_> {
    fn value(&mut self, kind: u8, mut data: Reader<'_>, depth: usize) -> Option<()> {
        if depth > MAX_DEPTH || self.out.len() > self.limit {
            return None;
        }
        let mut digits = itoa::Buffer::new();
        match kind {
            0..=3 => self.container(kind < 2, if kind % 2 == 1 { 4 } else { 2 }, data.0, depth)?,
            4 => self
                .out
                .push_str(["null", "true", "false"].get(usize::from(data.byte()?))?),
            5 | 7 | 9 => self
                .out
                .push_str(digits.format(signed(data.take(1 << ((kind - 3) / 2))?))),
            6 | 8 | 10 => self
                .out
                .push_str(digits.format(data.number(1 << ((kind - 4) / 2))?)),
            11 => {
                let start = self.out.len();
                write_shortest(self.out, f64::from_bits(data.number(8)?))?;
                if !self.out[start..].contains(['.', 'e']) {
                    self.out.push_str(".0");
                }
            }
            12 => json::write_string(self.out, str::from_utf8(counted(&mut data)?).ok()?),
            15 => self.opaque(data.byte()?, counted(&mut data)?)?,
            _ => return None,
        }
        Some(())
    }

    /// A count and a size, then entries for the keys and the values, with offsets of `width` bytes.
    fn container(&mut self, is_object: bool, width: usize, all: &[u8], depth: usize) -> Option<()> {
        let mut values = Reader(all);
        let count = values.size(width)?;
        let all = all.get(..values.size(width)?)?;
        let mut keys = Reader(values.take(if is_object {
            count.checked_mul(width + 2)?
        } else {
            0
        })?);
        self.out.push(if is_object { '{' } else { '[' });
        for index in 0..count {
            if index > 0 {
                self.out.push(',');
            }
            if is_object {
                let key = all.get(keys.size(width)?..)?.get(..keys.size(2)?)?;
                json::write_string(self.out, str::from_utf8(key).ok()?);
                self.out.push(':');
            }
            let (kind, mut entry) = (values.byte()?, Reader(values.take(width)?));
            let is_inline = matches!(kind, 4..=6) || (width == 4 && matches!(kind, 7 | 8));
            self.value(
                kind,
                if is_inline {
                    entry
                } else {
                    Reader(all.get(entry.size(width)?..)?)
                },
                depth + 1,
            )?;
        }
        self.out.push(if is_object { '}' } else { ']' });
        Some(())
    }

    /// A value of an SQL type that JSON does not have, by that type's number.
    fn opaque(&mut self, kind: u8, data: &[u8]) -> Option<()> {
        match (kind, data) {
            (246, [precision, scale, stored @ ..]) => {
                return write_stored_decimal(
                    self.out,
                    stored,
                    (*precision).into(),
                    (*scale).into(),
                );
            }
            (253, text) => {
                return str::from_utf8(text)
                    .ok()
                    .map(|text| json::write_string(self.out, text));
            }
            _ => self.out.push('"'),
        }
        if matches!(kind, 7 | 10 | 11 | 12) {
            Moment::packed(signed(data.get(..8)?), kind != 11, kind != 10).write(self.out);
        } else {
            let lines: Vec<_> = data
                .chunks(BASE64_LINE_BYTES)
                .map(|line| STANDARD.encode(line))
                .collect();
            self.out
                .push_str(&format!("base64:type{kind}:{}", lines.join("\\n")));
        }
        self.out.push('"');
        Some(())
    }
}

/// Bytes after a length that has seven bits in each byte.
fn counted<'a>(data: &mut Reader<'a>) -> Option<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = data.byte()?;
        length |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return data.take(length.try_into().ok()?);
        }
    }
    None
}
