//! How a checkpoint is laid out in the records of a compacted topic.
//!
//! | Key | Value |
//! |---|---|
//! | `NAME`, in format 2 | `{"version": 2, "owner": .., "owner_id": .., "head": ..}` |
//! | `NAME/` and an [`Entry::key`] | that entry, or a tombstone once it is removed |
//! | `NAME`, in format 1 | `{"version": 1, "owner": .., "state": ..}`, and no entries |
//!
//! All of them are in one partition. A save writes the entries that have changed and then the head
//! record, in one transaction. `head` is null while the pipeline has an owner and no checkpoint.
//!
//! A record of format 1 stays so until the first save, and a new owner only puts its `owner` and
//! `owner_id` in. So after a start that is refused, the release that wrote it can still go on.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weir_connector::checkpoint::{Checkpoint, Entry, Head, VERSION, version_1};
use weir_model::{Error, ErrorKind, Result};

use super::owner::OwnerId;
use crate::state::StateRecord;

/// What the head record has in every format. A release reads this much of a record before it looks
/// at the version, so later formats must keep both members as they are.
#[derive(Deserialize)]
struct Preamble {
    version: u32,
    /// The owner, for a person.
    owner: String,
}

#[derive(Serialize, Deserialize)]
struct HeadRecord {
    version: u32,
    owner: String,
    owner_id: OwnerId,
    head: Option<Head>,
}

#[derive(Serialize, Deserialize)]
struct Version1Record {
    version: u32,
    owner: String,
    /// The first release writes none.
    owner_id: Option<OwnerId>,
    state: Option<version_1::State>,
}

/// Names one checkpoint in one topic.
#[derive(Clone)]
pub struct CheckpointKey {
    pub topic: String,
    /// The key of the head record. It has no `/`.
    pub name: String,
}

impl CheckpointKey {
    /// Returns the partition that holds the checkpoint. So the topic must never gain partitions.
    pub fn partition(&self, partition_count: usize) -> i32 {
        let hash = crc32fast::hash(self.name.as_bytes());
        (hash % partition_count.max(1) as u32).cast_signed()
    }

    /// Returns the records of a save that turns `earlier` into `now`. `None` is no checkpoint.
    pub fn records_of_save(
        &self,
        owner: &OwnerId,
        earlier: Option<&Checkpoint>,
        now: Option<&Checkpoint>,
    ) -> Vec<StateRecord> {
        let mut records = self.changed_entries(earlier, now);
        records.push(self.head_record(owner, now));
        records
    }

    fn changed_entries(
        &self,
        earlier: Option<&Checkpoint>,
        now: Option<&Checkpoint>,
    ) -> Vec<StateRecord> {
        let empty = Checkpoint::default();
        let entries = now
            .unwrap_or(&empty)
            .entries_since(earlier.unwrap_or(&empty));
        entries
            .iter()
            .map(|entry| self.entry_record(entry))
            .collect()
    }

    fn entry_record(&self, entry: &Entry) -> StateRecord {
        let value = if entry.is_removal() {
            None
        } else {
            Some(to_json(entry))
        };
        StateRecord {
            key: format!("{}/{}", self.name, entry.key()),
            value,
        }
    }

    fn head_record(&self, owner: &OwnerId, checkpoint: Option<&Checkpoint>) -> StateRecord {
        let record = HeadRecord {
            version: VERSION,
            owner: owner.to_string(),
            owner_id: owner.clone(),
            head: checkpoint.map(Checkpoint::head),
        };
        StateRecord {
            key: self.name.clone(),
            value: Some(to_json(&record)),
        }
    }

    fn version_1_record(&self, owner: &OwnerId, checkpoint: Option<&Checkpoint>) -> StateRecord {
        let record = Version1Record {
            version: version_1::VERSION,
            owner: owner.to_string(),
            owner_id: Some(owner.clone()),
            state: checkpoint.map(version_1::State::from),
        };
        StateRecord {
            key: self.name.clone(),
            value: Some(to_json(&record)),
        }
    }

    fn is_of_entry(&self, record_key: &str) -> bool {
        let rest = record_key.strip_prefix(&self.name);
        rest.is_some_and(|rest| rest.starts_with('/'))
    }

    fn parse<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T> {
        // The parser's own message could quote a key value of an unfinished snapshot.
        serde_json::from_slice(json).map_err(|_| {
            let Self { topic, name } = self;
            Error::fatal(format!(
                "the checkpoint of {name} in topic {topic} is damaged"
            ))
        })
    }
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the parts of a checkpoint have a JSON form")
}

/// The latest records of one checkpoint, gathered while its partition is replayed.
pub struct StoredRecords {
    key: CheckpointKey,
    head: Option<Vec<u8>>,
    /// The entries as they were when the head record was written.
    entries: BTreeMap<String, Vec<u8>>,
    /// The entries that came after it. They do not count: while another process saves, a replay
    /// can end in the middle of a transaction.
    later_entries: BTreeMap<String, Option<Vec<u8>>>,
}

impl StoredRecords {
    pub fn new(key: CheckpointKey) -> Self {
        Self {
            key,
            head: None,
            entries: BTreeMap::new(),
            later_entries: BTreeMap::new(),
        }
    }

    /// Takes the partition's next record, which may be of another pipeline.
    pub fn add(&mut self, record: StateRecord) {
        if record.key == self.key.name {
            self.head = record.value;
            self.admit_later_entries();
        } else if self.key.is_of_entry(&record.key) {
            self.later_entries.insert(record.key, record.value);
        }
    }

    fn admit_later_entries(&mut self) {
        for (key, value) in std::mem::take(&mut self.later_entries) {
            match value {
                Some(value) => self.entries.insert(key, value),
                None => self.entries.remove(&key),
            };
        }
    }

    pub fn is_version_1(&self) -> Result<bool> {
        match &self.head {
            Some(json) => Ok(self.preamble(json)?.version <= version_1::VERSION),
            None => Ok(false),
        }
    }

    /// Returns the checkpoint. Entries count only under a head of format 2 that is not null.
    pub fn checkpoint(&self) -> Result<Option<Checkpoint>> {
        let Some(json) = &self.head else {
            return Ok(None);
        };
        if self.is_version_1()? {
            let record: Version1Record = self.key.parse(json)?;
            return Ok(record.state.map(Checkpoint::from));
        }
        let Some(head) = self.key.parse::<HeadRecord>(json)?.head else {
            return Ok(None);
        };
        let mut entries: Vec<Entry> = Vec::new();
        for json in self.entries.values() {
            entries.push(self.key.parse(json)?);
        }
        let mut checkpoint = Checkpoint::default();
        checkpoint.update(head, entries);
        Ok(Some(checkpoint))
    }

    /// Fails unless the last save was that of `owner`.
    pub fn check_owner(&self, owner: &OwnerId) -> Result<()> {
        let Some(json) = &self.head else {
            return Err(taken_over("", ErrorKind::TakenOverByProcess));
        };
        let preamble = self.preamble(json)?;
        let last_owner = if self.is_version_1()? {
            self.key.parse::<Version1Record>(json)?.owner_id
        } else {
            Some(self.key.parse::<HeadRecord>(json)?.owner_id)
        };
        match last_owner {
            Some(last_owner) if last_owner == *owner => Ok(()),
            Some(other) => Err(taken_over(&preamble.owner, other.takeover_kind())),
            None => Err(taken_over(&preamble.owner, ErrorKind::TakenOverByProcess)),
        }
    }

    /// Returns the records that make `owner` the owner, and leave the topic with just `checkpoint`,
    /// in the format that it has. Unless there are stray entries, that is the head record alone.
    pub fn records_of_takeover(
        mut self,
        owner: &OwnerId,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Vec<StateRecord>> {
        // A new head record would make these count too.
        self.admit_later_entries();
        let mut records = Vec::new();
        let head = if self.is_version_1()? {
            self.key.version_1_record(owner, checkpoint)
        } else {
            for wanted in self.key.changed_entries(None, checkpoint) {
                let stored = self.entries.remove(&wanted.key);
                if stored != wanted.value {
                    records.push(wanted);
                }
            }
            self.key.head_record(owner, checkpoint)
        };
        for key in self.entries.into_keys() {
            records.push(StateRecord { key, value: None });
        }
        records.push(head);
        Ok(records)
    }

    /// Fails for a format that this release does not know.
    fn preamble(&self, json: &[u8]) -> Result<Preamble> {
        let preamble: Preamble = self.key.parse(json)?;
        if preamble.version > VERSION {
            let cause = format!(
                "the checkpoint in topic {} has a newer format",
                self.key.topic
            );
            return Err(Error::fatal(cause).remedy("run the Weir that wrote it"));
        }
        Ok(preamble)
    }
}

fn taken_over(by: &str, kind: ErrorKind) -> Error {
    let cause = format!("the pipeline has been taken over by {}", by.escape_debug());
    Error::fatal(cause)
        .with_kind(kind)
        .remedy("this one stays stopped; run only one of them")
}
