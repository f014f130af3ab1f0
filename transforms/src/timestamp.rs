use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    ColumnName, Done, Effect, Event, Null, Output, Plan, Result, Selection, Shape, Transform, Value,
};

use crate::calendar;
use crate::decimal::{Decimal, Fraction};
use crate::settings::require_columns;

const NEEDS_UNIT: &str = "a number needs its unit in `from`";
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
    /// The nanoseconds in a unit.
    fn unit(self) -> Option<i128> {
        match self {
            Self::Text | Self::Date | Self::Time => None,
            Self::Days => Some(86_400_000_000_000),
            Self::Seconds => Some(1_000_000_000),
            Self::Millis => Some(1_000_000),
            Self::Micros => Some(1000),
            Self::Nanos => Some(1),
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
        let formats = [
            ("format", &settings.format, "to", settings.to),
            ("from_format", &settings.from_format, "from", settings.from),
        ];
        for (setting, format, side, form) in formats {
            let Some(format) = format else { continue };
            if form != Form::Text {
                return Err(format!(r#"the setting `{setting}` needs {side} = "text""#).into());
            }
            calendar::check(format, side == "from")
                .map_err(|why| format!("setting `{setting}`: {why}"))?;
        }
        let effect = Effect::new().kind(match settings.to {
            Form::Text if settings.format.is_some() => "text",
            Form::Text => "timestamptz(9)",
            Form::Date => "date",
            Form::Time => "time(9)",
            _ => "int64",
        });
        let columns = plan.change(
            &settings.columns,
            if settings.invalid_as_null {
                effect.nullable()
            } else {
                effect
            },
        );
        let counted = columns
            .columns()
            .find(|column| matches!(column.kind.as_str(), "int32" | "int64" | "uint64"));
        if let (Some(column), None, None) = (counted, settings.from.unit(), &settings.from_format) {
            return Err(weir_sdk::Error::new(NEEDS_UNIT).in_column(&column.name));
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
            None => Err(
                "the value is not a time in the given form, between the years -9999 and 9999"
                    .into(),
            ),
        })
    }
}

impl Timestamp {
    fn read(&self, value: Value) -> Result<Option<jiff::Timestamp>> {
        let text = value.text()?;
        Ok(
            match (self.settings.from.unit(), &self.settings.from_format) {
                (Some(unit), _) => from_count(&text, unit),
                (None, Some(format)) => calendar::parse(format, &text),
                (None, None) if value.shape() == Shape::Number => return Err(NEEDS_UNIT.into()),
                (None, None) => calendar::parse_iso(&text),
            },
        )
    }

    fn write(&self, time: jiff::Timestamp, out: Output) -> Result<Done> {
        if let Some(unit) = self.settings.to.unit() {
            return out.set(
                i64::try_from(time.as_nanosecond().div_euclid(unit)).map_err(|_| OUT_OF_RANGE)?,
            );
        }
        let format = match self.settings.to {
            Form::Date => calendar::DATE,
            Form::Time => calendar::TIME,
            _ => self.settings.format.as_deref().unwrap_or(calendar::INSTANT),
        };
        let mut text = String::with_capacity(40);
        calendar::write(format, time, &mut text)?;
        out.set(text.as_str())
    }
}

/// A count may have a fraction, of which nine digits are read.
fn from_count(text: &str, unit: i128) -> Option<jiff::Timestamp> {
    let Decimal {
        whole,
        fraction,
        negative,
    } = Decimal::parse(text, 9)?;
    let billionths = whole - i128::from(negative && fraction != Fraction::Zero);
    calendar::from_nanos(billionths.checked_mul(unit)?.div_euclid(1_000_000_000))
}
