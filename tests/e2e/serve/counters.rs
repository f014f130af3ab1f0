//! A table whose rows count up, so that a missing, repeated or misplaced change shows in its topic.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};
use weir_tests::faults::Session;
use weir_tests::{Flavor, Kafka, Mysql, Postgres, Record, unique_name, wait_until};

pub const ROWS: usize = 4;
const STEP: &str = "UPDATE counters SET n = n + 1";

pub struct Counters {
    pub name: String,
    pub url: String,
    table: String,
    connect: Box<dyn Fn() -> Box<dyn Session + Send>>,
}

/// A thread that counts up until this is dropped.
pub struct Writer {
    is_over: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Counters {
    pub fn postgres() -> Self {
        Self::on(Postgres::shared())
    }

    pub fn on(server: &Postgres) -> Self {
        let database = server.database();
        Self::new(
            database.url(),
            "public",
            Box::new(move || Box::new(database.connect())),
        )
    }

    pub fn mysql() -> Self {
        let database = Mysql::shared(Flavor::Mysql).database();
        let url = database.url();
        let schema = database.name().to_owned();
        Self::new(url, &schema, Box::new(move || Box::new(database.connect())))
    }

    fn new(url: String, schema: &str, connect: Box<dyn Fn() -> Box<dyn Session + Send>>) -> Self {
        let counters = Self {
            name: unique_name("counters"),
            url,
            table: format!("{schema}.counters"),
            connect,
        };
        counters.run("CREATE TABLE counters (id int PRIMARY KEY, n int, email text)");
        for id in 0..ROWS {
            counters.run(&format!(
                "INSERT INTO counters VALUES ({id}, 0, 'ada@example.com')"
            ));
        }
        Kafka::shared().create_topic(&counters.name, 2, &[]);
        counters
    }

    pub fn run(&self, sql: &str) -> Vec<Vec<String>> {
        (self.connect)().run(sql).unwrap()
    }

    pub fn step(&self) {
        self.run(STEP);
    }

    /// Returns the flags for `runtime run`, or another command that takes a pipeline.
    pub fn flags(&self) -> String {
        let Self {
            name, url, table, ..
        } = self;
        format!(
            "--name {name} --source {url} --table {table} --kafka {} --opt topic={name} \
             --transform mask --set columns=email",
            Kafka::shared().bootstrap()
        )
    }

    /// Returns the same pipeline for the API, with exactly-once delivery.
    pub fn config(&self) -> Value {
        json!({
            "source.url": self.url,
            "source.tables": self.table,
            "kafka.topic": self.name,
            "kafka.delivery": "exactly-once",
            "transform.1.use": "mask",
            "transform.1.config.columns": "email",
        })
    }

    pub fn keep_writing(&self) -> Writer {
        let mut session = (self.connect)();
        let is_over = Arc::new(AtomicBool::new(false));
        let seen = is_over.clone();
        let write = move || {
            while !seen.load(Ordering::Acquire) {
                session.run(STEP).unwrap();
                thread::sleep(Duration::from_millis(20));
            }
        };
        Writer {
            is_over,
            thread: Some(thread::spawn(write)),
        }
    }

    /// Waits until all that is in the table now is committed to the topic.
    #[track_caller]
    pub fn catch_up(&self) -> Vec<Record> {
        let goal: u64 = self.run("SELECT min(n) FROM counters")[0][0]
            .parse()
            .unwrap();
        let mut reader = Kafka::shared().reader(&self.name);
        let mut records = Vec::new();
        let mut counts = BTreeMap::new();
        wait_until(&format!("{} to reach {goal}", self.name), || {
            for record in reader.poll() {
                counts.insert(record.key.clone(), count(&record));
                records.push(record);
            }
            counts.len() >= ROWS && counts.values().all(|count| *count >= goal)
        });
        records
    }

    /// Each row must have counted from nought to its present value, with nothing left out or said
    /// twice.
    #[track_caller]
    pub fn assert_exactly_once(&self) {
        self.catch_up();
        let mut found = BTreeMap::<String, Vec<u64>>::new();
        for record in Kafka::shared().records(&self.name) {
            found
                .entry(record.key_json()["id"].to_string())
                .or_default()
                .push(count(&record));
        }
        for row in self.run("SELECT id, n FROM counters") {
            let counts = found.remove(&row[0]).unwrap_or_default();
            let fault = (0..)
                .zip(&counts)
                .find(|(expected, count)| expected != *count);
            assert_eq!(fault, None, "row {} of {}", row[0], self.name);
            assert_eq!(counts.len(), row[1].parse::<usize>().unwrap() + 1);
        }
        assert_eq!(found, BTreeMap::new());
    }
}

fn count(record: &Record) -> u64 {
    assert!(!record.value_text().contains('@'), "{record:?}");
    record.value_json()["data"]["n"].as_u64().unwrap()
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Release);
        let ended = self.thread.take().unwrap().join();
        assert!(ended.is_ok() || thread::panicking(), "a writer has failed");
    }
}
