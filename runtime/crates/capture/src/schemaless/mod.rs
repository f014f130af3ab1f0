//! Events from JSON that names its own columns, as files and topics have it.

mod decode;
mod schemas;

pub use self::decode::{Context, Decoder};
