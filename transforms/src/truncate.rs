use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{ColumnName, Effect, Event, Plan, Result, Selection, Transform};

use crate::binary;
use crate::settings::require_columns;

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

    fn bind(
        Settings {
            columns,
            length,
            unit,
        }: Settings,
        plan: &mut Plan,
    ) -> Result<Self> {
        require_columns(&columns)?;
        let table = &plan.table().name;
        let columns = plan.change_each(&columns, |column| {
            let is_whole = || {
                columns
                    .iter()
                    .any(|name| name.matches(table, &column.name) && name.path().is_empty())
            };
            let stays_bytes =
                column.kind == "bytes" || (column.kind == "array<bytes>" && !is_whole());
            Effect::new()
                .hides()
                .kind(if stays_bytes { "bytes" } else { "text" })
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
                return out
                    .set(binary::encode(bytes.get(..self.length).unwrap_or(&bytes)).as_str());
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
