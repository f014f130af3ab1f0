//! The parts of a running worker, as its API and its tasks see them.

use std::sync::Arc;

use parking_lot::Mutex;
use weir_chain::Host;
use weir_engine::remove_through;
use weir_model::Result;

use crate::record::Connector;
use crate::settings::Settings;
use crate::state::Shared;
use crate::store::Store;

pub struct Server {
    /// This worker's name in a status.
    pub worker_id: String,
    pub settings: Settings,
    pub host: Host,
    pub shared: Arc<Shared>,
    pub store: Box<dyn Store>,
    /// The id of the Kafka cluster.
    pub cluster_id: String,
    /// It is held from reading a connector's record to writing it, so that two requests to this
    /// worker do not undo each other.
    pub editing: Mutex<()>,
}

impl Server {
    /// Removes the requests up to this one from a connector's record. It blocks.
    pub fn remove_requests(&self, name: &str, last: &str) -> Result<()> {
        let _editing = self.editing.lock();
        self.store.sync()?;
        let Some(stored) = self.shared.connector(name) else {
            return Ok(());
        };
        let mut connector = Connector::clone(&stored);
        if remove_through(&mut connector.requests, last) {
            self.store.put(connector)?;
        }
        Ok(())
    }

    /// Returns the text with the values of all secret references struck out.
    pub fn scrub(&self, text: &str) -> String {
        self.settings.hosting.secrets.scrub(text).into_owned()
    }
}
