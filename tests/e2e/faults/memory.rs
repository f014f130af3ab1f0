//! Memory depends on neither the backlog nor the size of a transaction.

use std::time::{Duration, Instant};

use weir_tests::{Process, wait_until};

use super::endpoint::Endpoint;
use super::pipeline::Pipeline;

/// The default window of 24 MiB, which may or may not have been full at the first measurement, and
/// the allocator's slack.
const ALLOWED_GROWTH_MEGABYTES: f64 = 40.0;

pub fn assert_flat(what: &str, small: f64, large: f64) {
    println!("peak memory {what}: {small:.0} MB, then {large:.0} MB");
    assert!(
        large < small + ALLOWED_GROWTH_MEGABYTES,
        "peak memory {what} grew from {small:.0} MB to {large:.0} MB"
    );
}

pub fn peak(weir: &Process) -> f64 {
    weir.peak_megabytes().expect("the pipeline is running")
}

/// Waits until the pipeline has read something, and has then stopped reading. Returns how many
/// events it has.
fn wait_until_full(endpoint: &Endpoint) -> f64 {
    let mut events = 0.0;
    let mut since = Instant::now();
    wait_until("the pipeline to stop reading", || {
        let now = endpoint.scrape().value("weir_events_total", &[]);
        if now != events {
            events = now;
            since = Instant::now();
        }
        events > 0.0 && since.elapsed() > Duration::from_secs(3)
    });
    events
}

/// Compiling a transform takes more memory than running it, so the process that is measured finds
/// it compiled.
fn follow_warm(pipeline: &Pipeline) -> Process {
    pipeline.follow(&[]).terminate().expect_success();
    pipeline.follow(&[])
}

#[test]
fn memory_stays_flat_while_kafka_is_down_under_a_large_backlog() {
    let pipeline = Pipeline::new();
    let mut weir = follow_warm(&pipeline);
    let endpoint = Endpoint::of(&mut weir);
    pipeline.kafka.kill_node(1);
    let write_ten_megabytes =
        |step: u64| pipeline.insert(step * 6_000 + 1..=(step + 1) * 6_000, 1_700);

    for step in 0..4 {
        write_ten_megabytes(step);
    }
    let events = wait_until_full(&endpoint);
    let small = peak(&weir);
    for step in 4..24 {
        write_ten_megabytes(step);
    }
    endpoint.wait_for("weir_lag_bytes", |bytes| bytes > 240e6);
    assert_eq!(wait_until_full(&endpoint), events);
    assert_flat("under a backlog of 40 MB and of 240 MB", small, peak(&weir));

    pipeline.kafka.start();
    pipeline.wait_for_count(&mut weir, 144_000);
    assert_flat("before and after catching up", small, peak(&weir));
}

#[test]
fn memory_stays_flat_in_one_transaction_of_a_million_rows() {
    let pipeline = Pipeline::new();
    let mut weir = follow_warm(&pipeline);
    pipeline.insert(1..=100_000, 50);
    pipeline.wait_for_count(&mut weir, 100_000);
    let small = peak(&weir);

    pipeline.insert(100_001..=1_100_000, 50);
    for step in 2..=11 {
        pipeline.wait_for_count(&mut weir, step * 100_000);
    }
    assert_flat(
        "in a transaction of 100,000 rows and of 1,000,000",
        small,
        peak(&weir),
    );
}
