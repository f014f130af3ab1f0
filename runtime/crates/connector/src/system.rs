//! How a checkpoint knows the system that it was published to.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The identity of a cluster or server. It stays the same when the address changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SystemId {
    /// What it is, for a person: "Kafka cluster", or "standard output".
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

impl fmt::Display for SystemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.id {
            Some(id) => write!(f, "{} {id}", self.kind),
            None => f.write_str(&self.kind),
        }
    }
}
