//! A worker under other people's tools: a Connect client, and a browser.

use std::process::Command;

use serde_json::json;
use weir_tests::{
    Jvm, Kafka, Port, Postgres, Runtime, Workdir, Worker, checkout, connect_worker, http_get,
    installed, python, unique_name,
};

use super::counters::Counters;

#[test]
fn a_connect_client_gets_the_codes_and_shapes_that_connect_gives() {
    let kafka = Kafka::shared();
    let folder = Workdir::new("connect");
    let runtime = Runtime::new();
    let rest = Port::reserve();
    let converters =
        "[connect]\n'value.converter' = 'JSON'\n'value.converter.schemas.enable' = false\n";
    runtime.write(
        "worker.toml",
        converters.replace("JSON", "org.apache.kafka.connect.json.JsonConverter"),
    );
    let mut connect = folder.spawn(
        "Kafka Connect",
        &mut connect_worker(&folder, Jvm::Light, kafka, &rest, ""),
    );
    let worker = Worker::start(&runtime, "worker.toml");
    connect.wait_until("Connect to be ready", || {
        http_get(&format!("http://{rest}/health")).is_ok()
    });
    let answers_of = |url: String| {
        let database = Postgres::shared().database();
        let name = unique_name("dbz").replace('-', "_");
        database.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
        kafka.create_topic(&format!("{name}.public.t"), 1, &[]);
        let config = json!({
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.hostname": "127.0.0.1",
            "database.port": database.port().to_string(),
            "database.user": "postgres",
            "database.password": "unused",
            "database.dbname": database.name(),
            "table.include.list": "public.t",
            "topic.prefix": name,
            "slot.name": name,
        });
        let client = folder.spawn(
            "the client",
            python("serve/client.py").args([url, config.to_string()]),
        );
        let answers = client.wait().expect_success().json_lines();
        assert_eq!(
            kafka.records(&format!("{name}.public.t"))[0].value_json()["after"],
            json!({"id": 1})
        );
        answers
    };
    let theirs = answers_of(format!("http://{rest}"));
    let ours = answers_of(worker.url.clone());
    let differences = theirs
        .iter()
        .zip(&ours)
        .filter(|(theirs, ours)| theirs != ours);
    let differences: String = differences
        .map(|(theirs, ours)| format!("Connect: {theirs}\n   Weir: {ours}\n"))
        .collect();
    assert!(
        differences.is_empty() && theirs.len() == ours.len() && ours.len() > 30,
        "{differences}"
    );
}

/// With `WEIR_SCREENSHOT=FILE`, it keeps a picture.
#[test]
fn the_page_shows_and_steers_pipelines_in_a_browser() {
    let good = Counters::postgres();
    let bad = Counters::postgres();
    let runtime = Runtime::new();
    let worker = Worker::start(&runtime, "");
    let mut config = bad.config();
    config["source.tables"] = "public.<b>nowhere".into();
    worker.create(&good.name, &good.config());
    worker.create("%3Cimg%20src=x%3E", &config);
    good.catch_up();
    let writer = good.keep_writing();
    let mut browser = Command::new(installed("browser/bin", "browser").join("python"));
    browser
        .arg(checkout().join("tests/e2e/serve/page.py"))
        .args([&worker.url, &good.name]);
    runtime
        .folder()
        .spawn("the browser", &mut browser)
        .wait()
        .expect_success();
    drop(writer);
    good.assert_exactly_once();
}
