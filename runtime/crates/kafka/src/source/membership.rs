//! What a topic source shares with an exactly-once target, which commits its offsets for it.

use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::consumer::ConsumerGroupMetadata;
use weir_model::{Error, Progress, Result};

use super::position::{CommittedPositions, RunId};
use crate::producer::GroupOffsets;

/// The source's latest run, and who it is in its group. Clones share it.
#[derive(Clone, Default)]
pub struct Membership(Arc<Mutex<Option<Member>>>);

#[derive(Clone)]
struct Member {
    run: RunId,
    /// The group and this member's generation in it, once it has been given partitions.
    metadata: Option<Arc<ConsumerGroupMetadata>>,
}

impl Membership {
    /// Starts a run, which takes the place of any earlier one.
    pub(super) fn begin_run(&self) -> RunId {
        let run = RunId::random();
        let metadata = None;
        *self.0.lock() = Some(Member { run, metadata });
        run
    }

    /// Notes a new generation. The thread of an earlier run may still be ending, and is ignored.
    pub(super) fn set_metadata(&self, run: RunId, metadata: Option<ConsumerGroupMetadata>) {
        if let Some(member) = &mut *self.0.lock()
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
        let Some(Member { run, metadata }) = self.0.lock().clone() else {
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
