//! Who has saved a checkpoint.

use std::fmt;

use serde::{Deserialize, Serialize};
use weir_connector::Owner;
use weir_model::ErrorKind;

/// Tells one store from every other that has had the same checkpoint, in any process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnerId {
    #[serde(flatten)]
    runner: Runner,
    /// A worker can start a pipeline twice, and two machines can have one process id.
    random: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Runner {
    Worker(String),
    Process(u32),
}

impl OwnerId {
    pub fn new(owner: &Owner) -> Self {
        let runner = match owner {
            Owner::Process => Runner::Process(std::process::id()),
            Owner::Worker(id) => Runner::Worker(id.clone()),
        };
        Self {
            runner,
            random: fastrand::u32(..),
        }
    }

    /// Returns the kind of error that an earlier owner gets once this one has taken over.
    pub fn takeover_kind(&self) -> ErrorKind {
        match self.runner {
            Runner::Worker(_) => ErrorKind::TakenOverByWorker,
            Runner::Process(_) => ErrorKind::TakenOverByProcess,
        }
    }
}

impl fmt::Display for OwnerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.runner {
            Runner::Worker(id) => write!(f, "worker {id}")?,
            Runner::Process(id) => write!(f, "process {id}")?,
        }
        write!(f, " ({:08x})", self.random)
    }
}
