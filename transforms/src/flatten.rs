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

    fn bind(Settings { columns, delimiter }: Settings, plan: &mut Plan) -> Result<Self> {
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
            for (column, value) in row.columns().filter(|&(_, value)| has_members(value)) {
                self.gather(&column.name, value, event.table(), &mut leaves)
                    .map_err(|why| why.in_column(&column.name))?;
                // A column goes from both images or from neither, so `data` decides.
                match event
                    .data()
                    .and_then(|data| data.get(&column.name))
                    .filter(|_| image == Image::OldData)
                {
                    Some(new) if !has_members(new) => {
                        event.set_in(image, &column.name, Value::parse("{}")?)
                    }
                    _ => event.remove(&column.name),
                }
            }
            leaves
                .iter()
                .for_each(|(name, value)| event.set_in(image, name, value));
        }
        Ok(())
    }
}

impl Flatten {
    fn gather<'a>(
        &self,
        path: &str,
        object: Value<'a>,
        table: &Table,
        out: &mut Vec<(String, Value<'a>)>,
    ) -> Result<()> {
        for (member, value) in object.members()? {
            let name = [path, &self.delimiter, &member.text()?].concat();
            if has_members(value) {
                self.gather(&name, value, table, out)?;
            } else if out.len() >= MAX_LEAVES {
                return Err(format!("the row would gain more than {MAX_LEAVES} columns").into());
            } else if table.column(&name).is_some()
                || out.iter().any(|(earlier, _)| *earlier == name)
            {
                return Err(
                    "two values would get the same name; choose another `delimiter`".into(),
                );
            } else {
                out.push((name, value));
            }
        }
        Ok(())
    }
}

fn has_members(value: Value) -> bool {
    value.shape() == Shape::Object && !value.json()[1..].trim_ascii_start().starts_with('}')
}
