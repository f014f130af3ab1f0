//! What the API, the store and the worker of one process share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use weir_model::Error;
use weir_pipeline::Monitor;

use crate::board::{Board, TaskId};
use crate::connector::Connector;

#[derive(Default)]
pub struct Shared {
    pub connectors: Mutex<BTreeMap<String, Arc<Connector>>>,
    pub board: Mutex<Board>,
    pub slots: Mutex<Slots>,
    /// Of the tasks that run here.
    pub monitors: Mutex<BTreeMap<TaskId, Arc<Monitor>>>,
    /// Why the worker must end.
    pub failure: Mutex<Option<Error>>,
    /// Notified when the worker has something to act on.
    pub changed: Notify,
}

#[derive(Default)]
pub struct Slots {
    /// `None` for all.
    pub held: Option<BTreeSet<u32>>,
    /// Those with a task that has not yet ended here.
    pub busy: BTreeSet<u32>,
}

impl Shared {
    pub fn apply(&self, name: &str, connector: Option<Connector>) {
        match connector {
            Some(connector) => self.connectors.lock().insert(name.into(), connector.into()),
            None => self.connectors.lock().remove(name),
        };
        self.changed.notify_one();
    }

    pub fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(error);
        self.changed.notify_one();
    }
}
