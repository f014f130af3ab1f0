//! `/connectors/NAME/snapshots`, and `runtime snapshot --worker`.

use serde_json::{Value, json};
use weir_tests::{Kafka, Runtime, Worker, unique_name, wait_for, wait_until};

use super::shop::{MANY, Shop, each};

const WITH_CONDITIONS: &str = "--opt serve.snapshot_conditions=true";

fn route(shop: &Shop) -> String {
    format!("/connectors/{}/snapshots", shop.name)
}

#[track_caller]
fn post(worker: &Worker, shop: &Shop, body: &Value, status: u16) -> Value {
    worker.call(&format!("POST {}", route(shop)), body, status)
}

fn set_state(worker: &Worker, shop: &Shop, action: &str, state: &str) {
    let line = format!("PUT /connectors/{}/{action}", shop.name);
    worker.call(&line, &Value::Null, 202);
    worker.wait_for_state(&shop.name, state);
}

fn wait_for_state(worker: &Worker, shop: &Shop, state: &str) -> Value {
    wait_for(&format!("a snapshot that is {state}"), || {
        let report = worker.get(&route(shop));
        (report["snapshots"][0]["state"] == state).then_some(report)
    })
}

#[test]
fn a_lone_worker_takes_requests_for_a_debezium_connector_running_or_paused() {
    let shop = Shop::with_rows(10);
    let topic = format!("{}.public.orders", shop.name);
    Kafka::shared().create_topic(&topic, 1, &[]);
    let worker = Worker::start(&shop.runtime, "");
    let config = json!({
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": "127.0.0.1",
        "database.port": shop.database.port(),
        "database.user": "postgres",
        "database.dbname": shop.database.name(),
        "plugin.name": "pgoutput",
        "slot.name": shop.name.replace('-', "_"),
        "topic.prefix": shop.name,
        "table.include.list": "public.orders",
        "snapshot.mode": "no_data",
        "key.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    });
    worker.create(&shop.name, &config);

    let taken = post(&worker, &shop, &json!({"table": "orders"}), 202);
    assert_eq!(taken["tables"], json!(["public.orders"]), "{taken}");
    assert_eq!(
        wait_for_state(&worker, &shop, "done")["snapshots"][0]["rows"],
        10
    );
    for (body, status, text) in [
        (json!({"table": "ordres"}), 400, "did you mean"),
        (
            json!({"table": "orders", "were": "true"}),
            400,
            "nothing else",
        ),
        (
            json!({"table": "orders", "where": "true"}),
            403,
            "snapshot_conditions",
        ),
    ] {
        let refusal = post(&worker, &shop, &body, status).to_string();
        assert!(refusal.contains(text), "{refusal}");
    }

    set_state(&worker, &shop, "pause", "PAUSED");
    post(&worker, &shop, &json!({"table": "ordres"}), 400);
    let kept = post(&worker, &shop, &json!({"table": "orders"}), 202);
    assert_eq!(kept["state"], "waiting");
    assert_eq!(worker.get(&route(&shop))["requests"][0]["id"], kept["id"]);

    worker.process.terminate().expect_success();
    let worker = Worker::start(&shop.runtime, "");
    set_state(&worker, &shop, "resume", "RUNNING");
    wait_for_state(&worker, &shop, "done");
    assert_eq!(Kafka::shared().records(&topic).len(), 20);
}

#[test]
fn a_worker_takes_no_request_from_its_state_folder() {
    let shop = Shop::with_rows(3);
    let request =
        json!({"id": "1", "command": {"snapshot": {"table": "orders", "condition": "total = 1"}}});
    std::fs::create_dir(shop.runtime.path().join("state")).unwrap();
    shop.runtime.write(
        &format!("state/{}.requests", shop.name),
        json!({"version": 1, "requests": [request]}).to_string(),
    );
    let mut worker = Worker::start(&shop.runtime, "--state-dir state");
    worker.create(&shop.name, &shop.connector());
    worker
        .process
        .wait_for_log("a worker takes no requests from");

    let by_folder = ["orders", "--name", &shop.name, "--state-dir", "state"];
    shop.refused(&by_folder, 2, "--worker URL");
    shop.snapshot(&[
        "orders",
        "--wait",
        "--worker",
        &worker.url,
        "--name",
        &shop.name,
    ]);
    assert_eq!(shop.reads(), each(1..=3, 1));
}

#[test]
fn any_worker_of_a_cluster_takes_a_request_and_shows_no_condition() {
    let shop = Shop::with_rows(MANY);
    let flags = format!("--group {} {WITH_CONDITIONS}", unique_name("cluster"));
    let owner = Worker::start(&shop.runtime, &flags);
    let mut config = shop.connector();
    config["source.snapshot_rate"] = json!(5);
    owner.create(&shop.name, &config);
    owner.wait_for_state(&shop.name, "RUNNING");
    let other = Worker::start(&shop.runtime, &flags);

    let condition = "total <= 3 AND id <> 'ada@example.com'";
    for worker in [&other, &owner] {
        let to_worker = ["--worker", &worker.url, "--name", &shop.name];
        shop.snapshot(&[&["orders", "--wait", "--where", condition], &to_worker[..]].concat());
    }
    assert_eq!(shop.reads(), each(1..=3, 2));

    let to_other = ["--worker", &other.url, "--name", &shop.name];
    let long = ["orders", "--wait", "--where", "id <> 'ada@example.com'"];
    let mut waiter = shop.start_snapshot(&[&long[..], &to_other].concat());
    waiter.wait_for_output("is requested");
    let report = wait_for_state(&owner, &shop, "reading");
    post(&owner, &shop, &json!({"table": "orders"}), 409);
    let cancel = format!("DELETE {}?table=public.orders", route(&shop));
    owner.call(&cancel, &Value::Null, 202);
    waiter.wait().expect_code(1).expect_log("was cancelled");

    let page = other.get("/ui/tasks").to_string();
    let logs = [owner.process.stderr(), other.process.stderr()];
    for shown in logs.into_iter().chain([page, report.to_string()]) {
        assert!(!shown.contains("ada@"), "{shown}");
    }
}

#[test]
fn the_command_sends_the_workers_token_and_a_repair_names_its_request() {
    const TOKEN: &str = "a-token-for-this-test";
    let shop = Shop::with_rows(2);
    let mut worker = Worker::start(&shop.runtime, &format!("--opt serve.token={TOKEN}"));
    let bearer = format!("Bearer {TOKEN}");
    let headers = [
        ("authorization", &*bearer),
        ("content-type", "application/json"),
    ];
    let line = format!("PUT /connectors/{}/config", shop.name);
    assert_eq!(
        worker
            .send(&line, &headers, &shop.connector().to_string())
            .status,
        201
    );

    let arguments = [
        "orders",
        "--cancel",
        "--worker",
        &worker.url.clone(),
        "--name",
        &shop.name,
    ];
    shop.refused(&arguments, 1, "WEIR_TOKEN");
    let with_token = Runtime::new().env("WEIR_TOKEN", TOKEN);
    let cancel = || {
        with_token
            .run(["snapshot"].iter().chain(&arguments))
            .expect_success()
            .stdout
    };
    assert!(cancel().contains("no need for repair"));

    shop.database.execute(
        "ALTER TABLE orders ADD COLUMN paid bool DEFAULT true; UPDATE orders SET total = total",
    );
    let request = format!(
        r#"`POST {}` with `{{"table":"public.orders"}}`"#,
        route(&shop)
    );
    worker.process.wait_for_log(&request);
    wait_until("the page to show the repair", || {
        worker
            .send("GET /ui/tasks", &headers, "")
            .body
            .contains("needs_repair")
    });
    assert_eq!(
        cancel(),
        "the need for repair of public.orders is dismissed\n"
    );
}
