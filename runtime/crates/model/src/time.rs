//! Event times, which are microseconds since 1970 in UTC.

use std::fmt::Write;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::tz::Offset;

pub fn now() -> i64 {
    Timestamp::try_from(SystemTime::now()).map_or(0, Timestamp::as_microsecond)
}

/// Appends ISO 8601 with `+00:00`, and a fraction only if it is not zero.
pub fn write(out: &mut String, micros: i64) {
    let bound = if micros < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    };
    let time = Timestamp::from_microsecond(micros).unwrap_or(bound);
    // Writing to a string cannot fail.
    let _ = write!(out, "{}", time.display_with_offset(Offset::UTC));
}

/// Reads ISO 8601. A time without an offset is taken to be in UTC.
pub fn parse(text: &str) -> Option<i64> {
    let local = || Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    text.parse::<Timestamp>()
        .ok()
        .or_else(local)
        .map(Timestamp::as_microsecond)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_time_is_written_in_utc_without_trailing_zeros() {
        for (given, written) in [
            ("2026-10-15T08:30:00Z", "2026-10-15T08:30:00+00:00"),
            (
                "2026-10-15T10:30:00.120+02:00",
                "2026-10-15T08:30:00.12+00:00",
            ),
            (
                "1969-12-31 23:59:59.000001",
                "1969-12-31T23:59:59.000001+00:00",
            ),
        ] {
            let mut out = String::new();
            super::write(&mut out, super::parse(given).unwrap());
            assert_eq!(out, written);
        }
    }
}
