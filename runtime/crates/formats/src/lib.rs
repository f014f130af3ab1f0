//! Envelopes and encodings, both ways: rows become a message's key and value, and messages become changes.
//!
//! Weir's own JSON is written straight from a batch's spans. All else goes through `typed`: a schema says what each
//! value must become, and `connect`, `avro` and `protobuf` write the result.

mod avro;
mod connect;
mod protobuf;
mod read;
mod registry;
mod settings;
mod typed;
mod unframe;
mod write;

pub use read::{Change, Columns, read_change, read_row};
pub use registry::{Registry, RegistrySettings, Schemas};
pub use settings::{
    BinaryMode, DecimalMode, Deletes, Encoding, Format, Home, Output, SubjectStrategy, TimeMode,
    Values,
};
pub use typed::Misfit;
pub use unframe::{Document, Unframer};
pub use write::{Envelope, Writer, debezium_topic};
