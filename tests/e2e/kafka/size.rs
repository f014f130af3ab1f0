//! The size limit, against a broker's own.

use serde_json::{Value, json};
use weir_tests::Record;

use super::rig::{Rig, TIME, insert, noise};

/// Returns a change to `orders` whose message has exactly this size. `id` has one digit.
fn sized(id: u64, size: usize, text: impl Fn(usize) -> String) -> Value {
    let value = json!({"operation": "INSERT", "table": "orders", "timestamp": TIME, "data": {"id": id, "note": ""}});
    let rest = [
        r#"{"id":1}"#,
        "cdc-table",
        "orders",
        "cdc-operation",
        "INSERT",
        "content-type",
        "application/json",
    ];
    insert(
        "orders",
        id,
        &text(size - value.to_string().len() - rest.concat().len()),
    )
}

fn sizes(rig: &Rig) -> Vec<usize> {
    let size = |record: &Record| {
        let headers = record
            .headers
            .iter()
            .map(|(name, value)| name.len() + value.as_ref().unwrap().len());
        record.key_text().len() + record.value_text().len() + headers.sum::<usize>()
    };
    rig.records("orders").iter().map(size).collect()
}

#[test]
fn a_million_bytes_reach_a_default_broker_and_one_more_is_refused_under_any_codec() {
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let rig = Rig::new().set("compression", codec);
        let changes = [
            sized(1, 500, noise),
            sized(2, 1_000_000, noise),
            sized(3, 1_000_000, noise),
        ];
        rig.append(changes.into_iter().chain([
            sized(4, 1_000_001, |n| "z".repeat(n)),
            insert("orders", 5, ""),
        ]));
        let topic = format!("topic {} has 1000001 bytes", rig.topic("orders"));
        let log = rig.stops(
            1,
            &[
                "INSERT of orders",
                &topic,
                "limit of 1000000",
                "columns are note (",
                "on_oversize",
            ],
        );
        assert!(!log.contains("zzzz"));
        assert_eq!(sizes(&rig), [500, 1_000_000, 1_000_000], "{codec}");
    }
}

#[test]
fn the_limit_can_be_lowered_and_not_raised() {
    let rig = Rig::new().set("max_message_bytes", "2000");
    rig.append([sized(1, 2000, noise), sized(2, 2001, noise)]);
    rig.stops(1, &["2001 bytes, over the limit of 2000"]);
    assert_eq!(sizes(&rig), [2000]);
    rig.set("max_message_bytes", "1000001")
        .run()
        .expect_code(2)
        .expect_log("cannot be raised");
}

#[test]
fn a_row_far_over_the_limit_passes_once_a_step_drops_its_large_column() {
    let rig = Rig::new();
    rig.append([sized(1, 5_000_000, noise)]);
    rig.stops(1, &["5000000 bytes"]);
    rig.start("run", &["--transform=drop", "--set=columns=note"])
        .wait()
        .expect_success();
    assert_eq!(
        rig.records("orders")[0].value_json()["data"],
        json!({"id": 1})
    );
}

#[test]
fn many_mid_sized_rows_never_add_up_to_a_refused_batch() {
    let rig = Rig::new()
        .set("window", "4MiB")
        .set("client.linger.ms", "50");
    let text = noise(530_000);
    let lengths = [
        530_000, 524_000, 499_700, 499_800, 333_000, 333_100, 333_200, 90_000, 1,
    ];
    rig.append(
        (0..45)
            .zip(lengths.iter().cycle())
            .map(|(id, &length)| insert("orders", id, &text[..length])),
    );
    rig.run().expect_success();
    assert_eq!(rig.ids("orders"), Vec::from_iter(0..45));
}

#[test]
fn a_topic_with_a_smaller_limit_stops_the_pipeline_and_the_remedy_loses_nothing() {
    let rig = Rig::new().set("client.linger.ms", "200");
    let text = noise(3000);
    rig.kafka
        .create_topic(&rig.topic("orders"), 1, &[("max.message.bytes", "10000")]);
    rig.append((0..300).map(|id| insert("orders", id, &text)));
    rig.stops(
        1,
        &[
            &format!("topic {} refused a batch as too large", rig.topic("orders")),
            "max_message_bytes",
        ],
    );
    assert_eq!(rig.records("orders"), []);

    let rig = rig
        .unset("client.linger.ms")
        .set("max_message_bytes", "9000");
    rig.run().expect_success();
    assert_eq!(rig.ids("orders"), Vec::from_iter(0..300));
}
