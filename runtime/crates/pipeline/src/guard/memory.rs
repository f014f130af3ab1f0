//! What the chain has hidden and how it has made keys, kept in the checkpoint, so that neither an
//! edit of the pipeline nor a change of schema undoes them unnoticed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_model::{Error, Result, Table};

const ACCEPT: &str = "if that is meant, start once with --accept-change";

/// One way in which a column is hidden. With neither field, it is hidden whole and always.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cover {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// A digest of the step's condition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
}

impl Cover {
    fn is_among(&self, covers: Option<&BTreeSet<Self>>) -> bool {
        covers.is_some_and(|covers| covers.iter().any(|cover| cover.includes(self)))
    }

    fn includes(&self, other: &Self) -> bool {
        let above = |own: &String| {
            other
                .path
                .as_ref()
                .is_some_and(|path| format!("{path}/").starts_with(&format!("{own}/")))
        };
        self.path.as_ref().is_none_or(above) && (self.when.is_none() || self.when == other.when)
    }
}

/// What today's chain does to one version of a table. Columns have their source names.
#[derive(Debug)]
pub struct Summary {
    pub table: Arc<Table>,
    pub hidden: BTreeMap<String, BTreeSet<Cover>>,
    /// All columns that steps add, each with how it is hidden afterwards.
    pub added: BTreeMap<String, BTreeSet<Cover>>,
    pub protected: BTreeSet<String>,
    /// Whether the source key has a hidden or protected column, and so must never be shown.
    pub private_key: bool,
    /// A digest of how keys are made.
    pub key: Option<String>,
}

/// Part of the stored checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Memory(BTreeMap<String, Remembered>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Remembered {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    hidden: BTreeMap<String, BTreeSet<Cover>>,
    /// Columns that steps added and hid. They come and go with the chain, so none is missed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    added: BTreeMap<String, BTreeSet<Cover>>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    protected: BTreeSet<String>,
    /// By the source key's columns.
    keys: BTreeMap<String, String>,
}

/// Holds each version of a table against the memory, in the order in which they are published.
#[derive(Default)]
pub struct Watch {
    memory: Memory,
    tables: HashMap<String, Seen>,
}

#[derive(Default)]
struct Seen {
    /// The table as the source's catalog had it when this run started.
    at_start: Option<Arc<Table>>,
    latest: Option<Arc<Summary>>,
    /// The hidden and protected columns that changes from the log have had in this run.
    streamed: BTreeSet<String>,
    latest_streamed: bool,
}

impl Watch {
    pub fn new(memory: Memory) -> Self {
        Self {
            memory,
            ..Self::default()
        }
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// The latest version of each table that has been seen.
    pub fn tables(&self) -> Vec<Arc<Table>> {
        self.tables
            .values()
            .filter_map(|seen| Some(seen.latest.as_ref()?.table.clone()))
            .collect()
    }

    /// Whether a table's key values may be stored. For a table not yet seen, they may not.
    pub fn may_store_keys(&self, table: &str) -> bool {
        self.tables
            .get(table)
            .and_then(|seen| seen.latest.as_ref())
            .is_some_and(|summary| !summary.private_key)
    }

    pub fn admit_at_start(&mut self, summary: &Arc<Summary>) -> Result<()> {
        self.admit(summary, false)?;
        self.tables
            .entry(summary.table.name.clone())
            .or_default()
            .at_start = Some(summary.table.clone());
        Ok(())
    }

    /// `streamed` is false for a snapshot, whose schema may be newer than the log's.
    pub fn admit(&mut self, summary: &Arc<Summary>, streamed: bool) -> Result<()> {
        let table = &summary.table;
        let is_known = |seen: &Seen| {
            seen.latest
                .as_ref()
                .is_some_and(|latest| Arc::ptr_eq(latest, summary))
                && (seen.latest_streamed || !streamed)
        };
        if self.tables.get(&table.name).is_some_and(is_known) {
            return Ok(());
        }
        let seen = self.tables.entry(table.name.clone()).or_default();
        let remembered = self.memory.0.entry(table.name.clone()).or_default();
        remembered.check_exposure(summary)?;
        let source_key = table.key_names().collect::<Vec<_>>().join(",");
        if remembered
            .keys
            .get(&source_key)
            .zip(summary.key.as_ref())
            .is_some_and(|(before, now)| before != now)
        {
            return Err(Error::fatal(format!(
                "the chain would give the rows of {} other keys than it has so far",
                table.name
            ))
            .remedy(format!(
                "messages under the old keys would stay in their topic; {ACCEPT}"
            )));
        }

        let guarded = || remembered.hidden.keys().chain(&remembered.protected);
        let vanished: Vec<_> = guarded()
            .filter(|column| table.complete && table.position(column).is_none())
            .collect();
        if let Some(column) = vanished.first() {
            // The log may still be from before the column was added. That is harmless as long as
            // this schema shows nothing that the start-up checks have not seen.
            let is_harmless = |at_start: &Arc<Table>| {
                table.columns.iter().all(|other| {
                    at_start.position(&other.name).is_some()
                        || Cover::default().is_among(summary.hidden.get(&other.name))
                })
            };
            if vanished
                .iter()
                .any(|column| seen.streamed.contains(*column))
                || !seen.at_start.as_ref().is_some_and(is_harmless)
            {
                return Err(Error::fatal(format!("hidden or protected column {column} has vanished from {}", table.name)).remedy(
                    "if it was renamed, hide it under both names, with optional = true on the step; then start once with --accept-change",
                ));
            }
        } else {
            remembered.hidden.extend(summary.hidden.clone());
            remembered.added.extend(
                summary
                    .added
                    .clone()
                    .into_iter()
                    .filter(|(_, covers)| !covers.is_empty()),
            );
            remembered
                .protected
                .extend(summary.protected.iter().cloned());
            remembered
                .keys
                .extend(summary.key.clone().map(|key| (source_key, key)));
        }
        if streamed {
            seen.streamed
                .extend(summary.hidden.keys().chain(&summary.protected).cloned());
        }
        (seen.latest, seen.latest_streamed) = (Some(summary.clone()), streamed);
        Ok(())
    }
}

impl Remembered {
    fn check_exposure(&self, summary: &Summary) -> Result<()> {
        let present = self
            .hidden
            .iter()
            .filter(|(column, _)| summary.table.position(column).is_some());
        let sourced = present.map(|(column, covers)| (column, covers, summary.hidden.get(column)));
        let added = self.added.iter().filter_map(|(column, covers)| {
            Some((column, covers, Some(summary.added.get(column)?)))
        });
        for (column, covers, now) in sourced.chain(added) {
            if let Some(cover) = covers.iter().find(|cover| !cover.is_among(now)) {
                let path = cover
                    .path
                    .as_ref()
                    .map(|path| format!("/{path}"))
                    .unwrap_or_default();
                let cause = format!(
                    "the chain could expose column {column}{path} of {}, which it has hidden so far",
                    summary.table.name
                );
                return Err(Error::fatal(cause).remedy(format!("hide it as before; {ACCEPT}")));
            }
        }
        Ok(())
    }
}
