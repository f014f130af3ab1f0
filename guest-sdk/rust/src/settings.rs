//! Reads a step's settings. Unlike serde_json's, these errors name the setting and never quote
//! its value, which may be a secret, and an unknown setting is an error at every level.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqDeserializer};
use serde::de::{
    self, DeserializeOwned, Error as _, Expected, IntoDeserializer, Unexpected, Visitor,
};

use crate::{Error, Result, Shape, Value};

/// The settings of a transform that has none.
#[derive(Clone, Copy, Debug, serde::Deserialize, schemars::JsonSchema)]
#[schemars(description = "", deny_unknown_fields)]
pub struct NoSettings {}

pub(crate) fn read<T: DeserializeOwned>(config: &str) -> Result<T> {
    let value = Value::parse(if matches!(config.trim_ascii(), "" | "null") {
        "{}"
    } else {
        config
    });
    let value = value
        .ok()
        .filter(|value| value.shape() == Shape::Object)
        .ok_or("the settings are not an object")?;
    let root = Setting {
        value,
        path: String::new(),
    };
    root.locate(T::deserialize(root.clone()))
        .map_err(|problem| Error::new(problem.to_string()))
}

#[derive(Debug)]
struct Problem {
    message: String,
    /// Whether the message is the author's own, and so may quote anything.
    custom: bool,
    path: Option<String>,
}

impl Problem {
    fn new(message: String) -> Self {
        Self {
            message,
            custom: false,
            path: None,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_deref() {
            None | Some("") => f.write_str(&self.message),
            Some(path) => write!(f, "setting `{path}`: {}", self.message),
        }
    }
}

impl std::error::Error for Problem {}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(error.to_string())
    }
}

fn listed(names: &[&str]) -> String {
    format!("`{}`", names.join("`, `"))
}

impl de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self {
            custom: true,
            ..Self::new(message.to_string())
        }
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        let plain = match expected.as_str() {
            "a sequence" => "a list",
            "u8" | "u16" | "u32" | "u64" | "usize" => {
                return Self::new(format!(
                    "expected a whole number from 0 that fits {expected}"
                ));
            }
            "i8" | "i16" | "i32" | "i64" | "isize" => {
                return Self::new(format!("expected a whole number that fits {expected}"));
            }
            "f32" | "f64" => "a number",
            other => other,
        };
        Self::new(format!("expected {plain}"))
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::new(format!("expected one of {}", listed(expected)))
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        let known = if expected.is_empty() {
            "there are none".to_owned()
        } else {
            format!("the settings are {}", listed(expected))
        };
        Self::new(format!("unknown setting `{field}`; {known}"))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("the setting `{field}` is required"))
    }
}

#[derive(Clone)]
struct Setting<'a> {
    value: Value<'a>,
    path: String,
}

impl<'a> Setting<'a> {
    fn members(&self) -> Result<Vec<(String, Self)>> {
        let member = |(name, value): (crate::Name, _)| {
            let name = name.text()?.into_owned();
            let path = if self.path.is_empty() {
                name.clone()
            } else {
                format!("{}.{name}", self.path)
            };
            Ok((name, Self { value, path }))
        };
        self.value.members()?.map(member).collect()
    }

    fn items(&self) -> Result<Vec<Self>> {
        let items = self.value.items()?.enumerate();
        Ok(items
            .map(|(index, value)| Self {
                value,
                path: format!("{}[{index}]", self.path),
            })
            .collect())
    }

    /// Pins a problem on this setting, unless one inside it is already known to be the cause.
    fn locate<T>(&self, result: Result<T, Problem>) -> Result<T, Problem> {
        result.map_err(|mut problem| {
            problem.path.get_or_insert_with(|| self.path.clone());
            if std::mem::take(&mut problem.custom) && is_quoted(self.value, &problem.message) {
                problem.message = "a value is not valid".to_owned();
            }
            problem
        })
    }

    fn visit<'de, V: Visitor<'de>>(&self, visitor: V) -> Result<V::Value, Problem> {
        let json = self.value.json;
        match self.value.shape() {
            Shape::Null => visitor.visit_unit(),
            Shape::Boolean => visitor.visit_bool(json == "true"),
            Shape::String => visitor.visit_str(&self.value.text()?),
            Shape::Number => match (json.parse(), json.parse()) {
                (Ok(number), _) => visitor.visit_u64(number),
                (_, Ok(number)) => visitor.visit_i64(number),
                _ => visitor.visit_f64(self.value.deserialize()?),
            },
            Shape::Array => de::Deserializer::deserialize_any(
                SeqDeserializer::new(self.items()?.into_iter()),
                visitor,
            ),
            Shape::Object => visitor.visit_map(Members::new(self.members()?)),
        }
    }
}

/// Whether `message` holds a string or a number from anywhere in `value`, as a word of its own.
fn is_quoted(value: Value, message: &str) -> bool {
    match value.shape() {
        Shape::Object => value
            .members()
            .is_ok_and(|mut members| members.any(|(_, inner)| is_quoted(inner, message))),
        Shape::Array => value
            .items()
            .is_ok_and(|mut items| items.any(|inner| is_quoted(inner, message))),
        Shape::String | Shape::Number => {
            let text = value.text().unwrap_or_default();
            let escaped = text.escape_debug().to_string();
            let stands_alone = |(at, found): (usize, &str)| {
                !message[..at].ends_with(char::is_alphanumeric)
                    && !message[at + found.len()..].starts_with(char::is_alphanumeric)
            };
            !text.is_empty()
                && [&*text, &escaped]
                    .iter()
                    .any(|form| message.match_indices(form).any(stands_alone))
        }
        Shape::Null | Shape::Boolean => false,
    }
}

impl<'de> IntoDeserializer<'de, Problem> for Setting<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for Setting<'_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.locate(self.visit(visitor))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.value.is_null() {
            visitor.visit_none()
        } else {
            self.locate(visitor.visit_some(self.clone()))
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        self.locate(visitor.visit_newtype_struct(self.clone()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let read = || {
            let members = self.members()?;
            match members
                .iter()
                .find(|(name, _)| !fields.contains(&name.as_str()))
            {
                Some((unknown, _)) => Err(Problem::unknown_field(unknown, fields)),
                None => visitor.visit_map(Members::new(members)),
            }
        };
        self.locate(read())
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        self.locate(match self.value.shape() {
            Shape::String => visitor.visit_enum(self.value.text()?.into_deserializer()),
            Shape::Object => {
                visitor.visit_enum(MapAccessDeserializer::new(Members::new(self.members()?)))
            }
            _ => Err(Problem::unknown_variant("", variants)),
        })
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq
        tuple tuple_struct map identifier ignored_any
    }
}

/// Unlike serde's own, this also locates a problem that a type finds after it has read its text.
struct Members<'a> {
    rest: std::vec::IntoIter<(String, Setting<'a>)>,
    pending: Option<Setting<'a>>,
}

impl<'a> Members<'a> {
    fn new(members: Vec<(String, Setting<'a>)>) -> Self {
        Self {
            rest: members.into_iter(),
            pending: None,
        }
    }
}

impl<'de> de::MapAccess<'de> for Members<'_> {
    type Error = Problem;

    fn next_key_seed<K: de::DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Problem> {
        let Some((name, setting)) = self.rest.next() else {
            return Ok(None);
        };
        self.pending = Some(setting);
        seed.deserialize(name.into_deserializer()).map(Some)
    }

    fn next_value_seed<V: de::DeserializeSeed<'de>>(
        &mut self,
        seed: V,
    ) -> Result<V::Value, Problem> {
        let setting = self
            .pending
            .take()
            .ok_or_else(|| Problem::custom("a value was read before its name"))?;
        setting.locate(seed.deserialize(setting.clone()))
    }
}
