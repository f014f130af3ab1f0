//! The parts of a running worker, as its API and its tasks see them.

use std::sync::Arc;

use parking_lot::Mutex;
use weir_chain::Host;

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
    /// Returns the text with the values of all secret references struck out.
    pub fn scrub(&self, text: &str) -> String {
        self.settings.hosting.secrets.scrub(text).into_owned()
    }
}
