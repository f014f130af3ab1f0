//! Avro's schemas and its binary encoding.
//!
//! The usual library drops a primitive type's `connect.name`, which is all that tells Debezium's
//! dates from integers.

mod binary;
mod declare;
mod logical;
mod parse;

pub use self::binary::{read, write};
pub use self::declare::text;
pub use self::parse::parse;
