//! Rewrites dates and times to ISO 8601, as text. No date library has room for all that PostgreSQL
//! stores: years before Christ and after 9999, `24:00:00`, offsets with seconds, infinity.

use std::fmt::Write;

/// A year has at least this many digits. In ISO 8601, one with more needs a sign.
const YEAR_DIGITS: usize = 4;

/// Appends a date or timestamp, from `YYYY-MM-DD[ HH:MM:SS[.F][+ZZ]][ BC]`.
#[inline]
pub fn write_date_or_timestamp(out: &mut String, text: &str) -> Option<()> {
    out.push('"');
    if matches!(text, "infinity" | "-infinity") {
        out.push_str(text);
    } else {
        push_finite(out, text)?;
    }
    out.push('"');
    Some(())
}

/// Appends a time of day, from `HH:MM:SS[.F][+ZZ[:MM[:SS]]]`.
pub fn write_time(out: &mut String, text: &str) -> Option<()> {
    out.push('"');
    push_time(out, text)?;
    out.push('"');
    Some(())
}

#[inline]
fn push_finite(out: &mut String, text: &str) -> Option<()> {
    let before_christ = text.strip_suffix(" BC");
    let text = before_christ.unwrap_or(text);
    let year_length = text.bytes().position(|byte| !byte.is_ascii_digit())?;
    let (date, time) = text.split_at_checked(year_length + "-MM-DD".len())?;
    let (year, month_and_day) = date.split_at(year_length);
    let is_date_byte = |byte| matches!(byte, b'0'..=b'9' | b'-');
    if year_length < YEAR_DIGITS || !month_and_day.bytes().all(is_date_byte) {
        return None;
    }
    if before_christ.is_some() {
        // ISO 8601 has a year zero, which is 1 BC.
        let year = year.parse::<u32>().ok()?.checked_sub(1)?;
        let sign = if year == 0 { "" } else { "-" };
        write!(out, "{sign}{year:04}{month_and_day}").ok()?;
    } else {
        if year_length > YEAR_DIGITS {
            out.push('+');
        }
        out.push_str(date);
    }
    if !time.is_empty() {
        out.push('T');
        push_time(out, time.strip_prefix(' ')?)?;
    }
    Some(())
}

#[inline]
fn push_time(out: &mut String, text: &str) -> Option<()> {
    let is_time_byte = |byte| matches!(byte, b'0'..=b'9' | b':' | b'.' | b'+' | b'-');
    if !text.bytes().all(is_time_byte) {
        return None;
    }
    out.push_str(text);
    // The server prints an offset of whole hours without its minutes.
    if matches!(text.as_bytes(), [.., b'+' | b'-', _, _]) {
        out.push_str(":00");
    }
    Some(())
}
