//! `acks = 1`, against the client library's mock broker, which can be told to refuse.

use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr as Refusal};
use weir_tests::{Kafka, Runtime, unique_name};

fn with_input() -> Runtime {
    let runtime = Runtime::new();
    runtime.write("in.jsonl", "{\"id\":1}\n");
    runtime
}

fn command(table: &str, brokers: &str, more: &str) -> Vec<String> {
    format!("run --source in.jsonl --table {table} --key id --kafka {brokers} {more}")
        .split_whitespace()
        .map(Into::into)
        .collect()
}

#[test]
fn the_checkpoint_trails_the_acknowledgement_and_nothing_is_idempotent() {
    let kafka = Kafka::shared();
    let topic = unique_name("weaker");
    let runtime = with_input();
    kafka.create_topic(&topic, 1, &[]);
    let mut weir = runtime.start(command(
        &topic,
        &kafka.bootstrap(),
        "--opt acks=1 --opt checkpoint_delay=1h",
    ));
    weir.wait_for_log("acks = 1 gives up");
    kafka.wait_for_records(&topic, "the row", |records| records.len() == 1);
    weir.terminate().expect_success();
    for _ in 0..2 {
        runtime
            .run(command(
                &topic,
                &kafka.bootstrap(),
                "--opt acks=1 --opt checkpoint_delay=300ms",
            ))
            .expect_success();
        assert_eq!(kafka.records(&topic).len(), 2);
    }
    assert!(
        kafka
            .stored_batches(&[topic])
            .iter()
            .all(|batch| batch.contains("producerId: -1"))
    );
}

#[test]
fn pressure_is_retried_bad_data_is_not_and_nothing_weakens_unasked() {
    let weaker = "--opt acks=1 --opt checkpoint_delay=1ms";
    for (refusal, options, outcome) in [
        (
            Refusal::RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT,
            weaker,
            "stopped after 1 records",
        ),
        (
            Refusal::RD_KAFKA_RESP_ERR_THROTTLING_QUOTA_EXCEEDED,
            weaker,
            "stopped after 1 records",
        ),
        (
            Refusal::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE,
            weaker,
            "too large",
        ),
        (
            Refusal::RD_KAFKA_RESP_ERR_INVALID_RECORD,
            weaker,
            "as invalid",
        ),
        (Refusal::RD_KAFKA_RESP_ERR_INVALID_MSG, weaker, "as invalid"),
        (
            Refusal::RD_KAFKA_RESP_ERR_INVALID_REQUIRED_ACKS,
            "",
            "refuses acks=all",
        ),
    ] {
        let broker = MockCluster::new(1).unwrap();
        let times = if refusal == Refusal::RD_KAFKA_RESP_ERR_INVALID_MSG {
            6
        } else {
            1
        };
        broker.request_errors(RDKafkaApiKey::Produce, &vec![refusal; times]);
        let finished = with_input()
            .run(command("t", &broker.bootstrap_servers(), options))
            .expect_log(outcome);
        assert_eq!(
            finished.status.success(),
            outcome.starts_with("stopped"),
            "{refusal:?}"
        );
    }
    with_input()
        .run(command("t", "127.0.0.1:1", "--opt acks=0"))
        .expect_code(2)
        .expect_log("cannot be 0");
}
