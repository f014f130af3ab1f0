//! Shares records out among the `producers` of a pipeline. Each of those is called a lane.
//!
//! Within a run a key always takes the same lane, and a lane has one request in flight, so each key
//! is as safe as with one producer. A lane gets whole partitions, which keeps its batches large.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ptr::{null, null_mut};

use rdkafka::bindings::rd_kafka_msg_partitioner_murmur2;
use weir_formats::messages::Record;

/// Chooses the lanes for the records of one topic.
pub struct LaneChooser {
    lane_count: usize,
    partition_count: u32,
    /// The lane of partition 0. It differs between topics, so that small topics spread too.
    first_lane: usize,
}

impl LaneChooser {
    pub fn new(lane_count: usize, topic: &str, partition_count: u32) -> Self {
        let mut hasher = DefaultHasher::new();
        topic.hash(&mut hasher);
        Self {
            lane_count,
            partition_count,
            first_lane: hasher.finish() as usize % lane_count,
        }
    }

    #[inline]
    pub fn lane_of(&self, record: &Record<'_>) -> usize {
        if self.lane_count == 1 {
            return 0;
        }
        let partition = match record.partition {
            Some(chosen) => chosen,
            None => partition_of(record.key.unwrap_or_default(), self.partition_count),
        };
        (self.first_lane + partition as usize) % self.lane_count
    }
}

/// Returns the partition that Java's default partitioner gives a key.
fn partition_of(key: &[u8], partition_count: u32) -> u32 {
    let partition_count = partition_count.cast_signed().max(1);
    // SAFETY: this partitioner reads `key.len()` bytes of the key and divides by the count, which
    // is positive. It does not use the topic or the two opaque pointers.
    let partition = unsafe {
        rd_kafka_msg_partitioner_murmur2(
            null(),
            key.as_ptr().cast(),
            key.len(),
            partition_count,
            null_mut(),
            null_mut(),
        )
    };
    partition.cast_unsigned()
}
