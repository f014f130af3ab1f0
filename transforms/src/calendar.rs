//! Times as text, in UTC, by formats in the manner of `strftime`.

mod format;
mod read;
mod write;

use jiff::Timestamp;
use weir_sdk::{Event, Result};

pub use format::{DATE, INSTANT, TIME};
pub use read::{parse, parse_iso};
pub use write::write;

pub const NANOS_PER_SECOND: i128 = 1_000_000_000;

const UNKNOWN_FIELD: &str = "a format can hold %Y %y %m %d %F %H %M %S %T %.f %3f %6f %9f \
    %z %:z %% and, to write, %j %G %V";

/// Returns the event's commit time.
pub fn time_of(event: &Event) -> Result<Timestamp> {
    let nanos = i128::from(event.timestamp_micros()) * 1000;
    Ok(from_nanos(nanos).ok_or("the event's time is out of range")?)
}

/// Returns the time so many nanoseconds after the start of 1970, unless that is out of range.
pub fn from_nanos(nanos: i128) -> Option<Timestamp> {
    let seconds = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).ok()?;
    let subsecond = nanos.rem_euclid(NANOS_PER_SECOND) as i32;
    Timestamp::new(seconds, subsecond).ok()
}

/// Checks a format that a user gave, and returns what it writes for the start of 1970.
pub fn check_for_writing(format: &str) -> Result<String> {
    if !format::has_known_fields(format) {
        return Err(UNKNOWN_FIELD.into());
    }
    let mut sample = String::new();
    write(format, Timestamp::UNIX_EPOCH, &mut sample);
    Ok(sample)
}

/// Checks a format that a user gave, which must be able to read what it writes.
pub fn check_for_reading(format: &str) -> Result<()> {
    let sample = check_for_writing(format)?;
    match parse(format, &sample) {
        Some(_) => Ok(()),
        None => Err(UNKNOWN_FIELD.into()),
    }
}
