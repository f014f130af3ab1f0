//! `/metrics`.

use std::time::{Duration, Instant};

use weir_tests::{Record, wait_for};

use super::endpoint::{Endpoint, Scrape};
use super::pipeline::Pipeline;

fn size(record: &Record) -> usize {
    let headers = record
        .headers
        .iter()
        .map(|(name, value)| name.len() + value.as_ref().map_or(0, Vec::len));
    record.key_text().len() + record.value_text().len() + headers.sum::<usize>()
}

#[test]
fn events_records_steps_sizes_and_failures_are_counted_exactly() {
    let pipeline = Pipeline::new();
    let began = Instant::now();
    pipeline.insert(1..=100, 10);
    let mut weir = pipeline.follow(&["errors.on_truncate=skip"]);
    let endpoint = Endpoint::of(&mut weir);
    pipeline.database.execute("TRUNCATE users");
    pipeline.insert(101..=120, 1_000);

    let now = endpoint.wait_for("weir_records_total", |records| records >= 120.0);
    assert_eq!(
        now.value("weir_records_total", &[("pipeline", &pipeline.name)]),
        120.0
    );
    assert_eq!(now.value("weir_events_total", &[]), 121.0);
    assert_eq!(
        now.value(
            "weir_failures_total",
            &[("kind", "truncate"), ("action", "skip")]
        ),
        1.0
    );
    assert_eq!(
        now.value("weir_step_events_total", &[("step", "mask")]),
        120.0
    );
    let seconds = now.value("weir_step_seconds_total", &[("step", "mask")]);
    assert!(
        0.0 < seconds && seconds < began.elapsed().as_secs_f64(),
        "{seconds}"
    );

    let bytes: usize = pipeline
        .kafka
        .records(&pipeline.topic())
        .iter()
        .map(size)
        .sum();
    assert_eq!(now.value("weir_record_bytes_sum", &[]), bytes as f64);
    assert_eq!(now.value("weir_record_bytes_count", &[]), 120.0);
    let buckets = ["128.0", "512.0", "2048.0", "+Inf"]
        .map(|le| now.value("weir_record_bytes_bucket", &[("le", le)]));
    assert_eq!(buckets, [0.0, 100.0, 120.0, 120.0]);
    for quiet in [
        "weir_restarts_total",
        "weir_checkpoint_failures_total",
        "weir_source_retries_total",
    ] {
        assert_eq!(now.value(quiet, &[]), 0.0, "{quiet}");
    }
    assert_eq!(endpoint.get("/elsewhere").status, 404);
}

#[test]
fn lag_and_retained_log_grow_while_kafka_is_silent_and_lag_returns_to_zero() {
    let pipeline = Pipeline::new();
    let mut weir = pipeline.follow(&[]);
    let endpoint = Endpoint::of(&mut weir);
    let end_of_log = || {
        pipeline
            .database
            .value("SELECT pg_current_wal_lsn() - '0/0'")
            .parse::<f64>()
            .unwrap()
    };
    pipeline.to_kafka().stall();
    let before = end_of_log();
    let began = Instant::now();
    pipeline.insert(1..=2_000, 500);
    let committed = Instant::now();

    endpoint.wait_for("weir_lag_seconds", |lag| lag > 2.0);
    let at_least = committed.elapsed().as_secs_f64();
    let now = endpoint.scrape();
    let lag = now.value("weir_lag_seconds", &[]);
    assert!(
        at_least <= lag && lag <= began.elapsed().as_secs_f64(),
        "{lag}"
    );
    // The rows alone are a megabyte. Other tests write to the same log, so the upper bound is the
    // server's.
    let now = endpoint.wait_for("weir_retained_log_bytes", |bytes| bytes > 1e6);
    assert!(now.value("weir_lag_bytes", &[]) <= now.value("weir_retained_log_bytes", &[]));
    let slot = format!(
        "FROM pg_replication_slots WHERE database = '{}'",
        pipeline.database.name()
    );
    let restart: f64 = pipeline
        .database
        .value(&format!("SELECT restart_lsn - '0/0' {slot}"))
        .parse()
        .unwrap();
    assert!(restart <= before);
    let retained = end_of_log() - restart;
    endpoint.wait_for("weir_retained_log_bytes", |bytes| {
        bytes >= retained && bytes <= end_of_log() - restart
    });
    assert_eq!(now.value("weir_records_total", &[]), 0.0);
    let held_at: f64 = pipeline
        .database
        .value(&format!("SELECT confirmed_flush_lsn - '0/0' {slot}"))
        .parse()
        .unwrap();
    let behind = end_of_log() - held_at;
    let now = endpoint.wait_for("weir_lag_bytes", |bytes| {
        bytes >= behind && bytes <= end_of_log() - held_at
    });
    let most = now.value("weir_lag_bytes", &[]);

    pipeline.to_kafka().resume();
    endpoint.wait_for("weir_records_total", |records| records == 2_000.0);
    endpoint.wait_for("weir_lag_seconds", |lag| lag == 0.0);
    endpoint.wait_for("weir_lag_bytes", |bytes| bytes < most);
}

#[test]
fn a_snapshot_shows_its_rows_so_far_and_its_end() {
    let pipeline = Pipeline::new();
    pipeline.insert(1..=20_000, 500);
    pipeline.database.execute("ANALYZE users");
    // A delay stretches the snapshot over many scrapes.
    pipeline.to_kafka().set_delay(Duration::from_millis(50));
    let mut weir = pipeline.start(&["kafka.window=1MiB"]);
    let endpoint = Endpoint::of(&mut weir);
    let progress = |now: Scrape| {
        ["rows", "expected_rows", "done"]
            .map(|it| now.value(&format!("weir_snapshot_{it}"), &[("table", "public.users")]))
    };

    let [rows, expected, done] =
        progress(endpoint.wait_for("weir_snapshot_rows", |rows| rows > 0.0));
    pipeline.to_kafka().set_delay(Duration::ZERO);
    assert!(
        rows < 20_000.0 && expected == 20_000.0 && done == 0.0,
        "{rows} of {expected}, {done}"
    );
    assert_eq!(
        progress(endpoint.wait_for("weir_snapshot_done", |done| done == 1.0)),
        [20_000.0, 20_000.0, 1.0]
    );
}

#[test]
fn a_table_name_with_quotes_and_backslashes_stays_one_label() {
    let pipeline = Pipeline::new();
    pipeline
        .database
        .execute(r#"CREATE TABLE "a""b\c" (id int PRIMARY KEY); INSERT INTO "a""b\c" VALUES (1)"#);
    let url = pipeline.database.url();
    let mut weir = pipeline.runtime.start([
        "run",
        "--source",
        &url,
        "--table",
        "public.a*",
        "--opt",
        "metrics.listen=127.0.0.1:0",
        "--opt",
        "topic=all",
    ]);
    let now = Endpoint::of(&mut weir).wait_for("weir_snapshot_done", |done| done == 1.0);
    assert_eq!(
        now.value("weir_snapshot_rows", &[("table", r#"public.a"b\c"#)]),
        1.0
    );
}

#[test]
fn a_full_disk_and_a_lost_connection_are_counted() {
    let pipeline = Pipeline::new();
    let mut weir = pipeline.follow(&["metrics.unhealthy_after=1s"]);
    let endpoint = Endpoint::of(&mut weir);
    pipeline.to_database.cut();
    endpoint.wait_for("weir_source_retries_total", |retries| retries >= 1.0);

    let draft = pipeline
        .runtime
        .path()
        .join(format!(".weir/{}.checkpoint-new", pipeline.name));
    wait_for("a moment between saves", || {
        std::os::unix::fs::symlink("/dev/full", &draft).ok()
    });
    pipeline.insert(1..=1, 1);
    endpoint.wait_for("weir_checkpoint_failures_total", |failures| failures >= 1.0);
    endpoint.wait_for_health(503, "No space left");
    std::fs::remove_file(draft).unwrap();
    endpoint.wait_for_health(200, "ok");
}

#[test]
fn an_address_that_is_taken_is_refused_with_the_way_out() {
    let pipeline = Pipeline::new();
    let taken = format!("metrics.listen={}", pipeline.to_database);
    pipeline
        .runtime
        .run(["run", "--opt", &taken])
        .expect_code(1)
        .expect_log("cannot listen on")
        .expect_log("[metrics]");
}
