//! The PostgreSQL source: an exact snapshot, then the changes from a logical replication slot.
//!
//! The driver in `weir-database` calls on `run`, once for each attempt. An attempt goes through:
//!
//! 1. `survey`, which checks the server, the slot and the tables that `selection` picks;
//! 2. `setup`, which makes the publication and the slot;
//! 3. `snapshot`, which reads the tables that need it;
//! 4. `stream`, which follows the slot, while `monitor` watches the slot and the tables.
//!
//! The server is told only of positions that the saved checkpoint holds, so it can always send
//! again whatever a crash has cut off.

mod catalog;
mod cells;
mod checkpoint;
mod config;
mod connection;
mod cursor;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod layout;
mod lineage;
mod lsn;
mod monitor;
mod origin;
mod removal;
mod run;
mod selection;
mod setup;
mod slot;
mod snapshot;
mod source;
mod stream;
mod survey;
mod url;
mod values;

use std::sync::Arc;

use weir_connector::SourceKind;

use self::config::SourceConfig;
use self::source::PostgresSource;

/// The source for `postgres://` URLs.
pub const SOURCE: SourceKind = SourceKind {
    schemes: &["postgres", "postgresql"],
    keys: config::keys,
    build: |context| Ok(Arc::new(PostgresSource::new(SourceConfig::read(&context)?))),
};
