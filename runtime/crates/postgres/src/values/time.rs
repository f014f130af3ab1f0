//! Dates and times, rewritten as text. No date library has room for all that PostgreSQL stores:
//! years before Christ and after 9999, `24:00:00`, offsets with seconds, infinity.

use std::fmt::Write;

/// Appends a date or timestamp, from `YYYY-MM-DD[ HH:MM:SS[.F][+ZZ]][ BC]`.
#[inline]
pub fn write_dated(out: &mut String, text: &str) -> Option<()> {
    out.push('"');
    if matches!(text, "infinity" | "-infinity") {
        out.push_str(text);
    } else {
        let (text, before_christ) = text
            .strip_suffix(" BC")
            .map_or((text, false), |text| (text, true));
        let (year, rest) = text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit())?);
        let (month_and_day, time) = rest.split_at_checked("-MM-DD".len())?;
        if year.len() < 4
            || !month_and_day
                .bytes()
                .all(|byte| matches!(byte, b'0'..=b'9' | b'-'))
        {
            return None;
        }
        if before_christ {
            // ISO 8601 has a year zero, which is 1 BC.
            let year = year.parse::<u32>().ok()?.checked_sub(1)?;
            write!(out, "{}{year:04}", if year == 0 { "" } else { "-" }).ok()?;
            out.push_str(month_and_day);
        } else {
            if year.len() > 4 {
                out.push('+');
            }
            out.push_str(&text[..text.len() - time.len()]);
        }
        if !time.is_empty() {
            out.push('T');
            push_time(out, time.strip_prefix(' ')?)?;
        }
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
fn push_time(out: &mut String, text: &str) -> Option<()> {
    if !text
        .bytes()
        .all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.' | b'+' | b'-'))
    {
        return None;
    }
    out.push_str(text);
    if matches!(text.as_bytes(), [.., b'+' | b'-', _, _]) {
        out.push_str(":00");
    }
    Some(())
}
