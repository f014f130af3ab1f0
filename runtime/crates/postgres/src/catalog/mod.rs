//! What the server's catalog says about tables, types and publications.
//!
//! No query here locks a table, so none waits for a migration.

mod listing;
pub mod publication;
mod table;
mod types;

pub use listing::{ListedTable, Listing, RelationKind};
pub use publication::{Publication, PublicationEntry};
pub use table::{ColumnDefinition, KeySource, ReplicaIdentity, TableDefinition, TablePart};
pub use types::Types;
