//! Lists the keys of settings structs, with the doc comments of their fields.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value as Json;
use weir_model::Result;

use crate::node::{Node, same_name};

#[derive(Clone, Debug)]
pub struct Key {
    pub name: String,
    /// The field's doc comment.
    pub description: String,
    pub is_required: bool,
    /// Whether the field is a [`Secret`](weir_model::Secret).
    pub is_secret: bool,
    /// Whether the value is a list. `inner` then describes its items.
    pub is_list: bool,
    /// The keys of the value, if it is a table with known keys.
    pub inner: Keys,
}

/// The keys that a table may have, in the order of their fields.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    listed: Vec<Key>,
    ignored: Vec<&'static str>,
}

impl Keys {
    /// Returns the keys of the struct `T`.
    pub fn of<T: JsonSchema>() -> Self {
        let mut settings = SchemaSettings::default();
        settings.inline_subschemas = true;
        let schema = settings.into_generator().into_root_schema_for::<T>();
        Self::of_schema(schema.as_value())
    }

    /// Adds the keys of another struct that shares the table.
    #[must_use]
    pub fn and<T: JsonSchema>(self) -> Self {
        self.merge(Self::of::<T>())
    }

    /// Adds those of `other`'s keys that are new.
    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        for key in other.listed {
            if !self.contains(&key.name) {
                self.listed.push(key);
            }
        }
        self.ignored.extend(other.ignored);
        self
    }

    /// Adds keys that the table may have although they mean nothing there.
    #[must_use]
    pub fn ignoring(mut self, names: &[&'static str]) -> Self {
        self.ignored.extend(names);
        self
    }

    /// Returns whether a key is listed, in any spelling.
    pub fn contains(&self, name: &str) -> bool {
        self.listed.iter().any(|key| same_name(&key.name, name))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Key> {
        self.listed.iter()
    }

    pub fn names(&self) -> Vec<&str> {
        self.iter().map(|key| key.name.as_str()).collect()
    }

    /// Returns the keys of the table that stands under `name`.
    pub fn inner(&self, name: &str) -> Option<&Self> {
        let key = self.iter().find(|key| key.name == name)?;
        Some(&key.inner)
    }

    /// Adds to the keys of the table that `path` leads to, and lists that table if it is new.
    pub fn extend_inner(&mut self, path: &[&str], more: Self) {
        let Some((name, rest)) = path.split_first() else {
            *self = std::mem::take(self).merge(more);
            return;
        };
        let key = match self.listed.iter().position(|key| key.name == *name) {
            Some(index) => &mut self.listed[index],
            None => self.listed.push_mut(Key::new(name, &Json::Null, false)),
        };
        key.inner.extend_inner(rest, more);
    }

    fn of_schema(schema: &Json) -> Self {
        let mut keys = Self::default();
        for form in forms(schema) {
            let Some(properties) = form["properties"].as_object() else {
                continue;
            };
            let required = form["required"].as_array().map_or(&[][..], Vec::as_slice);
            for (name, property) in properties {
                let is_required = required.iter().any(|required| required == name);
                keys.listed.push(Key::new(name, property, is_required));
            }
        }
        keys
    }
}

impl Key {
    fn new(name: &str, schema: &Json, is_required: bool) -> Self {
        let items = forms(schema).find_map(|form| form.get("items"));
        let description = schema["description"].as_str().unwrap_or_default();
        Self {
            name: name.to_owned(),
            description: description.replace('\n', " "),
            is_required,
            is_secret: forms(schema).any(|form| form["writeOnly"] == true),
            is_list: items.is_some(),
            inner: Keys::of_schema(items.unwrap_or(schema)),
        }
    }
}

/// Returns a schema and its alternatives: that of an `Option` is a choice between a value and null.
fn forms(schema: &Json) -> impl Iterator<Item = &Json> {
    let alternatives = schema["anyOf"].as_array().into_iter().flatten();
    std::iter::once(schema).chain(alternatives)
}

impl Node {
    /// Fails unless this is a table that has only these keys, each once.
    pub fn check_keys(&self, keys: &Keys) -> Result<()> {
        self.check_names(&keys.names(), &keys.ignored)
    }
}
