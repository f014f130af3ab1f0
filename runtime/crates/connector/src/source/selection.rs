//! What a pipeline asks of any source: which tables and columns, and how each table starts.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_names::Glob;

use super::admission::Admission;

/// Which tables and columns enter the pipeline.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub tables: Vec<Glob>,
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

/// What `[[table]]` and `[errors]` say about single tables. Of each list, the last match counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableRules {
    pub snapshot_modes: Vec<(Glob, SnapshotMode)>,
    /// Whether a TRUNCATE is published, so that consumers clear the table.
    pub emits_truncate: Vec<(Glob, bool)>,
}

impl TableRules {
    /// Returns the table's own snapshot mode, if it has one.
    pub fn snapshot_mode(&self, table: &str) -> Option<SnapshotMode> {
        last_match(&self.snapshot_modes, table)
    }

    pub fn emits_truncate(&self, table: &str) -> bool {
        last_match(&self.emits_truncate, table).unwrap_or(false)
    }
}

fn last_match<T: Copy>(rules: &[(Glob, T)], table: &str) -> Option<T> {
    let (_, value) = rules.iter().rfind(|(glob, _)| glob.matches(table))?;
    Some(*value)
}
