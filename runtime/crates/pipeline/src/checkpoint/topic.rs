//! The checkpoint in a compacted topic, saved in a transaction.
//!
//! Taking the transactional id fences whoever had it, so only the latest owner can save. A producer cannot tell being
//! fenced from having its transaction time out, so each entry names its owner: one that fails takes the id again only
//! while the last entry is still its own. With exactly-once delivery the records go through the same producer, and so
//! are committed with the checkpoint that covers them or not at all.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_capture::Membership;
use weir_kafka::{Admin, Offsets, ProducerSettings};
use weir_model::{Error, Result};
use weir_publish::{Entry, KafkaTarget, Target};

use super::{Checkpoint, CheckpointFile, Store};

const VERSION: u32 = 1;
const PARTITIONS: i32 = 16;
/// How an error starts when another process has taken over.
pub const REPLACED: &str = "the pipeline has been taken over by ";

#[derive(Clone, Debug)]
pub struct Positions {
    pub producer: ProducerSettings,
    pub topic: String,
    pub exactly_once: bool,
    /// Says who this process is.
    pub owner: String,
    /// Whether the state folder's lock and checkpoint count.
    pub has_folder: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored<State> {
    version: u32,
    owner: String,
    state: Option<State>,
}

pub struct CheckpointTopic {
    positions: Positions,
    key: String,
    owner: String,
    /// A checkpoint that is there moves to the topic.
    file: Option<CheckpointFile>,
    membership: Membership,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    producer: Option<(Arc<KafkaTarget>, u32)>,
    /// As this process last read or saved it, once it has been the owner.
    last: Option<Option<Checkpoint>>,
    offsets: Offsets,
}

impl CheckpointTopic {
    pub fn new(
        positions: Positions,
        key: String,
        file: Option<CheckpointFile>,
        membership: Membership,
    ) -> Self {
        let owner = format!("{} ({:08x})", positions.owner, fastrand::u32(..));
        Self {
            positions,
            key,
            owner,
            file,
            membership,
            held: Mutex::default(),
        }
    }

    fn admin(&self) -> Result<Admin> {
        KafkaTarget::identify(&self.positions.producer)
            .and_then(|_| Admin::new(&self.positions.producer.connection))
    }

    /// The topic must never gain partitions.
    fn partition(&self, count: usize) -> u32 {
        crc32fast::hash(self.key.as_bytes()) % count.max(1) as u32
    }

    fn read(&self, admin: &Admin, partition: u32) -> Result<Stored<Checkpoint>> {
        let (topic, mut last) = (&self.positions.topic, None);
        admin.replay(topic, partition.cast_signed(), |key, value| {
            if key == self.key.as_bytes() {
                last = value.map(<[u8]>::to_vec);
            }
            Ok(())
        })?;
        let Some(bytes) = last else {
            return Ok(Stored::default());
        };
        let unreadable = |_| {
            Error::fatal(format!(
                "the checkpoint of {} in topic {topic} is damaged",
                self.key
            ))
        };
        if serde_json::from_slice::<Stored<serde::de::IgnoredAny>>(&bytes)
            .map_err(unreadable)?
            .version
            > VERSION
        {
            return Err(Error::fatal(format!(
                "the checkpoint in topic {topic} has a newer format"
            ))
            .remedy("run the Weir that wrote it"));
        }
        serde_json::from_slice(&bytes).map_err(unreadable)
    }

    fn write(&self, held: &mut Held, state: Option<&Checkpoint>) -> Result<()> {
        let (producer, partition) = held
            .producer
            .clone()
            .ok_or_else(|| Error::environment("the checkpoint's topic is not open"))?;
        let stored = Stored {
            version: VERSION,
            owner: self.owner.clone(),
            state,
        };
        let entry = Entry {
            topic: &self.positions.topic,
            partition,
            key: &self.key,
            value: serde_json::to_vec(&stored).ok(),
        };
        let offsets = state
            .iter()
            .filter(|_| self.positions.exactly_once)
            .flat_map(|state| &state.source.offsets);
        let moved = offsets.filter(|(key, offset)| held.offsets.get(key) != Some(offset));
        let mut moved: Offsets = moved.map(|(key, offset)| (key.clone(), *offset)).collect();
        let member = self.membership.lock().clone();
        producer.commit(
            entry,
            member
                .as_deref()
                .filter(|_| !moved.is_empty())
                .map(|member| (&moved, member)),
        )?;
        held.offsets.append(&mut moved);
        // Offsets hold for one run.
        held.last = Some(state.cloned().map(|mut state| {
            state.source.offsets.clear();
            state
        }));
        Ok(())
    }
}

impl Store for CheckpointTopic {
    fn take(&self) -> Result<Option<Arc<dyn Target>>> {
        let Positions {
            producer,
            topic,
            exactly_once,
            ..
        } = &self.positions;
        let (held, admin) = (&mut *self.held.lock(), self.admin()?);
        held.producer.take().inspect(|(old, _)| old.close());
        let partition = self.partition(admin.ensure_compacted(topic, PARTITIONS)?);
        let was_owner = held.last.is_some();
        let read = || match self.read(&admin, partition)? {
            Stored { owner, .. } if was_owner && owner != self.owner => {
                Err(Error::fatal(format!("{REPLACED}{}", owner.escape_debug()))
                    .remedy("this one stays stopped; run only one of them"))
            }
            Stored { state, .. } => Ok(state),
        };
        if was_owner {
            read()?;
        }
        let target = Arc::new(KafkaTarget::transactional(
            producer,
            &format!("{topic}-{}", self.key),
        )?);
        let (kept, file) = (
            read()?,
            self.file.as_ref().filter(|file| file.path().exists()),
        );
        if kept.is_some() && file.is_some_and(|file| file.load().ok().flatten() != kept) {
            return Err(Error::fatal(format!(
                "pipeline {} has one checkpoint in topic {topic}, and another in its state folder",
                self.key
            ))
            .remedy(
                "move the file away if the topic's is the right one; otherwise use another name",
            ));
        }
        let state = file.map_or(Ok(kept), CheckpointFile::load)?;
        (held.producer, held.offsets) = (Some((target.clone(), partition)), Offsets::new());
        self.write(held, state.as_ref())?;
        file.map(CheckpointFile::mark_moved).transpose()?;
        Ok(exactly_once.then_some(target))
    }

    fn is_fenced(&self) -> bool {
        true
    }

    fn load(&self) -> Result<Option<Checkpoint>> {
        if let Some(last) = &self.held.lock().last {
            return Ok(last.clone());
        }
        let admin = self.admin()?;
        let kept = match admin.partitions(&self.positions.topic)? {
            0 => None,
            count => self.read(&admin, self.partition(count))?.state,
        };
        self.file
            .as_ref()
            .filter(|file| kept.is_none() && file.path().exists())
            .map_or(Ok(kept), CheckpointFile::load)
    }

    fn may_have_run(&self) -> bool {
        self.held.lock().last.as_ref().is_none_or(Option::is_some)
    }

    fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.write(&mut self.held.lock(), Some(checkpoint))
    }

    fn remove(&self) -> Result<String> {
        self.write(&mut self.held.lock(), None)?;
        self.file.as_ref().map(CheckpointFile::remove).transpose()?;
        Ok(format!("in topic {}", self.positions.topic))
    }
}
