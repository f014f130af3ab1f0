//! Weir's ISO 8601 texts as counts of days or nanoseconds, and back.
//!
//! Databases hold times that a time library refuses: years past 9999, clocks that are negative or
//! run past 24:00, and intervals of months. A day is never checked against a time zone.

use std::fmt::Write;

use jiff::civil::Date;

const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
pub const DAY: i128 = 24 * HOUR;
/// A year in an interval has 365.25 days, as in Debezium, and a month is a twelfth of that.
const YEAR: i128 = 365 * DAY + DAY / 4;
const MONTH: i128 = YEAR / 12;
const FRACTION_DIGITS: u32 = 9;

const EPOCH: Date = Date::constant(1970, 1, 1);
/// The calendar repeats after an era. Whole eras are counted here, which lets years pass the
/// library's range.
const ERA_YEARS: i32 = 400;
const ERA_DAYS: i64 = 146_097;

/// Returns the days from 1970 to a date.
pub fn parse_date(text: &str) -> Option<i64> {
    // The year may have a minus sign, so the parts are taken from the end.
    let mut parts = text.rsplitn(3, '-');
    let day = parts.next()?.parse().ok()?;
    let month = parts.next()?.parse().ok()?;
    let year: i32 = parts.next()?.parse().ok()?;
    let date_in_era = Date::new(year.rem_euclid(ERA_YEARS) as i16, month, day).ok()?;
    let eras = i64::from(year.div_euclid(ERA_YEARS));
    Some(EPOCH.duration_until(date_in_era).as_hours() / 24 + eras * ERA_DAYS)
}

/// Returns the nanoseconds in `HH:MM` or `HH:MM:SS.F`, which may be negative or more than a day.
pub fn parse_clock(text: &str) -> Option<i128> {
    let (sign, text) = split_sign(text);
    let mut parts = text.splitn(3, ':');
    let hours: u32 = parts.next()?.parse().ok()?;
    let minutes: u32 = parts.next()?.parse().ok()?;
    let nanos = match parts.next() {
        Some(seconds) => parse_seconds(seconds)?,
        None => 0,
    };
    Some(sign * (i128::from(hours) * HOUR + i128::from(minutes) * MINUTE + nanos))
}

/// Returns the nanoseconds in a time of day, less its offset if it has one.
pub fn parse_zoned_clock(text: &str) -> Option<i128> {
    let text = text.trim_end_matches('Z');
    match text.rfind(['+', '-']) {
        // A sign at the start is the clock's own.
        None | Some(0) => parse_clock(text),
        Some(offset_start) => {
            let (clock, offset) = text.split_at(offset_start);
            Some(parse_clock(clock)? - parse_clock(offset.trim_start_matches('+'))?)
        }
    }
}

/// Returns the nanoseconds from 1970 to a timestamp, or to the start of a date.
pub fn parse_timestamp(text: &str) -> Option<i128> {
    let (date, clock) = text.split_once('T').unwrap_or((text, "00:00"));
    Some(i128::from(parse_date(date)?) * DAY + parse_zoned_clock(clock)?)
}

/// Returns the nanoseconds in an interval such as `P1Y2M3DT4H5M6.7S`.
pub fn parse_duration(text: &str) -> Option<i128> {
    let mut rest = text.strip_prefix('P')?;
    let mut total: i128 = 0;
    let mut is_after_t = false;
    while let Some(end) = rest.find(|c: char| c.is_ascii_uppercase()) {
        let amount = &rest[..end];
        let designator = rest.as_bytes()[end];
        rest = &rest[end + 1..];
        let unit = match designator {
            b'T' => {
                is_after_t = true;
                continue;
            }
            b'Y' => YEAR,
            b'M' if is_after_t => MINUTE,
            b'M' => MONTH,
            b'D' => DAY,
            b'H' => HOUR,
            b'S' => SECOND,
            _ => return None,
        };
        // The amount is read as if it were seconds, so that it may have a fraction.
        total = total.checked_add(parse_seconds(amount)?.checked_mul(unit / SECOND)?)?;
    }
    rest.is_empty().then_some(total)
}

/// Returns the nanoseconds in a number of seconds, which may have a sign and a fraction.
fn parse_seconds(text: &str) -> Option<i128> {
    let (sign, text) = split_sign(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let missing_digits = FRACTION_DIGITS.checked_sub(u32::try_from(fraction.len()).ok()?)?;
    let whole = i128::from(whole.parse::<u64>().ok()?);
    let fraction = i128::from(fraction.parse::<u32>().ok()?);
    Some(sign * (whole * SECOND + fraction * 10_i128.pow(missing_digits)))
}

/// Returns 1 or -1, and the text after any minus sign.
fn split_sign(text: &str) -> (i128, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text),
    }
}

/// Appends the date that is so many days from 1970. Returns `None` if its year overflows.
pub fn write_date(out: &mut String, days: i64) -> Option<()> {
    let days_in_era = jiff::Span::new().days(days.rem_euclid(ERA_DAYS));
    let date = EPOCH.checked_add(days_in_era).ok()?;
    let era_years = days.div_euclid(ERA_DAYS).checked_mul(ERA_YEARS.into())?;
    let year = era_years.checked_add(date.year().into())?;
    let sign = match year {
        ..0 => "-",
        0..=9999 => "",
        _ => "+",
    };
    let month = date.month();
    let day = date.day();
    write!(out, "{sign}{:04}-{month:02}-{day:02}", year.abs()).ok()
}

/// Appends a clock. Its fraction has at least `least_digits`, and beyond them no zeros at its end.
pub fn write_clock(out: &mut String, nanos: i128, least_digits: usize) {
    let sign = if nanos < 0 { "-" } else { "" };
    let nanos = nanos.abs();
    let seconds = nanos / SECOND;
    let hours = seconds / 3600;
    let minutes = seconds / 60 % 60;
    // Writing to a string cannot fail.
    let _ = write!(out, "{sign}{hours:02}:{minutes:02}:{:02}", seconds % 60);
    let fraction = format!("{:09}", nanos % SECOND);
    let digits = fraction.trim_end_matches('0').len().max(least_digits);
    if digits > 0 {
        out.push('.');
        out.push_str(&fraction[..digits]);
    }
}

/// Appends a timestamp with no zone, as [`write_date`] and [`write_clock`] write its parts.
pub fn write_timestamp(out: &mut String, nanos: i128, least_digits: usize) -> Option<()> {
    write_date(out, nanos.div_euclid(DAY).try_into().ok()?)?;
    out.push('T');
    write_clock(out, nanos.rem_euclid(DAY), least_digits);
    Some(())
}
