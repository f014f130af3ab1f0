//! What the checkpoint remembers of a table's columns, since the log does not tell it and today's
//! catalog may not either.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::binlog::alteration::{Alteration, ColumnChange};
use crate::catalog::TableDefinition;
use crate::values::{Charset, ColumnType};

/// The names that columns no longer have are remembered up to this number, the latest ones.
const MOST_FORMER_NAMES: usize = 100;

/// A type that MariaDB logs as plain text or bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum UnmarkedType {
    Uuid,
    Inet4,
    Inet6,
    Json,
}

impl UnmarkedType {
    fn of(column_type: &ColumnType) -> Option<Self> {
        match column_type {
            ColumnType::Uuid => Some(Self::Uuid),
            ColumnType::Inet4 => Some(Self::Inet4),
            ColumnType::Inet6 => Some(Self::Inet6),
            ColumnType::JsonText(_) => Some(Self::Json),
            _ => None,
        }
    }

    fn named(type_name: &str) -> Option<Self> {
        match type_name {
            "uuid" => Some(Self::Uuid),
            "inet4" => Some(Self::Inet4),
            "inet6" => Some(Self::Inet6),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

/// This holds at the stream's position, and all its names are in lower case. It is stored, so a
/// change to it is a change of the checkpoint's format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnMemory {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    types: BTreeMap<String, UnmarkedType>,
    /// Published records may still have values under these names. The oldest comes first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    former_names: Vec<String>,
}

impl ColumnMemory {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns the type that a logged column has, if the log may not mark it. `today` is the type
    /// of the catalog's column of that name.
    pub fn type_of(&self, column: &str, today: Option<&ColumnType>) -> Option<ColumnType> {
        match self.types.get(&column.to_lowercase()) {
            Some(UnmarkedType::Uuid) => Some(ColumnType::Uuid),
            Some(UnmarkedType::Inet4) => Some(ColumnType::Inet4),
            Some(UnmarkedType::Inet6) => Some(ColumnType::Inet6),
            // JSON is a constraint, which a user may not see. The log must agree with snapshots.
            Some(UnmarkedType::Json) if today.is_none() => {
                Some(ColumnType::JsonText(Charset::Utf8.into()))
            }
            _ => today.cloned(),
        }
    }

    /// Takes the types from the catalog. Unless that `is_at_position`, it only fills the gaps.
    pub fn learn_types(&mut self, table: &TableDefinition, is_at_position: bool) {
        if is_at_position {
            self.types.clear();
        }
        for column in &table.columns {
            if let Some(found) = column.column_type.as_ref().and_then(UnmarkedType::of) {
                let name = column.name.to_lowercase();
                self.types.entry(name).or_insert(found);
            }
        }
    }

    /// Takes the types of a table that has come to have this one's name.
    pub fn take_types_of(&mut self, other: &Self) {
        self.types.clone_from(&other.types);
    }

    /// Returns a column that is renamed, and whose type is known only under its new name.
    pub fn typed_too_late<'a>(&self, alteration: &'a Alteration) -> Option<&'a str> {
        let has_type = |name: &str| self.types.contains_key(&name.to_lowercase());
        alteration.columns.iter().find_map(|change| match change {
            ColumnChange::Change { old, new, .. } if !has_type(old) && has_type(new) => {
                Some(old.as_str())
            }
            _ => None,
        })
    }

    /// Follows what an alteration does to the types.
    pub fn alter_types(&mut self, alteration: &Alteration) {
        let before = self.types.clone();
        for name in alteration.vacated_names() {
            self.types.remove(&name);
        }
        for change in &alteration.columns {
            let (name, found) = match change {
                ColumnChange::Drop(_) => continue,
                // The column may have been there, with any type.
                ColumnChange::Add(_, spec) if spec.is_only_if_absent => continue,
                ColumnChange::Add(name, spec)
                | ColumnChange::Change {
                    new: name,
                    spec: Some(spec),
                    ..
                } => (name, UnmarkedType::named(&spec.type_name)),
                ColumnChange::Change { old, new, .. } => {
                    (new, before.get(&old.to_lowercase()).copied())
                }
            };
            self.types
                .extend(found.map(|found| (name.to_lowercase(), found)));
        }
    }

    /// Follows what an alteration does to the names, and returns those that it takes up again
    /// after an earlier one had given them up.
    pub fn alter_names(&mut self, alteration: &Alteration) -> Vec<String> {
        let mut given_up = alteration.vacated_names();
        let mut reused = Vec::new();
        for change in &alteration.columns {
            if let ColumnChange::Add(name, _) | ColumnChange::Change { new: name, .. } = change {
                let folded = name.to_lowercase();
                given_up.retain(|other| *other != folded);
                if self.former_names.contains(&folded) {
                    self.former_names.retain(|other| *other != folded);
                    reused.push(name.clone());
                }
            }
        }
        self.former_names.retain(|name| !given_up.contains(name));
        self.former_names.extend(given_up);
        let excess = self.former_names.len().saturating_sub(MOST_FORMER_NAMES);
        self.former_names.drain(..excess);
        reused
    }
}
