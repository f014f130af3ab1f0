//! Holds a topic's records to the contract, one by one as they come and then against the database.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

use super::writers::{MARKER_ROWS, STAMP_STEP, Truth};
use crate::Record;

/// Tells a streamed change from all others: whether it is a DELETE, and its stamp.
type Change = (bool, u64);

#[derive(Default)]
pub struct Audit {
    pub records: u64,
    pub reads: u64,
    pub repeats: u64,
    /// The rows that the statement `awaited` has been seen to write, and their partitions.
    markers: HashMap<u64, i32>,
    awaited: u64,
    /// A hash of the first record of each change.
    changes: HashMap<Change, u64>,
    hasher: RandomState,
    keys: HashMap<u64, Key>,
    read_stamps: HashSet<u64>,
}

#[derive(Default)]
struct Key {
    partition: i32,
    /// The stamp and note that the records so far amount to.
    row: Option<(u64, String)>,
    latest_change: Option<Change>,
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
    /// Each partition's records must come in order.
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
        let (id, stamp) = (number(&row["id"]), number(&row["stamp"]));
        assert_eq!(record.key_text(), format!("{{\"id\":{id}}}"));
        assert_eq!(row["email"], "***", "{record:?}");

        let key = self.keys.entry(id).or_insert_with(|| Key {
            partition: record.partition,
            ..Key::default()
        });
        assert_eq!(
            key.partition, record.partition,
            "a key is in two partitions: {record:?}"
        );
        key.row = (!is_delete).then(|| (stamp, row["note"].as_str().expect("a note").to_owned()));
        if operation == "READ" {
            let began = value["timestamp"].as_str().expect("a timestamp");
            self.repeats +=
                u64::from(key.read_at.replace(began.to_owned()).as_deref() == Some(began));
            self.reads += 1;
            self.read_stamps.insert(stamp);
            return;
        }

        let hash = self
            .hasher
            .hash_one((&record.key, &record.value, &record.headers));
        match self.changes.entry((is_delete, stamp)) {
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
                if let Some((was_delete, earlier)) = key.latest_change.replace((is_delete, stamp)) {
                    let (before, expected) = (
                        value["oldData"]["stamp"].as_u64(),
                        (!was_delete).then_some(earlier),
                    );
                    assert_eq!(
                        before, expected,
                        "a change is missing or out of order before {record:?}"
                    );
                }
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

    /// How many partitions hold a record of that statement, once all its records are there.
    pub fn marked_partitions(&self) -> Option<usize> {
        (self.markers.len() == MARKER_ROWS.count())
            .then(|| self.markers.values().collect::<HashSet<_>>().len())
    }

    /// Statements before `first_serial` may have come before the pipeline did, and be in its snapshot alone.
    pub fn compare(&self, truth: &Truth, first_serial: u64) -> Totals {
        let parse = |text: &String| text.parse::<u64>().expect("a number");
        let committed: HashMap<Change, u64> = truth
            .journal
            .iter()
            .map(|entry| ((entry[0] == "DELETE", parse(&entry[1])), parse(&entry[2])))
            .collect();

        let due = committed
            .iter()
            .filter(|&(_, &serial)| serial >= first_serial);
        expect_none(
            "committed changes are missing",
            due.filter(|(change, _)| !self.changes.contains_key(change)),
        );
        let reads = self
            .read_stamps
            .iter()
            .filter(|&&stamp| stamp >= STAMP_STEP)
            .map(|&stamp| (false, stamp));
        let published = self.changes.keys().copied().chain(reads);
        expect_none(
            "published changes were never committed",
            published.filter(|it| !committed.contains_key(it)),
        );

        let table: HashMap<_, _> = truth
            .rows
            .iter()
            .map(|row| (parse(&row[0]), (parse(&row[1]), row[2].clone())))
            .collect();
        let ids: HashSet<_> = table.keys().chain(self.keys.keys()).collect();
        let pairs = ids.into_iter().map(|id| {
            (
                id,
                table.get(id),
                self.keys.get(id).and_then(|key| key.row.as_ref()),
            )
        });
        expect_none(
            "keys differ between table and topic",
            pairs.filter(|(_, row, merged)| row != merged),
        );

        let Self {
            records,
            reads,
            repeats,
            ..
        } = *self;
        Totals {
            changes: self.changes.len(),
            rows: table.len(),
            records,
            reads,
            repeats,
        }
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
