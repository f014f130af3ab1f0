//! Times as text, in UTC. Only `strftime`'s numeric fields are known: the whole of it, or a full
//! ISO 8601 parser, would add much to the component's size.

use std::fmt::Write as _;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use weir_sdk::{Event, Result};

/// The forms that messages hold.
pub const INSTANT: &str = "%FT%T%.f%:z";
pub const DATE: &str = "%F";
pub const TIME: &str = "%T%.f";

const FIELDS: &str = "a format can hold %Y %y %m %d %F %H %M %S %T %.f %3f %6f %9f %z %:z %% and, to write, %j %G %V";

pub fn time_of(event: &Event) -> Result<Timestamp> {
    Ok(from_nanos(i128::from(event.timestamp_micros()) * 1000)
        .ok_or("the event's time is out of range")?)
}

pub fn from_nanos(nanos: i128) -> Option<Timestamp> {
    let (seconds, nanos) = (
        nanos.div_euclid(1_000_000_000),
        nanos.rem_euclid(1_000_000_000),
    );
    Timestamp::new(seconds.try_into().ok()?, nanos as i32).ok()
}

/// Splits off a format's first piece: one character, or a field such as `%Y` or `%:z`.
fn next_piece<'a>(format: &mut &'a str) -> Option<&'a str> {
    let mut chars = format.chars();
    if chars.next()? == '%' && matches!(chars.next(), Some('.' | ':' | '3' | '6' | '9')) {
        chars.next();
    }
    let (piece, rest) = format.split_at(format.len() - chars.as_str().len());
    *format = rest;
    Some(piece)
}

pub fn write(mut format: &str, instant: Timestamp, out: &mut String) -> Result<()> {
    let time = Offset::UTC.to_datetime(instant);
    while let Some(piece) = next_piece(&mut format) {
        let nanos = time.subsec_nanosecond();
        let (number, width): (i32, usize) = match piece {
            "%Y" => (time.year().into(), if time.year() < 0 { 5 } else { 4 }),
            "%y" => (time.year().rem_euclid(100).into(), 2),
            "%m" => (time.month().into(), 2),
            "%d" => (time.day().into(), 2),
            "%j" => (time.day_of_year().into(), 3),
            "%G" => (time.iso_week_date().year().into(), 4),
            "%V" => (time.iso_week_date().week().into(), 2),
            "%H" => (time.hour().into(), 2),
            "%M" => (time.minute().into(), 2),
            "%S" => (time.second().into(), 2),
            "%3f" => (nanos / 1_000_000, 3),
            "%6f" => (nanos / 1000, 6),
            "%9f" => (nanos, 9),
            _ => {
                match piece {
                    "%F" => write("%Y-%m-%d", instant, out)?,
                    "%T" => write("%H:%M:%S", instant, out)?,
                    "%.f" => out.push_str(
                        format!(".{nanos:09}")
                            .trim_end_matches('0')
                            .trim_end_matches('.'),
                    ),
                    "%z" => out.push_str("+0000"),
                    "%:z" => out.push_str("+00:00"),
                    "%%" => out.push('%'),
                    _ if piece.starts_with('%') => return Err(FIELDS.into()),
                    _ => out.push_str(piece),
                }
                continue;
            }
        };
        // Writing to a string cannot fail.
        _ = write!(out, "{number:0width$}");
    }
    Ok(())
}

/// Checks that a format has fields, and that it can read what it writes if it is `for_reading`.
pub fn check(format: &str, for_reading: bool) -> Result<()> {
    let mut sample = String::new();
    write(format, Timestamp::UNIX_EPOCH, &mut sample)?;
    let fits = format.contains('%') && (!for_reading || parse(format, &sample).is_some());
    if fits { Ok(()) } else { Err(FIELDS.into()) }
}

/// Reads the whole of `text`. Fields that the format lacks are those of the start of 1970 in UTC.
pub fn parse(format: &str, text: &str) -> Option<Timestamp> {
    let mut reader = Reader::new(text);
    reader.read(format)?;
    reader.finish()
}

/// Reads an ISO 8601 date, time, or both, with or without seconds and an offset.
pub fn parse_iso(text: &str) -> Option<Timestamp> {
    let mut reader = Reader::new(text);
    if text.as_bytes().get(2) != Some(&b':') {
        reader.read(DATE)?;
        if reader.rest.is_empty() {
            return reader.finish();
        }
        reader.skip(&['T', 't', ' '])?;
    }
    reader.read("%H:%M")?;
    if reader.skip(&[':']).is_some() {
        reader.read("%S%.f")?;
    }
    if !reader.rest.is_empty() {
        reader.read("%z")?;
    }
    reader.finish()
}

struct Reader<'a> {
    rest: &'a str,
    year: i32,
    /// Month, day, hour, minute and second.
    fields: [i32; 5],
    nanos: i32,
    offset_seconds: i32,
}

impl<'a> Reader<'a> {
    fn new(rest: &'a str) -> Self {
        Self {
            rest,
            year: 1970,
            fields: [1, 1, 0, 0, 0],
            nanos: 0,
            offset_seconds: 0,
        }
    }

    fn read(&mut self, mut format: &str) -> Option<()> {
        while let Some(piece) = next_piece(&mut format) {
            match piece {
                "%Y" => self.year = self.sign().unwrap_or(1) * self.digits(4)?,
                // As POSIX has it: 1969 to 2068.
                "%y" => self.year = (self.digits(2)? + 31) % 100 + 1969,
                "%m" => self.fields[0] = self.digits(2)?,
                "%d" => self.fields[1] = self.digits(2)?,
                "%H" => self.fields[2] = self.digits(2)?,
                "%M" => self.fields[3] = self.digits(2)?,
                "%S" => self.fields[4] = self.digits(2)?,
                "%F" => self.read("%Y-%m-%d")?,
                "%T" => self.read("%H:%M:%S")?,
                "%3f" => self.nanos = self.digits(3)? * 1_000_000,
                "%6f" => self.nanos = self.digits(6)? * 1000,
                "%9f" => self.nanos = self.digits(9)?,
                "%.f" if self.skip(&['.']).is_some() => {
                    let count = self
                        .rest
                        .bytes()
                        .take(9)
                        .take_while(u8::is_ascii_digit)
                        .count();
                    self.nanos = self.digits(count.max(1))? * 10i32.pow(9 - count as u32);
                }
                "%.f" => {}
                "%z" | "%:z" => self.offset_seconds = self.offset()?,
                "%%" => self.skip(&['%'])?,
                literal => self.rest = self.rest.strip_prefix(literal)?,
            }
        }
        Some(())
    }

    fn offset(&mut self) -> Option<i32> {
        if self.skip(&['Z', 'z']).is_some() {
            return Some(0);
        }
        let (sign, hours) = (self.sign()?, self.digits(2)?);
        let minutes = if self.skip(&[':']).is_some() {
            self.digits(2)?
        } else {
            self.digits(2).unwrap_or(0)
        };
        (hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
    }

    fn sign(&mut self) -> Option<i32> {
        self.skip(&['+'])
            .map(|()| 1)
            .or_else(|| self.skip(&['-']).map(|()| -1))
    }

    fn skip(&mut self, any_of: &[char]) -> Option<()> {
        self.rest.strip_prefix(any_of).map(|rest| self.rest = rest)
    }

    fn digits(&mut self, count: usize) -> Option<i32> {
        let (digits, rest) = self.rest.split_at_checked(count)?;
        let add = |sum: i32, byte: u8| {
            byte.is_ascii_digit()
                .then(|| sum * 10 + i32::from(byte - b'0'))
        };
        digits
            .bytes()
            .try_fold(0, add)
            .inspect(|_| self.rest = rest)
    }

    fn finish(self) -> Option<Timestamp> {
        let [month, day, hour, minute, second] = self.fields.map(|two_digits| two_digits as i8);
        let time = DateTime::new(
            self.year as i16,
            month,
            day,
            hour,
            minute,
            second,
            self.nanos,
        )
        .ok()?;
        Offset::from_seconds(self.offset_seconds)
            .ok()?
            .to_timestamp(time)
            .ok()
            .filter(|_| self.rest.is_empty())
    }
}
