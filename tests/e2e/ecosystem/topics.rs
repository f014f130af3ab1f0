//! Topics as a source.

use std::collections::{BTreeMap, BTreeSet};

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};
use weir_tests::{Finished, Kafka, Process, Record, Runtime, SecureKafka, WAIT_LIMIT, unique_name};

pub struct Rig {
    pub name: String,
    pub runtime: Runtime,
}

impl Rig {
    pub fn new(partitions: i32) -> Self {
        let rig = Self {
            name: unique_name("in"),
            runtime: Runtime::new(),
        };
        Kafka::shared().create_topic(&rig.name, partitions, &[]);
        Kafka::shared().create_topic(&rig.output(), partitions, &[]);
        rig
    }

    pub fn output(&self) -> String {
        format!("out-{}", self.name)
    }

    /// Empty text stands for null.
    pub fn produce(&self, records: &[(&str, &str)]) {
        fn bytes(text: &str) -> Option<&[u8]> {
            (!text.is_empty()).then_some(text.as_bytes())
        }
        let records = records
            .iter()
            .map(|(key, value)| (bytes(key), bytes(value)));
        Kafka::shared().produce(&self.name, records);
    }

    pub fn start(&self, more: &str) -> Process {
        let command = format!(
            "run --name {0} --source kafka://{1}/{0} {more}",
            self.name,
            Kafka::shared().bootstrap()
        );
        self.runtime.start(command.split_whitespace())
    }

    pub fn to_kafka(&self) -> String {
        format!(
            "--kafka {} --opt topic_prefix=out-",
            Kafka::shared().bootstrap()
        )
    }

    pub fn try_out(&self, more: &str) -> Finished {
        self.start(&format!("--until-caught-up {more}")).wait()
    }
}

fn values_at(finished: Finished, pointer: &str) -> Value {
    finished
        .expect_success()
        .json_lines()
        .iter()
        .map(|record| record.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

#[test]
fn with_no_step_a_record_passes_byte_for_byte_and_once() {
    let rig = Rig::new(1);
    let kafka = Kafka::shared();
    let records: [[Option<&[u8]>; 2]; 4] = [
        [Some(b"{ \"id\": 1 }"), Some(b" {\"a\": 1.10}\n")],
        [None, Some(b"\0\xff")],
        [Some(b""), Some(b"")],
        [Some(b"k"), None],
    ];
    for _ in 0..2 {
        kafka.produce(&rig.name, records.map(Into::into));
        rig.try_out(&rig.to_kafka()).expect_success();
        assert_eq!(kafka.records(&rig.output()), kafka.records(&rig.name));
    }
}

#[test]
fn every_envelope_and_delete_form_is_read_and_masked() {
    let rig = Rig::new(1);
    let debezium = |op: &str, before: &str, after: &str| {
        format!(
            r#"{{"before":{before},"after":{after},"source":{{"schema":"dbo","table":"Users","ts_ms":0}},"op":"{op}"}}"#
        )
    };
    let row = r#"{"id":1,"email":"ada@example.com"}"#;
    let schema = r#"{"type":"struct","fields":[{"type":"int32","field":"id"},{"type":"string","field":"email"},
        {"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"},"field":"amount"}]}"#;
    let values = [
        debezium("c", "null", row),
        debezium("d", row, "null"),
        String::new(),
        format!(r#"{{"operation":"DELETE","table":"dbo.Users","data":{{}},"oldData":{row}}}"#),
        format!(r#"{{"operation":"DELETE","table":"dbo.Users","data":{row},"oldData":{row}}}"#),
        format!(r#"{{"operation":"DELETE","table":"dbo.Users","data":{row}}}"#),
        row.into(),
        format!(
            r#"{{"schema":{schema},"payload":{{"id":1,"email":"ada@example.com","amount":"+x4="}}}}"#
        ),
    ];
    rig.produce(&Vec::from_iter(
        values.iter().map(|value| (r#"{"id":1}"#, value.as_str())),
    ));
    let masked = rig
        .try_out("--transform mask --set columns=email")
        .expect_success();
    assert!(
        !masked.stdout.contains("ada@") && masked.stdout.contains(r#""amount":-12.50"#),
        "{}",
        masked.stdout
    );
    let records = masked.json_lines();
    assert!(
        records
            .iter()
            .all(|record| record["key"] == json!({"id": 1})
                && record["topic"] == rig.name
                && record["headers"]["origin"] == "test")
    );
    let operations = json!([
        "INSERT", "DELETE", null, "DELETE", "DELETE", "DELETE", "INSERT", "INSERT"
    ]);
    assert_eq!(values_at(masked, "/value/operation"), operations);

    // The tombstone names no table, and here it is the first record that is read.
    let hashed = "--transform hash --set columns=dbo.Users:id --set key=k \
        --opt source.starting_offset=2 --opt source.ending_offset=4";
    let keys = values_at(rig.try_out(hashed), "/key/id");
    assert!(
        keys[0].is_string() && keys == json!([keys[0], keys[0]]),
        "{keys}"
    );
}

#[test]
fn what_a_mask_cannot_reach_fails_and_never_goes_out() {
    let rig = Rig::new(1);
    rig.produce(&[
        ("k", r#"{"email":"ada@example.com"}"#),
        ("ada@example.com", r#"{"email":"ada@example.com"}"#),
        ("k", "email=ada@example.com"),
    ]);
    let mask = "--transform mask --set columns=email";
    let stopped = rig
        .try_out(mask)
        .expect_code(1)
        .expect_log("column email is still in the key");
    assert_eq!(stopped.json_lines().len(), 1);
    let skipped = rig
        .try_out(&format!("{mask} --opt errors.on_failure=skip"))
        .expect_log("its value is no row");
    assert!(!(skipped.stderr.clone() + &skipped.stdout).contains("ada@"));
    assert_eq!(values_at(skipped, "/key"), json!(["k"]));
    let routed = rig.try_out("--transform route --set topic=elsewhere");
    assert_eq!(values_at(routed, "/value")[2], "email=ada@example.com");
}

#[test]
fn a_stop_resumes_at_its_record_and_latest_is_taken_only_once() {
    let rig = Rig::new(1);
    let command = format!(
        "{} --opt source.starting_offset=latest --transform cast --set columns=n --set to=int32",
        rig.to_kafka()
    );
    rig.produce(&[("k", r#"{"n":0}"#)]);
    rig.try_out(&command).expect_success();
    rig.produce(&[
        ("k", r#"{"n":1}"#),
        ("k", r#"{"n":"x"}"#),
        ("k", r#"{"n":3}"#),
    ]);
    rig.try_out(&command)
        .expect_code(1)
        .expect_log("offset 2 of");
    rig.try_out(&format!("{command} --opt errors.on_failure=skip"))
        .expect_success();
    let records = Kafka::shared().records(&rig.output());
    assert_eq!(
        Value::from_iter(
            records
                .iter()
                .map(|record| record.value_json()["data"]["n"].clone())
        ),
        json!([1, 3])
    );
}

#[test]
fn a_loop_a_missing_topic_and_deleted_records_are_refused_by_name() {
    let rig = Rig::new(1);
    let kafka = Kafka::shared();
    let brokers = kafka.bootstrap();
    rig.try_out(&format!("--kafka {brokers}"))
        .expect_code(2)
        .expect_log("would read its own output");
    let pattern = format!(
        "{} --opt source.topic_pattern=.*{}",
        rig.to_kafka(),
        rig.name
    );
    rig.try_out(&pattern)
        .expect_code(2)
        .expect_log("would read its own output");
    rig.produce(&[("k", "{}")]);
    let routed = format!(
        "--kafka {brokers} --transform route --set topic={}",
        rig.name
    );
    rig.try_out(&routed)
        .expect_code(2)
        .expect_log("would read its own output");
    rig.try_out("--opt source.topics=nowhere")
        .expect_code(1)
        .expect_log("topic nowhere does not exist");

    rig.produce(&[("k", "{}")]);
    let wanted =
        json!({"version": 1, "partitions": [{"topic": rig.name, "partition": 0, "offset": 1}]});
    let file = rig.runtime.write("delete.json", wanted.to_string());
    kafka
        .tool(
            "org.apache.kafka.tools.DeleteRecordsCommand",
            &["--offset-json-file", file.to_str().unwrap()],
        )
        .expect_success();
    rig.try_out(&rig.to_kafka())
        .expect_code(1)
        .expect_log("deleted from a topic before they were read");
}

#[test]
fn a_header_name_that_is_not_utf8_fails_its_event_alone() {
    let rig = Rig::new(1);
    let kafka = Kafka::shared();
    rig.produce(&[("first", "{}")]);
    let latin1 = b"caf\xe9".to_vec();
    // SAFETY: `rdkafka` takes no other type for a name, and only hands its bytes to librdkafka.
    let name = unsafe { str::from_utf8_unchecked(&latin1) };
    let headers = OwnedHeaders::new().insert(Header {
        key: name,
        value: Some("v"),
    });
    let producer: BaseProducer = kafka.client_config().create().unwrap();
    let record = BaseRecord::to(&rig.name).key("bad").payload("{}");
    producer.send(record.headers(headers)).unwrap();
    producer.flush(WAIT_LIMIT).unwrap();
    rig.produce(&[("last", "{}")]);

    for as_events in ["", "--opt source.format=row"] {
        rig.try_out(as_events)
            .expect_code(1)
            .expect_log("offset 1 of")
            .expect_log("the name of one of its headers is not UTF-8");
        let skipped = rig.try_out(&format!("{as_events} --opt errors.on_failure=skip"));
        assert_eq!(values_at(skipped, "/key"), json!(["first", "last"]));
    }
    let shown = rig
        .runtime
        .run(["read", &rig.name, "--kafka", &kafka.bootstrap()]);
    assert_eq!(values_at(shown, "/headers/0/name")[1], "caf\u{fffd}");
}

#[test]
fn tables_are_chosen_by_pattern_and_one_that_misses_is_reported() {
    let rig = Rig::new(1);
    for table in ["public.o", "public.log_1", "public.log_2"] {
        let data = json!({"id": 1, "Email": "e", "note": "n"});
        let change = json!({"operation": "INSERT", "table": table, "data": data});
        rig.produce(&[(r#"{"id":1}"#, &change.to_string())]);
    }
    let chosen = rig
        .try_out(r"--table o --table /PUBLIC\.log_\d/i --opt source.exclude=log_2")
        .expect_log("`o` in `tables` does not match table public.o")
        .expect_log("`o` in `tables` has matched no table");
    assert_eq!(values_at(chosen, "/value/table"), json!(["public.log_1"]));
    let listed = rig.try_out("--opt source.columns={'/.*_1/'=['id','/email/i']}");
    assert_eq!(
        values_at(listed, "/value/data"),
        json!([{"id": 1, "Email": "e"}])
    );

    rig.produce(&[("k", "no row")]);
    let rest = rig.try_out(&format!("--opt source.exclude=/.*_[12]/,{}", rig.name));
    assert_eq!(values_at(rest, "/value/table"), json!(["public.o"]));
}

#[test]
fn a_source_has_the_targets_security_options() {
    let secure = SecureKafka::shared();
    let source = format!("kafka://{}/any", secure.kafka.listener("SASL_PLAINTEXT"));
    let options = [
        "security_protocol=sasl_plaintext",
        "sasl_mechanism=PLAIN",
        "sasl_username=nobody",
        "sasl_password=wrong",
    ];
    let options = options.map(|option| format!("--opt=source.{option}"));
    let arguments = ["run", "--source", &source]
        .into_iter()
        .chain(options.iter().map(String::as_str));
    Runtime::new()
        .run(arguments)
        .expect_code(1)
        .expect_log("refused the user name or password");
}

#[test]
fn nothing_is_lost_through_kills_and_rebalances() {
    const ROUND: u64 = 6_000;
    let rig = Rig::new(6);
    let kafka = Kafka::shared();
    let mut written = 0;
    let mut write = || {
        let mut texts = Vec::new();
        for n in written..written + ROUND {
            let key = format!(r#"{{"id":{}}}"#, n % 500);
            let value = format!(r#"{{"n":{n},"email":"e"}}"#);
            texts.push((key, value));
        }
        let records: Vec<_> = texts
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
            .collect();
        rig.produce(&records);
        written += ROUND;
        written
    };
    let member = |number: u32| {
        let quick = "--opt source.client.session.timeout.ms=6000 \
            --opt source.client.heartbeat.interval.ms=300";
        rig.start(&format!(
            "{} --state-dir state-{number} {quick} --transform mask --set columns=email",
            rig.to_kafka()
        ))
    };
    let number = |record: &Record| record.value_json()["data"]["n"].as_u64().unwrap();
    let mut reader = kafka.reader(&rig.output());
    let mut records = Vec::new();
    let mut seen = BTreeSet::new();
    let mut wait_for = |process: &mut Process, count: u64| {
        process.wait_until(&format!("{count} changes"), || {
            for record in reader.poll() {
                seen.insert(number(&record));
                records.push(record);
            }
            seen.len() as u64 >= count
        });
        records.len() as u64
    };

    let mut first = member(1);
    wait_for(&mut first, write() / 2);
    let mut second = member(2);
    let mut total = write();
    wait_for(&mut second, total);
    total = write();
    assert_eq!(
        wait_for(&mut second, total),
        total,
        "a member that joins must repeat nothing"
    );
    total = write();
    first.kill();
    wait_for(&mut second, total - ROUND / 2);
    second.kill();
    let mut third = member(3);
    wait_for(&mut third, write());
    third.terminate().expect_success();

    let mut last = BTreeMap::new();
    for record in kafka.records(&rig.output()) {
        last.insert(record.key.clone(), number(&record));
    }
    assert!(
        last.into_values()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .eq(5 * ROUND - 500..5 * ROUND),
        "a key ends at an old value"
    );
}
