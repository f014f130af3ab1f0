//! The `hoist` transform: gathers columns into one JSON object.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{Column, ColumnName, Effect, Event, Json, Plan, Result, Transform};

use crate::settings::{read_movable, require_unused_name};

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The new column, which holds the others as a JSON object.
    name: String,
    /// The columns to move into it. Without it, all. The key's columns always stay outside.
    columns: Option<Vec<ColumnName>>,
}

/// The `hoist` transform.
pub struct Hoist {
    name: String,
}

impl Transform for Hoist {
    const NAME: &str = "hoist";
    const DESCRIPTION: &str = "Moves columns into one new column, as a JSON object";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let Settings { name, columns } = settings;
        let moved = read_movable(columns, plan, |_| true)?;
        if moved.is_empty() {
            plan.skip_apply();
        } else {
            require_unused_name(plan.table(), &name)?;
            plan.write(Column::new(&name, "json").required(), Effect::new());
            for column in moved.columns() {
                plan.remove_column(&column.name);
            }
        }
        Ok(Self { name })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        for (image, row) in event.images() {
            // The row holds only the columns that the plan reads, which are the ones to move.
            let members = row.columns().map(|(column, value)| (&column.name, value));
            event.set_in(image, &self.name, Json::object(members));
        }
        Ok(())
    }
}
