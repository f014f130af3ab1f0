//! Stopping at a bad moment, and starting twice.

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use weir_tests::Signal;

use super::endpoint::Endpoint;
use super::pipeline::Pipeline;

/// What service managers commonly allow between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(30);

#[test]
fn sigterm_while_kafka_is_down_ends_in_time_and_loses_nothing() {
    let pipeline = Pipeline::new();
    let mut weir = pipeline.follow(&["kafka.window=1MiB"]);
    pipeline.kafka.kill_node(1);
    // More than the window and the queue hold, so that the transform threads and the source are
    // blocked too.
    pipeline.insert(1..=3_000, 1_800);
    Endpoint::of(&mut weir).wait_for("weir_lag_seconds", |lag| lag > 1.0);

    let began = Instant::now();
    weir.terminate()
        .expect_success()
        .expect_log("the next run sends them again");
    assert!(began.elapsed() < GRACE, "{:?}", began.elapsed());

    let mut weir = pipeline.start(&[]);
    weir.wait_for_log("cannot reach Kafka");
    pipeline.kafka.start();
    pipeline.wait_for_count(&mut weir, 3_000);
    pipeline.wait_for_ids(1..=3_000);
}

#[test]
fn a_second_signal_ends_the_wait_for_a_silent_kafka_and_loses_nothing() {
    let pipeline = Pipeline::new();
    let mut weir = pipeline.follow(&[]);
    pipeline.to_kafka().strand();
    pipeline.to_kafka().stall();
    pipeline.insert(1..=10, 1);
    Endpoint::of(&mut weir).wait_for("weir_lag_seconds", |lag| lag > 1.0);
    weir.signal(Signal::TERM);
    weir.wait_for_log("a second signal");
    weir.terminate().expect_code(1);

    pipeline.to_kafka().cut();
    pipeline.to_kafka().resume();
    let _weir = pipeline.start(&[]);
    pipeline.wait_for_ids(1..=10);
}

#[test]
fn stopping_with_unacknowledged_standard_input_is_a_failure() {
    let pipeline = Pipeline::new();
    let bootstrap = pipeline.kafka.proxied_bootstrap();
    let topic = format!("topic={}", pipeline.topic());
    let arguments = [
        "run",
        "--kafka",
        &bootstrap,
        "--opt",
        &topic,
        "--opt",
        "metrics.listen=127.0.0.1:0",
    ];
    let mut weir = pipeline.runtime.start_with_stdin(arguments, Stdio::piped());
    let endpoint = Endpoint::of(&mut weir);
    let mut input = weir.take_stdin();
    let mut send = |id| {
        writeln!(
            input,
            r#"{{"operation":"INSERT","table":"t","key":{{"id":{id}}},"data":{{"id":{id}}}}}"#
        )
    };
    send(1).unwrap();
    endpoint.wait_for("weir_records_total", |records| records == 1.0);
    pipeline.to_kafka().stall();
    send(2).unwrap();
    endpoint.wait_for("weir_record_bytes_count", |records| records == 2.0);
    weir.terminate()
        .expect_code(1)
        .expect_log("not acknowledged")
        .expect_log("cannot be read twice");
}

#[test]
fn a_second_process_on_the_same_state_folder_is_refused_and_the_first_goes_on() {
    let pipeline = Pipeline::new();
    let weir = pipeline.follow(&[]);
    pipeline
        .start(&[])
        .wait()
        .expect_code(1)
        .expect_log("is already running");
    pipeline.insert(1..=10, 1);
    pipeline.wait_for_ids(1..=10);
    weir.terminate().expect_success();
}
