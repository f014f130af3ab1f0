//! What a pipeline asks of any source: which tables and columns, and how each table starts.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_config::Pattern;

use super::admission::Admission;

/// Which tables and columns enter the pipeline.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub tables: Vec<Pattern>,
    /// The tables that stay out, although `tables` matches them.
    pub exclude: Vec<Pattern>,
    /// The key columns of rows that come with no key.
    pub key: Vec<String>,
    pub admission: Admission,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SnapshotMode {
    /// Publish a table's rows before its changes.
    #[default]
    Initial,
    Never,
}

/// What to do about a value that the log leaves out, such as an unchanged large one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnAbsent {
    /// Leave the column out of the event.
    #[default]
    Omit,
    /// Read it from the table.
    Reselect,
}

/// What identifies a table's rows, where that is not simply its primary key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyRule {
    /// These columns do, in this order.
    Columns(Vec<String>),
    /// The primary key does if there is one. Otherwise nothing does, and rows are only inserted.
    AppendOnly,
}

/// What `[[table]]` and `[errors]` say about single tables. Of each list, the last match counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableRules {
    pub snapshot_modes: Vec<(Pattern, SnapshotMode)>,
    /// Whether a TRUNCATE is published, so that consumers clear the table.
    pub emits_truncate: Vec<(Pattern, bool)>,
    pub keys: Vec<(Pattern, KeyRule)>,
    pub on_absent: Vec<(Pattern, OnAbsent)>,
}

impl TableRules {
    /// Returns the table's own snapshot mode, if it has one.
    pub fn snapshot_mode(&self, table: &str) -> Option<SnapshotMode> {
        last_match(&self.snapshot_modes, table).copied()
    }

    pub fn emits_truncate(&self, table: &str) -> bool {
        last_match(&self.emits_truncate, table) == Some(&true)
    }

    pub fn key(&self, table: &str) -> Option<&KeyRule> {
        last_match(&self.keys, table)
    }

    pub fn reselects(&self, table: &str) -> bool {
        last_match(&self.on_absent, table) == Some(&OnAbsent::Reselect)
    }
}

fn last_match<'a, T>(rules: &'a [(Pattern, T)], table: &str) -> Option<&'a T> {
    let (_, value) = rules.iter().rfind(|(pattern, _)| pattern.matches(table))?;
    Some(value)
}
