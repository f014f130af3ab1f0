//! Weir's own records in compacted topics: checkpoints, and a cluster's connectors and reports.

mod producer;
mod reader;
mod record;

pub use self::producer::{StateProducer, write_state};
pub use self::reader::StateReader;
pub use self::record::StateRecord;
