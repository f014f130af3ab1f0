//! Dates and times. Nothing is checked against the calendar, since the server stores 31 February
//! and year 0 if it is told to.

use jiff::tz::Offset;

use super::numeric::write_padded;
use crate::bytes::{big_endian, little_endian, signed};

/// The bytes that each type takes in the log before its fraction.
pub const TIME_BYTES: usize = 3;
pub const TIMESTAMP_BYTES: usize = 4;
pub const DATETIME_BYTES: usize = 5;
/// Each byte of a stored fraction holds two digits.
const MAX_FRACTION_BYTES: usize = 3;
pub const MAX_FRACTION_DIGITS: usize = 6;

/// The widths of the bit fields in a stored value.
const SECOND_BITS: u32 = 6;
const MINUTE_BITS: u32 = 6;
const HOUR_OF_DAY_BITS: u32 = 5;
const HOURS_OF_TIME_BITS: u32 = 10;
const DAY_BITS: u32 = 5;
const MONTH_BITS: u32 = 4;
const MICROSECOND_BITS: u32 = 24;
/// A `DATETIME` holds its year and month as one number. Month 0 makes the thirteenth.
const MONTHS: u64 = 13;
/// The top bit of a stored `TIME` or `DATETIME` is set unless it is negative.
const TIME_NOT_NEGATIVE: i64 = 1 << (8 * TIME_BYTES - 1);
const DATETIME_NOT_NEGATIVE: u64 = 1 << (8 * DATETIME_BYTES - 1);

/// How a `TIME`, `DATETIME` or `TIMESTAMP` is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeFormat {
    /// The format of tables from before MySQL 5.6, which has no fraction.
    Legacy,
    Fractional {
        digits: usize,
    },
}

impl TimeFormat {
    pub fn fraction_digits(self) -> usize {
        match self {
            Self::Legacy => 0,
            Self::Fractional { digits } => digits,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Date {
    year: u64,
    month: u64,
    day: u64,
}

/// A time of day, or the length of a `TIME`, which has a sign and up to 838 hours.
#[derive(Clone, Copy, Debug, Default)]
struct Clock {
    is_negative: bool,
    hour: u64,
    minute: u64,
    second: u64,
    micros: u64,
}

/// The digits of a date, a time or both.
#[derive(Clone, Copy, Debug)]
pub struct Temporal {
    date: Option<Date>,
    clock: Option<Clock>,
}

impl Temporal {
    pub fn from_stored_date(stored: &[u8]) -> Self {
        let mut bits = little_endian(stored);
        let day = take_bits(&mut bits, DAY_BITS);
        let month = take_bits(&mut bits, MONTH_BITS);
        let year = bits;
        Self {
            date: Some(Date { year, month, day }),
            clock: None,
        }
    }

    pub fn from_stored_time(stored: &[u8], format: TimeFormat) -> Option<Self> {
        if format == TimeFormat::Legacy {
            let number = signed(stored);
            let mut clock = Clock::from_decimal(number.unsigned_abs());
            clock.is_negative = number < 0;
            return Some(Self::time(clock));
        }
        // The time and its fraction are one number, so that the sign is of both.
        let (_, fraction) = split_fraction(stored, TIME_BYTES)?;
        let fraction_bits = 8 * fraction.len() as u32;
        let number = big_endian(stored).cast_signed() - (TIME_NOT_NEGATIVE << fraction_bits);
        let mut bits = number.unsigned_abs();
        let micros = to_micros(take_bits(&mut bits, fraction_bits), fraction.len());
        let mut clock = Clock::take(&mut bits, HOURS_OF_TIME_BITS, micros);
        clock.is_negative = number < 0;
        Some(Self::time(clock))
    }

    pub fn from_stored_datetime(stored: &[u8], format: TimeFormat) -> Option<Self> {
        if format == TimeFormat::Legacy {
            // The decimal digits are YYYYMMDDhhmmss.
            let number = little_endian(stored);
            let date = Date::from_decimal(number / 1_000_000);
            let clock = Clock::from_decimal(number % 1_000_000);
            return Some(Self::datetime(date, clock));
        }
        let (whole, fraction) = split_fraction(stored, DATETIME_BYTES)?;
        let micros = to_micros(big_endian(fraction), fraction.len());
        let bits = big_endian(whole) & !DATETIME_NOT_NEGATIVE;
        Some(Self::from_datetime_bits(bits, micros))
    }

    /// Reads seconds since 1970 as a date and time in UTC. Zero stands for the zero date.
    pub fn from_stored_timestamp(stored: &[u8], format: TimeFormat) -> Option<Self> {
        let (whole, fraction) = split_fraction(stored, TIMESTAMP_BYTES)?;
        let seconds = match format {
            TimeFormat::Legacy => little_endian(whole),
            TimeFormat::Fractional { .. } => big_endian(whole),
        };
        let micros = to_micros(big_endian(fraction), fraction.len());
        if seconds == 0 && micros == 0 {
            return Some(Self::datetime(Date::default(), Clock::default()));
        }
        let instant = jiff::Timestamp::from_second(seconds.cast_signed()).ok()?;
        let utc = Offset::UTC.to_datetime(instant);
        let date = Date {
            year: utc.year() as u64,
            month: utc.month() as u64,
            day: utc.day() as u64,
        };
        let clock = Clock {
            is_negative: false,
            hour: utc.hour() as u64,
            minute: utc.minute() as u64,
            second: utc.second() as u64,
            micros,
        };
        Some(Self::datetime(date, clock))
    }

    /// Reads a time as a JSON document holds it: the stored bits, above the microseconds.
    pub fn from_packed_time(number: i64) -> Self {
        let mut bits = number.unsigned_abs();
        let micros = take_bits(&mut bits, MICROSECOND_BITS);
        let mut clock = Clock::take(&mut bits, HOURS_OF_TIME_BITS, micros);
        clock.is_negative = number < 0;
        Self::time(clock)
    }

    /// Reads a date and time as a JSON document holds it: the stored bits, above the microseconds.
    pub fn from_packed_datetime(number: i64) -> Self {
        let mut bits = number.unsigned_abs();
        let micros = take_bits(&mut bits, MICROSECOND_BITS);
        Self::from_datetime_bits(bits, micros)
    }

    /// Reads a date as a JSON document holds it, which is as a date and time.
    pub fn from_packed_date(number: i64) -> Self {
        Self {
            date: Self::from_packed_datetime(number).date,
            clock: None,
        }
    }

    fn from_datetime_bits(mut bits: u64, micros: u64) -> Self {
        let clock = Clock::take(&mut bits, HOUR_OF_DAY_BITS, micros);
        let day = take_bits(&mut bits, DAY_BITS);
        let year = bits / MONTHS;
        let month = bits % MONTHS;
        Self::datetime(Date { year, month, day }, clock)
    }

    fn time(clock: Clock) -> Self {
        Self {
            date: None,
            clock: Some(clock),
        }
    }

    fn datetime(date: Date, clock: Clock) -> Self {
        Self {
            date: Some(date),
            clock: Some(clock),
        }
    }

    /// Appends the value as the server prints it, with six digits of fraction.
    pub fn write(&self, out: &mut String) {
        if let Some(date) = &self.date {
            date.write(out);
        }
        if self.date.is_some() && self.clock.is_some() {
            out.push(' ');
        }
        if let Some(clock) = &self.clock {
            clock.write(out);
        }
    }
}

impl Date {
    /// Reads a number whose decimal digits are YYYYMMDD.
    fn from_decimal(number: u64) -> Self {
        Self {
            year: number / 10_000,
            month: number / 100 % 100,
            day: number % 100,
        }
    }

    fn write(&self, out: &mut String) {
        write_padded(out, self.year, 4);
        out.push('-');
        write_padded(out, self.month, 2);
        out.push('-');
        write_padded(out, self.day, 2);
    }
}

impl Clock {
    /// Reads a number whose decimal digits are hhmmss.
    fn from_decimal(number: u64) -> Self {
        Self {
            hour: number / 10_000,
            minute: number / 100 % 100,
            second: number % 100,
            ..Self::default()
        }
    }

    /// Takes the second, the minute and the hour off the low end of `bits`.
    fn take(bits: &mut u64, hour_bits: u32, micros: u64) -> Self {
        let second = take_bits(bits, SECOND_BITS);
        let minute = take_bits(bits, MINUTE_BITS);
        let hour = take_bits(bits, hour_bits);
        Self {
            is_negative: false,
            hour,
            minute,
            second,
            micros,
        }
    }

    fn write(&self, out: &mut String) {
        if self.is_negative {
            out.push('-');
        }
        write_padded(out, self.hour, 2);
        out.push(':');
        write_padded(out, self.minute, 2);
        out.push(':');
        write_padded(out, self.second, 2);
        out.push('.');
        write_padded(out, self.micros, MAX_FRACTION_DIGITS);
    }
}

/// Takes a field of `count` bits off the low end of `bits`.
#[inline]
fn take_bits(bits: &mut u64, count: u32) -> u64 {
    let field = *bits & ((1 << count) - 1);
    *bits >>= count;
    field
}

/// Splits a stored value into its whole seconds and its fraction.
fn split_fraction(stored: &[u8], whole_bytes: usize) -> Option<(&[u8], &[u8])> {
    let (whole, fraction) = stored.split_at_checked(whole_bytes)?;
    (fraction.len() <= MAX_FRACTION_BYTES).then_some((whole, fraction))
}

fn to_micros(fraction: u64, fraction_bytes: usize) -> u64 {
    fraction * 100u64.pow((MAX_FRACTION_BYTES - fraction_bytes) as u32)
}

/// Whether a printed date and time is in a known time zone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    Unknown,
    Utc,
}

/// Appends the server's text of a date or time as a JSON string in ISO layout, without the zeros
/// that end its fraction. Returns `None` if the text is not a date or time.
pub fn write_iso(out: &mut String, mut printed: &str, zone: Zone) -> Option<()> {
    let is_expected = |byte: u8| byte.is_ascii_digit() || b"-:. ".contains(&byte);
    if !printed.bytes().all(is_expected) {
        return None;
    }
    if printed.contains('.') {
        printed = printed.trim_end_matches('0').trim_end_matches('.');
    }
    out.push('"');
    match printed.split_once(' ') {
        Some((date, time)) => {
            out.push_str(date);
            out.push('T');
            out.push_str(time);
        }
        None => out.push_str(printed),
    }
    // The zero date is no instant, so it has no offset.
    if zone == Zone::Utc && !printed.starts_with("0000") {
        out.push_str("+00:00");
    }
    out.push('"');
    Some(())
}
