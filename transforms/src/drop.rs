//! The `drop` transform: removes columns, or places inside them.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{ColumnName, Event, Plan, Result, Selection, Transform};

use crate::settings::require_columns;

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns, or places inside them, to remove.
    columns: Vec<ColumnName>,
}

/// The `drop` transform. The host removes whole columns itself, without handing them over.
pub struct DropColumns {
    /// The places inside columns, which `apply` removes.
    inside: Selection,
}

impl Transform for DropColumns {
    const NAME: &str = "drop";
    const DESCRIPTION: &str = "Removes columns, or members and items inside them";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        require_columns(&settings.columns)?;
        let inside = plan.remove(&settings.columns);
        if inside.is_empty() {
            plan.skip_apply();
        }
        Ok(Self { inside })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.remove_selected(&self.inside)
    }
}
