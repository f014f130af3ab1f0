//! The checkpoint: what a pipeline remembers between runs, and the contract of its store.
//!
//! A checkpoint never passes an event that was not acknowledged or, by policy, dropped. The engine
//! lets progress into it only for an unbroken prefix of acknowledged batches, and a store saves it
//! whole or not at all. A crash can therefore only leave it behind, which means repeats and never a
//! gap.
//!
//! # Format 2
//!
//! A checkpoint is a small [`Head`], which changes at every save, and any number of [`Entry`]s, one
//! for each table, partition or fact. A store writes the head and only those entries that have
//! changed, so a save costs the same for 20,000 tables as for one. Where a checkpoint is written
//! whole, it is the document that `Checkpoint` serialises to. [`version_1`] reads the first format.

mod entry;
#[cfg(test)]
mod tests;
pub mod version_1;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_model::{History, Opaque, Partition, Position, Progress, Repair, Result, TableProgress};

pub use self::entry::{Entry, Head};
use crate::system::SystemId;

/// The format that this release writes.
pub const VERSION: u32 = 2;

/// Cloning one is cheap, since its maps are shared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Document", into = "Document")]
pub struct Checkpoint {
    pub target: SystemId,
    pub source: Progress,
    pub chain: History,
}

/// Keeps a checkpoint between runs. Its calls may block, except where they say otherwise.
pub trait CheckpointStore: Send + Sync {
    /// Makes this process the one that may save. The engine calls it before each run.
    fn acquire(&self) -> Result<()>;

    /// Returns the latest checkpoint, of any format that a release has written. It needs no
    /// `acquire`, and changes nothing.
    fn load(&self) -> Result<Option<Checkpoint>>;

    /// Saves the checkpoint whole or not at all. Once this has returned, the checkpoint survives a
    /// crash of the machine.
    fn save(&self, checkpoint: &Checkpoint) -> Result<()>;

    /// Forgets the checkpoint. It needs `acquire`.
    fn remove(&self) -> Result<()>;

    /// Returns where the checkpoint is, as it would follow the words "the checkpoint": a path, or
    /// "in topic positions". It does not block.
    fn location(&self) -> String;

    /// Returns whether `acquire` takes the checkpoint away from an owner that is still running. A
    /// failed save then ends the run, and only the next `acquire` says why. It does not block.
    fn fences(&self) -> bool;

    /// Returns false only if the pipeline is known never to have saved a checkpoint. It waits for
    /// no server.
    fn may_have_run(&self) -> bool;
}

/// A whole checkpoint, as it is stored.
#[derive(Serialize, Deserialize)]
struct Document {
    target: SystemId,
    source: SourceDocument,
    chain: History,
}

#[derive(Serialize, Deserialize)]
struct SourceDocument {
    position: Option<Position>,
    /// This is a list because the keys of a JSON object must be text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    partitions: Vec<(Partition, Position)>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    tables: Arc<BTreeMap<String, TableProgress>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    repairs: Arc<BTreeMap<String, Repair>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    facts: Arc<BTreeMap<String, Opaque>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    announced_schemas: Arc<BTreeMap<String, String>>,
}

impl From<Checkpoint> for Document {
    fn from(
        Checkpoint {
            target,
            source,
            chain,
        }: Checkpoint,
    ) -> Self {
        let source = SourceDocument {
            position: source.position,
            partitions: Arc::unwrap_or_clone(source.partitions)
                .into_iter()
                .collect(),
            tables: source.tables,
            repairs: source.repairs,
            facts: source.facts,
            announced_schemas: source.announced_schemas,
        };
        Self {
            target,
            source,
            chain,
        }
    }
}

impl From<Document> for Checkpoint {
    fn from(
        Document {
            target,
            source,
            chain,
        }: Document,
    ) -> Self {
        let source = Progress {
            position: source.position,
            partitions: Arc::new(source.partitions.into_iter().collect()),
            tables: source.tables,
            repairs: source.repairs,
            facts: source.facts,
            announced_schemas: source.announced_schemas,
        };
        Self {
            target,
            source,
            chain,
        }
    }
}
