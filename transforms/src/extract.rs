use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    Column, ColumnName, Effect, Event, Json, Operation, Parts, Payload, Plan, Result, Transform,
    Value,
};

use crate::place::Place;
use crate::settings::{is_meant, require_free};

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The column, or the place inside one, to take.
    column: ColumnName,
    /// What it becomes: a new "column", the whole "row", or the message's "value" or "key".
    to: To,
    /// For "column": the new column's name. Without it, the last part of the path.
    name: Option<String>,
    /// For "value" and "key": sends a string as its bare text, without JSON's quotes.
    #[serde(default)]
    unquoted: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum To {
    Column,
    Row,
    Value,
    Key,
}

/// The `extract` transform.
pub struct Extract {
    place: Place,
    to: To,
    name: String,
    unquoted: bool,
}

impl Transform for Extract {
    const NAME: &str = "extract";
    const DESCRIPTION: &str =
        "Makes one value a column of its own, the whole row, or the message's value or key";
    type Settings = Settings;

    fn bind(
        Settings {
            column,
            to,
            name,
            unquoted,
        }: Settings,
        plan: &mut Plan,
    ) -> Result<Self> {
        if name.is_some() && to != To::Column {
            return Err(r#"the setting `name` needs to = "column""#.into());
        }
        if unquoted && !matches!(to, To::Value | To::Key) {
            return Err(r#"the setting `unquoted` needs to = "value" or "key""#.into());
        }
        let last = column.path().last().unwrap_or(column.column());
        let name = name.unwrap_or_else(|| last.literal().unwrap_or_default().to_owned());
        let (table, place) = (plan.table(), Place::new(column, plan)?);
        match to {
            _ if !is_meant(table, std::slice::from_ref(&place.name))? => plan.skip_apply(),
            To::Column => {
                require_free(table, &name)?;
                let whole = place.column().filter(|_| place.name.path().is_empty());
                plan.write(
                    Column::new(&name, whole.map_or("json", |column| &column.kind)),
                    Effect::new(),
                );
            }
            To::Row => {
                plan.write_any();
                let others = table
                    .columns
                    .iter()
                    .filter(|column| !table.key.contains(&column.name));
                others.for_each(|column| plan.remove_column(&column.name));
            }
            To::Value => {
                plan.read_parts(Parts::BODY);
                plan.write_parts(Parts::BODY);
            }
            To::Key => plan.write_parts(Parts::KEY),
        }
        // Members are checked against the key's values.
        if to == To::Row && place.column().is_some() {
            table.key.iter().for_each(|key| plan.read_column(key));
        }
        Ok(Self {
            place,
            to,
            name,
            unquoted,
        })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        match self.to {
            _ if event.operation() == Operation::Truncate => {}
            To::Column => {
                for (image, row) in event.images() {
                    self.place.read(Some(row), |value| {
                        event.set_in(image, &self.name, value);
                        Ok(())
                    })?;
                }
            }
            To::Row => self.spread(event)?,
            // A bare value could not be told from an insert's.
            To::Value
                if event.operation() == Operation::Delete
                    || event.body() == Some(&Payload::Null) =>
            {
                event.set_body(Payload::Null);
            }
            To::Value => event.set_body(self.place.require(event, |value| self.payload(value))?),
            To::Key => event.set_key(self.place.require(event, |value| match value.is_null() {
                true => Err("a key cannot be null".into()),
                false => self.payload(value),
            })?),
        }
        Ok(())
    }
}

impl Extract {
    fn payload(&self, value: Value) -> Result<Payload> {
        Ok(match self.unquoted && !value.is_null() {
            true => Payload::Bytes(value.text()?.into_owned().into_bytes()),
            false => Payload::Json(Json::new(value).into_string()),
        })
    }

    /// Makes a column of each member.
    fn spread(&self, event: &mut Event) -> Result<()> {
        let table = event.table();
        for (image, row) in event.images() {
            self.place.read(Some(row), |object| {
                if object.is_null() {
                    return Ok(());
                }
                for (name, value) in object.members()? {
                    let name = name.text()?;
                    let repeats_key =
                        || row.get(&name).is_some_and(|key| key.json() == value.json());
                    match table.column(&name) {
                        None => event.set_in(image, &name, value),
                        Some(column) if table.key.contains(&column.name) && repeats_key() => {}
                        Some(column) => {
                            let name = &column.name;
                            return Err(format!(
                                "a member has the name of column `{name}`; rename that first"
                            )
                            .into());
                        }
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
