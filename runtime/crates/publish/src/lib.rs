//! The size limit, and the targets that records go to.

mod kafka;
mod lanes;
mod receipt;
mod refusal;
mod size;
mod stdout;
mod topics;
mod window;

use std::sync::Arc;

pub use kafka::{Entry, KafkaTarget};
pub use receipt::{Receipt, Reports};
pub use size::{MAX_MESSAGE_BYTES, SizeLimit};
pub use stdout::{StdoutTarget, write_bytes};
use weir_model::{Error, Records, Result};

/// Where records go. Its calls may block, and come from one thread at a time.
pub trait Target: Send + Sync {
    /// Makes sure that these topics can be used.
    fn prepare(&self, topics: &[Arc<str>]) -> Result<()>;

    /// Sends the records in order. The receipt is signed once all of them are safe.
    fn send(&self, records: &Records, receipt: Receipt) -> Result<()>;

    /// The latest trouble in reaching the target, which may have passed since.
    fn trouble(&self) -> Option<Error>;

    /// Gives up what is still unacknowledged, and makes blocked calls return.
    fn close(&self);
}
