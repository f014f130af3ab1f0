//! The kind of a column: its type, in terms that every source and target shares.
//!
//! Transforms know a kind by its name, such as `int64`, `decimal(12,2)` or `array<text>`.

use std::fmt;

/// A guest can declare any text as a kind. Arrays nested deeper than this are [`Kind::Other`].
const MAX_ARRAY_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DecimalDigits {
    pub precision: u32,
    pub scale: u32,
}

/// The number in a kind of time counts the digits of a second's fraction.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Kind {
    /// The source has no schema, so a value may be anything.
    #[default]
    Any,
    Boolean,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint64,
    Float32,
    Float64,
    Decimal(Option<DecimalDigits>),
    Text,
    Uuid,
    Bytes,
    Json,
    Date,
    Time(Option<u32>),
    TimeTz(Option<u32>),
    Timestamp(Option<u32>),
    TimestampTz(Option<u32>),
    Interval,
    Array(Box<Kind>),
    /// A name that a transform or a test case has declared, and that is none of the above to the
    /// letter. Later steps get it as it was written; see [`Kind::canonical`].
    Other(Box<str>),
}

impl Kind {
    /// Reads a kind's name. Displaying the result gives the same name again.
    pub fn named(name: &str) -> Self {
        match Self::parse(name, MAX_ARRAY_DEPTH) {
            Some(kind) if kind.to_string() == name => kind,
            _ => Self::Other(name.into()),
        }
    }

    /// Returns the kind that a target should treat this one as. That is never `Other`: a loose
    /// spelling such as `decimal(12, 2)` gives the kind that it means, and the rest give `Any`.
    #[must_use]
    pub fn canonical(&self) -> Self {
        match self {
            Self::Other(name) => Self::parse(name, MAX_ARRAY_DEPTH).unwrap_or(Self::Any),
            known => known.clone(),
        }
    }

    fn parse(name: &str, depth_left: usize) -> Option<Self> {
        if let Some(rest) = name.strip_prefix("array<") {
            let item = Self::parse(rest.strip_suffix('>')?, depth_left.checked_sub(1)?)?;
            return Some(Self::Array(Box::new(item)));
        }
        let (base, arguments) = name
            .trim_end_matches(')')
            .split_once('(')
            .unwrap_or((name, ""));
        let numbers: Vec<u32> = arguments
            .split(',')
            .map_while(|number| number.trim().parse().ok())
            .collect();
        let fraction_digits = numbers.first().copied();
        Some(match base {
            "any" => Self::Any,
            "boolean" => Self::Boolean,
            "int8" => Self::Int8,
            "int16" => Self::Int16,
            "int32" => Self::Int32,
            "int64" => Self::Int64,
            "uint64" => Self::Uint64,
            "float32" => Self::Float32,
            "float64" => Self::Float64,
            "decimal" => match numbers[..] {
                [precision, scale] => Self::decimal(precision, scale),
                _ => Self::Decimal(None),
            },
            "text" => Self::Text,
            "uuid" => Self::Uuid,
            "bytes" => Self::Bytes,
            "json" => Self::Json,
            "date" => Self::Date,
            "time" => Self::Time(fraction_digits),
            "timetz" => Self::TimeTz(fraction_digits),
            "timestamp" => Self::Timestamp(fraction_digits),
            "timestamptz" => Self::TimestampTz(fraction_digits),
            "interval" => Self::Interval,
            _ => return None,
        })
    }

    pub fn decimal(precision: u32, scale: u32) -> Self {
        Self::Decimal(Some(DecimalDigits { precision, scale }))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("any"),
            Self::Boolean => f.write_str("boolean"),
            Self::Int8 => f.write_str("int8"),
            Self::Int16 => f.write_str("int16"),
            Self::Int32 => f.write_str("int32"),
            Self::Int64 => f.write_str("int64"),
            Self::Uint64 => f.write_str("uint64"),
            Self::Float32 => f.write_str("float32"),
            Self::Float64 => f.write_str("float64"),
            Self::Decimal(None) => f.write_str("decimal"),
            Self::Decimal(Some(DecimalDigits { precision, scale })) => {
                write!(f, "decimal({precision},{scale})")
            }
            Self::Text => f.write_str("text"),
            Self::Uuid => f.write_str("uuid"),
            Self::Bytes => f.write_str("bytes"),
            Self::Json => f.write_str("json"),
            Self::Date => f.write_str("date"),
            Self::Time(digits) => write_time(f, "time", *digits),
            Self::TimeTz(digits) => write_time(f, "timetz", *digits),
            Self::Timestamp(digits) => write_time(f, "timestamp", *digits),
            Self::TimestampTz(digits) => write_time(f, "timestamptz", *digits),
            Self::Interval => f.write_str("interval"),
            Self::Array(item) => write!(f, "array<{item}>"),
            Self::Other(name) => f.write_str(name),
        }
    }
}

fn write_time(f: &mut fmt::Formatter<'_>, name: &str, digits: Option<u32>) -> fmt::Result {
    match digits {
        Some(digits) => write!(f, "{name}({digits})"),
        None => f.write_str(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_is_shown_as_it_was_declared() {
        let pieces = [
            "array<",
            ">",
            "decimal",
            "time",
            "timestamptz",
            "text",
            "int64",
            "(",
            ")",
            "3",
            "12",
            ",",
            " ",
            "é",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let name: String = (0..random.usize(..7))
                .map(|_| random.choice(pieces).unwrap())
                .collect();
            let kind = Kind::named(&name);
            assert_eq!(kind.to_string(), name);
            assert!(!matches!(kind.canonical(), Kind::Other(_)), "{name}");
        }
    }

    #[test]
    fn known_names_are_typed_and_loose_spellings_mean_the_same() {
        let decimals = Kind::Array(Box::new(Kind::decimal(12, 2)));
        assert_eq!(Kind::named("array<decimal(12,2)>"), decimals);
        assert_eq!(Kind::named("array<decimal(12, 2)>").canonical(), decimals);
        assert_eq!(Kind::named("timestamp(3)"), Kind::Timestamp(Some(3)));
        assert_eq!(Kind::named("text(20)").canonical(), Kind::Text);
        assert_eq!(Kind::named("vector(3)").canonical(), Kind::Any);
        let deep = "array<".repeat(100_000) + "text" + &">".repeat(100_000);
        assert_eq!(Kind::named(&deep).canonical(), Kind::Any);
    }
}
