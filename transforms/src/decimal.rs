//! Reads a decimal number exactly, which a float would not.

/// The part of a number after its point.
#[derive(Clone, Copy, PartialEq)]
pub enum Fraction {
    Zero,
    BelowHalf,
    HalfOrMore,
}

pub struct Decimal {
    /// Cut toward zero. It saturates far beyond 64 bits.
    pub whole: i128,
    pub fraction: Fraction,
    pub negative: bool,
}

impl Decimal {
    /// Reads `[sign]digits[.digits][e[sign]digits]`, multiplied by ten to the power of `shift`.
    pub fn parse(text: &str, shift: i32) -> Option<Self> {
        const MOST: i128 = 10i128.pow(30);
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (before, after) = digits.split_once('.').unwrap_or((digits, ""));
        let digits = before.bytes().chain(after.bytes());
        if before.len() + after.len() == 0 || !digits.clone().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        // How many digits are still to come before the point.
        let mut left =
            before.len() as i64 + i64::from(exponent.parse::<i32>().ok()?) + i64::from(shift);
        let (mut whole, mut fraction) = (0, Fraction::Zero);
        for digit in digits.map(|byte| byte - b'0') {
            match (left, digit) {
                (1.., _) => whole = MOST.min(whole * 10 + i128::from(digit)),
                (0, 5..) => fraction = Fraction::HalfOrMore,
                (_, 1..) if fraction == Fraction::Zero => fraction = Fraction::BelowHalf,
                _ => {}
            }
            left -= 1;
        }
        (0..left.min(30)).for_each(|_| whole = MOST.min(whole * 10));
        let negative = text.starts_with('-');
        Some(Self {
            whole: if negative { -whole } else { whole },
            fraction,
            negative,
        })
    }
}
