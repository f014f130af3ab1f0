//! A cluster that changes under a running pipeline.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use weir_tests::{Kafka, Runtime};

use super::rig::insert;

#[test]
fn a_truncate_waits_out_a_stall_and_finds_new_partitions_and_another_cluster_is_refused() {
    let kafka = Kafka::builder().proxied().start();
    let runtime = Runtime::new();
    let arguments = [
        "run",
        "--source=-",
        "--kafka",
        &kafka.proxied_bootstrap(),
        "--opt=errors.on_truncate=emit",
    ];
    let mut running = runtime.start_with_stdin(arguments, Stdio::piped());
    let mut input = running.take_stdin();
    let mut feed = |change: Value| writeln!(input, "{change}").unwrap();
    feed(insert("orders", 1, ""));
    kafka.wait_for_records("orders", "the first row", |records| records.len() == 1);

    // Standard input has no checkpoint, so a start over would end the run.
    let proxy = kafka.proxies().next().unwrap();
    proxy.stall();
    feed(json!({"operation": "TRUNCATE", "table": "orders"}));
    let more_partitions = ["--alter", "--topic", "orders", "--partitions", "3"];
    kafka
        .tool("org.apache.kafka.tools.TopicCommand", &more_partitions)
        .expect_success();
    running.wait_for_log("records are not acknowledged");
    proxy.resume();
    kafka.wait_for_records("orders", "a TRUNCATE in each partition", |records| {
        records.len() == 4
    });

    kafka.replace();
    feed(insert("orders", 2, ""));
    running
        .wait()
        .expect_code(1)
        .expect_log("another Kafka cluster has taken the place");
}
