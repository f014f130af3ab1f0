//! `/health`.

use std::time::{Duration, Instant};

use weir_tests::wait_until;

use super::endpoint::Endpoint;
use super::pipeline::Pipeline;

const SOON: &str = "metrics.unhealthy_after=1s";

#[test]
fn a_pipeline_is_healthy_while_idle_and_while_moving() {
    let pipeline = Pipeline::new();
    let mut weir = pipeline.follow(&["metrics.unhealthy_after=3s"]);
    let endpoint = Endpoint::of(&mut weir);
    endpoint.wait_for_health(200, "ok");
    let mut id = 0;
    for is_moving in [false, true] {
        let began = Instant::now();
        wait_until("the limit to pass", || {
            id += 1;
            if is_moving {
                pipeline.insert(id..=id, 1);
            }
            let reply = endpoint.get("/health");
            assert_eq!((reply.status, reply.body.as_str()), (200, "ok\n"));
            began.elapsed() > Duration::from_secs(4)
        });
    }
    endpoint.wait_for("weir_records_total", |records| records > 0.0);
}

#[test]
fn health_fails_while_changes_wait_for_kafka_and_recovers() {
    let pipeline = Pipeline::new();
    let mut weir = pipeline.follow(&[SOON]);
    let endpoint = Endpoint::of(&mut weir);
    pipeline.kafka.kill_node(1);
    pipeline.insert(1..=10, 1);
    let reason = endpoint.wait_for_health(503, "records are not acknowledged (last error: ");
    assert!(reason.starts_with("no progress for "), "{reason}");
    assert!(endpoint.scrape().value("weir_stalled_seconds", &[]) >= 1.0);

    pipeline.kafka.start();
    endpoint.wait_for_health(200, "ok");
    pipeline.wait_for_ids(1..=10);
}

#[test]
fn health_fails_while_the_database_is_silent_and_recovers() {
    let pipeline = Pipeline::new();
    let mut weir = pipeline.follow(&[SOON, "source.stall_timeout=2s"]);
    let endpoint = Endpoint::of(&mut weir);
    pipeline.to_database.stall();
    pipeline.insert(1..=10, 1);
    endpoint.wait_for_health(503, "PostgreSQL");

    pipeline.to_database.resume();
    endpoint.wait_for_health(200, "ok");
    pipeline.wait_for_ids(1..=10);
}

#[test]
fn a_pipeline_that_has_run_before_waits_at_its_start_for_the_database_and_says_so() {
    let pipeline = Pipeline::new();
    pipeline.follow(&[]).terminate().expect_success();
    pipeline.to_database.stall();
    pipeline.insert(1..=10, 1);
    let mut weir = pipeline.start(&[SOON, "source.stall_timeout=2s"]);
    let endpoint = Endpoint::of(&mut weir);
    endpoint.wait_for_health(503, "PostgreSQL");
    assert!(endpoint.scrape().value("weir_restarts_total", &[]) >= 1.0);

    pipeline.to_database.resume();
    endpoint.wait_for_health(200, "ok");
    pipeline.wait_for_ids(1..=10);
}
