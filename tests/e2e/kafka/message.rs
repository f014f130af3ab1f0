//! A message's bytes and its partition.

use std::collections::BTreeMap;
use std::fs::File;

use serde_json::json;
use weir_tests::{Jvm, Record, Workdir, java};

use super::rig::{Rig, TIME, insert};

#[test]
fn the_java_consumer_reads_the_promised_headers_key_and_envelope() {
    let rig = Rig::new();
    let change = |operation, data| json!({"table": "public.orders", "data": data, "key": {"order_id": 42}, "timestamp": TIME, "operation": operation});
    let new = json!({"order_id": 42, "status": "new"});
    let shipped = json!({"order_id": 42, "status": "shipped"});
    let mut changes = [
        change("READ", &new),
        change("UPDATE", &shipped),
        change("DELETE", &json!({})),
    ];
    changes[1]["oldData"] = new.clone();
    changes[2]["oldData"] = json!({"order_id": 42});
    rig.append(changes);
    rig.run().expect_success();

    let topic = rig.topic("public.orders");
    let mut arguments = vec![
        "--topic",
        &topic,
        "--partition",
        "0",
        "--offset",
        "earliest",
        "--max-messages",
        "3",
    ];
    arguments.extend([
        "--formatter-property",
        "print.key=true",
        "--formatter-property",
        "print.headers=true",
    ]);
    let read = rig
        .kafka
        .tool(
            "org.apache.kafka.tools.consumer.ConsoleConsumer",
            &arguments,
        )
        .expect_success();
    let line = |operation, rows| {
        format!(
            "cdc-table:public.orders,cdc-operation:{operation},content-type:application/json\t{{\"order_id\":42}}\t\
             {{\"operation\":\"{operation}\",\"table\":\"public.orders\",\"timestamp\":\"{TIME}\",{rows}}}\n"
        )
    };
    let expected = [
        line("READ", r#""data":{"order_id":42,"status":"new"}"#),
        line(
            "UPDATE",
            r#""data":{"order_id":42,"status":"shipped"},"oldData":{"order_id":42,"status":"new"}"#,
        ),
        line("DELETE", r#""data":{},"oldData":{"order_id":42}"#),
    ];
    assert_eq!(read.stdout, expected.concat());
    assert_eq!(
        rig.records("public.orders").len(),
        3,
        "no tombstone follows the DELETE"
    );
}

#[test]
fn a_key_has_the_same_bytes_in_snapshot_insert_update_and_delete() {
    let mut rig = Rig::new();
    let row = "INSERT INTO lines VALUES (1, 'é', 0)";
    let database = rig.capture(&format!(
        "CREATE TABLE lines(a int, b text, n int, PRIMARY KEY (b, a)); {row}"
    ));
    rig.run().expect_success();
    database.execute(&format!("UPDATE lines SET n = 1; DELETE FROM lines; {row}"));
    rig.run().expect_success();
    let records = rig.records("public.lines");
    let seen: Vec<_> = records
        .iter()
        .map(|record| (record.header("cdc-operation").unwrap(), record.key_text()))
        .collect();
    assert_eq!(
        seen,
        ["READ", "UPDATE", "DELETE", "INSERT"].map(|operation| (operation, r#"{"b":"é","a":1}"#))
    );
}

#[test]
fn keys_go_to_the_partitions_that_the_java_producer_chooses() {
    let places = |records: Vec<Record>| -> BTreeMap<_, _> {
        records
            .iter()
            .map(|record| (record.key_text().to_owned(), record.partition))
            .collect()
    };
    let rig = Rig::new();
    rig.create_topic("orders", 48);
    rig.create_topic("java", 48);
    // Every length of tail, and bytes that are negative in Java.
    rig.append((0..3000).map(|n| {
        let key = json!({"id": format!("{n}{}{}", "é€".repeat(n % 3), "x".repeat(n % 7))});
        json!({"operation": "INSERT", "table": "orders", "key": key, "data": key})
    }));
    rig.run().expect_success();
    let ours = places(rig.records("orders"));
    assert_eq!(ours.len(), 3000);

    let folder = Workdir::new("producer");
    let lines = folder.write(
        "lines",
        ours.keys()
            .map(|key| format!("{key}\tvalue\n"))
            .collect::<String>(),
    );
    let mut producer = java(
        &folder,
        Jvm::Light,
        "org.apache.kafka.tools.ConsoleProducer",
    );
    producer.args([
        "--bootstrap-server",
        &rig.kafka.bootstrap(),
        "--topic",
        &rig.topic("java"),
    ]);
    producer.args(["--reader-property", "parse.key=true"]);
    folder
        .spawn_with_stdin(
            "the Java producer",
            &mut producer,
            File::open(lines).unwrap().into(),
        )
        .wait()
        .expect_success();
    assert_eq!(places(rig.records("java")), ours);
}

#[test]
fn an_emitted_truncate_stands_in_order_in_every_partition() {
    for producers in ["1", "5"] {
        let rig = Rig::new()
            .set("producers", producers)
            .set("errors.on_truncate", "emit");
        rig.create_topic("orders", 12);
        let rows = |note| (0..600).map(move |id| insert("orders", id, note));
        rig.append(
            rows("before")
                .chain([json!({"operation": "TRUNCATE", "table": "orders"})])
                .chain(rows("after")),
        );
        rig.run().expect_success();
        let records = rig.records("orders");
        assert_eq!(records.len(), 1212);
        for partition in 0..12 {
            let values = records
                .iter()
                .filter(|record| record.partition == partition)
                .map(Record::value_json);
            let mut phases: Vec<_> = values
                .map(|value| {
                    value["data"]
                        .get("note")
                        .unwrap_or(&value["operation"])
                        .clone()
                })
                .collect();
            phases.dedup();
            assert_eq!(phases, ["before", "TRUNCATE", "after"]);
        }
    }
}
