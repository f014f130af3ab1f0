//! The checkpoint: what a pipeline remembers between runs.
//!
//! It never passes an event that was not acknowledged or, by policy, dropped. That holds because
//! progress enters it only through the [`Ledger`], which applies a batch's marks once that batch and
//! every earlier one are acknowledged, and because a [`Store`] saves it whole or not at all. A crash
//! can therefore only leave it behind, which means repeats and never a gap.

mod file;
mod ledger;
#[cfg(test)]
mod simulation;
mod topic;
mod trail;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_model::{Progress, Result};
use weir_publish::Target;

pub use self::file::CheckpointFile;
pub use self::ledger::{Entry, Ledger};
pub use self::topic::{CheckpointTopic, Positions, REPLACED};
pub use self::trail::Trail;
use crate::guard::Memory;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The target's identity, which is not its address.
    pub target: String,
    pub source: Progress,
    pub chain: Memory,
}

/// Its calls may block.
pub trait Store: Send + Sync {
    /// Makes this process the one that may save, before each run. Gives the target if records must go through this one.
    fn take(&self) -> Result<Option<Arc<dyn Target>>> {
        Ok(None)
    }

    /// Whether another process can take it away. A failed save then ends the run, and only the next `take` says why.
    fn is_fenced(&self) -> bool {
        false
    }

    /// Answers at once.
    fn may_have_run(&self) -> bool {
        matches!(self.load(), Ok(Some(_)))
    }

    /// Says where it was.
    fn remove(&self) -> Result<String>;

    fn load(&self) -> Result<Option<Checkpoint>>;

    /// When this returns, the checkpoint survives a crash of the machine.
    fn save(&self, checkpoint: &Checkpoint) -> Result<()>;
}

/// For trials, and for sources that cannot be read twice.
pub struct Nowhere;

impl Store for Nowhere {
    fn remove(&self) -> Result<String> {
        Ok("nowhere".into())
    }

    fn load(&self) -> Result<Option<Checkpoint>> {
        Ok(None)
    }

    fn save(&self, _: &Checkpoint) -> Result<()> {
        Ok(())
    }
}
