//! One value of a row, as a setting names it.

use weir_sdk::{Column, ColumnName, Error, Event, Plan, Result, Row, Selection, Value};

pub struct Place {
    pub name: ColumnName,
    selection: Selection,
}

impl Place {
    /// Asks `plan` for the column.
    pub fn new(name: ColumnName, plan: &mut Plan) -> Result<Self> {
        if name
            .path()
            .iter()
            .chain([name.column()])
            .any(|part| part.literal().is_none())
        {
            return Err(format!(
                "`{}` must name one value, so it cannot hold a `*`",
                name.as_str()
            )
            .into());
        }
        Ok(Self {
            selection: plan.read(std::slice::from_ref(&name)),
            name,
        })
    }

    /// The column, if the table has it.
    pub fn column(&self) -> Option<&Column> {
        self.selection.columns().next()
    }

    /// Reads the value, unless the row lacks the column. A path that leads nowhere gives null.
    pub fn read<T>(
        &self,
        row: Option<Row>,
        mut read: impl FnMut(Value) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut found = None;
        self.visit(row, &mut |value| {
            read(value).map(|value| found = Some(value))
        })?;
        Ok(found)
    }

    /// Reads the value from the row that the event is about, which must have the column.
    pub fn require<T>(&self, event: &Event, read: impl FnMut(Value) -> Result<T>) -> Result<T> {
        self.read(event.row(), read)?
            .ok_or_else(|| not_carried(&self.name))
    }

    fn visit(&self, row: Option<Row>, visit: &mut dyn FnMut(Value) -> Result<()>) -> Result<()> {
        let Some((row, column)) = row.zip(self.column()) else {
            return Ok(());
        };
        let mut found = false;
        self.selection
            .visit(row, |value| match std::mem::replace(&mut found, true) {
                true => Err("the path reaches several values".into()),
                false => visit(value),
            })?;
        if !found && row.get(&column.name).is_some() {
            visit(Value::NULL).map_err(|error| error.in_column(&column.name))?;
        }
        Ok(())
    }
}

pub fn not_carried(name: &ColumnName) -> Error {
    Error::new("the event does not carry it").in_column(name.as_str())
}

/// A value's unquoted text as a header or a key holds it, unless it is null.
pub fn text_bytes(value: Value) -> Result<Option<Vec<u8>>> {
    Ok(if value.is_null() {
        None
    } else {
        Some(value.text()?.into_owned().into_bytes())
    })
}
