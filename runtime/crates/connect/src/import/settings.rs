//! A connector's settings, and an account of what became of each.

use super::pattern;
use crate::properties::Properties;

/// A setting that cannot be carried over, and so fails the import.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub key: String,
    pub reason: String,
}

/// Something that the user should know about a setting. It does not fail the import.
pub struct Note {
    pub key: String,
    pub text: String,
}

/// Reading a setting takes it out, so those that remain at the end are the unknown ones.
pub struct Settings {
    remaining: Properties,
    worker: Properties,
    notes: Vec<Note>,
    refusals: Vec<Refusal>,
}

impl Settings {
    pub fn new(connector: Properties, worker: Properties) -> Self {
        Self {
            remaining: connector,
            worker,
            notes: Vec::new(),
            refusals: Vec::new(),
        }
    }

    /// Returns the notes, unless something was refused.
    pub fn finish(self) -> Result<Vec<Note>, Vec<Refusal>> {
        if self.refusals.is_empty() {
            Ok(self.notes)
        } else {
            Err(self.refusals)
        }
    }

    pub fn note(&mut self, key: &str, text: impl Into<String>) {
        self.notes.push(Note {
            key: key.into(),
            text: text.into(),
        });
    }

    pub fn refuse(&mut self, key: &str, reason: impl Into<String>) {
        self.refusals.push(Refusal {
            key: key.into(),
            reason: reason.into(),
        });
    }

    /// Says whether a setting is there and has not been taken.
    pub fn has(&self, key: &str) -> bool {
        self.remaining.contains_key(key)
    }

    /// Returns the keys that start with `prefix` and have not been taken.
    pub fn keys_under(&self, prefix: &str) -> Vec<String> {
        let keys = self.remaining.keys();
        keys.filter(|key| key.starts_with(prefix))
            .cloned()
            .collect()
    }

    /// Drops the settings that start with `prefix`, without a word about them.
    pub fn discard_under(&mut self, prefix: &str) {
        self.remaining.retain(|key, _| !key.starts_with(prefix));
    }

    /// Gives the connector the worker's `worker_key` as its `key`, unless it has that already.
    pub fn inherit(&mut self, key: &str, worker_key: &str) {
        if let Some(value) = self.worker.get(worker_key)
            && !self.has(key)
        {
            self.remaining.insert(key.into(), value.clone());
        }
    }

    /// Gives the connector all of the worker's settings that start with `prefix`.
    pub fn inherit_under(&mut self, prefix: &str) {
        for (key, value) in &self.worker {
            if key.starts_with(prefix) {
                self.remaining.insert(key.clone(), value.clone());
            }
        }
    }

    /// Takes a value, trimmed as Connect does, and with its references in Weir's form.
    pub fn take(&mut self, key: &str) -> Option<String> {
        let value = self.remaining.remove(key)?;
        Some(self.translate_references(key, value.trim()))
    }

    /// Takes a value, where an empty one counts as none.
    pub fn take_non_empty(&mut self, key: &str) -> Option<String> {
        self.take(key).filter(|value| !value.is_empty())
    }

    /// Takes a value that must be there. If it is not, the import goes on with an empty one, so
    /// that all refusals are found at once.
    pub fn require(&mut self, key: &str) -> String {
        self.take_non_empty(key).unwrap_or_else(|| {
            self.refuse(key, "it is missing");
            String::new()
        })
    }

    /// Takes a list with commas between its items.
    pub fn list(&mut self, key: &str) -> Vec<String> {
        let text = self.take(key).unwrap_or_default();
        text.split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(String::from)
            .collect()
    }

    /// Takes a list of regular expressions, as globs.
    pub fn globs(&mut self, key: &str) -> Vec<String> {
        let mut all = Vec::new();
        for regex in self.list(key) {
            let Some(globs) = pattern::globs(&regex) else {
                self.refuse(key, pattern::TOO_GENERAL);
                return Vec::new();
            };
            all.extend(globs);
        }
        all
    }

    /// Takes one of the `choices`, in any letter case, and returns what it stands for. Any other
    /// value is refused.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Option<T> {
        let value = self.take_non_empty(key)?;
        for (name, meaning) in choices {
            if name.eq_ignore_ascii_case(&value) {
                return Some(*meaning);
            }
        }
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        self.refuse(key, format!("Weir can match only {}", names.join(", ")));
        None
    }

    /// Takes a choice among values that Weir calls as Connect does.
    pub fn one_of(&mut self, key: &str, names: &[&'static str]) -> Option<&'static str> {
        let choices: Vec<_> = names.iter().map(|name| (*name, *name)).collect();
        self.choice(key, &choices)
    }

    pub fn flag(&mut self, key: &str) -> Option<bool> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    /// Takes a setting for which Weir has just one value, and refuses any other.
    pub fn allow_only(&mut self, key: &str, value: &str) {
        self.choice(key, &[(value, ())]);
    }

    fn translate_references(&mut self, key: &str, value: &str) -> String {
        let mut translated = String::new();
        let mut rest = value;
        while let Some((before, opened)) = rest.split_once("${")
            && let Some((reference, after)) = opened.split_once('}')
        {
            let reference = self.translate_reference(key, reference);
            translated += &format!("{before}${{{reference}}}");
            rest = after;
        }
        translated + rest
    }

    /// Translates what stands between `${` and `}`.
    fn translate_reference(&mut self, key: &str, reference: &str) -> String {
        match reference.split_once(':') {
            None | Some(("env" | "file", _)) => reference.into(),
            Some(("directory" | "dir", folder_and_file)) => {
                format!("file:{}", folder_and_file.replacen(':', "/", 1))
            }
            Some((provider, name)) => {
                let variable = name
                    .to_uppercase()
                    .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                self.note(
                    key,
                    format!("Weir has no provider `{provider}`, so set the variable {variable}"),
                );
                format!("env:{variable}")
            }
        }
    }
}
