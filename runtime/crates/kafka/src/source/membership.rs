//! What a topic source shares with a Kafka target, which may commit its offsets for it, and may
//! keep the checkpoints of the group's other members.

use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::consumer::ConsumerGroupMetadata;
use weir_model::{Error, Partition, Position, Progress, Result};

use super::position::{CommittedPositions, RunId};
use crate::checkpoint::CheckpointTopic;
use crate::producer::GroupOffsets;

/// The source's latest run, and who it is in its group. Clones share it.
#[derive(Clone, Default)]
pub struct Membership {
    member: Arc<Mutex<Option<Member>>>,
    store: Arc<Mutex<Option<Arc<CheckpointTopic>>>>,
}

#[derive(Clone)]
struct Member {
    run: RunId,
    /// The group and this member's generation in it, once it has been given partitions.
    metadata: Option<Arc<ConsumerGroupMetadata>>,
}

impl Membership {
    /// Tells the source of the topic that holds its checkpoint.
    pub fn set_store(&self, store: Arc<CheckpointTopic>) {
        *self.store.lock() = Some(store);
    }

    /// Returns the positions of all pipelines whose checkpoints are in one topic with this one's.
    pub(super) fn stored_positions(&self) -> Result<Vec<(Partition, Position)>> {
        let store = self.store.lock().clone();
        match store {
            Some(store) => store.positions_of_all_pipelines(),
            None => Ok(Vec::new()),
        }
    }

    /// Starts a run, which takes the place of any earlier one.
    pub(super) fn begin_run(&self) -> RunId {
        let run = RunId::random();
        let metadata = None;
        *self.member.lock() = Some(Member { run, metadata });
        run
    }

    /// Notes a new generation. The thread of an earlier run may still be ending, and is ignored.
    pub(super) fn set_metadata(&self, run: RunId, metadata: Option<ConsumerGroupMetadata>) {
        if let Some(member) = &mut *self.member.lock()
            && member.run == run
        {
            member.metadata = metadata.map(Arc::new);
        }
    }

    /// Returns the offsets that belong in the transaction which commits `progress`, if any do.
    pub fn offsets_to_commit(
        &self,
        committed: &CommittedPositions,
        progress: &Progress,
    ) -> Result<Option<GroupOffsets>> {
        let Some(Member { run, metadata }) = self.member.lock().clone() else {
            return Ok(None);
        };
        let offsets = committed.moved_in(progress, run);
        if offsets.is_empty() {
            return Ok(None);
        }
        // Records that were committed without their offsets would be published twice.
        let Some(member) = metadata else {
            return Err(Error::environment("the source is no member of its group"));
        };
        Ok(Some(GroupOffsets { offsets, member }))
    }
}
