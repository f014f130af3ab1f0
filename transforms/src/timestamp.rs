//! The `timestamp` transform: converts times between text and counts since 1970.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    ColumnName, Done, Effect, Event, Null, Output, Plan, Result, Selection, Shape, Transform, Value,
};

use crate::calendar::{self, NANOS_PER_SECOND};
use crate::decimal::{Decimal, Fraction};
use crate::settings::require_columns;

const NEEDS_UNIT: &str = "a number needs its unit in `from`";
const NOT_A_TIME: &str =
    "the value is not a time in the given form, between the years -9999 and 9999";
const OUT_OF_RANGE: &str = "the time is out of range";

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns, or places inside them, to convert.
    columns: Vec<ColumnName>,
    /// The new form: "text", "date", "time", or "days", "seconds", "millis", "micros" or "nanos" since 1970.
    to: Form,
    /// The present form: "text", or one of the units.
    #[serde(default)]
    #[schemars(extend("default" = "text"))]
    from: Form,
    /// For to = "text": a format such as "%d/%m/%Y %H:%M". Without it, ISO 8601.
    format: Option<String>,
    /// For from = "text": the same, for reading.
    from_format: Option<String>,
    /// Gives null, and does not fail, for a value that is no time, such as "infinity" or a zero date.
    #[serde(default)]
    invalid_as_null: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Form {
    #[default]
    Text,
    Date,
    Time,
    Days,
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl Form {
    /// Returns the nanoseconds in a count's unit, or `None` for a form that is text.
    fn unit_nanos(self) -> Option<i128> {
        match self {
            Self::Text | Self::Date | Self::Time => None,
            Self::Days => Some(86_400 * NANOS_PER_SECOND),
            Self::Seconds => Some(NANOS_PER_SECOND),
            Self::Millis => Some(1_000_000),
            Self::Micros => Some(1000),
            Self::Nanos => Some(1),
        }
    }
}

impl Settings {
    fn check_formats(&self) -> Result<()> {
        if let Some(format) = &self.format {
            if self.to != Form::Text {
                return Err(r#"the setting `format` needs to = "text""#.into());
            }
            calendar::check_for_writing(format)
                .map_err(|why| format!("setting `format`: {why}"))?;
        }
        if let Some(format) = &self.from_format {
            if self.from != Form::Text {
                return Err(r#"the setting `from_format` needs from = "text""#.into());
            }
            calendar::check_for_reading(format)
                .map_err(|why| format!("setting `from_format`: {why}"))?;
        }
        Ok(())
    }

    /// Returns the kind that a converted column has.
    fn new_kind(&self) -> &'static str {
        match self.to {
            Form::Text if self.format.is_some() => "text",
            Form::Text => "timestamptz(9)",
            Form::Date => "date",
            Form::Time => "time(9)",
            Form::Days | Form::Seconds | Form::Millis | Form::Micros | Form::Nanos => "int64",
        }
    }
}

/// The `timestamp` transform.
pub struct Timestamp {
    columns: Selection,
    settings: Settings,
}

impl Transform for Timestamp {
    const NAME: &str = "timestamp";
    const DESCRIPTION: &str = "Converts times between text and counts since 1970, in UTC";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        require_columns(&settings.columns)?;
        settings.check_formats()?;
        let mut effect = Effect::new().kind(settings.new_kind());
        if settings.invalid_as_null {
            effect = effect.nullable();
        }
        let columns = plan.change(&settings.columns, effect);
        let reads_iso = settings.from.unit_nanos().is_none() && settings.from_format.is_none();
        for column in columns.columns() {
            if reads_iso && matches!(column.kind.as_str(), "int32" | "int64" | "uint64") {
                return Err(weir_sdk::Error::new(NEEDS_UNIT).in_column(&column.name));
            }
        }
        if columns.is_empty() {
            plan.skip_apply();
        }
        Ok(Self { columns, settings })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.change(&self.columns, |value, out| match self.read(value)? {
            Some(time) => self.write(time, out),
            None if self.settings.invalid_as_null => out.set(Null),
            None => Err(NOT_A_TIME.into()),
        })
    }
}

impl Timestamp {
    /// Returns `None` for a value that is no time.
    fn read(&self, value: Value) -> Result<Option<jiff::Timestamp>> {
        let text = value.text()?;
        if let Some(unit_nanos) = self.settings.from.unit_nanos() {
            return Ok(from_count(&text, unit_nanos));
        }
        if let Some(format) = &self.settings.from_format {
            return Ok(calendar::parse(format, &text));
        }
        if value.shape() == Shape::Number {
            return Err(NEEDS_UNIT.into());
        }
        Ok(calendar::parse_iso(&text))
    }

    fn write(&self, time: jiff::Timestamp, out: Output) -> Result<Done> {
        if let Some(unit_nanos) = self.settings.to.unit_nanos() {
            let count = time.as_nanosecond().div_euclid(unit_nanos);
            return out.set(i64::try_from(count).map_err(|_| OUT_OF_RANGE)?);
        }
        let format = match self.settings.to {
            Form::Date => calendar::DATE,
            Form::Time => calendar::TIME,
            _ => self.settings.format.as_deref().unwrap_or(calendar::INSTANT),
        };
        let mut text = String::with_capacity(40);
        calendar::write(format, time, &mut text);
        out.set(text.as_str())
    }
}

/// Reads a count of units since 1970. It may have a fraction, of which nine digits are read.
fn from_count(text: &str, unit_nanos: i128) -> Option<jiff::Timestamp> {
    const DIGITS: u32 = 9;
    let count = Decimal::parse_scaled(text, DIGITS)?;
    let mut billionths = count.whole;
    // Times are rounded down, and `whole` is cut toward zero.
    if count.negative && count.fraction != Fraction::Zero {
        billionths -= 1;
    }
    let nanos = billionths
        .checked_mul(unit_nanos)?
        .div_euclid(10i128.pow(DIGITS));
    calendar::from_nanos(nanos)
}
