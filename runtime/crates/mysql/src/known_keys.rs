//! What the checkpoint holds as a table's identity: the keys that its rows may have, and what is
//! remembered of its columns.
//!
//! A row under any other key would get another message key than its earlier events, so it stops the
//! pipeline. A snapshot of the whole table adds the new key. The old ones stay, since the log may
//! still hold rows that were written under them.

use serde::{Deserialize, Serialize};
use weir_model::{Mark, Opaque, Table, TableProgress};

use crate::column_memory::ColumnMemory;

/// The names of a key's columns, in lower case. An append-only table has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct KeyColumns(Vec<String>);

impl KeyColumns {
    pub fn of(table: &Table) -> Self {
        Self(table.key_names().map(str::to_lowercase).collect())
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
    #[serde(default, skip_serializing_if = "ColumnMemory::is_empty")]
    pub columns: ColumnMemory,
}

impl KnownKeys {
    pub fn of(table: &TableProgress) -> Self {
        table.identity.read().unwrap_or_default()
    }

    pub fn contains(&self, key: &KeyColumns) -> bool {
        let wanted = key.joined();
        self.keys.iter().any(|known| known.joined() == wanted)
    }

    /// Returns whether the table has been seen neither in the catalog nor with rows in the log.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn is_latest(&self, key: &KeyColumns) -> bool {
        let latest = self.keys.last();
        latest.is_some_and(|latest| latest.joined() == key.joined())
    }

    /// Returns whether a column is in the latest key.
    pub fn has_column(&self, column: &str) -> bool {
        let latest = self.keys.last();
        latest.is_some_and(|latest| latest.0.contains(&column.to_lowercase()))
    }

    /// Makes this the latest key.
    pub fn add(&mut self, key: KeyColumns) {
        if !self.is_latest(&key) {
            self.keys.retain(|known| known.joined() != key.joined());
            self.keys.push(key);
        }
    }

    /// Returns the mark that records these for an enrolled table.
    pub fn mark(&self, table: &str) -> Mark {
        Mark::Identity {
            table: table.to_owned(),
            identity: self.to_identity(),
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
