//! The `changed` transform: compares an update's row with its before image.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    Column, ColumnName, Effect, Event, Image, Json, Operation, Parts, Plan, Result, Row, Selection,
    Transform,
};

use crate::header;
use crate::settings::{require_columns, require_unused_name};

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns, or places inside them, that are of interest. Without it, all.
    columns: Option<Vec<ColumnName>>,
    /// A name for a new column that lists the changed ones.
    name: Option<String>,
    /// A name for a header that lists them, as a JSON array.
    header: Option<String>,
    /// Discards an update that is known to change none of them.
    #[serde(default)]
    discard_unchanged: bool,
}

/// The `changed` transform.
pub struct Changed {
    columns: Selection,
    settings: Settings,
}

impl Transform for Changed {
    const NAME: &str = "changed";
    const DESCRIPTION: &str =
        "Lists the columns that an update changed, or discards updates that change none";
    type Settings = Settings;

    fn bind(mut settings: Settings, plan: &mut Plan) -> Result<Self> {
        if settings.name.is_none() && settings.header.is_none() && !settings.discard_unchanged {
            return Err("give `name`, `header` or `discard_unchanged`".into());
        }
        let columns = match &settings.columns {
            Some(columns) => {
                require_columns(columns)?;
                plan.read(columns)
            }
            None => plan.read_where(|_| true),
        };
        if let Some(name) = &settings.name {
            require_unused_name(plan.table(), name)?;
            plan.write(Column::new(name, "array<text>").required(), Effect::new());
        }
        if let Some(name) = &settings.header {
            header::check_name(name)?;
            plan.read_parts(Parts::HEADERS);
            plan.write_parts(Parts::HEADERS);
        }
        // A table with none of the columns would lose every update.
        if columns.is_empty() {
            settings.discard_unchanged = false;
        }
        if settings.discard_unchanged {
            plan.may_discard();
        }
        Ok(Self { columns, settings })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        let operation = event.operation();
        let changed = if operation == Operation::Update {
            self.changed_columns(event)?
        } else {
            Vec::new()
        };
        if self.settings.discard_unchanged && operation == Operation::Update && changed.is_empty() {
            event.discard();
            return Ok(());
        }
        let list = Json::new(changed.as_slice());
        match &self.settings.name {
            Some(name) if operation == Operation::Delete => event.set(name, &list),
            Some(name) => event.set_in(Image::Data, name, &list),
            None => {}
        }
        if let Some(name) = &self.settings.header {
            header::set(event, name, Some(list.into_string().into_bytes()));
        }
        Ok(())
    }
}

impl Changed {
    /// Returns the names of the columns that an update may have changed.
    ///
    /// A column that only `data` lacks was left out because it stayed the same. One that only the
    /// before image lacks may have changed.
    fn changed_columns(&self, event: &Event) -> Result<Vec<&str>> {
        let after = self.values_in(event.data())?;
        let before = self.values_in(event.old_data())?;
        let mut changed = Vec::new();
        for (column, values) in &after {
            // Both lists borrow the selection's columns, so addresses can stand in for names.
            let stayed = before.iter().any(|(old_column, old_values)| {
                std::ptr::eq(*old_column, *column) && old_values == values
            });
            if !stayed {
                changed.push(column.name.as_str());
            }
        }
        Ok(changed)
    }

    fn values_in(&self, row: Option<Row>) -> Result<Vec<(&Column, Vec<Json>)>> {
        match row {
            Some(row) => self.columns.values(row),
            None => Ok(Vec::new()),
        }
    }
}
