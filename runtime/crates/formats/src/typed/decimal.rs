//! Decimals as an unscaled integer in two's complement, and back.

use num_bigint::BigInt;

/// PostgreSQL's own limit is 147,455 digits.
const MAX_DIGITS: usize = 150_000;

/// The signed digits, and how many of them follow the point.
fn split(text: &str) -> Option<(String, i64)> {
    let (number, exponent) = text
        .split_once(['e', 'E'])
        .map_or(Some((text, 0)), |(number, exponent)| {
            Some((number, exponent.parse::<i32>().ok()?))
        })?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = format!("{whole}{fraction}");
    let is_plain = digits
        .strip_prefix('-')
        .unwrap_or(&digits)
        .bytes()
        .all(|byte| byte.is_ascii_digit());
    (is_plain && digits.len() <= MAX_DIGITS)
        .then(|| (digits, fraction.len() as i64 - i64::from(exponent)))
}

/// `None` unless it is a number with no more than `scale` places, zeros at the end aside.
pub fn unscaled(text: &str, scale: u32) -> Option<Vec<u8>> {
    let (mut digits, mut places) = split(text)?;
    while places > i64::from(scale)
        && digits.ends_with('0')
        && digits.trim_start_matches('-').len() > 1
    {
        digits.pop();
        places -= 1;
    }
    let padding = usize::try_from(i64::from(scale) - places)
        .ok()
        .filter(|&zeros| zeros <= MAX_DIGITS)?;
    digits.extend(std::iter::repeat_n('0', padding));
    Some(digits.parse::<BigInt>().ok()?.to_signed_bytes_be())
}

/// With the least scale that holds it.
pub fn variable(text: &str) -> Option<(u32, Vec<u8>)> {
    let (digits, places) = split(text)?;
    let significant = digits.trim_end_matches('0');
    let is_zero = significant.trim_start_matches('-').is_empty();
    let scale = if is_zero {
        0
    } else {
        (places - (digits.len() - significant.len()) as i64).max(0)
    };
    let scale = u32::try_from(scale).ok()?;
    Some((scale, unscaled(text, scale)?))
}

/// As Weir's sources write a decimal: a number if a double can hold it, and otherwise a string.
pub fn to_json(bytes: &[u8], scale: i64) -> Option<String> {
    if bytes.len() > MAX_DIGITS / 2 || scale.unsigned_abs() > MAX_DIGITS as u64 {
        return None;
    }
    let number = BigInt::from_signed_bytes_be(bytes).to_string();
    let (sign, digits) = number
        .strip_prefix('-')
        .map_or(("", &*number), |digits| ("-", digits));
    let (places, zeros) = (
        scale.max(0) as usize,
        if digits == "0" {
            0
        } else {
            (-scale).max(0) as usize
        },
    );
    let padded =
        "0".repeat((places + 1).saturating_sub(digits.len())) + digits + &"0".repeat(zeros);
    let (whole, fraction) = padded.split_at(padded.len() - places);
    let text = format!(
        "{sign}{whole}{}{fraction}",
        if places > 0 { "." } else { "" }
    );
    let fits = digits.trim_end_matches('0').len() <= 15 && padded.len() < 300;
    Some(if fits { text } else { format!("\"{text}\"") })
}
