//! Reads a decimal number exactly, which a float would not.

/// A whole part stops growing at ten to this power, far beyond 64 bits.
const MAX_POWER: u32 = 30;
const MAX_WHOLE: i128 = 10i128.pow(MAX_POWER);

/// The part of a number after its point.
#[derive(Clone, Copy, PartialEq)]
pub enum Fraction {
    Zero,
    BelowHalf,
    HalfOrMore,
}

pub struct Decimal {
    /// The number cut toward zero, with its sign.
    pub whole: i128,
    pub fraction: Fraction,
    pub negative: bool,
}

impl Decimal {
    /// Reads `[sign]digits[.digits][e[sign]digits]`.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_scaled(text, 0)
    }

    /// Reads a number, and multiplies it by ten to the power of `scale`.
    pub fn parse_scaled(text: &str, scale: u32) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (before, after) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if before.is_empty() && after.is_empty() {
            return None;
        }
        let exponent: i32 = exponent.parse().ok()?;

        let mut digits_until_point = before.len() as i64 + i64::from(exponent) + i64::from(scale);
        let mut whole = 0;
        let mut fraction = Fraction::Zero;
        for byte in before.bytes().chain(after.bytes()) {
            if !byte.is_ascii_digit() {
                return None;
            }
            let digit = byte - b'0';
            if digits_until_point > 0 {
                whole = MAX_WHOLE.min(whole * 10 + i128::from(digit));
            } else if digits_until_point == 0 && digit >= 5 {
                fraction = Fraction::HalfOrMore;
            } else if digit > 0 && fraction == Fraction::Zero {
                fraction = Fraction::BelowHalf;
            }
            digits_until_point -= 1;
        }
        // The exponent may put the point beyond the last digit.
        for _ in 0..digits_until_point.min(MAX_POWER.into()) {
            whole = MAX_WHOLE.min(whole * 10);
        }
        let negative = text.starts_with('-');
        Some(Self {
            whole: if negative { -whole } else { whole },
            fraction,
            negative,
        })
    }
}
