//! Reads a time from text, strictly: each field has exactly its width.
//!
//! jiff decides which dates and times exist, but its `strptime` does not read the text, since it
//! would give other results: it takes `2026-1-5` for `%F`, a 60th second for the 59th, any white
//! space for a space, and up to nine digits for `%3f`.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::format::{DATE, Pieces};

/// How many digits of a second make nanoseconds.
const NANO_DIGITS: usize = 9;

/// As in POSIX, a year of two digits lies from 1969 to 2068.
const FIRST_SHORT_YEAR_OF_1900S: i32 = 69;

/// Reads the whole of `text`. Fields that the format lacks are those of the start of 1970 in UTC.
pub fn parse(format: &str, text: &str) -> Option<Timestamp> {
    let mut reader = Reader::new(text);
    reader.read(format)?;
    reader.finish()
}

/// Reads an ISO 8601 date, time, or both, with or without seconds and an offset.
pub fn parse_iso(text: &str) -> Option<Timestamp> {
    let mut reader = Reader::new(text);
    let starts_with_hour = text.as_bytes().get(2) == Some(&b':');
    if !starts_with_hour {
        reader.read(DATE)?;
        if reader.rest.is_empty() {
            return reader.finish();
        }
        if !reader.skip(&['T', 't', ' ']) {
            return None;
        }
    }
    reader.read("%H:%M")?;
    if reader.skip(&[':']) {
        reader.read("%S%.f")?;
    }
    if !reader.rest.is_empty() {
        reader.read("%z")?;
    }
    reader.finish()
}

/// The fields read so far. Its methods return `None` if the text does not fit.
struct Reader<'a> {
    rest: &'a str,
    year: i32,
    month: i32,
    day: i32,
    hour: i32,
    minute: i32,
    second: i32,
    nanos: i32,
    offset_seconds: i32,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            rest: text,
            year: 1970,
            month: 1,
            day: 1,
            hour: 0,
            minute: 0,
            second: 0,
            nanos: 0,
            offset_seconds: 0,
        }
    }

    fn read(&mut self, format: &str) -> Option<()> {
        for piece in Pieces(format) {
            match piece {
                "%Y" => self.year = self.sign().unwrap_or(1) * self.digits(4)?,
                "%y" => self.year = self.short_year()?,
                "%m" => self.month = self.digits(2)?,
                "%d" => self.day = self.digits(2)?,
                "%H" => self.hour = self.digits(2)?,
                "%M" => self.minute = self.digits(2)?,
                "%S" => self.second = self.digits(2)?,
                "%F" => self.read("%Y-%m-%d")?,
                "%T" => self.read("%H:%M:%S")?,
                "%3f" => self.nanos = self.digits(3)? * 1_000_000,
                "%6f" => self.nanos = self.digits(6)? * 1000,
                "%9f" => self.nanos = self.digits(9)?,
                "%.f" => {
                    if self.skip(&['.']) {
                        self.nanos = self.fraction()?;
                    }
                }
                "%z" | "%:z" => self.offset_seconds = self.offset()?,
                "%%" => self.rest = self.rest.strip_prefix('%')?,
                literal => self.rest = self.rest.strip_prefix(literal)?,
            }
        }
        Some(())
    }

    fn short_year(&mut self) -> Option<i32> {
        match self.digits(2)? {
            year @ FIRST_SHORT_YEAR_OF_1900S.. => Some(1900 + year),
            year => Some(2000 + year),
        }
    }

    /// Reads one to nine digits after a point, as nanoseconds.
    fn fraction(&mut self) -> Option<i32> {
        let candidates = self.rest.bytes().take(NANO_DIGITS);
        let count = candidates.take_while(u8::is_ascii_digit).count();
        if count == 0 {
            return None;
        }
        let scale = 10i32.pow((NANO_DIGITS - count) as u32);
        Some(self.digits(count)? * scale)
    }

    /// Reads `Z`, `+02`, `+0230` or `+02:30`, as seconds.
    fn offset(&mut self) -> Option<i32> {
        if self.skip(&['Z', 'z']) {
            return Some(0);
        }
        let sign = self.sign()?;
        let hours = self.digits(2)?;
        let minutes = if self.skip(&[':']) {
            self.digits(2)?
        } else {
            self.digits(2).unwrap_or(0)
        };
        if hours >= 24 || minutes >= 60 {
            return None;
        }
        Some(sign * (hours * 3600 + minutes * 60))
    }

    fn sign(&mut self) -> Option<i32> {
        if self.skip(&['+']) {
            Some(1)
        } else if self.skip(&['-']) {
            Some(-1)
        } else {
            None
        }
    }

    /// Passes over the next character if it is one of these, and returns whether it was.
    fn skip(&mut self, any_of: &[char]) -> bool {
        let Some(rest) = self.rest.strip_prefix(any_of) else {
            return false;
        };
        self.rest = rest;
        true
    }

    /// Reads exactly `count` digits, or else nothing.
    fn digits(&mut self, count: usize) -> Option<i32> {
        let (digits, rest) = self.rest.split_at_checked(count)?;
        let mut number = 0;
        for byte in digits.bytes() {
            if !byte.is_ascii_digit() {
                return None;
            }
            number = number * 10 + i32::from(byte - b'0');
        }
        self.rest = rest;
        Some(number)
    }

    /// Returns the time, if all the text was read and such a time exists.
    fn finish(self) -> Option<Timestamp> {
        if !self.rest.is_empty() {
            return None;
        }
        // The casts lose nothing: a year has four digits, and the others have two.
        let time = DateTime::new(
            self.year as i16,
            self.month as i8,
            self.day as i8,
            self.hour as i8,
            self.minute as i8,
            self.second as i8,
            self.nanos,
        );
        let offset = Offset::from_seconds(self.offset_seconds).ok()?;
        offset.to_timestamp(time.ok()?).ok()
    }
}
