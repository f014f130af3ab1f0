//! The `truncate` transform: shortens text and bytes.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{ColumnName, Effect, Event, Plan, Result, Selection, Transform};

use crate::binary;
use crate::settings::{is_whole, require_columns};

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns, or places inside them, to shorten.
    columns: Vec<ColumnName>,
    /// How much of the start stays.
    length: usize,
    /// What `length` counts in text: "characters", or "bytes" of UTF-8.
    #[serde(default)]
    #[schemars(extend("default" = "characters"))]
    unit: Unit,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unit {
    #[default]
    Characters,
    Bytes,
}

/// The `truncate` transform.
pub struct Truncate {
    columns: Selection,
    length: usize,
    unit: Unit,
}

impl Transform for Truncate {
    const NAME: &str = "truncate";
    const DESCRIPTION: &str = "Keeps only the start of values, and never cuts inside a character";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let Settings {
            columns,
            length,
            unit,
        } = settings;
        require_columns(&columns)?;
        let table = &plan.table().name;
        let columns = plan.change_each(&columns, |column| {
            let is_named_whole = columns
                .iter()
                .any(|name| name.matches(table, &column.name) && is_whole(name));
            // An array that is cut as a whole becomes text, whatever its items are.
            let kind = match column.kind.as_str() {
                "bytes" => "bytes",
                "array<bytes>" if !is_named_whole => "bytes",
                _ => "text",
            };
            Effect::new().hides().kind(kind)
        });
        if columns.is_empty() {
            plan.skip_apply();
        }
        Ok(Self {
            columns,
            length,
            unit,
        })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.change(&self.columns, |value, out| {
            if value.kind() == "bytes" {
                let bytes = binary::decode(value)?;
                let kept = bytes.get(..self.length).unwrap_or(&bytes);
                return out.set(binary::encode(kept).as_str());
            }
            let text = value.text()?;
            let end = match self.unit {
                Unit::Characters => text
                    .char_indices()
                    .nth(self.length)
                    .map_or(text.len(), |(at, _)| at),
                Unit::Bytes => text.floor_char_boundary(self.length),
            };
            out.set(&text[..end])
        })
    }
}
