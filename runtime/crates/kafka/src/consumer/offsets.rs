//! Offsets in partitions: how a user names them, and how librdkafka takes them.

use std::collections::BTreeMap;
use std::str::FromStr;

use rdkafka::{Offset, TopicPartitionList};
use weir_model::{Error, Partition, Result, time};

use super::topic_id::TopicId;

const MICROS_PER_MILLI: i64 = 1000;

/// An offset for each partition. A partition's `name` is its topic.
pub type Offsets = BTreeMap<Partition, i64>;

/// An offset of a group. Weir stamps it with the topic's id, since a commit can land after the
/// topic has been made again. One that an operator has set has no stamp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupOffset {
    pub offset: i64,
    pub topic_id: Option<TopicId>,
}

pub type StampedOffsets = BTreeMap<Partition, GroupOffset>;

/// Names an offset in each partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetSpec {
    Earliest,
    Latest,
    /// This offset or, if it lies outside the partition's committed records, their nearer end.
    Offset(i64),
    /// This offset, wherever it lies.
    Exactly(i64),
    /// The first record at or after this time, in milliseconds since 1970.
    Time(i64),
}

impl FromStr for OffsetSpec {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str =
            "must be earliest, latest, an offset, or a time such as 2026-10-15T08:30:00Z";
        match text.trim().to_ascii_lowercase().as_str() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            digits if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                digits.parse().map(Self::Offset).map_err(|_| EXPECTED)
            }
            _ => {
                let micros = time::parse(text).ok_or(EXPECTED)?;
                Ok(Self::Time(micros.div_euclid(MICROS_PER_MILLI).max(0)))
            }
        }
    }
}

pub fn stamped_list(offsets: &StampedOffsets) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, stamped) in offsets {
        add(&mut list, partition, Offset::Offset(stamped.offset))?;
    }
    for (mut entry, stamped) in list.elements().into_iter().zip(offsets.values()) {
        if let Some(id) = &stamped.topic_id {
            entry.set_metadata(id.to_metadata());
        }
    }
    Ok(list)
}

pub(super) fn offset_list(offsets: &Offsets) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, &offset) in offsets {
        add(&mut list, partition, Offset::Offset(offset))?;
    }
    Ok(list)
}

/// Returns a list that has the same `offset` for each partition.
pub(super) fn uniform_list(partitions: &[Partition], offset: Offset) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for partition in partitions {
        add(&mut list, partition, offset)?;
    }
    Ok(list)
}

/// Returns a list of partitions with no offsets.
pub(super) fn partition_list(partitions: &[Partition]) -> Result<TopicPartitionList> {
    uniform_list(partitions, Offset::Invalid)
}

pub(super) fn partitions_in(list: &TopicPartitionList) -> Vec<Partition> {
    let mut partitions = Vec::new();
    for entry in list.elements() {
        partitions.push(Partition {
            name: entry.topic().into(),
            number: entry.partition(),
        });
    }
    partitions
}

fn add(list: &mut TopicPartitionList, partition: &Partition, offset: Offset) -> Result<()> {
    let topic = &partition.name;
    let added = list.add_partition_offset(topic, partition.number, offset);
    added.map_err(|error| Error::fatal(format!("topic {topic}: {error}")))
}
