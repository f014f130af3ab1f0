//! The `mask` transform: hides values, or all but their end.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    ColumnName, Done, Effect, Event, Json, Null, Output, Plan, Result, Selection, Shape, Transform,
    Value,
};

use crate::settings::require_columns;

pub const DEFAULT_TEXT: &str = "***";
const DEFAULT_KEEP: usize = 4;

/// The longest scale that a database gives a decimal.
const MAX_SCALE: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns, or places inside them, to mask.
    columns: Vec<ColumnName>,
    /// What takes a value's place: "text", "zero", "null", "last" or "email".
    #[serde(default)]
    #[schemars(extend("default" = "text"))]
    with: With,
    /// For "text", "last" and "email": what stands for the hidden part.
    #[schemars(extend("default" = DEFAULT_TEXT))]
    text: Option<String>,
    /// For "last": how many characters stay.
    #[schemars(extend("default" = DEFAULT_KEEP))]
    keep: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum With {
    #[default]
    Text,
    Zero,
    Null,
    Last,
    Email,
}

/// The `mask` transform.
pub struct Mask {
    columns: Selection,
    with: With,
    text: String,
    /// `text`, encoded once.
    text_json: Json,
    keep: usize,
}

impl Transform for Mask {
    const NAME: &str = "mask";
    const DESCRIPTION: &str =
        "Hides values behind fixed text, zero or null, or all but their end or e-mail domain";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let Settings {
            columns,
            with,
            text,
            keep,
        } = settings;
        require_columns(&columns)?;
        if keep.is_some() && with != With::Last {
            return Err(r#"the setting `keep` needs with = "last""#.into());
        }
        let effect = match with {
            With::Zero | With::Null if text.is_some() => {
                return Err(r#"the setting `text` needs with = "text", "last" or "email""#.into());
            }
            With::Zero => Effect::new(),
            With::Null => Effect::new().nullable(),
            With::Text | With::Last | With::Email => Effect::new().kind("text"),
        };
        let columns = plan.change(&columns, effect.hides());
        if columns.is_empty() {
            plan.skip_apply();
        }
        let text = text.unwrap_or_else(|| DEFAULT_TEXT.to_owned());
        Ok(Self {
            columns,
            with,
            text_json: Json::new(&text),
            text,
            keep: keep.unwrap_or(DEFAULT_KEEP),
        })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.change(&self.columns, |value, out| match self.with {
            With::Text => out.set(&self.text_json),
            With::Zero => zero(value, out),
            With::Null => out.set(Null),
            With::Last => self.all_but(value, out, |text| last(text, self.keep)),
            With::Email => self.all_but(value, out, at_domain),
        })
    }
}

impl Mask {
    /// Masks all but the end that `ending` picks, or everything if it picks none.
    fn all_but(
        &self,
        value: Value,
        out: Output,
        ending: impl Fn(&str) -> Option<&str>,
    ) -> Result<Done> {
        let text = match value.shape() {
            Shape::String | Shape::Number => value.text().ok(),
            _ => None,
        };
        match text.as_deref().and_then(ending) {
            Some(ending) => out.concat(&[&self.text, ending]),
            None => out.set(&self.text_json),
        }
    }
}

/// Returns the last `keep` characters, if there are more than that.
fn last(text: &str, keep: usize) -> Option<&str> {
    let (at, hidden) = text.char_indices().nth_back(keep)?;
    Some(&text[at + hidden.len_utf8()..])
}

/// Returns the `@domain` of one bare address. The test is strict, since what passes is published.
fn at_domain(text: &str) -> Option<&str> {
    let is_blank = |byte: u8| byte <= b' ';
    let local_length = text
        .bytes()
        .position(|byte| byte == b'@' || is_blank(byte))?;
    let ending = &text[local_length..];
    if local_length > 0 && is_domain(ending.strip_prefix('@')?) {
        Some(ending)
    } else {
        None
    }
}

/// Returns whether `text` is two or more labels, of which the last starts with a letter.
fn is_domain(text: &str) -> bool {
    let mut has_dot = false;
    let mut label_start = None;
    for c in text.chars() {
        if c == '.' && label_start.is_some() {
            has_dot = true;
            label_start = None;
        } else if c == '-' || c.is_alphanumeric() {
            label_start.get_or_insert(c);
        } else {
            return false;
        }
    }
    has_dot && label_start.is_some_and(char::is_alphabetic)
}

/// Returns the scale from the end of a decimal's kind, such as `12,2)`.
fn decimal_scale(parameters: &str) -> Option<usize> {
    let (_precision, scale) = parameters.trim_end_matches(')').split_once(',')?;
    scale.trim().parse().ok()
}

/// Writes the zero of the value's kind, so that the column keeps its kind.
fn zero(value: Value, out: Output) -> Result<Done> {
    let (name, parameters) = value.kind().split_once('(').unwrap_or((value.kind(), ""));
    match name {
        "boolean" => out.set(false),
        "int16" | "int32" | "int64" | "uint64" | "float32" | "float64" => out.set(0),
        "decimal" => match decimal_scale(parameters) {
            Some(scale @ 1..=MAX_SCALE) => {
                let zero = ["0.", &"0".repeat(scale)].concat();
                out.set(Json::parse(&zero)?)
            }
            _ => out.set(0),
        },
        "text" | "bytes" => out.set(""),
        "uuid" => out.set("00000000-0000-0000-0000-000000000000"),
        "date" => out.set("1970-01-01"),
        "time" => out.set("00:00:00"),
        "timetz" => out.set("00:00:00+00:00"),
        "timestamp" => out.set("1970-01-01T00:00:00"),
        "timestamptz" => out.set("1970-01-01T00:00:00+00:00"),
        "interval" => out.set("PT0S"),
        // Arrays, JSON, and kinds that say nothing or that this version does not know.
        _ => match value.shape() {
            Shape::Null => out.keep(),
            Shape::Boolean => out.set(false),
            Shape::Number => out.set(0),
            Shape::String => out.set(""),
            Shape::Array => out.set(Value::parse("[]")?),
            Shape::Object => out.set(Value::parse("{}")?),
        },
    }
}
