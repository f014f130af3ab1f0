//! A pipeline's checkpoint, as it is handled while the pipeline does not run.

use std::sync::Arc;

use serde_json::{Value, json};
use weir_capture::{Membership, Source};
use weir_model::{Error, Result};

use crate::Config;
use crate::checkpoint::{Checkpoint, CheckpointFile, CheckpointTopic, Store};
use crate::pipeline::blocking;

impl Config {
    /// Names the checkpoint. Each task of a pipeline has its own.
    pub(crate) fn key(&self) -> String {
        if self.task == 0 {
            self.name.clone()
        } else {
            format!("{}.{}", self.name, self.task)
        }
    }

    /// Only one that is locked may be written.
    pub(crate) fn store(&self, is_locked: bool, membership: Membership) -> Result<Arc<dyn Store>> {
        let file = || match is_locked {
            true => CheckpointFile::lock(&self.state_dir, &self.key()),
            false => Ok(CheckpointFile::peek(&self.state_dir, &self.key())),
        };
        Ok(match &self.target.positions {
            Some(positions) => {
                let file = positions.has_folder.then(file).transpose()?;
                Arc::new(CheckpointTopic::new(
                    positions.clone(),
                    self.key(),
                    file,
                    membership,
                ))
            }
            None => Arc::new(file()?),
        })
    }

    /// In the form of the checkpoint file, less its checksum. It blocks.
    pub fn position(&self) -> Result<Option<Value>> {
        Ok(self
            .store(false, Membership::default())?
            .load()?
            .map(|state| json!({"version": 1, "state": state})))
    }

    /// It blocks.
    pub fn set_position(&self, position: &Value) -> Result<()> {
        let state = serde_json::from_value::<Checkpoint>(position["state"].clone())
            .ok()
            .filter(|_| position["version"] == 1);
        let state = state.ok_or_else(|| {
            Error::usage(
                "the offset must be one of Weir's checkpoints, with its `version` and `state`",
            )
        })?;
        let store = self.store(true, Membership::default())?;
        store.take().and_then(|_| store.save(&state))
    }

    /// Drops what the pipeline made on its source and then its checkpoint, and says what it did. `None` if it has none.
    pub async fn remove(&self) -> Result<Option<Vec<String>>> {
        let peeked = self.store(false, Membership::default())?;
        if blocking(move || peeked.load()).await?.is_none() {
            return Ok(None);
        }
        let store = self.store(true, Membership::default())?;
        let taken = store.clone();
        let checkpoint = blocking(move || taken.take().and_then(|_| taken.load()))
            .await?
            .unwrap_or_default();
        let mut done = Source::new(self.source.clone())?
            .remove(&checkpoint.source)
            .await?;
        done.extend(
            self.shelf()
                .remove()?
                .map(|folder| format!("removed the bundles in {}", folder.display())),
        );
        done.push(format!(
            "removed the checkpoint {}",
            blocking(move || store.remove()).await?
        ));
        Ok(Some(done))
    }
}
