//! The upgrade of one `runtime run` that reads a topic, with exactly-once delivery.
//!
//! Each key's records count up from nought, so a missing, repeated or misplaced one shows.

use serde_json::json;
use weir_tests::{Kafka, Process, TopicReader, unique_name};

use super::case::Stop;
use super::checkpoint::{POSITIONS_TOPIC, StoredCheckpoint};
use super::database::MASK_STEP;
use super::lab::Lab;

const KEYS: usize = 50;
const PARTITIONS: i32 = 3;
/// Each build publishes at least this many records while more are being written.
const RECORDS_FOR_EACH_BUILD: usize = 500;
const TOPIC_PREFIX: &str = "out-";

struct Counters<'a> {
    kafka: &'a Kafka,
    input: String,
    output: String,
    reader: TopicReader,
    /// How many records each key has in the input.
    rounds: usize,
    /// How many records have been seen in the output.
    published: usize,
}

pub fn run(lab: &Lab, stop: Stop) -> String {
    let name = unique_name("counters");
    let mut counters = Counters::new(&lab.kafka, &name);
    let brokers = lab.kafka.proxied_bootstrap();
    // A killed process keeps its partitions until its session has timed out.
    let sections = format!(
        "[source]\n\
         url = 'kafka://{brokers}/{name}'\n\
         client = {{ 'session.timeout.ms' = 6000 }}\n\
         [kafka]\n\
         bootstrap = '{brokers}'\n\
         topic_prefix = '{TOPIC_PREFIX}'\n\
         delivery = 'exactly-once'\n\
         [output]\n\
         format = 'row'\n\
         {MASK_STEP}"
    );
    let arguments = lab.pipeline(&name, &sections);
    let mut stored = StoredCheckpoint::in_topic(&lab.kafka, POSITIONS_TOPIC, &name);

    let mut old = lab.old.start(&arguments);
    counters.write_while_publishing(&mut old);
    stop.end(vec![old]);
    counters.write_round();
    assert!(
        stored.last_old().hides(&name, "email"),
        "the old build has stored no history"
    );
    let published_before = lab.kafka.records(&counters.output).len();

    let mut new = lab.new.start(&arguments);
    counters.write_while_publishing(&mut new);
    new.wait_until("the last record", || {
        counters.count_published() >= counters.written()
    });
    new.terminate().expect_success();

    counters.expect_each_once();
    stored.expect_migrated();
    format!(
        "stopped at {published_before}/{} records, 0 repeats",
        counters.written()
    )
}

impl<'a> Counters<'a> {
    fn new(kafka: &'a Kafka, input: &str) -> Self {
        let output = format!("{TOPIC_PREFIX}{input}");
        kafka.create_topic(input, PARTITIONS, &[]);
        kafka.create_topic(&output, PARTITIONS, &[]);
        Self {
            kafka,
            input: input.to_owned(),
            reader: kafka.reader(&output),
            output,
            rounds: 0,
            published: 0,
        }
    }

    fn write_while_publishing(&mut self, weir: &mut Process) {
        let goal = self.written() + RECORDS_FOR_EACH_BUILD;
        weir.wait_until("records to be published", || {
            self.write_round();
            self.count_published() >= goal
        });
    }

    /// Writes the next record of every key.
    fn write_round(&mut self) {
        let mut rows = Vec::new();
        for id in 0..KEYS {
            let key = json!({"id": id});
            let row = json!({"id": id, "n": self.rounds, "email": "ada@example.com"});
            rows.push((key.to_string(), row.to_string()));
        }
        let records = rows
            .iter()
            .map(|(key, row)| (Some(key.as_bytes()), Some(row.as_bytes())));
        self.kafka.produce(&self.input, records);
        self.rounds += 1;
    }

    fn written(&self) -> usize {
        self.rounds * KEYS
    }

    fn count_published(&mut self) -> usize {
        self.published += self.reader.poll().len();
        self.published
    }

    fn expect_each_once(&self) {
        let mut counts = [0; KEYS];
        for record in self.kafka.records(&self.output) {
            let row = record.value_json();
            assert!(row["email"] == "***", "the mask is off in {record:?}");
            let id = row["id"].as_u64().expect("an id") as usize;
            assert!(
                row["n"] == counts[id],
                "record {} of its key was due in place of {record:?}",
                counts[id]
            );
            counts[id] += 1;
        }
        assert_eq!(counts, [self.rounds; KEYS], "last records are missing");
    }
}
