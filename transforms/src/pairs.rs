//! A setting that is a table of names and constants, such as `{ region = "eu", version = 2 }`.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use weir_sdk::{ColumnName, Json, Result, ToJson};

/// A table of names and values, in the order written.
#[derive(Default)]
pub struct Pairs(pub Vec<(String, Constant)>);

impl Pairs {
    /// Reads each pair as `COLUMN = "name"`.
    pub fn named_columns(&self) -> Result<Vec<(ColumnName, String)>> {
        let mut named = Vec::new();
        for (column, constant) in &self.0 {
            let name = constant.json.value().text()?;
            if constant.kind != "text" || name.is_empty() {
                return Err(format!("expected a name for `{column}`").into());
            }
            named.push((column.parse()?, name.into_owned()));
        }
        Ok(named)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A text, number or boolean from the settings, and the kind of column that would hold it.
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
        json_schema!({
            "type": "object",
            "additionalProperties": {"type": ["string", "number", "boolean"]},
        })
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
        let kind = match i64::try_from(value) {
            Ok(_) => "int64",
            Err(_) => "uint64",
        };
        Ok(Constant::new(value, kind))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Constant, E> {
        Ok(Constant::new(value, "float64"))
    }

    fn visit_str<E>(self, value: &str) -> Result<Constant, E> {
        Ok(Constant::new(value, "text"))
    }
}
