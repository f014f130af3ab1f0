//! Where connectors and reports are kept: in a folder for a worker on its own, and in topics for
//! a cluster.

mod cluster;
mod contract;
mod folder;

use std::sync::Arc;

use weir_kafka::ProducerSettings;
use weir_model::Result;

use self::cluster::ClusterStore;
pub use self::contract::{StatusUpdate, Store};
use self::folder::FolderStore;
use crate::settings::Settings;
use crate::state::Shared;

/// Opens the store, and reads all that it holds into `shared`. It blocks.
pub fn open(
    settings: &Settings,
    brokers: &ProducerSettings,
    shared: Arc<Shared>,
) -> Result<Box<dyn Store>> {
    let Some(group) = &settings.hosting.group else {
        let store = FolderStore::open(&settings.hosting.state_dir, shared)?;
        return Ok(Box::new(store));
    };
    let store = ClusterStore::open(group, brokers, settings.session_timeout, shared)?;
    Ok(Box::new(store))
}
