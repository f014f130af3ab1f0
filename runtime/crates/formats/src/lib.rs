//! Envelopes, both ways: rows become a message's value, and lines of JSON become changes.

mod read;
mod write;

pub use read::{Change, Columns, read_change, read_row};
pub use write::Envelope;
