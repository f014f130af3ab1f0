//! Where a pipeline's checkpoint is kept: in a file in the state folder, in a store of the target's
//! or the cluster's, or nowhere.

mod cursor_key;
mod cursors;
mod file;
mod lines;
mod moving;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use weir_connector::{Checkpoint, CheckpointStore, Owner};
use weir_model::Result;

pub use self::cursor_key::CursorKey;
pub use self::cursors::Cursors;
use self::file::CheckpointFile;
pub use self::file::{create_private_file, has_been_locked, make_folder};
use self::moving::MovingStore;
use crate::config::Config;

/// Returns the pipeline's store for reading, which works while the pipeline runs too.
pub fn open_for_reading(config: &Config) -> Arc<dyn CheckpointStore> {
    if let Some(store) = cluster_store(config) {
        return store;
    }
    with_file(
        config,
        CheckpointFile::unlocked(&config.state_dir, &config.checkpoint_name),
    )
}

/// Returns the pipeline's store for writing. It holds the state folder's lock until it is dropped.
pub fn open_for_writing(config: &Config) -> Result<Arc<dyn CheckpointStore>> {
    if let Some(store) = cluster_store(config) {
        return Ok(store);
    }
    let file = CheckpointFile::lock(&config.state_dir, &config.checkpoint_name)?;
    Ok(with_file(config, file))
}

/// Returns the checkpoint in a state folder, unless there is none or it has moved to a topic.
pub fn read_file(state_dir: &Path, name: &str) -> Result<Option<Checkpoint>> {
    let file = CheckpointFile::unlocked(state_dir, name);
    if file.exists() { file.load() } else { Ok(None) }
}

/// Returns whether the state folder has a checkpoint of this pipeline.
pub fn has_file(config: &Config) -> bool {
    CheckpointFile::unlocked(&config.state_dir, &config.checkpoint_name).exists()
}

/// A task of a cluster moves between machines, so a state folder counts for nothing.
fn cluster_store(config: &Config) -> Option<Arc<dyn CheckpointStore>> {
    match config.owner {
        Owner::Worker(_) => config.remote_store.clone(),
        Owner::Process => None,
    }
}

fn with_file(config: &Config, file: CheckpointFile) -> Arc<dyn CheckpointStore> {
    match &config.remote_store {
        Some(remote) => Arc::new(MovingStore::new(
            file,
            remote.clone(),
            &config.checkpoint_name,
        )),
        None => Arc::new(file),
    }
}

/// The store of a trial, and of a source that cannot be read twice. It forgets what it is given.
pub struct NoStore;

impl CheckpointStore for NoStore {
    fn acquire(&self) -> Result<()> {
        Ok(())
    }

    fn load(&self) -> Result<Option<Checkpoint>> {
        Ok(None)
    }

    fn save(&self, _: &Checkpoint) -> Result<()> {
        Ok(())
    }

    fn remove(&self) -> Result<()> {
        Ok(())
    }

    fn location(&self) -> String {
        "nowhere".into()
    }

    fn fences(&self) -> bool {
        false
    }

    fn may_have_run(&self) -> bool {
        false
    }
}
