//! A connector's settings, and an account of what became of each.

use std::collections::BTreeMap;

use java_properties::PropertiesIter;
use serde_json::Value;
use weir_model::{Error, Result};

use crate::Refusals;

pub type Properties = BTreeMap<String, String>;

/// Reads Java properties, or JSON with or without `name` and `config` around it.
pub fn parse(text: &str) -> Result<Properties> {
    if !text.trim_start().starts_with(['{', '[']) {
        // Connect reads ISO 8859-1, but files are saved in UTF-8.
        let (mut lines, mut found) = (
            PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8),
            Properties::new(),
        );
        let read = lines.read_into(|key, value| _ = found.insert(key, value));
        let line = |error: java_properties::PropertiesError| {
            error.line_number().map(|line| format!(" at line {line}"))
        };
        return read.map(|()| found).map_err(|error| {
            Error::usage(format!(
                "not valid properties{}",
                line(error).unwrap_or_default()
            ))
        });
    }
    let mut json: Value = text.parse().map_err(|error: serde_json::Error| {
        Error::usage(format!(
            "not valid JSON at line {}, column {}",
            error.line(),
            error.column()
        ))
    })?;
    if let Some(mut config) = json
        .get_mut("config")
        .filter(|config| config.is_object())
        .map(Value::take)
    {
        if let Some(name) = json.get("name") {
            config["name"] = name.clone();
        }
        json = config;
    }
    let Value::Object(members) = json else {
        return Err(Error::usage(
            "it must be one JSON object, for one connector",
        ));
    };
    let text = |(key, value): (String, Value)| match value {
        Value::String(text) => Ok((key, text)),
        Value::Array(_) | Value::Object(_) => Err(Error::usage(format!(
            "the value of {} must be text",
            key.escape_debug()
        ))),
        other => Ok((key, other.to_string())),
    };
    members
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(text)
        .collect()
}

pub struct Settings {
    /// Those that no part has taken yet.
    pub left: Properties,
    pub worker: Properties,
    pub notes: Vec<(String, String)>,
    pub refusals: Refusals,
}

impl Settings {
    pub fn new(connector: Properties, worker: Properties) -> Self {
        Self {
            left: connector,
            worker,
            notes: Vec::new(),
            refusals: Vec::new(),
        }
    }

    pub fn note(&mut self, key: &str, what: impl Into<String>) {
        self.notes.push((key.into(), what.into()));
    }

    pub fn refuse(&mut self, key: &str, why: impl Into<String>) {
        self.refusals.push((key.into(), why.into()));
    }

    /// Trimmed, as Connect does, and with its references in Weir's form.
    pub fn take(&mut self, key: &str) -> Option<String> {
        let value = self.left.remove(key)?;
        Some(self.with_references(key, value.trim()))
    }

    pub fn filled(&mut self, key: &str) -> Option<String> {
        self.take(key).filter(|value| !value.is_empty())
    }

    pub fn require(&mut self, key: &str) -> String {
        self.filled(key).unwrap_or_else(|| {
            self.refuse(key, "it is missing");
            String::new()
        })
    }

    pub fn list(&mut self, key: &str) -> Vec<String> {
        let all = self.take(key).unwrap_or_default();
        all.split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(Into::into)
            .collect()
    }

    /// What the value stands for, in any letter case. Any other is refused.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Option<T> {
        let value = self.filled(key)?;
        let found = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(&value))
            .map(|(_, meaning)| *meaning);
        if found.is_none() {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.refuse(key, format!("Weir can match only {}", names.join(", ")));
        }
        found
    }

    pub fn flag(&mut self, key: &str) -> Option<bool> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    /// For a setting of which Weir has just one value.
    pub fn only(&mut self, key: &str, value: &str) {
        self.choice(key, &[(value, ())]);
    }

    pub fn keys_under(&self, prefix: &str) -> Vec<String> {
        self.left
            .keys()
            .filter(|key| key.starts_with(prefix))
            .cloned()
            .collect()
    }

    fn with_references(&mut self, key: &str, value: &str) -> String {
        let (mut out, mut rest) = (String::new(), value);
        while let Some((before, (inside, after))) = rest
            .split_once("${")
            .and_then(|(before, after)| Some((before, after.split_once('}')?)))
        {
            out += before;
            out += &match inside.split_once(':') {
                None | Some(("env" | "file", _)) => format!("${{{inside}}}"),
                Some(("directory" | "dir", place)) => {
                    format!("${{file:{}}}", place.replacen(':', "/", 1))
                }
                Some((provider, name)) => {
                    let variable = name
                        .to_uppercase()
                        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                    self.note(
                        key,
                        format!(
                            "Weir has no provider `{provider}`, so set the variable {variable}"
                        ),
                    );
                    format!("${{env:{variable}}}")
                }
            };
            rest = after;
        }
        out + rest
    }
}
