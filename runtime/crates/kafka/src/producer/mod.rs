//! Sends records to Kafka in order, and knows when they are safe.
//!
//! A batch's receipt is signed when the last of its records is acknowledged with an offset. After
//! any failure no more is sent, and the pipeline goes back to its checkpoint with a new producer,
//! so a gap can never lie behind a checkpoint.

mod delivery;
mod dispatch;
mod lanes;
mod publish;
mod queue;
mod settings;
mod topics;
mod transaction;
mod window;

pub use self::queue::{BareRecord, Producer};
pub use self::settings::{Acks, Compression, ProducerSettings, Throughput};
pub use self::transaction::{GroupOffsets, TransactionalProducer};
