//! The `flatten` transform: turns the members of JSON objects into columns.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{ColumnName, Event, Image, Plan, Result, Shape, Table, Transform, Value};

use crate::settings::read_movable;

/// The most columns that one row may gain.
const MAX_LEAVES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns to flatten. Without it, all that can hold a JSON object.
    columns: Option<Vec<ColumnName>>,
    /// What joins the parts of a new name.
    #[schemars(extend("default" = "."))]
    delimiter: Option<String>,
}

/// The `flatten` transform.
pub struct Flatten {
    delimiter: String,
}

impl Transform for Flatten {
    const NAME: &str = "flatten";
    const DESCRIPTION: &str = "Turns the members of JSON objects into columns, named by their path";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let Settings { columns, delimiter } = settings;
        let read = read_movable(columns, plan, |column| {
            matches!(column.kind.as_str(), "json" | "any")
        })?;
        if read.is_empty() {
            plan.skip_apply();
        } else {
            plan.write_any();
        }
        Ok(Self {
            delimiter: delimiter.unwrap_or_else(|| ".".to_owned()),
        })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        for (image, row) in event.images() {
            let mut leaves = Vec::new();
            for (column, value) in row.columns() {
                if !has_members(value) {
                    continue;
                }
                self.gather_leaves(&column.name, value, event.table(), &mut leaves)
                    .map_err(|why| why.in_column(&column.name))?;
                // A column goes from both images or from neither, so `data` decides. Where it has
                // to stay, the before image keeps it as an empty object.
                if image == Image::OldData && stays_in_data(event, &column.name) {
                    event.set_in(image, &column.name, Value::parse("{}")?);
                } else {
                    event.remove(&column.name);
                }
            }
            for (name, value) in &leaves {
                event.set_in(image, name, value);
            }
        }
        Ok(())
    }
}

impl Flatten {
    /// Adds to `leaves` each value below `object` that has no members, with its new column's name.
    fn gather_leaves<'a>(
        &self,
        path: &str,
        object: Value<'a>,
        table: &Table,
        leaves: &mut Vec<(String, Value<'a>)>,
    ) -> Result<()> {
        for (member, value) in object.members()? {
            let name = [path, &self.delimiter, &member.text()?].concat();
            if has_members(value) {
                self.gather_leaves(&name, value, table, leaves)?;
                continue;
            }
            if leaves.len() >= MAX_LEAVES {
                return Err(format!("the row would gain more than {MAX_LEAVES} columns").into());
            }
            let is_taken =
                table.column(&name).is_some() || leaves.iter().any(|(earlier, _)| *earlier == name);
            if is_taken {
                return Err(
                    "two values would get the same name; choose another `delimiter`".into(),
                );
            }
            leaves.push((name, value));
        }
        Ok(())
    }
}

/// Returns whether the row after the change has the column, with nothing in it to flatten.
fn stays_in_data(event: &Event, column: &str) -> bool {
    let value = event.data().and_then(|data| data.get(column));
    value.is_some_and(|value| !has_members(value))
}

fn has_members(value: Value) -> bool {
    if value.shape() != Shape::Object {
        return false;
    }
    let after_brace = value.json()[1..].trim_ascii_start();
    !after_brace.starts_with('}')
}
