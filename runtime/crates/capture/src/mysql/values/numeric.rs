//! Decimals and floats as the server prints them.

use std::fmt::{LowerExp, Write};

use crate::mysql::bytes::big_endian;

/// The bytes that hold up to nine digits.
const BYTES_FOR: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
/// The server writes a float with an exponent if it has more digits than this before or zeros after the point.
const MOST_PLAIN: i32 = 15;

/// Appends `value` with at least `width` digits.
#[inline]
pub fn write_padded(out: &mut String, value: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    out.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    out.push_str(digits);
}

pub fn decimal_size(precision: usize, scale: usize) -> usize {
    [precision.saturating_sub(scale), scale]
        .iter()
        .map(|digits| digits / 9 * 4 + BYTES_FOR[digits % 9])
        .sum()
}

/// Appends a decimal from its stored form: groups of nine digits, all inverted if it is negative.
pub fn write_stored_decimal(
    out: &mut String,
    stored: &[u8],
    precision: usize,
    scale: usize,
) -> Option<()> {
    let mut buffer = [0; 64];
    let bytes = buffer
        .get_mut(..stored.len())
        .filter(|bytes| bytes.len() == decimal_size(precision, scale))?;
    let is_negative = stored.first()? & 0x80 == 0;
    bytes
        .iter_mut()
        .zip(stored)
        .for_each(|(byte, stored)| *byte = if is_negative { !stored } else { *stored });
    bytes[0] ^= 0x80;
    if is_negative && bytes.iter().any(|&byte| byte != 0) {
        out.push('-');
    }
    let mut rest = &*bytes;
    let mut group = |digits: usize| {
        rest.split_off(..BYTES_FOR[digits])
            .map(big_endian)
            .filter(|&value| value < 10u64.pow(digits as u32))
    };
    let (whole, start) = (precision.saturating_sub(scale), out.len());
    for digits in std::iter::once(whole % 9).chain(std::iter::repeat_n(9, whole / 9)) {
        match (group(digits)?, out.len() == start) {
            (0, true) => {}
            (value, is_first) => write_padded(out, value, if is_first { 0 } else { digits }),
        }
    }
    if out.len() == start {
        out.push('0');
    }
    if scale > 0 {
        out.push('.');
    }
    for digits in std::iter::repeat_n(9, scale / 9)
        .chain([scale % 9])
        .filter(|&digits| digits > 0)
    {
        write_padded(out, group(digits)?, digits);
    }
    Some(())
}

/// Appends the shortest digits that read back the same, laid out as the server does. `None` unless finite.
pub fn write_shortest(out: &mut String, value: impl LowerExp + std::fmt::Display) -> Option<()> {
    let start = out.len();
    write!(out, "{value:e}").ok()?;
    let (mantissa, exponent) = out[start..].split_once('e')?;
    let (digits, point) = (
        mantissa.bytes().filter(u8::is_ascii_digit).count() as i32,
        exponent.parse::<i32>().ok()? + 1,
    );
    if point > -MOST_PLAIN && (point <= MOST_PLAIN || digits > point) {
        out.truncate(start);
        write!(out, "{value}").ok()?;
    }
    Some(())
}
