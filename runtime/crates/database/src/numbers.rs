//! Which numbers are written as JSON numbers. One that a double would change is written as a
//! string, because most readers of JSON have only doubles.
//!
//! Each writer appends to `out`, and returns `None` if the text is not a number of its kind.

/// The digits of 2^53 − 1, up to which a double holds every integer.
const LARGEST_SAFE: &str = "9007199254740991";
/// A double keeps every decimal with this many significant digits.
const SAFE_DIGITS: usize = 15;
/// A plain decimal with fewer characters than this is within a double's range.
const SURELY_IN_RANGE: usize = 300;

/// Appends an integer that is given as decimal digits.
#[inline]
pub fn write_integer(out: &mut String, text: &str) -> Option<()> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    if !is_whole(digits) {
        return None;
    }
    // Digits of the same length compare as their numbers do.
    let is_safe = digits.len() < LARGEST_SAFE.len()
        || (digits.len() == LARGEST_SAFE.len() && digits <= LARGEST_SAFE);
    if is_safe {
        out.push_str(text);
    } else {
        write_quoted(out, text);
    }
    Some(())
}

/// Appends a decimal that is given without an exponent, with the very same digits.
#[inline]
pub fn write_decimal(out: &mut String, text: &str) -> Option<()> {
    if !is_decimal(text) {
        return write_non_finite(out, text);
    }
    if fits_double(text) {
        out.push_str(text);
    } else {
        write_quoted(out, text);
    }
    Some(())
}

/// Appends a float that is given in its shortest form.
#[inline]
pub fn write_float(out: &mut String, text: &str) -> Option<()> {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let exponent_digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    if !is_decimal(mantissa) || !is_digits(exponent_digits) {
        return write_non_finite(out, text);
    }
    out.push_str(text);
    Some(())
}

/// Tells whether a double keeps the value of a plain decimal.
#[inline]
fn fits_double(decimal: &str) -> bool {
    if decimal.len() <= SAFE_DIGITS {
        return true;
    }
    let significant = decimal.trim_matches(['-', '0', '.']);
    if significant.is_empty() {
        // It is zero.
        return true;
    }
    if significant.bytes().filter(u8::is_ascii_digit).count() > SAFE_DIGITS {
        return false;
    }
    decimal.len() < SURELY_IN_RANGE || decimal.parse().is_ok_and(f64::is_normal)
}

/// JSON has no numbers for these, so they are strings.
fn write_non_finite(out: &mut String, text: &str) -> Option<()> {
    if !matches!(text, "NaN" | "Infinity" | "-Infinity") {
        return None;
    }
    write_quoted(out, text);
    Some(())
}

#[inline]
fn write_quoted(out: &mut String, text: &str) {
    out.push('"');
    out.push_str(text);
    out.push('"');
}

#[inline]
fn is_decimal(text: &str) -> bool {
    let text = text.strip_prefix('-').unwrap_or(text);
    match text.bytes().position(|byte| byte == b'.') {
        Some(point) => is_whole(&text[..point]) && is_digits(&text[point + 1..]),
        None => is_whole(text),
    }
}

/// Tells whether the text is digits with no leading zero, which JSON does not allow.
#[inline]
fn is_whole(text: &str) -> bool {
    is_digits(text) && (text.len() == 1 || !text.starts_with('0'))
}

#[inline]
fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_number(write: fn(&mut String, &str) -> Option<()>, text: &str) -> Option<bool> {
        let mut out = String::new();
        write(&mut out, text)?;
        assert_eq!(out.trim_matches('"'), text);
        Some(out == text)
    }

    #[test]
    fn an_integer_is_a_number_while_a_double_holds_it_and_its_neighbours() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = [
            (1 << 53) - 1,
            1 << 53,
            1 - (1 << 53),
            -(1 << 53),
            i64::MIN,
            0,
        ];
        for value in edges
            .into_iter()
            .chain((0..2000).map(|_| random.i64(..) >> random.u32(..20)))
        {
            assert_eq!(
                is_number(write_integer, &value.to_string()),
                Some(value.unsigned_abs() < 1 << 53),
                "{value}"
            );
        }
    }

    #[test]
    fn a_decimal_is_a_number_up_to_fifteen_significant_digits_within_range() {
        let zeros = "0".repeat(400);
        for text in [
            "1.50",
            "-12345678.9012345",
            "0.000000123456789012345",
            "1.500000000000000000",
            "NaN",
        ] {
            assert_eq!(
                is_number(write_decimal, text),
                Some(text != "NaN"),
                "{text}"
            );
        }
        for text in [
            "12345678.90123456",
            "1000000000000001",
            &format!("1{zeros}"),
            &format!("0.{zeros}1"),
        ] {
            assert_eq!(is_number(write_decimal, text), Some(false), "{text}");
        }
        assert_eq!(is_number(write_decimal, &format!("0.{zeros}")), Some(true));
    }

    #[test]
    fn what_is_not_a_json_number_is_refused() {
        for text in ["", "-", "01", "1.", ".5", "1e", "1e+", "1,5", "--1", "inf"] {
            for write in [write_integer, write_decimal, write_float] {
                assert_eq!(is_number(write, text), None, "{text}");
            }
        }
        assert_eq!(is_number(write_float, "-1.5e-07"), Some(true));
    }
}
