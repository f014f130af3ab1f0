//! Offsets in partitions: how a user names them, and how librdkafka takes them.

use std::collections::BTreeMap;
use std::str::FromStr;

use rdkafka::{Offset, TopicPartitionList};
use weir_model::{Error, Partition, Result, time};

const MICROS_PER_MILLI: i64 = 1000;

/// An offset for each partition. A partition's `name` is its topic.
pub type Offsets = BTreeMap<Partition, i64>;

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

pub fn offset_list(offsets: &Offsets) -> Result<TopicPartitionList> {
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
