//! Where connectors and reports are kept. Its calls block.

mod cluster;
mod folder;

use std::sync::Arc;

use weir_model::Result;

use crate::board::{Report, TaskId};
use crate::connector::Connector;
use crate::settings::Settings;
use crate::state::Shared;

/// Each keeps [`Shared`] up to date.
pub trait Store: Send + Sync {
    /// Returns once all that any worker has written so far is known here.
    fn sync(&self) -> Result<()>;

    /// When this returns, the record is durable and known here.
    fn put(&self, name: &str, connector: Option<Connector>) -> Result<()>;

    fn report(&self, reports: Vec<(TaskId, Option<Report>)>) -> Result<()>;

    /// Gives up this worker's slots.
    fn close(&self);
}

pub fn open(settings: &Settings, shared: &Arc<Shared>) -> Result<Box<dyn Store>> {
    Ok(match &settings.group {
        Some(group) => Box::new(cluster::Cluster::open(settings, group, shared.clone())?),
        None => Box::new(folder::Folder::open(
            &settings.hosting.state_dir,
            shared.clone(),
        )?),
    })
}
