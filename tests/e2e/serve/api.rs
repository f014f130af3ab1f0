//! A worker on its own.

use serde_json::{Value, json};
use weir_tests::{Kafka, Postgres, Runtime, Worker, wait_for, wait_until};

use super::counters::Counters;

const NONE: &Value = &Value::Null;

fn at_least_once(counters: &Counters) -> Value {
    let mut config = counters.config();
    config["kafka.delivery"].take();
    config
}

#[test]
fn a_connector_keeps_its_place_through_pause_update_and_the_workers_restart() {
    let counters = Counters::postgres();
    let runtime = Runtime::new();
    let worker = Worker::start(&runtime, "");
    let name = &counters.name;
    let at = |line: &str| line.replace(' ', &format!(" /connectors/{name}"));
    worker.create(name, &at_least_once(&counters));
    counters.catch_up();
    wait_until("the topic to be listed", || {
        worker.get(&format!("/connectors/{name}/topics"))[name]["topics"] == json!([name])
    });
    runtime
        .run(
            format!(
                "serve --listen 127.0.0.1:0 --kafka {}",
                Kafka::shared().bootstrap()
            )
            .split(' '),
        )
        .expect_log("another worker");

    worker.call(&at("PUT /pause"), NONE, 202);
    worker.wait_for_state(name, "PAUSED");
    counters.step();
    worker.process.kill();
    let worker = Worker::start(&runtime, "");
    worker.wait_for_state(name, "PAUSED");
    assert_eq!(Kafka::shared().records(name).len(), 4);
    worker.call(
        &at("PATCH /config"),
        &json!({"transform.1.config.text": "hidden"}),
        200,
    );
    worker.call(&at("PUT /resume"), NONE, 202);
    assert_eq!(
        counters
            .catch_up()
            .iter()
            .filter(|record| record.value_text().contains("hidden"))
            .count(),
        4
    );
    let metrics = worker.send("GET /metrics", &[], "").body;
    assert!(metrics.contains(&format!("weir_records_total{{pipeline=\"{name}\"}}")));

    // The state folder is that of `run`.
    worker.process.terminate().expect_success();
    counters.step();
    runtime
        .run(format!("run --until-caught-up {}", counters.flags()).split(' '))
        .expect_success();
    counters.assert_exactly_once();
}

#[test]
fn a_task_that_is_restarted_while_it_starts_comes_up() {
    let counters = Counters::postgres();
    let runtime = Runtime::new();
    let worker = Worker::start(&runtime, "");
    let name = &counters.name;
    worker.create(name, &counters.config());
    counters.catch_up();
    for pause in 0..30 {
        worker.call(&format!("POST /connectors/{name}/restart"), NONE, 204);
        std::thread::sleep(std::time::Duration::from_millis(pause * 5));
    }
    counters.step();
    counters.assert_exactly_once();
    assert!(!worker.process.stderr().contains("has failed"));
}

#[test]
fn offsets_can_be_read_set_and_reset_while_stopped() {
    let counters = Counters::postgres();
    let runtime = Runtime::new();
    let worker = Worker::start(&runtime, "");
    let name = &counters.name;
    let call = |line: &str, body: &Value, status| {
        worker.call(
            &line.replace(' ', &format!(" /connectors/{name}")),
            body,
            status,
        )
    };
    worker.create(name, &counters.config());
    counters.catch_up();
    call("DELETE /offsets", NONE, 400);
    call("PUT /stop", NONE, 204);
    wait_until("it to stop", || {
        call("GET /status", NONE, 200)["connector"]["state"] == "STOPPED"
    });
    let offsets = call("GET /offsets", NONE, 200);
    call(
        "PATCH /offsets",
        &json!({"offsets": [{"offset": {"lsn": 1}}]}),
        400,
    );
    for malformed in [
        json!({"postgres": {"lsn": "zz", "skip": 0}}),
        json!({"postgres": {"lsn": 123}}),
        json!(7),
    ] {
        let mut edited = offsets.clone();
        edited["offsets"][0]["offset"]["state"]["source"]["position"] = malformed;
        call("PATCH /offsets", &edited, 400);
    }
    call("PATCH /offsets", &offsets, 200);
    assert_eq!(call("GET /offsets", NONE, 200), offsets);
    call("DELETE /offsets", NONE, 200);
    assert!(
        counters
            .run("SELECT 1 FROM pg_replication_slots WHERE database = current_database()")
            .is_empty()
    );
    call("PUT /resume", NONE, 202);
    Kafka::shared().wait_for_records(name, "a second snapshot", |records| records.len() == 8);
}

#[test]
fn a_failing_pipeline_harms_no_other_and_its_status_holds_no_value() {
    let good = Counters::postgres();
    let bad = Counters::postgres();
    let runtime = Runtime::new();
    let worker = Worker::start(&runtime, "");
    let mut config = bad.config();
    config["transform.1.use"] = "cast".into();
    config["transform.1.config.to"] = "int32".into();
    worker.create(&good.name, &good.config());
    worker.create(&bad.name, &config);
    let trace = worker.wait_for_state(&bad.name, "FAILED")["trace"].to_string();
    assert!(trace.contains("cast") && !trace.contains("ada"), "{trace}");
    assert!(!worker.get("/ui/tasks").to_string().contains("ada@"));
    good.catch_up();
    good.step();
    good.assert_exactly_once();

    worker.call(
        &format!("PUT /connectors/{}/config", bad.name),
        &bad.config(),
        200,
    );
    worker.wait_for_state(&bad.name, "RUNNING");
    bad.assert_exactly_once();
}

#[test]
fn validation_reaches_the_database_and_creates_nothing() {
    let counters = Counters::postgres();
    let runtime = Runtime::new();
    let worker = Worker::start(&runtime, "");
    let mut config = counters.config();
    config["name"] = counters.name.as_str().into();
    let validate =
        |config: &Value| worker.call("PUT /connector-plugins/weir/config/validate", config, 200);
    assert_eq!(validate(&config)["error_count"], 0);
    config["source.tables"] = "public.nowhere".into();
    let found = validate(&config);
    assert!(
        found["error_count"] != 0 && found.to_string().contains("nowhere"),
        "{found}"
    );
    assert!(counters.run("SELECT 1 FROM pg_publication").is_empty());
}

#[test]
fn fifty_pipelines_run_in_one_process() {
    let server = Postgres::builder()
        .setting("max_replication_slots", "120")
        .setting("max_wal_senders", "120")
        .setting("max_connections", "400")
        .start();
    let pipelines = Vec::from_iter((0..50).map(|_| Counters::on(&server)));
    let runtime = Runtime::new();
    let worker = Worker::start(&runtime, "");
    let run = |pipelines: &[Counters]| {
        for counters in pipelines {
            worker.create(&counters.name, &at_least_once(counters));
        }
        for counters in pipelines {
            counters.catch_up();
        }
        for counters in pipelines {
            counters.step();
        }
        for counters in pipelines {
            counters.assert_exactly_once();
        }
        wait_for("the worker's memory", || worker.process.peak_megabytes())
    };
    let one = run(&pipelines[..1]);
    let all = run(&pipelines[1..]);
    println!(
        "{one:.0} MB with one pipeline, {all:.0} MB with fifty: {:.1} MB for each further one",
        (all - one) / 49.0
    );
    let states = worker.get("/connectors?expand=status").to_string();
    assert_eq!(states.matches("RUNNING").count(), 100);
    worker.process.terminate().expect_success();
}
