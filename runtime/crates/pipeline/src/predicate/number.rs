//! Compares decimal numbers by their digits, since a double cannot tell large ids apart.

use std::cmp::Ordering;

/// `0.digits × 10^exponent`, with no zero at either end of the digits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Number {
    sign: Ordering,
    exponent: i64,
    digits: Vec<u8>,
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mut digits = [whole.as_bytes(), fraction.as_bytes()].concat();
        if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
            return None;
        }
        let exponent = i64::from(exponent.parse::<i32>().ok()?);
        let Some(last) = digits.iter().rposition(|&digit| digit != b'0') else {
            return Some(Self {
                sign: Ordering::Equal,
                exponent: 0,
                digits: Vec::new(),
            });
        };
        digits.truncate(last + 1);
        let zeros = digits.iter().take_while(|&&digit| digit == b'0').count();
        digits.drain(..zeros);
        let sign = if text.starts_with('-') {
            Ordering::Less
        } else {
            Ordering::Greater
        };
        Some(Self {
            sign,
            exponent: exponent + whole.len() as i64 - zeros as i64,
            digits,
        })
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let size = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        self.sign
            .cmp(&other.sign)
            .then(if self.sign == Ordering::Less {
                size.reverse()
            } else {
                size
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_compare_by_value_however_they_are_spelled() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let (a, b) = (random.i64(-3000..3000), random.i64(-3000..3000));
            let plain = format!(
                "{}{}.{:02}0",
                if a < 0 { "-" } else { "" },
                a.abs() / 100,
                a.abs() % 100
            );
            let [left, right] =
                [plain, format!("{b}e-2")].map(|text| Number::parse(&text).unwrap());
            assert_eq!(left.compare(&right), a.cmp(&b), "{a} and {b}");
        }
        let [a, b] =
            ["9007199254740993", "9007199254740992"].map(|text| Number::parse(text).unwrap());
        assert_eq!(a.compare(&b), Ordering::Greater);
        assert!(
            ["", "-", ".", "1e", "NaN", "1 ", "0x1"]
                .iter()
                .all(|text| Number::parse(text).is_none())
        );
    }
}
