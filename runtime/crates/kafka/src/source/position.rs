//! A topic source's positions in the checkpoint, and which of them its group is to be told.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_model::{Location, LogSegment, Mark, Opaque, Partition, Position, Progress, json};

use crate::consumer::Offsets;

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
#[derive(Serialize, Deserialize)]
struct PartitionPosition {
    /// The offset of the next record to read.
    offset: i64,
    /// What tells the topic from another of the same name, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    topic_id: Option<String>,
    /// The run that has read up to here.
    run: RunId,
}

/// One partition, as one run reads it.
#[derive(Debug)]
pub struct PartitionLog {
    pub partition: Partition,
    pub run: RunId,
}

impl PartitionLog {
    /// Returns the progress from which the record at `offset` is the next to be read.
    pub fn mark(&self, offset: i64) -> Mark {
        let position = PartitionPosition {
            offset,
            topic_id: None,
            run: self.run,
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
    pub fn moved_in(&self, progress: &Progress, run: RunId) -> Offsets {
        let mut moved = Offsets::new();
        if Arc::ptr_eq(&self.0, &progress.partitions) {
            return moved;
        }
        for (partition, position) in progress.partitions.iter() {
            if self.0.get(partition) != Some(position)
                && let Some(position) = position.read::<PartitionPosition>()
                && position.run == run
            {
                moved.insert(partition.clone(), position.offset);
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
        let partition = partition(number);
        progress.apply(PartitionLog { partition, run }.mark(offset));
    }

    #[test]
    fn an_offset_of_an_earlier_run_is_never_committed() {
        let mut progress = Progress::default();
        let nothing = CommittedPositions::of(&progress);
        read_up_to(&mut progress, 0, 10, RunId(1));
        assert_eq!(nothing.moved_in(&progress, RunId(2)), Offsets::new());
    }

    #[test]
    fn after_a_reset_of_the_group_the_same_offset_is_committed_again() {
        let mut progress = Progress::default();
        read_up_to(&mut progress, 0, 10, RunId(1));
        let at_start = CommittedPositions::of(&progress);
        read_up_to(&mut progress, 0, 10, RunId(2));
        assert_eq!(
            at_start.moved_in(&progress, RunId(2)),
            [(partition(0), 10)].into()
        );
    }

    #[test]
    fn a_partition_that_stands_still_is_left_to_its_new_member() {
        let mut progress = Progress::default();
        read_up_to(&mut progress, 0, 10, RunId(1));
        let committed = CommittedPositions::of(&progress);
        read_up_to(&mut progress, 1, 5, RunId(1));
        assert_eq!(
            committed.moved_in(&progress, RunId(1)),
            [(partition(1), 5)].into()
        );
    }
}
