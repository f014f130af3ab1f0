//! Shares records out among several producers.
//!
//! Within a run a key always takes the same lane, and a lane has one request in flight, so each key is
//! as safe as with one producer. A lane gets whole partitions, which keeps its batches large.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ptr::{null, null_mut};

use rdkafka::bindings::rd_kafka_msg_partitioner_murmur2;
use weir_model::Record;

/// Chooses among `lanes` for the records of one topic.
pub struct Lanes {
    lanes: usize,
    partitions: u32,
    /// The lane of partition 0. It differs between topics, so that small topics spread too.
    first: usize,
}

impl Lanes {
    pub fn new(lanes: usize, topic: &str, partitions: u32) -> Self {
        let mut hasher = DefaultHasher::new();
        topic.hash(&mut hasher);
        Self {
            lanes,
            partitions,
            first: hasher.finish() as usize % lanes,
        }
    }

    #[inline]
    pub fn of(&self, record: &Record<'_>) -> usize {
        if self.lanes == 1 {
            return 0;
        }
        let by_key = || partition_of(record.key.unwrap_or_default(), self.partitions);
        (self.first + record.spans.partition.unwrap_or_else(by_key) as usize) % self.lanes
    }
}

fn partition_of(key: &[u8], partitions: u32) -> u32 {
    let partitions = partitions.cast_signed().max(1);
    // SAFETY: this partitioner reads `key.len()` bytes of the key and divides by the count, which is
    // positive. It does not use the topic or the two opaque pointers.
    let partition = unsafe {
        rd_kafka_msg_partitioner_murmur2(
            null(),
            key.as_ptr().cast(),
            key.len(),
            partitions,
            null_mut(),
            null_mut(),
        )
    };
    partition.cast_unsigned()
}
