//! The check that a program published each row of a load, and published it right.

use serde_json::Value;
use weir_tests::{Record, TopicReader};

use super::orders::{Load, sample};

#[derive(Clone, Copy)]
pub enum Envelope {
    Weir,
    Debezium,
    /// The value is Avro, and the key is JSON.
    Avro,
}

#[derive(Clone, Copy)]
pub enum Operation {
    Read,
    Insert,
    Update,
}

impl Operation {
    fn in_weir_envelope(self) -> &'static str {
        match self {
            Self::Read => "READ",
            Self::Insert => "INSERT",
            Self::Update => "UPDATE",
        }
    }

    fn in_debezium_envelope(self) -> &'static str {
        match self {
            Self::Read => "r",
            Self::Insert => "c",
            Self::Update => "u",
        }
    }
}

/// What a topic's records must be.
pub struct Expected<'a> {
    pub load: &'a Load,
    pub envelope: Envelope,
    pub operation: Operation,
}

impl Expected<'_> {
    /// Fails unless the topic holds each row exactly once.
    pub fn verify_topic(&self, topic: TopicReader) {
        let mut seen = vec![false; self.load.rows as usize];
        topic.read_to_end(|record| {
            let id = self.verify_record(&record) as usize;
            assert!(!seen[id], "a repeated row: {record:?}");
            seen[id] = true;
        });
        let missing = seen.iter().filter(|seen| !**seen).count();
        assert_eq!(missing, 0, "rows are missing from the topic");
    }

    /// Fails unless `email` is masked, `card` is gone and all else is as written. Returns the id.
    pub fn verify_record(&self, record: &Record) -> u64 {
        let id = match record.key_json()["order_id"].as_u64() {
            Some(id) if id < self.load.rows => id,
            _ => panic!("a key that was never written: {record:?}"),
        };
        let text = String::from_utf8_lossy(record.value.as_deref().unwrap_or_default());
        let holds = |column: &str| text.contains(sample(id)[column].as_str().expect("text"));
        assert!(
            !holds("email") && !holds("card"),
            "personal data in {record:?}"
        );
        match self.envelope {
            Envelope::Weir => {
                let value = record.value_json();
                let operation = self.operation.in_weir_envelope();
                assert!(
                    value["operation"] == operation,
                    "a wrong operation: {record:?}"
                );
                self.verify_row(id, &value["data"], &value["oldData"], record);
            }
            Envelope::Debezium => {
                let value = record.value_json();
                let operation = self.operation.in_debezium_envelope();
                assert!(value["op"] == operation, "a wrong operation: {record:?}");
                self.verify_row(id, &value["after"], &value["before"], record);
            }
            Envelope::Avro => assert!(
                text.starts_with('\0') && holds("name") && holds("note"),
                "not the row, in Avro: {record:?}"
            ),
        }
        id
    }

    fn verify_row(&self, id: u64, row: &Value, before: &Value, record: &Record) {
        // The load's updates change no value.
        if self.load.is_of_updates {
            assert!(before == row, "a wrong before image: {record:?}");
        }
        for (column, written) in sample(id) {
            let is_right = match row.get(column) {
                Some(found) => self.is_as_written(id, column, written, found),
                None => column == "card",
            };
            assert!(
                is_right,
                "{column}, written as {written}, is wrong in {record:?}"
            );
        }
        for number in 0..self.load.more_columns {
            assert!(row[format!("c{number}")] == number, "{record:?}");
        }
    }

    fn is_as_written(&self, id: u64, column: &str, written: &Value, found: &Value) -> bool {
        match column {
            "order_id" => found.as_u64() == Some(id),
            "card" => false,
            "email" => found.is_string(),
            "amount" => found.as_f64() == written.as_f64(),
            // MySQL's booleans are numbers.
            "paid" => found == written || found.as_u64() == written.as_bool().map(u64::from),
            "created_at" => whole_seconds(found) == whole_seconds(written),
            "note" => {
                *found
                    == written
                        .as_str()
                        .expect("text")
                        .repeat(self.load.note_repeats)
            }
            _ => found == written,
        }
    }
}

/// Cuts a time after its seconds, since the programs spell UTC and a zero fraction differently.
fn whole_seconds(time: &Value) -> Option<&str> {
    time.as_str()?.get(.."2026-01-01T00:00:00".len())
}
