//! Compares decimal numbers by their digits, since a double cannot tell large ids apart.

use std::cmp::Ordering;

/// The cases are in the order of the numbers that have them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    Negative,
    Zero,
    Positive,
}

/// The number `0.digits × 10^exponent`, with no zero at either end of the digits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Number {
    sign: Sign,
    exponent: i64,
    digits: Vec<u8>,
}

impl Number {
    const ZERO: Self = Self {
        sign: Sign::Zero,
        exponent: 0,
        digits: Vec::new(),
    };

    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mut digits = [whole.as_bytes(), fraction.as_bytes()].concat();
        if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
            return None;
        }
        let exponent = i64::from(exponent.parse::<i32>().ok()?);

        let Some(last_significant) = digits.iter().rposition(|&digit| digit != b'0') else {
            return Some(Self::ZERO);
        };
        digits.truncate(last_significant + 1);
        let leading_zeros = digits.iter().take_while(|&&digit| digit == b'0').count();
        digits.drain(..leading_zeros);

        let sign = if text.starts_with('-') {
            Sign::Negative
        } else {
            Sign::Positive
        };
        Some(Self {
            sign,
            exponent: exponent + whole.len() as i64 - leading_zeros as i64,
            digits,
        })
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        if self.sign != other.sign {
            return self.sign.cmp(&other.sign);
        }
        let by_exponent = self.exponent.cmp(&other.exponent);
        let by_magnitude = by_exponent.then_with(|| self.digits.cmp(&other.digits));
        if self.sign == Sign::Negative {
            by_magnitude.reverse()
        } else {
            by_magnitude
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(left: &str, right: &str) -> Ordering {
        let left = Number::parse(left).unwrap();
        left.compare(&Number::parse(right).unwrap())
    }

    #[test]
    fn numbers_compare_by_value_however_they_are_spelled() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let a = random.i64(-3000..3000);
            let b = random.i64(-3000..3000);
            let sign = if a < 0 { "-" } else { "" };
            let plain = format!("{sign}{}.{:02}0", a.abs() / 100, a.abs() % 100);
            let scientific = format!("{b}e-2");
            assert_eq!(compare(&plain, &scientific), a.cmp(&b), "{a} and {b}");
        }
        assert_eq!(
            compare("9007199254740993", "9007199254740992"),
            Ordering::Greater
        );
        for text in ["", "-", ".", "1e", "NaN", "1 ", "0x1"] {
            assert_eq!(Number::parse(text), None, "{text}");
        }
    }
}
