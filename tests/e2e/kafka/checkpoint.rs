//! The checkpoint in a topic: its migration from format 1, and the cost of a save.

use std::collections::BTreeSet;
use std::fs;

use rdkafka::producer::{BaseProducer, Producer};
use serde_json::{Value, json};
use weir_tests::{Finished, Kafka, Record, Runtime, WAIT_LIMIT, checkout, unique_name};

use super::rig::{Rig, insert};

/// Makes a topic for positions. It has one partition, so every name's checkpoint is in that one.
fn create_positions_topic(kafka: &Kafka) -> String {
    let topic = unique_name("positions");
    kafka.create_topic(&topic, 1, &[("cleanup.policy", "compact")]);
    topic
}

fn is_head(record: &Record) -> bool {
    !record.key_text().contains('/')
}

/// The pipeline `file`, as the first release has left it after the first of two rows.
struct ReleasedPipeline {
    runtime: Runtime,
    kafka: &'static Kafka,
    positions: String,
    prefix: String,
}

impl ReleasedPipeline {
    fn new() -> Self {
        let kafka = Kafka::shared();
        let pipeline = Self {
            runtime: Runtime::new(),
            kafka,
            positions: create_positions_topic(kafka),
            prefix: format!("{}-", unique_name("released")),
        };
        let released = checkout().join("tests/released/v1");
        let rows = fs::read(released.join("rows.jsonl")).unwrap();
        pipeline.runtime.write("rows.jsonl", rows);
        kafka.create_topic(&pipeline.topic(), 1, &[]);

        let file = fs::read(released.join("state/file.checkpoint")).unwrap();
        let mut state = serde_json::from_slice::<Value>(&file).unwrap()["state"].take();
        let client: BaseProducer = kafka.client_config().create().unwrap();
        let cluster_id = client.client().fetch_cluster_id(WAIT_LIMIT).unwrap();
        state["target"] = format!("Kafka cluster {cluster_id}").into();
        let head = json!({"version": 1, "owner": "process 1 (0000002a)", "state": state});
        pipeline.store("file", &head);
        pipeline
    }

    fn store(&self, key: &str, value: &Value) {
        let value = value.to_string();
        let record = (Some(key.as_bytes()), Some(value.as_bytes()));
        self.kafka.produce(&self.positions, [record]);
    }

    fn topic(&self) -> String {
        format!("{}users", self.prefix)
    }

    fn command(&self, command: &str) -> Finished {
        let line = format!(
            "{command} --name file --state-dir state --source rows.jsonl --table users --key id \
             --kafka {} --opt topic_prefix={} --opt delivery=exactly-once --opt positions_topic={}",
            self.kafka.bootstrap(),
            self.prefix,
            self.positions
        );
        self.runtime.run(line.split_whitespace())
    }

    fn run(&self) -> Finished {
        self.command("run --until-caught-up --transform mask --set columns=email")
    }

    /// Returns the keys that would be left in the positions topic after compaction.
    fn live_keys(&self) -> BTreeSet<String> {
        let mut keys = BTreeSet::new();
        for record in self.kafka.records(&self.positions) {
            match record.value {
                Some(_) => keys.insert(record.key_text().to_owned()),
                None => keys.remove(record.key_text()),
            };
        }
        keys
    }
}

#[test]
fn a_checkpoint_of_format_1_migrates_and_nothing_is_repeated() {
    let pipeline = ReleasedPipeline::new();
    pipeline.store("file/fact/stray", &json!({"fact": ["stray", 1]}));
    pipeline.run().expect_success();
    pipeline.run().expect_success();

    let published = pipeline.kafka.records(&pipeline.topic());
    let rows: Vec<_> = published
        .iter()
        .map(|record| record.value_json()["data"].take())
        .collect();
    assert_eq!(rows, [json!({"id": 2, "email": "***"})]);
    let stored = pipeline.kafka.records(&pipeline.positions);
    assert_eq!(stored.last().unwrap().value_json()["version"], 2);
    assert_eq!(
        Vec::from_iter(pipeline.live_keys()),
        ["file", "file/fact/file", "file/history/users"]
    );

    // What the guard knew has come along.
    let unmasked = pipeline.runtime.path().join("rows.jsonl");
    let rows = fs::read_to_string(&unmasked).unwrap() + "{\"id\":3,\"email\":\"cy@example.com\"}\n";
    fs::write(&unmasked, rows).unwrap();
    pipeline
        .command("run --until-caught-up")
        .expect_log("--accept-change");
    assert_eq!(pipeline.kafka.records(&pipeline.topic()).len(), 1);

    pipeline.command("remove").expect_success();
    assert_eq!(Vec::from_iter(pipeline.live_keys()), ["file"]);
}

#[test]
fn a_refused_start_leaves_a_checkpoint_in_format_1() {
    let pipeline = ReleasedPipeline::new();
    let last_stored = || {
        let stored = pipeline.kafka.records(&pipeline.positions);
        stored.last().unwrap().value_json()
    };
    let released = last_stored();
    let another_file = "{\"id\":7,\"email\":\"someone.else@example.com\"}\n";
    pipeline.runtime.write("rows.jsonl", another_file);
    pipeline.run().expect_code(1);
    assert_ne!(last_stored()["owner"], released["owner"]);
    assert_eq!(last_stored()["version"], 1);
    assert_eq!(last_stored()["state"], released["state"]);
}

#[test]
fn a_checkpoint_of_a_newer_format_is_refused_and_left_alone() {
    let pipeline = ReleasedPipeline::new();
    let newer = json!({"version": 3, "owner": "process 1 (0000002a)"});
    pipeline.store("file", &newer);
    pipeline
        .run()
        .expect_code(1)
        .expect_log("has a newer format");
    let stored = pipeline.kafka.records(&pipeline.positions);
    assert_eq!(stored.last().unwrap().value_json(), newer);
}

#[test]
fn with_20_000_tables_a_later_save_writes_only_what_has_changed() {
    const TABLES: u64 = 20_000;
    let rig = Rig::new();
    let positions = create_positions_topic(rig.kafka);
    let shared_topic = rig.topic("all");
    let rig = rig
        .unset("topic_prefix")
        .set("topic", &shared_topic)
        .set("delivery", "exactly-once")
        .set("positions_topic", &positions);
    rig.create_topic("all", 1);
    rig.append((0..TABLES).map(|id| insert(&format!("table_{id}"), id, "")));
    rig.run().expect_success();
    let first_run = rig.kafka.records(&positions);
    let histories = first_run
        .iter()
        .filter(|record| record.key_text().contains("/history/"));
    assert_eq!(histories.count() as u64, TABLES);

    rig.append([insert("table_7", TABLES, ""), insert("new", TABLES + 1, "")]);
    rig.run().expect_success();
    assert!(rig.ids("all").into_iter().eq(0..TABLES + 2));

    let second_run = rig.kafka.records(&positions).split_off(first_run.len());
    let (heads, entries): (Vec<_>, Vec<_>) = second_run.into_iter().partition(is_head);
    assert_eq!(
        entries.len(),
        1,
        "{:?}",
        entries.iter().take(5).collect::<Vec<_>>()
    );
    assert!(entries[0].key_text().ends_with("/history/new"));
    for head in heads {
        assert!(head.value_text().len() < 500, "{head:?}");
    }
}
