//! The settings of one transform or predicate, and what the importers of transforms share.

use serde_json::{Value, json};

use crate::import::document::{Document, Section};
use crate::import::pattern;
use crate::import::settings::Settings;

/// The reason for refusing a transform of Connect's or Debezium's that Weir lacks.
pub const NO_EQUAL: &str = "Weir has no equal of it";

/// Returns a step that runs one of the standard transforms.
pub fn step(transform: &str, config: Value) -> Value {
    json!({"use": transform, "config": config})
}

/// Says whether the converter of keys needs a schema for each.
pub fn keys_need_schema(document: &Document) -> bool {
    let encoding = document.text(Section::Output, "key_encoding");
    matches!(encoding, Some("avro" | "json-with-schema"))
}

/// An item of a list such as `renames`, which has the form `FIELD:VALUE`.
pub struct FieldSetting {
    /// The field, as the exact name of a column.
    pub column: String,
    pub value: String,
}

/// The settings under `transforms.NAME` or `predicates.NAME`. Its methods are those of
/// [`Settings`], with keys that are relative to that.
pub struct Scope<'a> {
    settings: &'a mut Settings,
    prefix: &'a str,
}

impl<'a> Scope<'a> {
    pub fn new(settings: &'a mut Settings, prefix: &'a str) -> Self {
        Self { settings, prefix }
    }

    fn key(&self, name: &str) -> String {
        format!("{}.{name}", self.prefix)
    }

    pub fn take_non_empty(&mut self, name: &str) -> Option<String> {
        self.settings.take_non_empty(&self.key(name))
    }

    pub fn require(&mut self, name: &str) -> String {
        self.settings.require(&self.key(name))
    }

    pub fn list(&mut self, name: &str) -> Vec<String> {
        self.settings.list(&self.key(name))
    }

    /// Takes a name, escaped so that Weir does not read it as a pattern.
    pub fn exact_name(&mut self, name: &str) -> Option<String> {
        self.take_non_empty(name).as_deref().map(pattern::exact)
    }

    /// Takes a list of names, escaped so that Weir does not read them as patterns.
    pub fn exact_names(&mut self, name: &str) -> Vec<String> {
        let names = self.list(name);
        names.iter().map(|name| pattern::exact(name)).collect()
    }

    /// Takes a list of `FIELD:VALUE`.
    pub fn field_settings(&mut self, name: &str) -> Vec<FieldSetting> {
        let mut all = Vec::new();
        for item in self.list(name) {
            let Some((field, value)) = item.split_once(':') else {
                self.refuse(format!("each item of {name} must name a field"));
                return Vec::new();
            };
            all.push(FieldSetting {
                column: pattern::exact(field.trim()),
                value: value.trim().into(),
            });
        }
        all
    }

    pub fn flag(&mut self, name: &str) -> Option<bool> {
        self.settings.flag(&self.key(name))
    }

    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        self.settings.choice(&self.key(name), choices)
    }

    pub fn one_of(&mut self, name: &str, values: &[&'static str]) -> Option<&'static str> {
        self.settings.one_of(&self.key(name), values)
    }

    pub fn allow_only(&mut self, name: &str, value: &str) {
        self.settings.allow_only(&self.key(name), value);
    }

    pub fn note(&mut self, text: &str) {
        self.settings.note(self.prefix, text);
    }

    /// Refuses the whole transform or predicate. Its other settings need no word then.
    pub fn refuse(&mut self, reason: impl Into<String>) {
        self.settings.refuse(self.prefix, reason);
        self.settings.discard_under(&self.key(""));
    }
}
