//! Events from JSON that names its own columns, as files and topics have it.
//!
//! A database says what a table's columns are before it sends a row. Here the rows say so, and a
//! [`Decoder`] makes a new version of a table whenever a row does not fit those that it has.

mod decode;
mod filter;
mod versions;

pub use self::decode::Decoder;
pub use self::filter::TableFilter;
pub use self::versions::ChangeContext;
