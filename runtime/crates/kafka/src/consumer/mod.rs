//! Reads records from Kafka, and asks about partitions and offsets.

mod offsets;
mod reader;
mod rebalances;
mod record;
mod requests;
mod settings;
mod topic_id;

pub use self::offsets::{GroupOffset, OffsetSpec, Offsets, StampedOffsets, stamped_list};
pub use self::reader::{Polled, Reader};
pub use self::record::{ConsumedRecord, RecordTime};
pub use self::requests::ConsumerClient;
pub use self::settings::{ConsumerSettings, TopicSelection};
pub use self::topic_id::{TopicId, TopicIds};
