//! A remote store, into which a checkpoint moves from the state folder at the first run.
//!
//! The checkpoint is saved remotely before the file is renamed. A crash in between leaves two that
//! are equal, and the next run finishes the move.

use std::sync::Arc;

use weir_connector::{Checkpoint, CheckpointStore};
use weir_model::{Error, Result};

use super::file::CheckpointFile;

pub struct MovingStore {
    file: CheckpointFile,
    remote: Arc<dyn CheckpointStore>,
    checkpoint_name: String,
}

impl MovingStore {
    pub fn new(
        file: CheckpointFile,
        remote: Arc<dyn CheckpointStore>,
        checkpoint_name: &str,
    ) -> Self {
        Self {
            file,
            remote,
            checkpoint_name: checkpoint_name.to_owned(),
        }
    }

    fn two_checkpoints(&self) -> Error {
        Error::fatal(format!(
            "pipeline {} has one checkpoint {}, and another in its state folder",
            self.checkpoint_name,
            self.remote.location()
        ))
        .remedy("move the file away if the topic's is the right one; otherwise use another name")
    }
}

impl CheckpointStore for MovingStore {
    fn acquire(&self) -> Result<()> {
        self.remote.acquire()?;
        if !self.file.exists() {
            return Ok(());
        }
        match (self.remote.load()?, self.file.load()) {
            (None, local) => {
                if let Some(local) = local? {
                    self.remote.save(&local)?;
                }
            }
            (Some(remote), Ok(Some(local))) if remote == local => {}
            (Some(_), _) => return Err(self.two_checkpoints()),
        }
        self.file.mark_moved()
    }

    fn load(&self) -> Result<Option<Checkpoint>> {
        match self.remote.load()? {
            None if self.file.exists() => self.file.load(),
            remote => Ok(remote),
        }
    }

    fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.remote.save(checkpoint)
    }

    fn remove(&self) -> Result<()> {
        self.remote.remove()?;
        self.file.remove()
    }

    fn location(&self) -> String {
        self.remote.location()
    }

    fn fences(&self) -> bool {
        self.remote.fences()
    }

    fn may_have_run(&self) -> bool {
        self.file.exists() || self.remote.may_have_run()
    }
}
