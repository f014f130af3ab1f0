//! What the checkpoint holds as a table's identity: the primary keys that its rows may have.
//!
//! A row under any other key would get another message key than its earlier events, so it stops the
//! pipeline. `--resnapshot` adds the new key. The old ones stay, since the log may still hold rows
//! that were written under them.

use serde::{Deserialize, Serialize};
use weir_model::{Opaque, Table, TableProgress};

/// The names of a primary key's columns, in lower case.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct KeyColumns(Vec<String>);

impl KeyColumns {
    pub fn of(table: &Table) -> Self {
        Self(table.key_names().map(str::to_lowercase).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the names with commas between them. Keys are compared in this form, because the
    /// first checkpoint format does not tell a comma in a name from one between names.
    pub fn joined(&self) -> String {
        self.0.join(",")
    }
}

/// This is stored, so a change to it is a change of the checkpoint's format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KnownKeys {
    keys: Vec<KeyColumns>,
}

impl KnownKeys {
    pub fn of(table: &TableProgress) -> Self {
        table.identity.read().unwrap_or_default()
    }

    pub fn contains(&self, key: &KeyColumns) -> bool {
        let wanted = key.joined();
        self.keys.iter().any(|known| known.joined() == wanted)
    }

    pub fn add(&mut self, key: KeyColumns) {
        if !self.contains(&key) {
            self.keys.push(key);
        }
    }

    pub fn to_identity(&self) -> Opaque {
        Opaque::new(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_migrated_key_is_known_although_a_comma_has_split_a_name() {
        let migrated = TableProgress {
            identity: Opaque::new(&json!({"keys": [["a", "b"]]})),
            ..TableProgress::default()
        };
        let mut keys = KnownKeys::of(&migrated);
        keys.add(KeyColumns(vec!["a,b".into()]));
        keys.add(KeyColumns(vec!["c".into()]));
        let expected = json!({"keys": [["a", "b"], ["c"]]});
        assert_eq!(keys.to_identity(), Opaque::new(&expected));
    }
}
