//! Reads stored checkpoints as plain JSON, so that no code under test vouches for itself.

use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde_json::Value;
use weir_tests::{Kafka, Record, TopicReader};

const OLD_FORMAT: u64 = 1;
const NEW_FORMAT: u64 = 2;
/// Where a pipeline outside a cluster keeps its checkpoint with exactly-once delivery.
pub const POSITIONS_TOPIC: &str = "weir-positions";

/// Watches the place where one pipeline keeps its checkpoint.
pub struct StoredCheckpoint<'a> {
    place: Place<'a>,
    /// The format of the latest checkpoint that has been seen.
    format: Option<u64>,
    latest_old: Option<OldCheckpoint>,
}

enum Place<'a> {
    File(PathBuf),
    Topic {
        kafka: &'a Kafka,
        topic: String,
        /// The pipeline's name.
        key: String,
        reader: Option<TopicReader>,
    },
}

/// The `state` of a checkpoint of format 1.
#[derive(Clone)]
pub struct OldCheckpoint(Value);

impl<'a> StoredCheckpoint<'a> {
    pub fn in_file(path: PathBuf) -> Self {
        Self::at(Place::File(path))
    }

    pub fn in_topic(kafka: &'a Kafka, topic: &str, pipeline: &str) -> Self {
        Self::at(Place::Topic {
            kafka,
            topic: topic.to_owned(),
            key: pipeline.to_owned(),
            reader: None,
        })
    }

    fn at(place: Place<'a>) -> Self {
        Self {
            place,
            format: None,
            latest_old: None,
        }
    }

    /// Returns the latest checkpoint of format 1 that has been seen. It is cheap, and may lag.
    pub fn poll_old(&mut self) -> Option<&OldCheckpoint> {
        let documents = self.place.poll();
        self.note(documents);
        self.latest_old.as_ref()
    }

    /// Returns the last checkpoint of format 1. A topic keeps it in its history even after a
    /// migration.
    pub fn last_old(&mut self) -> OldCheckpoint {
        self.read_to_end();
        self.latest_old.clone().expect("a checkpoint of format 1")
    }

    pub fn is_migrated(&mut self) -> bool {
        self.read_to_end();
        self.format == Some(NEW_FORMAT)
    }

    #[track_caller]
    pub fn expect_migrated(&mut self) {
        assert!(
            self.is_migrated(),
            "the stored checkpoint has format {:?} after the upgrade",
            self.format
        );
    }

    fn read_to_end(&mut self) {
        let documents = self.place.read_all();
        self.note(documents);
    }

    fn note(&mut self, documents: Vec<Value>) {
        for mut document in documents {
            self.format = document["version"].as_u64();
            if self.format == Some(OLD_FORMAT) && !document["state"].is_null() {
                self.latest_old = Some(OldCheckpoint(document["state"].take()));
            }
        }
    }
}

impl Place<'_> {
    /// Returns the checkpoints that have arrived since the last call, oldest first.
    fn poll(&mut self) -> Vec<Value> {
        let Self::Topic {
            kafka,
            topic,
            key,
            reader,
        } = self
        else {
            return self.read_all();
        };
        let reader = reader.get_or_insert_with(|| kafka.reader(topic));
        documents_under(key, &reader.poll())
    }

    /// Returns every checkpoint that is there, oldest first.
    fn read_all(&self) -> Vec<Value> {
        match self {
            Self::File(path) => {
                let text = fs::read_to_string(path).unwrap_or_default();
                let first_line = text.lines().take(1);
                first_line
                    .map(|line| line.parse().expect("a checkpoint is JSON"))
                    .collect()
            }
            Self::Topic {
                kafka, topic, key, ..
            } => documents_under(key, &kafka.records(topic)),
        }
    }
}

fn documents_under(key: &str, records: &[Record]) -> Vec<Value> {
    let own = records.iter().filter(|record| record.key_text() == key);
    own.map(Record::value_json).collect()
}

impl OldCheckpoint {
    /// Returns whether the checkpoint holds a digest of the table's announced schema.
    pub fn has_announced(&self, table: &str) -> bool {
        self.0["source"]["facts"][format!("announced {table}")].is_string()
    }

    /// Returns whether the guard's history says that this column is hidden.
    pub fn hides(&self, table: &str, column: &str) -> bool {
        self.0["chain"][table]["hidden"][column].is_array()
    }

    pub fn has_finished_snapshot(&self, table: &str) -> bool {
        self.snapshot(table) == "done"
    }

    /// Returns the ids that the table's snapshot has yet to read.
    pub fn unread_rows(&self, table: &str) -> UnreadRows {
        if self.has_finished_snapshot(table) {
            return UnreadRows(Vec::new());
        }
        match self.snapshot(table)["partly"].as_object() {
            Some(ranges) => UnreadRows(ranges.values().map(|range| self.ids_in(range)).collect()),
            None => UnreadRows(vec![0..=u64::MAX]),
        }
    }

    fn ids_in(&self, range: &Value) -> RangeInclusive<u64> {
        let first = self.bound(&range["after"]).map_or(0, |after| after + 1);
        let last = self.bound(&range["through"]).unwrap_or(u64::MAX);
        first..=last
    }

    /// Reads one end of a range, which is null where the range is open.
    fn bound(&self, key: &Value) -> Option<u64> {
        let stored = key[0].as_str()?;
        let is_mysql = self.0["source"]["position"]["mysql"].is_object();
        let digits = if is_mysql {
            from_hex(stored)
        } else {
            stored.to_owned()
        };
        Some(digits.parse().expect("an id"))
    }

    fn snapshot(&self, table: &str) -> &Value {
        &self.0["source"]["tables"][table]["snapshot"]
    }
}

pub struct UnreadRows(Vec<RangeInclusive<u64>>);

impl UnreadRows {
    pub fn holds(&self, id: u64) -> bool {
        self.0.iter().any(|range| range.contains(&id))
    }

    /// Returns how many of the ids `0..limit` are unread.
    pub fn count_below(&self, limit: u64) -> u64 {
        let mut count = 0;
        for range in &self.0 {
            let end = range.end().saturating_add(1).min(limit);
            count += end.saturating_sub(*range.start());
        }
        count
    }
}

fn from_hex(hex: &str) -> String {
    let mut text = String::new();
    for at in (0..hex.len()).step_by(2) {
        let byte = u8::from_str_radix(&hex[at..at + 2], 16).expect("two hex digits");
        text.push(byte.into());
    }
    text
}
