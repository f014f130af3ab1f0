//! A topic source's positions in the checkpoint, and which of them its group is to be told.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_model::{Location, LogSegment, Mark, Opaque, Partition, Position, Progress, json};

use crate::consumer::{GroupOffset, StampedOffsets, TopicId, TopicIds};

/// Tells one run of a source from every other.
///
/// The checkpoint still has the offsets of earlier runs. They must never be committed to the group,
/// which an operator may have reset since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunId(u64);

impl RunId {
    pub fn random() -> Self {
        Self(fastrand::u64(..))
    }
}

/// How far one partition has been published.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionPosition {
    /// The offset of the next record to read.
    pub offset: i64,
    /// The group that it was read in. Another group starts afresh.
    #[serde(default)]
    pub group: Arc<str>,
    /// What tells the topic from another of the same name, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic_id: Option<TopicId>,
    /// The run that has read up to here. There is none where a run has only started here, and the
    /// group has the offset already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
}

/// What a run writes into its positions besides their offsets.
#[derive(Debug)]
pub struct RunIdentity {
    pub id: RunId,
    pub group: Arc<str>,
    /// A topic keeps its id for the whole run, which ends if the topic is made again.
    topic_ids: Mutex<HashMap<Arc<str>, TopicId>>,
}

impl RunIdentity {
    pub fn new(id: RunId, group: &str) -> Arc<Self> {
        Arc::new(Self {
            id,
            group: group.into(),
            topic_ids: Mutex::default(),
        })
    }

    pub fn topic_id(&self, topic: &str) -> Option<TopicId> {
        self.topic_ids.lock().get(topic).cloned()
    }

    /// Notes the ids that are new. Returns a topic whose id has changed, if there is one.
    pub fn learn(&self, found: &TopicIds) -> Option<Arc<str>> {
        let mut known = self.topic_ids.lock();
        for (topic, id) in found {
            let Some(id) = id else { continue };
            if id.replaces(known.entry(topic.clone()).or_insert_with(|| id.clone())) {
                return Some(topic.clone());
            }
        }
        None
    }

    pub fn log_of(&self, partition: Partition) -> PartitionLog {
        PartitionLog {
            topic_id: self.topic_id(&partition.name),
            partition,
            group: self.group.clone(),
            run: self.id,
        }
    }
}

/// One partition, as one run reads it.
#[derive(Debug)]
pub struct PartitionLog {
    pub partition: Partition,
    group: Arc<str>,
    topic_id: Option<TopicId>,
    run: RunId,
}

impl PartitionLog {
    /// Returns the progress from which the record at `offset` is the next to be read.
    pub fn mark(&self, offset: i64) -> Mark {
        self.mark_by(Some(self.run), offset)
    }

    /// Returns the same for an offset that the group has already.
    pub fn starting_mark(&self, offset: i64) -> Mark {
        self.mark_by(None, offset)
    }

    fn mark_by(&self, run: Option<RunId>, offset: i64) -> Mark {
        let position = PartitionPosition {
            offset,
            group: self.group.clone(),
            topic_id: self.topic_id.clone(),
            run,
        };
        Mark::Partition {
            partition: self.partition.clone(),
            position: Opaque::new(&position),
        }
    }
}

impl LogSegment for PartitionLog {
    fn resume_mark(&self, location: Location) -> Mark {
        self.mark(location.offset.cast_signed())
    }

    fn metadata(&self, location: Location) -> String {
        let topic = json::quoted(&self.partition.name);
        let partition = self.partition.number;
        let offset = location.offset;
        format!(
            "{{\"snapshot\":false,\"position\":\"{partition}:{offset}\",\"topic\":{topic},\
             \"partition\":{partition},\"offset\":{offset}}}"
        )
    }

    fn describe(&self, location: Location, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Partition { name, number } = &self.partition;
        write!(f, "offset {} of {name}-{number}", location.offset)
    }
}

/// The checkpoint's positions as they were at the last commit to the group.
///
/// A position that has not moved since is not committed again. Its partition may be another
/// member's by now, and the old offset would take that member back.
pub struct CommittedPositions(Arc<BTreeMap<Partition, Position>>);

impl CommittedPositions {
    pub fn of(progress: &Progress) -> Self {
        Self(progress.partitions.clone())
    }

    /// Returns the offsets in `progress` that `run` has moved since.
    pub fn moved_in(&self, progress: &Progress, run: RunId) -> StampedOffsets {
        let mut moved = StampedOffsets::new();
        if Arc::ptr_eq(&self.0, &progress.partitions) {
            return moved;
        }
        for (partition, position) in progress.partitions.iter() {
            if self.0.get(partition) != Some(position)
                && let Some(position) = position.read::<PartitionPosition>()
                && position.run == Some(run)
            {
                let PartitionPosition {
                    offset, topic_id, ..
                } = position;
                moved.insert(partition.clone(), GroupOffset { offset, topic_id });
            }
        }
        moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partition(number: i32) -> Partition {
        let name = "orders".into();
        Partition { name, number }
    }

    fn read_up_to(progress: &mut Progress, number: i32, offset: i64, run: RunId) {
        let log = RunIdentity::new(run, "group").log_of(partition(number));
        progress.apply(log.mark(offset));
    }

    fn only(number: i32, offset: i64) -> StampedOffsets {
        let topic_id = None;
        [(partition(number), GroupOffset { offset, topic_id })].into()
    }

    #[test]
    fn an_offset_of_an_earlier_run_is_never_committed() {
        let mut progress = Progress::default();
        let nothing = CommittedPositions::of(&progress);
        read_up_to(&mut progress, 0, 10, RunId(1));
        assert_eq!(nothing.moved_in(&progress, RunId(2)), StampedOffsets::new());
    }

    #[test]
    fn after_a_reset_of_the_group_the_same_offset_is_committed_again() {
        let mut progress = Progress::default();
        read_up_to(&mut progress, 0, 10, RunId(1));
        let at_start = CommittedPositions::of(&progress);
        read_up_to(&mut progress, 0, 10, RunId(2));
        assert_eq!(at_start.moved_in(&progress, RunId(2)), only(0, 10));
    }

    #[test]
    fn a_partition_that_stands_still_is_left_to_its_new_member() {
        let mut progress = Progress::default();
        read_up_to(&mut progress, 0, 10, RunId(1));
        let committed = CommittedPositions::of(&progress);
        read_up_to(&mut progress, 1, 5, RunId(1));
        assert_eq!(committed.moved_in(&progress, RunId(1)), only(1, 5));
    }
}
