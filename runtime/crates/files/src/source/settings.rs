//! The file source's keys in `[source]`.
//!
//! It needs none of its own. It takes those of the databases, so that a pipeline which was written
//! for a database can be tried on a file with nothing but `--source`.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_config::{Count, Keys, Node, TimeSpan};
use weir_connector::SnapshotMode;
use weir_model::Result;

const MAX_SNAPSHOT_READERS: usize = 64;
const MAX_SERVER_ID: usize = u32::MAX as usize;

/// The databases' keys, none of which has any effect on a file.
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "these are read only to refuse a wrong value")]
struct DatabaseKeys {
    snapshot_mode: Option<SnapshotMode>,
    snapshot_readers: Option<Count<1, MAX_SNAPSHOT_READERS>>,
    slot: Option<String>,
    publication: Option<String>,
    adopt_slot: Option<bool>,
    failover: Option<bool>,
    server_id: Option<Count<1, MAX_SERVER_ID>>,
    pass_over: Option<Vec<String>>,
    stall_timeout: Option<TimeSpan>,
}

pub fn keys() -> Keys {
    Keys::of::<DatabaseKeys>()
}

/// Fails if a key has a value that a database would refuse too.
pub fn check(section: &Node) -> Result<()> {
    section.read_part::<DatabaseKeys>()?;
    Ok(())
}
