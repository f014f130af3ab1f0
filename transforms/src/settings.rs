//! The forms of setting that several transforms take, and the checks on them.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use weir_sdk::{Column, ColumnName, Json, Plan, Result, Selection, Table, ToJson};

/// A step with no columns would let everything through while it seemed to protect.
pub fn require_columns(columns: &[ColumnName]) -> Result<()> {
    if columns.is_empty() {
        Err("setting `columns`: name at least one column".into())
    } else {
        Ok(())
    }
}

pub fn require_whole(columns: &[ColumnName]) -> Result<()> {
    match columns.iter().find(|name| !name.path().is_empty()) {
        Some(name) => Err(format!(
            "`{}` is inside a column; `extract` it to a column first",
            name.as_str()
        )
        .into()),
        None => Ok(()),
    }
}

/// Asks for the named columns that pass a test, or for all that do. The key's are left out, since
/// they cannot leave the row.
pub fn read_movable(
    names: Option<Vec<ColumnName>>,
    plan: &mut Plan,
    test: fn(&Column) -> bool,
) -> Result<Selection> {
    if let Some(names) = &names {
        require_columns(names)?;
        require_whole(names)?;
    }
    let (table, named) = (plan.table(), names.map(|names| plan.find(&names)));
    Ok(plan.read_where(|column| {
        let is_named = named
            .as_ref()
            .is_none_or(|named| named.columns().any(|named| named == column));
        is_named && test(column) && !table.key.contains(&column.name)
    }))
}

/// Overwriting a column by accident would lose its values.
pub fn require_free(table: &Table, name: &str) -> Result<()> {
    match table.column(name) {
        _ if name.is_empty() => Err("a new column's name is empty".into()),
        Some(_) => Err(format!(
            "the table already has a column `{name}`; choose another name, or drop it first"
        )
        .into()),
        None => Ok(()),
    }
}

/// Whether a table is one that these columns are meant for. One that has only some of them is
/// refused, since the rest would be left out unnoticed. Without a schema, the next row may have them.
pub fn is_meant(table: &Table, columns: &[ColumnName]) -> Result<bool> {
    let mut meant = columns.iter().filter(|name| name.applies_to(&table.name));
    if !table.complete {
        return Ok(meant.next().is_some());
    }
    match (
        meant.clone().any(|name| is_in(table, name)),
        meant.find(|name| !is_in(table, name)),
    ) {
        (true, Some(lacking)) => Err(format!(
            "the table has some of the `columns` but not `{}`",
            lacking.as_str()
        )
        .into()),
        (any, _) => Ok(any),
    }
}

pub fn is_in(table: &Table, name: &ColumnName) -> bool {
    table
        .columns
        .iter()
        .any(|column| name.matches(&table.name, &column.name))
}

/// A table of names and values, in the order written.
#[derive(Default)]
pub struct Pairs(pub Vec<(String, Constant)>);

impl Pairs {
    /// Reads it as `COLUMN = "name"`.
    pub fn named_columns(&self) -> Result<Vec<(ColumnName, String)>> {
        let read = |(column, name): &(String, Constant)| match name.json.value().text()? {
            text if name.kind == "text" && !text.is_empty() => {
                Ok((column.parse()?, text.into_owned()))
            }
            _ => Err(format!("expected a name for `{column}`").into()),
        };
        self.0.iter().map(read).collect()
    }
}

pub struct Constant {
    pub json: Json,
    pub kind: &'static str,
}

impl Constant {
    pub fn new(value: impl ToJson, kind: &'static str) -> Self {
        Self {
            json: Json::new(value),
            kind,
        }
    }
}

impl JsonSchema for Pairs {
    fn schema_name() -> Cow<'static, str> {
        "Pairs".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}})
    }
}

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Pairs {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a table, as in { name = "value" }"#)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(pair) = map.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Constant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ConstantVisitor)
    }
}

struct ConstantVisitor;

impl Visitor<'_> for ConstantVisitor {
    type Value = Constant;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number or a boolean")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Constant, E> {
        Ok(Constant::new(value, "boolean"))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Constant, E> {
        Ok(Constant::new(value, "int64"))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Constant, E> {
        Ok(Constant::new(
            value,
            if i64::try_from(value).is_ok() {
                "int64"
            } else {
                "uint64"
            },
        ))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Constant, E> {
        Ok(Constant::new(value, "float64"))
    }

    fn visit_str<E>(self, value: &str) -> Result<Constant, E> {
        Ok(Constant::new(value, "text"))
    }
}
