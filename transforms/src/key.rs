//! The `key` transform: chooses the columns of the message's key.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{ColumnName, Event, Operation, Plan, Result, Transform};

use crate::place::not_carried;
use crate::settings::{has_column, require_columns, require_whole, step_applies_to};

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns of the new key, in order.
    columns: Vec<ColumnName>,
    /// Puts `__table` first in the key, so that tables can share a topic.
    #[serde(default)]
    table_in_key: bool,
}

/// The `key` transform. The host makes the key itself, without handing a value over.
pub struct Key {
    /// A column of the key that a source without a schema has not shown yet. Events fail until it
    /// has.
    missing: Option<ColumnName>,
}

impl Transform for Key {
    const NAME: &str = "key";
    const DESCRIPTION: &str = "Makes the message's key from other columns";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let Settings {
            columns,
            table_in_key,
        } = settings;
        require_columns(&columns)?;
        require_whole(&columns)?;
        let table = plan.table();
        // Each name is looked up alone, since a selection has the table's order and not the user's.
        let mut key = Vec::new();
        for name in &columns {
            for column in plan.find(std::slice::from_ref(name)).columns() {
                if !key.contains(&column.name) {
                    key.push(column.name.clone());
                }
            }
        }
        if !step_applies_to(table, &columns)? {
            plan.skip_apply();
            return Ok(Self { missing: None });
        }
        let missing = columns
            .into_iter()
            .find(|name| name.applies_to(&table.name) && !has_column(table, name));
        if missing.is_none() {
            plan.skip_apply();
            plan.set_key(key);
        }
        if table_in_key {
            plan.table_in_key();
        }
        Ok(Self { missing })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        match &self.missing {
            Some(name) if event.operation() != Operation::Truncate => Err(not_carried(name)),
            _ => Ok(()),
        }
    }
}
