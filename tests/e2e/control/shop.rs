//! A PostgreSQL table of orders, with a pipeline file that publishes it.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use weir_tests::{Database, Finished, Kafka, Postgres, Process, Runtime, unique_name};

/// With this in `[source]`, a snapshot of [`MANY`] rows outlasts any test.
pub const SLOW: &str = "snapshot_rate = 5";
pub const MANY: usize = 2_000;

pub struct Shop {
    pub name: String,
    pub database: Database,
    pub runtime: Runtime,
}

impl Shop {
    /// Each row's key is `order-N`, with N from 1, and its `total` is N.
    pub fn with_rows(rows: usize) -> Self {
        let shop = Self {
            name: unique_name("shop"),
            database: Postgres::shared().database(),
            runtime: Runtime::new(),
        };
        shop.database.execute(&format!(
            "CREATE TABLE orders (id text PRIMARY KEY, total int);
             INSERT INTO orders SELECT 'order-' || n, n FROM generate_series(1, {rows}) n;
             ANALYZE orders"
        ));
        Kafka::shared().create_topic(&shop.name, 1, &[]);
        shop.configure("", "");
        shop
    }

    /// Writes the pipeline file, with more keys for `[source]` and more after those of `[kafka]`.
    /// It takes no snapshot unasked.
    pub fn configure(&self, source: &str, rest: &str) {
        let name = &self.name;
        let url = self.database.url();
        let brokers = Kafka::shared().bootstrap();
        let text = format!(
            "name = '{name}'\n\
             [source]\nurl = '{url}'\ntables = ['public.*']\nsnapshot_mode = 'never'\n{source}\n\
             [kafka]\nbootstrap = '{brokers}'\ntopic = '{name}'\n{rest}"
        );
        self.runtime.write("pipeline.toml", text);
    }

    /// Returns the same pipeline for the API.
    pub fn connector(&self) -> Value {
        json!({
            "source.url": self.database.url(),
            "source.tables": "public.*",
            "source.snapshot_mode": "never",
            "kafka.topic": self.name,
        })
    }

    pub fn start(&self) -> Process {
        let mut weir = self.runtime.start(["run"]);
        weir.wait_for_log("is publishing to");
        weir
    }

    #[track_caller]
    pub fn catch_up(&self) -> Finished {
        let finished = self.runtime.run(["run", "--until-caught-up"]);
        finished.expect_success()
    }

    pub fn start_snapshot(&self, arguments: &[&str]) -> Process {
        self.runtime.start(["snapshot"].iter().chain(arguments))
    }

    /// Runs `runtime snapshot`, which must succeed, and returns what it prints.
    #[track_caller]
    pub fn snapshot(&self, arguments: &[&str]) -> String {
        let finished = self.start_snapshot(arguments).wait();
        finished.expect_success().stdout
    }

    /// Runs `runtime snapshot`, which must exit with this code and say this.
    #[track_caller]
    pub fn refused(&self, arguments: &[&str], code: i32, text: &str) -> Finished {
        let finished = self.start_snapshot(arguments).wait();
        finished.expect_code(code).expect_log(text)
    }

    /// Returns how often each `total` has been published as a READ.
    pub fn reads(&self) -> BTreeMap<u64, usize> {
        let mut reads = BTreeMap::new();
        for record in Kafka::shared().records(&self.name) {
            let value = record.value_json();
            if value["operation"] == "READ" {
                let total = value["data"]["total"].as_u64().unwrap();
                *reads.entry(total).or_default() += 1;
            }
        }
        reads
    }

    /// Returns the text of all files in the state folder.
    pub fn state(&self) -> String {
        let entries = fs::read_dir(self.runtime.path().join(".weir")).unwrap();
        let read =
            |entry: std::io::Result<fs::DirEntry>| fs::read_to_string(entry.ok()?.path()).ok();
        entries.filter_map(read).collect()
    }
}

/// Returns what [`Shop::reads`] has if each of these rows was read so many times.
pub fn each(totals: impl IntoIterator<Item = u64>, times: usize) -> BTreeMap<u64, usize> {
    totals.into_iter().map(|total| (total, times)).collect()
}
