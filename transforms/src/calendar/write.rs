//! Writes a time as text, in UTC.
//!
//! jiff works out the date, the day of the year and the week, but its `strftime` does not write
//! them: that would make the component about 40% larger, and write the year -43 as `-043`.

use std::fmt::Write as _;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::format::Pieces;

/// Appends `instant` to `out`. The format is one of ours, or has been checked.
pub fn write(format: &str, instant: Timestamp, out: &mut String) {
    write_fields(format, Offset::UTC.to_datetime(instant), out);
}

fn write_fields(format: &str, time: DateTime, out: &mut String) {
    let nanos = time.subsec_nanosecond();
    for piece in Pieces(format) {
        match piece {
            // ISO 8601 needs four digits after the sign, which counts toward the width.
            "%Y" if time.year() < 0 => write_padded(time.year().into(), 5, out),
            "%Y" => write_padded(time.year().into(), 4, out),
            "%y" => write_padded(time.year().rem_euclid(100).into(), 2, out),
            "%m" => write_padded(time.month().into(), 2, out),
            "%d" => write_padded(time.day().into(), 2, out),
            "%F" => write_fields("%Y-%m-%d", time, out),
            "%j" => write_padded(time.day_of_year().into(), 3, out),
            "%G" => write_padded(time.iso_week_date().year().into(), 4, out),
            "%V" => write_padded(time.iso_week_date().week().into(), 2, out),
            "%H" => write_padded(time.hour().into(), 2, out),
            "%M" => write_padded(time.minute().into(), 2, out),
            "%S" => write_padded(time.second().into(), 2, out),
            "%T" => write_fields("%H:%M:%S", time, out),
            "%.f" => write_fraction(nanos, out),
            "%3f" => write_padded(nanos / 1_000_000, 3, out),
            "%6f" => write_padded(nanos / 1000, 6, out),
            "%9f" => write_padded(nanos, 9, out),
            "%z" => out.push_str("+0000"),
            "%:z" => out.push_str("+00:00"),
            "%%" => out.push('%'),
            literal => out.push_str(literal),
        }
    }
}

/// Writes a point and as many digits as are needed, or nothing for a whole second.
fn write_fraction(nanos: i32, out: &mut String) {
    if nanos != 0 {
        out.push_str(format!(".{nanos:09}").trim_end_matches('0'));
    }
}

fn write_padded(number: i32, width: usize, out: &mut String) {
    write!(out, "{number:0width$}").expect("writing to a string cannot fail");
}
