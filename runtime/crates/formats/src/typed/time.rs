//! Weir's ISO 8601 texts as counts of nanoseconds, and back. A day is never checked against a time zone.

use std::fmt::Write;

use jiff::civil::Date;

const SECOND: i128 = 1_000_000_000;
pub const DAY: i128 = 86_400 * SECOND;
const EPOCH: Date = Date::constant(1970, 1, 1);
/// The calendar repeats after 400 years, which lets years pass the library's range.
const ERA_DAYS: i64 = 146_097;

pub fn days(text: &str) -> Option<i64> {
    let mut parts = text.rsplitn(3, '-');
    let (day, month, year) = (
        parts.next()?.parse().ok()?,
        parts.next()?.parse().ok()?,
        parts.next()?.parse::<i32>().ok()?,
    );
    let date = Date::new(year.rem_euclid(400) as i16, month, day).ok()?;
    Some(EPOCH.duration_until(date).as_hours() / 24 + i64::from(year.div_euclid(400)) * ERA_DAYS)
}

fn seconds(text: &str) -> Option<i128> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let scale = 10_i128.pow(9_u32.checked_sub(u32::try_from(fraction.len()).ok()?)?);
    Some(
        sign * (i128::from(whole.parse::<u64>().ok()?) * SECOND
            + i128::from(fraction.parse::<u32>().ok()?) * scale),
    )
}

/// It may be negative, or longer than a day.
pub fn clock(text: &str) -> Option<i128> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let mut parts = text.splitn(3, ':');
    let mut number = || parts.next()?.parse::<u32>().ok().map(i128::from);
    let minutes = number()? * 60 + number()?;
    Some(sign * (minutes * 60 * SECOND + parts.next().map_or(Some(0), seconds)?))
}

/// A time of day less its offset, if it has one.
pub fn zoned_clock(text: &str) -> Option<i128> {
    let text = text.trim_end_matches('Z');
    match text.rfind(['+', '-']).filter(|&at| at > 0) {
        Some(at) => Some(clock(&text[..at])? - clock(text[at..].trim_start_matches('+'))?),
        None => clock(text),
    }
}

pub fn moment(text: &str) -> Option<i128> {
    let (date, time) = text.split_once('T').unwrap_or((text, "00:00"));
    Some(i128::from(days(date)?) * DAY + zoned_clock(time)?)
}

/// A month counts as a twelfth of 365.25 days, as in Debezium.
pub fn duration(text: &str) -> Option<i128> {
    let (mut rest, mut total, mut is_time) = (text.strip_prefix('P')?, 0, false);
    while let Some(at) = rest.find(|c: char| c.is_ascii_uppercase()) {
        let unit = match (rest.as_bytes()[at], is_time) {
            (b'Y', _) => 31_557_600,
            (b'M', false) => 2_629_800,
            (b'D', _) => 86_400,
            (b'H', _) => 3_600,
            (b'M', true) => 60,
            (b'S', _) => 1,
            (b'T', _) => 0,
            _ => return None,
        };
        is_time |= unit == 0;
        total = if unit == 0 {
            total
        } else {
            seconds(&rest[..at])?
                .checked_mul(unit)?
                .checked_add(total)?
        };
        rest = &rest[at + 1..];
    }
    rest.is_empty().then_some(total)
}

pub fn write_date(out: &mut String, days: i64) -> Option<()> {
    let date = EPOCH
        .checked_add(jiff::Span::new().days(days.rem_euclid(ERA_DAYS)))
        .ok()?;
    let year = days
        .div_euclid(ERA_DAYS)
        .checked_mul(400)?
        .checked_add(date.year().into())?;
    let sign = if year > 9999 {
        "+"
    } else {
        ["", "-"][usize::from(year < 0)]
    };
    write!(
        out,
        "{sign}{:04}-{:02}-{:02}",
        year.abs(),
        date.month(),
        date.day()
    )
    .ok()
}

/// With at least `digits` of fraction, and otherwise no zeros at its end.
pub fn write_clock(out: &mut String, nanos: i128, digits: usize) {
    let (sign, whole) = (if nanos < 0 { "-" } else { "" }, nanos.abs() / SECOND);
    let _ = write!(
        out,
        "{sign}{:02}:{:02}:{:02}",
        whole / 3600,
        whole / 60 % 60,
        whole % 60
    );
    let fraction = format!(".{:09}", nanos.abs() % SECOND);
    out.push_str(
        fraction[..fraction.trim_end_matches('0').len().max(digits + 1)].trim_end_matches('.'),
    );
}

pub fn write_moment(out: &mut String, nanos: i128, digits: usize) -> Option<()> {
    write_date(out, nanos.div_euclid(DAY).try_into().ok()?)?;
    out.push('T');
    write_clock(out, nanos.rem_euclid(DAY), digits);
    Some(())
}
