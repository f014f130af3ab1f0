//! Reads records from Kafka, and asks about partitions and offsets.

mod offsets;
mod reader;
mod record;
mod requests;
mod settings;

pub use self::offsets::{OffsetSpec, Offsets, offset_list};
pub use self::reader::{Polled, Reader};
pub use self::record::{ConsumedRecord, RecordTime};
pub use self::requests::ConsumerClient;
pub use self::settings::{ConsumerSettings, TopicSelection};
