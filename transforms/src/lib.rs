//! Weir's standard transforms. They use only what the SDK offers every author.
//!
//! Each transform is one module. Its `bind` runs once for each table: it checks the settings, and
//! tells the host what the step reads and writes. Its `apply` runs for each event. The doc comments
//! on a `Settings` struct's fields become its JSON schema, which users see.
//!
//! The host always shows their error text, so none of it may hold a value from a row.

// What the transforms share.
mod binary;
mod calendar;
mod decimal;
mod pairs;
mod place;
mod settings;

// The transforms.
mod cast;
mod changed;
mod drop;
mod extract;
mod filter;
mod flatten;
mod hash;
mod header;
mod hoist;
mod insert;
mod keep;
mod key;
mod mask;
mod outbox;
mod partition;
mod redact;
mod rename;
mod route;
mod timestamp;
mod truncate;

pub use self::drop::DropColumns;
pub use cast::Cast;
pub use changed::Changed;
pub use extract::Extract;
pub use filter::Filter;
pub use flatten::Flatten;
pub use hash::Hash;
pub use header::Headers;
pub use hoist::Hoist;
pub use insert::Insert;
pub use keep::Keep;
pub use key::Key;
pub use mask::Mask;
pub use outbox::Outbox;
pub use partition::Partition;
pub use redact::Redact;
pub use rename::Rename;
pub use route::Route;
pub use timestamp::Timestamp;
pub use truncate::Truncate;

weir_sdk::export! {
    Cast, Changed, DropColumns, Extract, Filter, Flatten, Hash, Headers, Hoist, Insert,
    Keep, Key, Mask, Outbox, Partition, Redact, Rename, Route, Timestamp, Truncate,
}
