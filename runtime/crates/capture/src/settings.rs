//! What a pipeline says about its source.

use std::path::PathBuf;
use std::time::Duration;

use weir_model::Secret;
use weir_names::Glob;

use crate::{Access, Admission, TopicSettings};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SnapshotMode {
    /// Publish a table's rows before its changes.
    #[default]
    Initial,
    Never,
}

#[derive(Clone, Debug)]
pub struct SourceSettings {
    /// The pipeline's name: letters, digits, `_` and `-`.
    pub pipeline: String,
    /// A database URL, a file's path, or `-` for standard input.
    pub url: Secret,
    /// The folder that relative paths in `url` start from.
    pub base: PathBuf,
    pub access: Access,
    pub tables: Vec<Glob>,
    /// The key columns of a file of bare rows.
    pub key: Vec<String>,
    pub admission: Admission,
    pub snapshot_mode: SnapshotMode,
    /// The last match overrides `snapshot_mode`.
    pub snapshot_modes: Vec<(Glob, SnapshotMode)>,
    /// How many connections read a snapshot at once.
    pub snapshot_readers: usize,
    /// By default `weir_` and the pipeline's name.
    pub slot: Option<String>,
    /// A publication that someone else keeps. By default Weir keeps one, named like the slot.
    pub publication: Option<String>,
    /// Whether to take over a slot that exists although there is no checkpoint.
    pub adopt_slot: bool,
    /// Whether the slot is to be copied to standbys, where the server can do that.
    pub failover: bool,
    /// The id under which MySQL knows this reader. By default one is drawn and kept in the checkpoint.
    pub server_id: Option<u32>,
    /// Transactions of MySQL's log, as `FILE:OFFSET`, in which to pass over what cannot be captured.
    pub pass_over: Vec<String>,
    /// Whether a TRUNCATE of some tables is published, so that consumers clear them. The last match counts.
    pub emits_truncate: Vec<(Glob, bool)>,
    /// For a `kafka://` URL.
    pub topics: Option<TopicSettings>,
    /// How long a server may stay silent before the connection counts as lost.
    pub stall_timeout: Duration,
}

impl SourceSettings {
    /// The defaults for everything but the pipeline's name and the URL.
    pub fn new(pipeline: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            pipeline: pipeline.into(),
            url: Secret::new(url),
            base: PathBuf::new(),
            access: Access::default(),
            tables: Vec::new(),
            key: Vec::new(),
            admission: Admission::default(),
            snapshot_mode: SnapshotMode::Initial,
            snapshot_modes: Vec::new(),
            snapshot_readers: 2,
            slot: None,
            publication: None,
            adopt_slot: false,
            failover: false,
            server_id: None,
            pass_over: Vec::new(),
            emits_truncate: Vec::new(),
            topics: None,
            stall_timeout: Duration::from_secs(60),
        }
    }

    pub fn snapshot_mode_of(&self, table: &str) -> SnapshotMode {
        let own = self
            .snapshot_modes
            .iter()
            .rfind(|(glob, _)| glob.matches(table));
        own.map_or(self.snapshot_mode, |(_, mode)| *mode)
    }
}
