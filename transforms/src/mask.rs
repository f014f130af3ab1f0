use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    ColumnName, Done, Effect, Event, Json, Null, Output, Plan, Result, Selection, Shape, Transform,
    Value,
};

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
    whole: Json,
    keep: usize,
}

impl Transform for Mask {
    const NAME: &str = "mask";
    const DESCRIPTION: &str =
        "Hides values behind fixed text, zero or null, or all but their end or e-mail domain";
    type Settings = Settings;

    fn bind(
        Settings {
            columns,
            with,
            text,
            keep,
        }: Settings,
        plan: &mut Plan,
    ) -> Result<Self> {
        crate::settings::require_columns(&columns)?;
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
            whole: Json::new(&text),
            text,
            keep: keep.unwrap_or(DEFAULT_KEEP),
        })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.change(&self.columns, |value, out| match self.with {
            With::Text => out.set(&self.whole),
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
        let text = matches!(value.shape(), Shape::String | Shape::Number)
            .then(|| value.text().ok())
            .flatten();
        match text.as_deref().and_then(ending) {
            Some(ending) => out.concat(&[&self.text, ending]),
            None => out.set(&self.whole),
        }
    }
}

/// The last `keep` characters, if there are more than that.
fn last(text: &str, keep: usize) -> Option<&str> {
    let (at, hidden) = text.char_indices().nth_back(keep)?;
    Some(&text[at + hidden.len_utf8()..])
}

/// The `@domain` of one bare address. The test is strict, since whatever passes it is published.
fn at_domain(text: &str) -> Option<&str> {
    let at = text
        .bytes()
        .position(|byte| byte == b'@' || byte <= b' ')
        .filter(|&at| at > 0)?;
    // The first character of the label being read, and whether a label came before it.
    let (mut first, mut dotted) = (None, false);
    for c in text[at..].strip_prefix('@')?.chars() {
        match c {
            '.' if first.is_some() => (first, dotted) = (None, true),
            _ if c == '-' || c.is_alphanumeric() => first = first.or(Some(c)),
            _ => return None,
        }
    }
    (dotted && first?.is_alphabetic()).then(|| &text[at..])
}

fn zero(value: Value, out: Output) -> Result<Done> {
    let (name, parameters) = value.kind().split_once('(').unwrap_or((value.kind(), ""));
    match name {
        "boolean" => out.set(false),
        "int16" | "int32" | "int64" | "uint64" | "float32" | "float64" => out.set(0),
        "decimal" => match parameters
            .trim_end_matches(')')
            .split_once(',')
            .map(|(_, scale)| scale.trim().parse())
        {
            Some(Ok(scale @ 1..=MAX_SCALE)) => {
                out.set(Json::parse(&["0.", &"0".repeat(scale)].concat())?)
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
