//! A connector's record: all that the workers need to know to run it.
//!
//! It is stored as JSON, in a file or a topic, so its fields keep their stored names.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use weir_connect::Properties;
use weir_engine::Request;
use weir_model::{Error, Result};

/// The version of the stored records and reports.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Connector {
    pub version: u32,
    pub name: String,
    pub config: Properties,
    #[serde(rename = "target")]
    pub target_state: TargetState,
    /// A task's number is its place in this list.
    pub tasks: Vec<Task>,
    /// It changes when the list of the topics written to is to be forgotten.
    pub topics_epoch: u32,
    /// The commands that wait for the task, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Request>,
}

/// The state that the user has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum TargetState {
    Running,
    Paused,
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    /// The share of the cluster's work to which the task belongs. The worker that holds the
    /// assignment runs the task.
    #[serde(rename = "slot")]
    pub assignment: u32,
    /// It changes when the task is to start again.
    pub epoch: u32,
}

/// Names a task throughout the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskId {
    pub connector: String,
    pub number: u32,
}

/// Returns an epoch. It is drawn at random, so that two workers that change a connector at the
/// same moment do not choose the same.
pub fn new_epoch() -> u32 {
    fastrand::u32(..)
}

impl Connector {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
        if let Some(version) = json["version"].as_u64()
            && version > FORMAT_VERSION.into()
        {
            return Err(Error::fatal("a connector's record has a newer format")
                .remedy("run the Weir that wrote it"));
        }
        // serde's own message could quote a password.
        serde_json::from_value(json).map_err(|_| Error::fatal("a connector's record is damaged"))
    }

    pub fn task_numbers(&self) -> Range<u32> {
        0..self.tasks.len() as u32
    }

    /// Returns the tasks that the API shows. As in Connect, a stopped connector has none.
    pub fn visible_task_numbers(&self) -> Range<u32> {
        match self.target_state {
            TargetState::Running | TargetState::Paused => self.task_numbers(),
            TargetState::Stopped => 0..0,
        }
    }

    pub fn task_id(&self, number: u32) -> TaskId {
        TaskId {
            connector: self.name.clone(),
            number,
        }
    }

    pub fn assignments(&self) -> impl Iterator<Item = u32> {
        self.tasks.iter().map(|task| task.assignment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_keeps_its_stored_form() {
        let stored = concat!(
            r#"{"version":1,"name":"shop","config":{"name":"shop"},"target":"PAUSED","#,
            r#""tasks":[{"slot":3,"epoch":7}],"topics_epoch":9}"#,
        );
        let connector = Connector::parse(stored.as_bytes()).unwrap();
        assert_eq!(serde_json::to_string(&connector).unwrap(), stored);
    }
}
