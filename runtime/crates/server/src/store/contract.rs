//! What the API and the worker ask of a store.

use weir_model::Result;

use crate::board::TaskReport;
use crate::record::{Connector, TaskId};

/// A store keeps the process's shared state up to date with what it holds. Its calls block.
pub trait Store: Send + Sync {
    /// Returns once all that any worker has written so far is known here.
    fn sync(&self) -> Result<()>;

    /// Writes a connector's record. When this returns, it is durable and known here.
    fn put(&self, connector: Connector) -> Result<()>;

    /// Deletes a connector's record. When this returns, that is durable and known here.
    fn delete(&self, name: &str) -> Result<()>;

    /// Brings reports to the board of every worker.
    fn report(&self, updates: Vec<StatusUpdate>) -> Result<()>;

    /// Gives up this worker's assignments.
    fn close(&self);
}

pub struct StatusUpdate {
    pub task: TaskId,
    /// `None` says that the task has been deleted.
    pub report: Option<TaskReport>,
}
