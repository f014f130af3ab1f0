//! A pipeline file's values, each knowing where it was written.
//!
//! Values are read leniently, since a flag or a secret reference can only give text. Errors never
//! quote a value: a mistyped key may well stand before a password.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use weir_model::{Error, Result, suggestion};

#[derive(Clone, Debug)]
pub enum Place {
    Line(Arc<Path>, usize),
    /// With the folder in which it was typed.
    Flag(Arc<str>, Arc<Path>),
}

impl Place {
    /// A path as it is meant here: relative to the file, or for a flag to its folder.
    pub fn path(&self, path: &str) -> PathBuf {
        match self {
            Self::Line(file, _) => file.parent().unwrap_or(Path::new("")).join(path),
            Self::Flag(_, folder) => folder.join(path),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(file, line) => write!(f, "{}, line {line}", file.display()),
            Self::Flag(flag, _) => f.write_str(flag),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    /// Its digits, as JSON has them.
    Number(String),
    Bool(bool),
    List(Vec<Node>),
    Table(Vec<Node>),
}

#[derive(Clone, Debug)]
pub struct Node {
    /// As written. A list's items have the list's key.
    pub key: String,
    pub place: Place,
    pub value: Value,
}

/// Whether two names are the same but for letter case and separators.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars()
            .filter(|c| !"_-. ".contains(*c))
            .map(|c| c.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

impl Node {
    /// `problem` completes a sentence about the key.
    pub fn error(&self, problem: impl fmt::Display) -> Error {
        Error::usage(format!("`{}` {problem}", self.key)).within(&self.place)
    }

    pub fn text(&self) -> Result<String> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => Ok(text.clone()),
            Value::Bool(flag) => Ok(flag.to_string()),
            _ => Err(self.error("must be text")),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        self.choice(&[("true", true), ("false", false)])
    }

    pub fn count(&self, range: std::ops::RangeInclusive<usize>) -> Result<usize> {
        let count = self
            .text()
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .filter(|count| range.contains(count));
        count.ok_or_else(|| {
            self.error(format_args!(
                "must be a whole number from {} to {}",
                range.start(),
                range.end()
            ))
        })
    }

    pub fn size(&self) -> Result<ByteSize> {
        let size = self.text().ok().and_then(|text| text.trim().parse().ok());
        size.ok_or_else(|| self.error("must be a size, such as 500000, \"500kB\" or \"64MiB\""))
    }

    pub fn duration(&self) -> Result<Duration> {
        let duration = self
            .text()
            .ok()
            .and_then(|text| humantime::parse_duration(&text.to_lowercase()).ok());
        let duration =
            duration.filter(|duration| !duration.is_zero() && duration.as_secs() <= 7 * 24 * 3600);
        duration.ok_or_else(|| {
            self.error("must be a time of up to 7 days, with its unit, such as \"500ms\" or \"2s\"")
        })
    }

    pub fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text().unwrap_or_default();
        let choice = choices
            .iter()
            .find(|(name, _)| same_name(name, &text))
            .map(|(_, choice)| choice.clone());
        choice.ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.error(format_args!("must be one of: {}", names.join(", ")))
        })
    }

    /// A list's items. One value stands for a list of one, and text is split at commas.
    pub fn items(&self) -> Vec<Node> {
        match &self.value {
            Value::List(items) => items.clone(),
            Value::Text(text) => {
                let items = text
                    .split(',')
                    .map(str::trim)
                    .filter(|item| !item.is_empty());
                items
                    .map(|item| Node {
                        value: Value::Text(item.into()),
                        ..self.clone()
                    })
                    .collect()
            }
            _ => vec![self.clone()],
        }
    }

    pub fn each<T>(&self, read: impl Fn(&Node) -> Result<T>) -> Result<Vec<T>> {
        self.items().iter().map(read).collect()
    }

    /// A table whose keys are the user's own.
    pub fn entries(&self) -> Result<&[Node]> {
        match &self.value {
            Value::Table(entries) => Ok(entries),
            _ => Err(self.error("must be a table, such as { key = \"value\" }")),
        }
    }

    /// The same, with keys that have dots put together again: TOML reads `a.b = 1` as two tables.
    pub fn dotted_entries(&self) -> Result<Vec<Node>> {
        let mut flat = Vec::new();
        for entry in self.entries()? {
            match entry.dotted_entries() {
                Ok(inner) => flat.extend(inner.into_iter().map(|node| Node {
                    key: format!("{}.{}", entry.key, node.key),
                    ..node
                })),
                Err(_) => flat.push(entry.clone()),
            }
        }
        Ok(flat)
    }

    /// A table that may have only the `known` keys, each once.
    pub fn section(&self, known: &'static [&'static str]) -> Result<Section<'_>> {
        let entries = self.entries()?;
        for (index, entry) in entries.iter().enumerate() {
            if !known.iter().any(|name| same_name(name, &entry.key)) {
                let inside = if self.key.is_empty() {
                    String::new()
                } else {
                    format!(" in `{}`", self.key)
                };
                let remedy = match suggestion(&entry.key, known.iter().copied()) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => format!("the keys here are: {}", known.join(", ")),
                };
                return Err(Error::usage(format!("unknown key `{}`{inside}", entry.key))
                    .within(&entry.place)
                    .remedy(remedy));
            }
            if let Some(earlier) = entries[..index]
                .iter()
                .find(|earlier| same_name(&earlier.key, &entry.key))
            {
                return Err(entry
                    .error(format_args!("is already set, as `{}`", earlier.key))
                    .remedy("keep one of the two"));
            }
        }
        Ok(Section {
            node: self,
            entries,
            known,
        })
    }

    /// Takes out of a table all but the entries with these keys.
    pub fn retain(&mut self, keys: &[&str]) {
        if let Value::Table(entries) = &mut self.value {
            entries.retain(|entry| keys.iter().any(|key| same_name(key, &entry.key)));
        }
    }

    pub fn remove(&mut self, key: &str) {
        if let Value::Table(entries) = &mut self.value {
            entries.retain(|entry| !same_name(&entry.key, key));
        }
    }

    pub fn entry_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Value::Table(entries) = &mut self.value else {
            return None;
        };
        entries.iter_mut().find(|entry| same_name(key, &entry.key))
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Text(text) => text.as_str().into(),
            Value::Number(digits) => digits.parse().unwrap_or_else(|_| digits.as_str().into()),
            Value::Bool(flag) => (*flag).into(),
            Value::List(items) => items.iter().map(Node::to_json).collect(),
            Value::Table(entries) => entries
                .iter()
                .map(|entry| (entry.key.clone(), entry.to_json()))
                .collect(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub node: &'a Node,
    entries: &'a [Node],
    known: &'static [&'static str],
}

impl<'a> Section<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        debug_assert!(
            self.known.contains(&key),
            "{key} is not among the known keys"
        );
        self.entries.iter().find(|entry| same_name(&entry.key, key))
    }

    pub fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Node) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// Overwrites `target` if the key is there.
    pub fn update<T>(
        &self,
        key: &str,
        target: &mut T,
        read: impl FnOnce(&'a Node) -> Result<T>,
    ) -> Result<()> {
        self.read(key, read)
            .map(|value| value.into_iter().for_each(|value| *target = value))
    }

    pub fn list<T>(&self, key: &str, read: impl Fn(&Node) -> Result<T>) -> Result<Vec<T>> {
        self.read(key, |node| node.each(read))
            .map(Option::unwrap_or_default)
    }

    pub fn require(&self, key: &str) -> Result<&'a Node> {
        self.get(key)
            .ok_or_else(|| self.node.error(format_args!("needs `{key}`")))
    }
}
