use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{ColumnName, Event, Glob, Plan, Result, Transform};

use crate::settings::{Pairs, require_columns, require_whole};

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// New names, as { COLUMN = "name" }. A `*` in the name stands for what the column's one `*` matched.
    columns: Pairs,
}

/// The `rename` transform. The host does all of it.
pub struct Rename;

impl Transform for Rename {
    const NAME: &str = "rename";
    const DESCRIPTION: &str = "Renames columns, in the key too";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let (columns, names): (Vec<_>, Vec<_>) =
            settings.columns.named_columns()?.into_iter().unzip();
        require_columns(&columns)?;
        require_whole(&columns)?;
        let table = plan.table();
        for column in plan.find(&columns).columns() {
            let first = columns
                .iter()
                .zip(&names)
                .find(|(from, _)| from.matches(&table.name, &column.name));
            if let Some((from, to)) = first {
                plan.rename(&column.name, &new_name(&column.name, from, to)?);
            }
        }
        plan.skip_apply();
        Ok(Self)
    }

    fn apply(&self, _: &mut Event) -> Result<()> {
        Ok(())
    }
}

fn new_name(column: &str, from: &ColumnName, to: &str) -> Result<String> {
    if from.column().literal().is_some() {
        return Ok(to.to_owned());
    }
    let glob = from.column().to_string();
    let length = |piece: &str| Glob::new(piece).literal().map(str::len);
    let starred = glob.split_once('*').and_then(|(before, after)| {
        column
            .get(length(before)?..column.len().checked_sub(length(after)?)?)
            .filter(|_| !before.ends_with('\\'))
    });
    match starred.map(|starred| to.replace('*', starred)) {
        Some(name) if !name.is_empty() => Ok(name),
        Some(_) => Err(format!("column `{column}` would get an empty name").into()),
        None => Err(format!("`{}` can hold only one `*`", from.as_str()).into()),
    }
}
