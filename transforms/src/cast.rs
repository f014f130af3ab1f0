//! The `cast` transform: converts values to another type, exactly or not at all.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    ColumnName, Done, Effect, Event, Output, Plan, Result, Selection, Shape, Transform, Value,
};

use crate::decimal::{Decimal, Fraction};
use crate::settings::{is_whole, require_columns};

const NOT_A_NUMBER: &str = "the value is not a number";
const NOT_A_BOOLEAN: &str = "the value is neither true, false nor a number";
const HAS_FRACTION: &str =
    r#"the value has a fraction; set fraction = "truncate" or "round" to lose it"#;
const OVERFLOW: &str = "the value is out of the new type's range";

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns, or places inside them, to convert.
    columns: Vec<ColumnName>,
    /// The new type: "int8", "int16", "int32", "int64", "float32", "float64", "boolean", "text" or "json".
    to: Type,
    /// What a cast to an integer does with a fraction: "fail", "truncate" or "round".
    #[serde(default)]
    #[schemars(extend("default" = "fail"))]
    fraction: OnFraction,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Type {
    Int8,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    Boolean,
    #[serde(alias = "string")]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum OnFraction {
    #[default]
    Fail,
    Truncate,
    Round,
}

/// The `cast` transform.
pub struct Cast {
    columns: Selection,
    to: Type,
    fraction: OnFraction,
}

impl Transform for Cast {
    const NAME: &str = "cast";
    const DESCRIPTION: &str = "Converts values to another type; one that does not fit fails";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let Settings {
            columns,
            to,
            fraction,
        } = settings;
        require_columns(&columns)?;
        if fraction != OnFraction::Fail && !to.is_integer() {
            return Err("the setting `fraction` needs an integer type in `to`".into());
        }
        let all_whole = columns.iter().all(is_whole);
        let columns = plan.change_each(&columns, |column| {
            let effect = Effect::new().kind(to.kind());
            if to == Type::Json {
                // The text `null` becomes JSON's null.
                effect.nullable()
            } else if all_whole && to.keeps_distinct(&column.kind, fraction) {
                effect.keeps_distinct()
            } else {
                effect
            }
        });
        if columns.is_empty() {
            plan.skip_apply();
        }
        Ok(Self {
            columns,
            to,
            fraction,
        })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.change(&self.columns, |value, out| self.convert(value, out))
    }
}

impl Type {
    fn is_integer(self) -> bool {
        matches!(self, Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64)
    }

    fn kind(self) -> &'static str {
        match self {
            Self::Int8 | Self::Int16 => "int16",
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::Float32 => "float32",
            Self::Float64 => "float64",
            Self::Boolean => "boolean",
            Self::Text => "text",
            Self::Json => "json",
        }
    }

    /// Returns whether different values of the kind `from` stay different, as a key's must.
    ///
    /// Text as a number does not (`"1"` and `"01"`), nor does JSON as text (`1` and `"1"`).
    fn keeps_distinct(self, from: &str, fraction: OnFraction) -> bool {
        match (from, self) {
            ("any" | "json", _) => false,
            ("boolean", _) | (_, Self::Text) => true,
            ("int16", Self::Float32) | ("int16" | "int32", Self::Float64) => true,
            ("int16" | "int32" | "int64" | "uint64", _) => self.is_integer(),
            _ if from.starts_with("decimal") => self.is_integer() && fraction == OnFraction::Fail,
            _ => from == self.kind(),
        }
    }
}

impl Cast {
    fn convert(&self, value: Value, out: Output) -> Result<Done> {
        let text = value.text()?;
        let number = match value.as_bool() {
            Some(true) => "1",
            Some(false) => "0",
            None => &*text,
        };
        match self.to {
            Type::Text => out.set(&*text),
            _ if value.kind() == "bytes" => Err("bytes can be cast only to text".into()),
            Type::Json if may_hold_json_text(value) => out.set(Value::parse(&text)?),
            Type::Json => out.keep(),
            Type::Boolean => out.set(boolean(&text).ok_or(NOT_A_BOOLEAN)?),
            Type::Int8 => out.set(self.integer(number, 8)?),
            Type::Int16 => out.set(self.integer(number, 16)?),
            Type::Int32 => out.set(self.integer(number, 32)?),
            Type::Int64 => out.set(self.integer(number, 64)?),
            Type::Float32 => out.set(float(number, |wide| wide as f32)?),
            Type::Float64 => out.set(float(number, |wide| wide)?),
        }
    }

    fn integer(&self, text: &str, bits: u32) -> Result<i64> {
        let number = Decimal::parse(text).ok_or(NOT_A_NUMBER)?;
        let whole = match (self.fraction, number.fraction) {
            (OnFraction::Fail, Fraction::BelowHalf | Fraction::HalfOrMore) => {
                return Err(HAS_FRACTION.into());
            }
            (OnFraction::Round, Fraction::HalfOrMore) if number.negative => number.whole - 1,
            (OnFraction::Round, Fraction::HalfOrMore) => number.whole + 1,
            _ => number.whole,
        };
        let limit = 1i128 << (bits - 1);
        if (-limit..limit).contains(&whole) {
            Ok(whole as i64)
        } else {
            Err(OVERFLOW.into())
        }
    }
}

/// Returns whether a value is a string to be read as JSON, which a date or a UUID is not.
fn may_hold_json_text(value: Value) -> bool {
    value.shape() == Shape::String && matches!(value.kind(), "text" | "any" | "json")
}

fn boolean(text: &str) -> Option<bool> {
    if text.eq_ignore_ascii_case("true") {
        return Some(true);
    }
    if text.eq_ignore_ascii_case("false") {
        return Some(false);
    }
    let number = Decimal::parse(text)?;
    Some(number.whole != 0 || number.fraction != Fraction::Zero)
}

/// Reads a float, and fails if a finite one becomes infinite in the type that `narrow` gives.
fn float<T: Into<f64> + Copy>(text: &str, narrow: fn(f64) -> T) -> Result<T> {
    let is_special = matches!(text, "NaN" | "Infinity" | "-Infinity");
    // Rust's own parser also takes other spellings, such as `inf`.
    if !is_special && Decimal::parse(text).is_none() {
        return Err(NOT_A_NUMBER.into());
    }
    let number = narrow(text.parse().map_err(|_| NOT_A_NUMBER)?);
    if is_special || number.into().is_finite() {
        Ok(number)
    } else {
        Err(OVERFLOW.into())
    }
}
