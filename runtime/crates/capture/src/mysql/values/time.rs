//! Dates and times. Nothing is checked against the calendar, since the server stores 31 February
//! and year 0 if it is told to.

use jiff::tz::Offset;

use super::numeric::write_padded;
use crate::mysql::bytes::{big_endian, little_endian, signed};

/// The digits of a date, a time of day or both. A `TIME` has a sign and up to 838 hours.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    date: Option<[u64; 3]>,
    time: Option<[u64; 3]>,
    micros: u64,
    is_negative: bool,
}

impl Moment {
    pub fn stored_date(stored: &[u8]) -> Self {
        let bits = little_endian(stored);
        Self {
            date: Some([bits >> 9, bits >> 5 & 15, bits & 31]),
            ..Self::default()
        }
    }

    /// `is_old` is for the form from before MySQL 5.6, which has no fraction.
    pub fn stored_time(stored: &[u8], is_old: bool) -> Option<Self> {
        if is_old {
            let number = signed(stored);
            return Some(Self {
                time: Some(decimal_parts(number.unsigned_abs())),
                is_negative: number < 0,
                ..Self::default()
            });
        }
        // One number, with its fraction, whose top bit is set unless it is negative.
        let fraction = stored.len().checked_sub(3).filter(|&bytes| bytes <= 3)?;
        let number = big_endian(stored).cast_signed() - (0x80_0000 << (8 * fraction));
        let (whole, part) = (
            number.unsigned_abs() >> (8 * fraction),
            number.unsigned_abs() & ((1 << (8 * fraction)) - 1),
        );
        Some(Self {
            time: Some(clock(whole, 10)),
            micros: micros(part, fraction),
            is_negative: number < 0,
            date: None,
        })
    }

    pub fn stored_datetime(stored: &[u8], is_old: bool) -> Option<Self> {
        if is_old {
            let number = little_endian(stored);
            return Some(Self {
                date: Some(decimal_parts(number / 1_000_000)),
                time: Some(decimal_parts(number % 1_000_000)),
                ..Self::default()
            });
        }
        let (whole, part) = stored
            .split_at_checked(5)
            .filter(|(_, part)| part.len() <= 3)?;
        Some(Self::datetime(
            big_endian(whole) & 0x7f_ffff_ffff,
            micros(big_endian(part), part.len()),
        ))
    }

    pub fn stored_timestamp(stored: &[u8], is_old: bool) -> Option<Self> {
        let (whole, part) = stored
            .split_at_checked(4)
            .filter(|(_, part)| part.len() <= 3)?;
        let (seconds, micros) = (
            if is_old {
                little_endian(whole)
            } else {
                big_endian(whole)
            },
            micros(big_endian(part), part.len()),
        );
        if (seconds, micros) == (0, 0) {
            return Some(Self::datetime(0, 0));
        }
        let at = Offset::UTC.to_datetime(jiff::Timestamp::from_second(seconds.cast_signed()).ok()?);
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|part| part as u64);
        Some(Self {
            date: Some([at.year() as u64, month, day]),
            time: Some([hour, minute, second]),
            micros,
            is_negative: false,
        })
    }

    /// The form that a JSON document holds: the same bits, above 24 for the microseconds.
    pub fn packed(number: i64, has_date: bool, has_time: bool) -> Self {
        let (whole, micros) = (
            number.unsigned_abs() >> 24,
            number.unsigned_abs() & 0xff_ffff,
        );
        match has_date {
            true => Self {
                time: Self::datetime(whole, micros).time.filter(|_| has_time),
                ..Self::datetime(whole, micros)
            },
            false => Self {
                time: Some(clock(whole, 10)),
                micros,
                is_negative: number < 0,
                date: None,
            },
        }
    }

    fn datetime(bits: u64, micros: u64) -> Self {
        Self {
            date: Some([(bits >> 22) / 13, (bits >> 22) % 13, bits >> 17 & 31]),
            time: Some(clock(bits, 5)),
            micros,
            is_negative: false,
        }
    }

    /// Appends it as the server prints it, with six digits of fraction.
    pub fn write(&self, out: &mut String) {
        let write = |out: &mut String, [first, second, third]: [u64; 3], width, separator| {
            write_padded(out, first, width);
            for part in [second, third] {
                out.push(separator);
                write_padded(out, part, 2);
            }
        };
        if let Some(date) = self.date {
            write(out, date, 4, '-');
        }
        if let Some(time) = self.time {
            out.extend(
                self.date
                    .map(|_| ' ')
                    .into_iter()
                    .chain(self.is_negative.then_some('-')),
            );
            write(out, time, 2, ':');
            out.push('.');
            write_padded(out, self.micros, 6);
        }
    }
}

fn clock(bits: u64, hour_bits: u32) -> [u64; 3] {
    [
        bits >> 12 & ((1 << hour_bits) - 1),
        bits >> 6 & 63,
        bits & 63,
    ]
}

fn decimal_parts(number: u64) -> [u64; 3] {
    [number / 10_000, number / 100 % 100, number % 100]
}

/// Each byte of a stored fraction holds two digits.
fn micros(fraction: u64, bytes: usize) -> u64 {
    fraction * 100u64.pow(3 - bytes as u32)
}

/// Appends the server's text as a JSON string in ISO layout. An instant that is not zero gets its offset.
pub fn write_iso(out: &mut String, printed: &str, is_instant: bool) -> Option<()> {
    if !printed
        .bytes()
        .all(|byte| byte.is_ascii_digit() || b"-:. ".contains(&byte))
    {
        return None;
    }
    let printed = if printed.contains('.') {
        printed.trim_end_matches('0').trim_end_matches('.')
    } else {
        printed
    };
    out.push('"');
    match printed.split_once(' ') {
        Some((date, time)) => out.extend([date, "T", time]),
        None => out.push_str(printed),
    }
    out.push_str(if is_instant && !printed.starts_with("0000") {
        "+00:00\""
    } else {
        "\""
    });
    Some(())
}
