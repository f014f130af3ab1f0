//! The `rename` transform: gives columns new names.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{ColumnName, Event, Glob, Plan, Result, Transform};

use crate::pairs::Pairs;
use crate::settings::{require_columns, require_whole};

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
            let first_match = columns
                .iter()
                .zip(&names)
                .find(|(from, _)| from.matches(&table.name, &column.name));
            if let Some((from, to)) = first_match {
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
    let Some(matched) = matched_by_star(column, from.column()) else {
        return Err(format!("`{}` can hold only one `*`", from.as_str()).into());
    };
    let name = to.replace('*', matched);
    if name.is_empty() {
        return Err(format!("column `{column}` would get an empty name").into());
    }
    Ok(name)
}

/// Returns the part of `column` that the glob's `*` stands for, or `None` if it has several.
fn matched_by_star<'a>(column: &'a str, glob: &Glob) -> Option<&'a str> {
    let glob = glob.to_string();
    let (before, after) = glob.split_once('*')?;
    let is_escaped = before.ends_with('\\');
    if is_escaped {
        return None;
    }
    let start = Glob::new(before).literal()?.len();
    let suffix_length = Glob::new(after).literal()?.len();
    let end = column.len().checked_sub(suffix_length)?;
    column.get(start..end)
}
