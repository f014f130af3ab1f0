//! Prints decimals and floats as the server does.

use std::fmt::{Display, LowerExp, Write};

use crate::bytes::big_endian;

/// A decimal is stored in groups of this many digits, counted outwards from the point.
const GROUP_DIGITS: usize = 9;
/// The bytes that a group takes, by its number of digits.
const GROUP_BYTES: [usize; GROUP_DIGITS + 1] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
/// This is more than the longest decimal takes.
const MAX_DECIMAL_BYTES: usize = 64;
/// The top bit of a stored decimal is set unless it is negative.
const NOT_NEGATIVE: u8 = 0x80;
/// The server writes a float with an exponent if it has more digits than this before the point, or
/// more zeros after it.
const MAX_PLAIN_DIGITS: i32 = 15;

/// Appends `value` with at least `width` digits.
#[inline]
pub fn write_padded(out: &mut String, value: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    for _ in digits.len()..width {
        out.push('0');
    }
    out.push_str(digits);
}

/// Returns how many bytes a `DECIMAL(precision, scale)` takes in the log.
pub fn decimal_size(precision: usize, scale: usize) -> usize {
    bytes_for(precision.saturating_sub(scale)) + bytes_for(scale)
}

fn bytes_for(digits: usize) -> usize {
    digits / GROUP_DIGITS * GROUP_BYTES[GROUP_DIGITS] + GROUP_BYTES[digits % GROUP_DIGITS]
}

/// Appends a decimal from its stored form: big-endian groups of digits, with every bit inverted if
/// it is negative.
pub fn write_stored_decimal(
    out: &mut String,
    stored: &[u8],
    precision: usize,
    scale: usize,
) -> Option<()> {
    if stored.len() != decimal_size(precision, scale) {
        return None;
    }
    let is_negative = stored.first()? & NOT_NEGATIVE == 0;
    let mut buffer = [0; MAX_DECIMAL_BYTES];
    let magnitude = buffer.get_mut(..stored.len())?;
    for (byte, &stored) in magnitude.iter_mut().zip(stored) {
        *byte = if is_negative { !stored } else { stored };
    }
    magnitude[0] ^= NOT_NEGATIVE;
    if is_negative && magnitude.iter().any(|&byte| byte != 0) {
        out.push('-');
    }

    let mut groups = &*magnitude;
    write_whole_part(out, &mut groups, precision.saturating_sub(scale))?;
    if scale > 0 {
        out.push('.');
        write_fraction(out, &mut groups, scale)?;
    }
    Some(())
}

/// Appends the digits before the point, without leading zeros. The short group comes first.
fn write_whole_part(out: &mut String, groups: &mut &[u8], digits: usize) -> Option<()> {
    let start = out.len();
    let leading = take_group(groups, digits % GROUP_DIGITS)?;
    if leading != 0 {
        write_padded(out, leading, 0);
    }
    for _ in 0..digits / GROUP_DIGITS {
        let group = take_group(groups, GROUP_DIGITS)?;
        if out.len() > start {
            write_padded(out, group, GROUP_DIGITS);
        } else if group != 0 {
            write_padded(out, group, 0);
        }
    }
    if out.len() == start {
        out.push('0');
    }
    Some(())
}

/// Appends all the digits after the point. The short group comes last.
fn write_fraction(out: &mut String, groups: &mut &[u8], mut digits_left: usize) -> Option<()> {
    while digits_left > 0 {
        let digits = digits_left.min(GROUP_DIGITS);
        write_padded(out, take_group(groups, digits)?, digits);
        digits_left -= digits;
    }
    Some(())
}

#[inline]
fn take_group(groups: &mut &[u8], digits: usize) -> Option<u64> {
    let value = big_endian(groups.split_off(..GROUP_BYTES[digits])?);
    (value < 10u64.pow(digits as u32)).then_some(value)
}

/// Appends the shortest digits that read back as the same float, laid out as the server does.
/// Returns `None` unless the float is finite.
pub fn write_shortest(out: &mut String, value: impl LowerExp + Display) -> Option<()> {
    let start = out.len();
    write!(out, "{value:e}").ok()?;
    let (mantissa, exponent) = out[start..].split_once('e')?;
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    let before_point = exponent.parse::<i32>().ok()? + 1;

    let is_tiny = before_point <= -MAX_PLAIN_DIGITS;
    let is_huge_and_whole = before_point > MAX_PLAIN_DIGITS && digits <= before_point;
    if !is_tiny && !is_huge_and_whole {
        out.truncate(start);
        write!(out, "{value}").ok()?;
    }
    Some(())
}
