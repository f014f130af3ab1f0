//! Where connectors and reports are kept: in a folder for a worker on its own, and in topics for
//! a cluster.

mod cluster;
mod contract;
mod folder;

use std::sync::Arc;

use weir_model::Result;

use self::cluster::ClusterStore;
pub use self::contract::{StatusUpdate, Store};
use self::folder::FolderStore;
use crate::settings::Settings;
use crate::state::Shared;

/// Opens the store, and reads all that it holds into `shared`. It blocks.
pub fn open(settings: &Settings, shared: &Arc<Shared>) -> Result<Box<dyn Store>> {
    let shared = shared.clone();
    Ok(match &settings.group {
        Some(group) => Box::new(ClusterStore::open(settings, group, shared)?),
        None => Box::new(FolderStore::open(&settings.hosting.state_dir, shared)?),
    })
}
