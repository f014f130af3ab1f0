//! The name of a cluster of workers, from which its consumer group and its topics are named.

use weir_config::{FromNode, Node, setting};
use weir_model::{Result, topic};

#[derive(Clone)]
pub struct Group(String);

impl Group {
    pub fn name(&self) -> &str {
        &self.0
    }

    /// Returns the topic that holds the connectors' records.
    pub fn configs_topic(&self) -> String {
        format!("{}-configs", self.0)
    }

    /// Returns the topic that holds the tasks' reports.
    pub fn status_topic(&self) -> String {
        format!("{}-status", self.0)
    }

    /// Returns the topic that holds the tasks' checkpoints.
    pub fn positions_topic(&self) -> String {
        format!("{}-positions", self.0)
    }

    /// Returns the empty topic whose partitions are the assignments.
    pub fn assignments_topic(&self) -> String {
        format!("{}-slots", self.0)
    }
}

impl FromNode for Group {
    fn from_node(node: &Node) -> Result<Self> {
        let group = Self(node.text()?);
        // This topic has the longest name.
        match topic::fault(&group.positions_topic()) {
            Some(fault) => Err(node.error(fault)),
            None => Ok(group),
        }
    }
}

setting!(Group);
