//! The main job: PostgreSQL, through `mask.wasm`, to Kafka.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use weir_tests::{Database, Kafka, Postgres, Record, Runtime, guest, unique_name};

const ROWS: u32 = 60_000;

/// Returns each key's records, merged in order.
fn merge(records: &[Record]) -> BTreeMap<i64, Value> {
    let mut rows = BTreeMap::new();
    for record in records {
        let id = record.key_json()["order_id"].as_i64().unwrap();
        let mut value = record.value_json();
        match record.header("cdc-operation") {
            Some("DELETE") => rows.remove(&id),
            _ => rows.insert(id, value["data"].take()),
        };
    }
    rows
}

fn write_until(database: &Database, done: &AtomicBool) {
    let mut client = database.connect();
    let mut random = fastrand::Rng::with_seed(11);
    for turn in ROWS + 1.. {
        if done.load(Ordering::Relaxed) {
            return;
        }
        let updated = random.u32(1..turn);
        let deleted = random.u32(1..turn);
        let statements = format!(
            "insert into orders values ({turn}, 'user{turn}@example.com', 0);
             update orders set version = {turn}, email = 'new{turn}@example.com' \
                 where order_id = {updated};
             delete from orders where order_id = {deleted};
             select pg_sleep(0.002)"
        );
        client.batch_execute(&statements).unwrap();
    }
}

#[test]
fn a_snapshot_under_writes_and_a_stream_survive_sigkill_and_equal_the_table_with_no_address() {
    let database = Postgres::shared().database();
    let kafka = Kafka::shared();
    let runtime = Runtime::new();
    database.execute(&format!(
        "create table orders (order_id bigint primary key, email text, version int);
         alter table orders replica identity full;
         insert into orders select n, 'user' || n || '@example.com', 0 \
             from generate_series(1, {ROWS}) n"
    ));
    let name = unique_name("main");
    let topic = format!("{name}-public.orders");
    kafka.create_topic(&topic, 4, &[]);
    let url = database.url();
    let mask = guest("mask");
    let brokers = kafka.bootstrap();
    let prefix = format!("topic_prefix={name}-");
    let arguments = [
        "run",
        "--source",
        &url,
        "--table",
        "public.orders",
        "--transform",
        &mask,
        "--kafka",
        &brokers,
    ];
    let arguments = [&arguments[..], &["--name", &name, "--opt", &prefix]].concat();

    /// Ends the writer also when the test fails.
    struct Ending<'a>(&'a AtomicBool);
    impl Drop for Ending<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _ending = Ending(&done);
        scope.spawn(|| write_until(&database, &done));
        let mut reader = kafka.reader(&topic);
        // Twice in the snapshot, and then whenever the stream has brought some more deletes.
        for (operation, wanted) in [
            ("READ", 1),
            ("READ", 15_000),
            ("DELETE", 50),
            ("DELETE", 200),
            ("DELETE", 200),
        ] {
            let mut process = runtime.start(&arguments);
            let mut seen = 0;
            process.wait_for_log("step mask hides email in public.orders");
            process.wait_for_log("is publishing to");
            process.wait_until("more records", || {
                let records = reader.poll();
                let is_delete = |record: &&Record| record.header("cdc-operation") == Some("DELETE");
                seen += records
                    .iter()
                    .filter(|record| operation == "READ" || is_delete(record))
                    .count();
                seen >= wanted
            });
            process.kill();
        }
    });
    runtime
        .run([&arguments[..], &["--until-caught-up"]].concat())
        .expect_success();

    let records = kafka.records(&topic);
    let row = |row: Vec<Option<String>>| {
        let number = |index: usize| row[index].as_ref().unwrap().parse::<i64>().unwrap();
        let id = number(0);
        let version = number(1);
        (
            id,
            json!({"order_id": id, "email": "***", "version": version}),
        )
    };
    let table: BTreeMap<_, _> = database
        .rows("select order_id, version from orders")
        .into_iter()
        .map(row)
        .collect();
    let merged = merge(&records);
    assert_eq!(
        table.iter().find(|&(id, row)| merged.get(id) != Some(row)),
        None
    );
    assert_eq!(merged.len(), table.len());
    for operation in ["READ", "INSERT", "UPDATE", "DELETE"] {
        assert!(
            records
                .iter()
                .any(|record| record.header("cdc-operation") == Some(operation)),
            "no {operation}"
        );
    }
    for record in &records {
        let headers = record
            .headers
            .iter()
            .filter_map(|(_, value)| value.as_ref());
        assert!(
            record
                .key
                .iter()
                .chain(&record.value)
                .chain(headers)
                .all(|bytes| !bytes.contains(&b'@')),
            "{}",
            record.value_text()
        );
    }
}
