//! `runtime read`.

use serde_json::json;
use weir_tests::{Kafka, Runtime, checkout, python, unique_name};

fn topic(partitions: i32) -> (String, impl Fn(&str) -> Vec<String>) {
    let kafka = Kafka::shared();
    let topic = unique_name("read");
    kafka.create_topic(&topic, partitions, &[]);
    let start = format!("read {topic} --kafka {}", kafka.bootstrap());
    (topic, move |more: &str| {
        format!("{start} {more}")
            .split_whitespace()
            .map(Into::into)
            .collect()
    })
}

#[test]
fn a_range_is_shown_as_rows_and_ends_by_itself() {
    let (topic, read) = topic(1);
    let runtime = Runtime::new();
    assert_eq!(runtime.run(read("")).expect_success().stdout, "");
    let records: [[Option<&[u8]>; 2]; 3] = [
        [Some(b"{\"id\": 1}"), Some(b"{\"n\": 1.10}")],
        [Some(b"k\x1b"), Some(b"\xff")],
        [None, None],
    ];
    Kafka::shared().produce(&topic, records.map(Into::into));

    let all = runtime.run(read("")).expect_success();
    assert!(
        all.stdout.contains(r#""key":{"id":1},"value":{"n":1.10}}"#),
        "{}",
        all.stdout
    );
    let mut second = all.json_lines().remove(1);
    assert!(
        second["timestamp"]
            .take()
            .as_str()
            .unwrap()
            .ends_with("+00:00")
    );
    let expected = json!({
        "topic": topic, "partition": 0, "offset": 1, "timestamp": null, "timestamp_type": "CreateTime",
        "headers": [{"name": "origin", "value": "test"}], "key": "k\u{1b}", "value": {"base64": "/w=="},
    });
    assert_eq!(second, expected);
    for (range, offsets) in [
        ("--from 1", "12"),
        ("--to 2", "01"),
        ("--from 1 --limit 1", "1"),
        ("--from 99", ""),
        ("--from latest", ""),
        (
            "--from 2001-01-01T00:00:00Z --to 2999-01-01T00:00:00Z",
            "012",
        ),
        ("--from 2999-01-01T00:00:00Z", ""),
        ("--opt startingOffset=2", "2"),
    ] {
        let shown = runtime
            .run(read(&format!("--columns offset {range}")))
            .expect_success()
            .stdout;
        assert_eq!(
            shown.replace(|c: char| !c.is_ascii_digit(), ""),
            offsets,
            "{range}"
        );
    }
    let table = runtime
        .run(read("--format table --columns key,offset"))
        .expect_success()
        .stdout;
    assert_eq!(
        table,
        "key       offset\n{\"id\":1}  0\nk\\u{1b}   1\nnull      2\n"
    );
    runtime
        .run(read("--partition 1"))
        .expect_code(2)
        .expect_log("no partition 1");

    let mut following = runtime.start(read("--follow --from 3"));
    Kafka::shared().produce(&topic, [(None, Some(&b"later"[..]))]);
    following.wait_for_output("later");
    let groups = Kafka::shared().tool(
        "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
        &["--list"],
    );
    assert!(!groups.expect_success().stdout.contains("weir-read"));
}

#[test]
fn the_documented_query_runs_in_duckdb() {
    let (topic, read) = topic(3);
    let runtime = Runtime::new();
    let values =
        ["INSERT", "UPDATE", "INSERT"].map(|operation| json!({"operation": operation}).to_string());
    Kafka::shared().produce(
        &topic,
        values
            .iter()
            .map(|value| (Some(value.as_bytes()), Some(value.as_bytes()))),
    );
    runtime.write(
        "orders.jsonl",
        runtime.run(read("")).expect_success().stdout,
    );
    let page = std::fs::read_to_string(checkout().join("docs/topics.md")).unwrap();
    let query = page
        .split("duckdb -c \"")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    let rows = runtime
        .folder()
        .spawn("DuckDB", python("ecosystem/duck.py").arg(query))
        .wait()
        .expect_success();
    assert_eq!(rows.json_lines(), [json!([["INSERT", 2], ["UPDATE", 1]])]);
}
