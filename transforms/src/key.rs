use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{ColumnName, Event, Operation, Plan, Result, Transform};

use crate::place::not_carried;
use crate::settings::{is_in, is_meant, require_columns, require_whole};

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
    /// A column that a source without a schema has not shown yet.
    lacking: Option<ColumnName>,
}

impl Transform for Key {
    const NAME: &str = "key";
    const DESCRIPTION: &str = "Makes the message's key from other columns";
    type Settings = Settings;

    fn bind(
        Settings {
            columns,
            table_in_key,
        }: Settings,
        plan: &mut Plan,
    ) -> Result<Self> {
        require_columns(&columns)?;
        require_whole(&columns)?;
        let (table, mut key) = (plan.table(), Vec::new());
        for name in columns.chunks(1) {
            for column in plan.find(name).columns() {
                if !key.contains(&column.name) {
                    key.push(column.name.clone());
                }
            }
        }
        let meant = is_meant(table, &columns)?;
        let lacking = columns
            .into_iter()
            .find(|name| meant && name.applies_to(&table.name) && !is_in(table, name));
        if lacking.is_none() {
            plan.skip_apply();
        }
        if meant && lacking.is_none() {
            plan.set_key(key);
        }
        if meant && table_in_key {
            plan.table_in_key();
        }
        Ok(Self { lacking })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        match &self.lacking {
            Some(name) if event.operation() != Operation::Truncate => Err(not_carried(name)),
            _ => Ok(()),
        }
    }
}
