//! Holds a topic's records to the contract, one by one as they come and then against the database.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

use super::writers::{Account, MARKER_ROWS, STAMP_STEP, Truth};
use crate::Record;

/// What tells a streamed change from all others. A DELETE has the stamp of the row that it removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ChangeId {
    is_delete: bool,
    stamp: u64,
}

/// What the records taken so far amount to.
#[derive(Default)]
pub struct Audit {
    pub records: u64,
    pub reads: u64,
    pub repeats: u64,
    /// When each snapshot began. A resumed one keeps its time.
    pub snapshots: HashSet<String>,
    /// The ids that one snapshot has read more than once.
    pub reread_ids: HashSet<u64>,
    /// The rows that the statement `awaited` has been seen to write, and their partitions.
    markers: HashMap<u64, i32>,
    awaited: u64,
    /// A hash of the first record of each change.
    changes: HashMap<ChangeId, u64>,
    hasher: RandomState,
    keys: HashMap<u64, KeyHistory>,
    read_stamps: HashSet<u64>,
}

#[derive(Default)]
struct KeyHistory {
    partition: i32,
    /// The row that the records so far amount to, unless it is deleted.
    row: Option<Account>,
    latest_change: Option<ChangeId>,
    /// When the snapshot that last read it began.
    read_at: Option<String>,
}

/// What an audit has found to be in order.
#[derive(Debug)]
pub struct Totals {
    pub changes: usize,
    pub rows: usize,
    pub records: u64,
    pub reads: u64,
    pub repeats: u64,
}

impl Audit {
    /// Checks a record against those before it. Each partition's records must come in order.
    pub fn take(&mut self, record: &Record) {
        assert!(
            !record.value_text().contains('@'),
            "an e-mail address reached the topic: {record:?}"
        );
        self.records += 1;
        let value = record.value_json();
        let operation = value["operation"].as_str().expect("an operation");
        let is_delete = operation == "DELETE";
        let row = &value[if is_delete { "oldData" } else { "data" }];
        let id = number(&row["id"]);
        let stamp = number(&row["stamp"]);
        assert_eq!(record.key_text(), format!("{{\"id\":{id}}}"));
        assert_eq!(row["email"], "***", "{record:?}");

        let key = self.keys.entry(id).or_insert_with(|| KeyHistory {
            partition: record.partition,
            ..KeyHistory::default()
        });
        assert_eq!(
            key.partition, record.partition,
            "a key is in two partitions: {record:?}"
        );
        key.row = if is_delete {
            None
        } else {
            let note = row["note"].as_str().expect("a note").to_owned();
            Some(Account { stamp, note })
        };
        if operation == "READ" {
            let began = value["timestamp"].as_str().expect("a timestamp");
            // Another snapshot may read the row again; the same one doing so is a repeat.
            if key.read_at.as_deref() == Some(began) {
                self.repeats += 1;
                self.reread_ids.insert(id);
            }
            self.snapshots.insert(began.to_owned());
            key.read_at = Some(began.to_owned());
            self.reads += 1;
            self.read_stamps.insert(stamp);
            return;
        }

        let change = ChangeId { is_delete, stamp };
        let hash = self
            .hasher
            .hash_one((&record.key, &record.value, &record.headers));
        match self.changes.entry(change) {
            Entry::Occupied(first) => {
                assert_eq!(
                    *first.get(),
                    hash,
                    "a repeat differs from the change's first record: {record:?}"
                );
                self.repeats += 1;
            }
            Entry::Vacant(place) => {
                place.insert(hash);
                if let Some(earlier) = key.latest_change {
                    // The before image must be the row that the key's last change left.
                    let before = value["oldData"]["stamp"].as_u64();
                    let expected = (!earlier.is_delete).then_some(earlier.stamp);
                    assert_eq!(
                        before, expected,
                        "a change is missing or out of order before {record:?}"
                    );
                }
                key.latest_change = Some(change);
            }
        }
        if !is_delete && stamp / STAMP_STEP == self.awaited {
            self.markers.insert(id, record.partition);
        }
    }

    /// Starts to look out for the records of one statement.
    pub fn await_marker(&mut self, serial: u64) {
        self.awaited = serial;
        self.markers.clear();
    }

    /// Returns how many partitions hold a record of that statement, once all its records are there.
    pub fn marked_partitions(&self) -> Option<usize> {
        if self.markers.len() != MARKER_ROWS.count() {
            return None;
        }
        let partitions: HashSet<_> = self.markers.values().collect();
        Some(partitions.len())
    }

    /// Fails unless the records agree with the database. Statements before `first_serial` may have
    /// come before the pipeline did, and be in its snapshot alone.
    pub fn compare(&self, truth: &Truth, first_serial: u64) -> Totals {
        let mut committed = HashMap::new();
        for entry in &truth.journal {
            let change = ChangeId {
                is_delete: entry.is_delete,
                stamp: entry.stamp,
            };
            committed.insert(change, entry.serial);
        }
        self.expect_all_published(&committed, first_serial);
        self.expect_all_committed(&committed);
        self.expect_same_rows(&truth.rows);
        Totals {
            changes: self.changes.len(),
            rows: truth.rows.len(),
            records: self.records,
            reads: self.reads,
            repeats: self.repeats,
        }
    }

    fn expect_all_published(&self, committed: &HashMap<ChangeId, u64>, first_serial: u64) {
        let missing = committed.iter().filter(|&(change, &serial)| {
            serial >= first_serial && !self.changes.contains_key(change)
        });
        expect_none("committed changes are missing", missing);
    }

    fn expect_all_committed(&self, committed: &HashMap<ChangeId, u64>) {
        let mut published: Vec<_> = self.changes.keys().copied().collect();
        for &stamp in &self.read_stamps {
            // The first rows are not in the journal.
            if stamp >= STAMP_STEP {
                published.push(ChangeId {
                    is_delete: false,
                    stamp,
                });
            }
        }
        let invented = published
            .iter()
            .filter(|change| !committed.contains_key(change));
        expect_none("published changes were never committed", invented);
    }

    fn expect_same_rows(&self, table: &HashMap<u64, Account>) {
        let ids: HashSet<_> = table.keys().chain(self.keys.keys()).collect();
        let mut differences = Vec::new();
        for id in ids {
            let in_table = table.get(id);
            let in_topic = self.keys.get(id).and_then(|key| key.row.as_ref());
            if in_table != in_topic {
                differences.push((id, in_table, in_topic));
            }
        }
        expect_none("keys differ between table and topic", differences.iter());
    }
}

fn number(value: &Value) -> u64 {
    value
        .as_u64()
        .unwrap_or_else(|| panic!("{value} is not a number"))
}

fn expect_none<T: std::fmt::Debug>(what: &str, found: impl Iterator<Item = T>) {
    let found: Vec<_> = found.collect();
    assert!(
        found.is_empty(),
        "{} {what}, such as {:?}",
        found.len(),
        &found[..found.len().min(5)]
    );
}
