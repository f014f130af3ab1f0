//! One table's pipeline, whose database and broker can be taken away.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use weir_tests::{Database, Kafka, Postgres, Process, Proxy, Runtime, unique_name};

/// Tests take turns with it, which costs less than a broker each.
static KAFKA: LazyLock<Mutex<Kafka>> =
    LazyLock::new(|| Mutex::new(Kafka::builder().proxied().start()));

pub struct Pipeline {
    pub name: String,
    pub database: Database,
    pub to_database: Proxy,
    pub kafka: MutexGuard<'static, Kafka>,
    pub runtime: Runtime,
}

impl Pipeline {
    pub fn new() -> Self {
        let kafka = KAFKA.lock().unwrap_or_else(PoisonError::into_inner);
        // An earlier test may have failed halfway.
        kafka.start();
        for proxy in kafka.proxies() {
            proxy.resume();
        }
        let name = unique_name("faults");
        let database = Postgres::shared().database();
        database.execute("CREATE TABLE users (id int PRIMARY KEY, email text, note text)");
        let pipeline = Self {
            name,
            to_database: Proxy::start(database.port()),
            database,
            kafka,
            runtime: Runtime::new(),
        };
        pipeline.kafka.create_topic(&pipeline.topic(), 3, &[]);
        pipeline
    }

    pub fn topic(&self) -> String {
        format!("{}.public.users", self.name)
    }

    pub fn to_kafka(&self) -> &Proxy {
        self.kafka.proxies().next().unwrap()
    }

    /// Starts it with these values of `--opt`.
    pub fn start(&self, options: &[&str]) -> Process {
        let Self {
            name, to_database, ..
        } = self;
        let command = format!(
            "run --name {name} --source postgres://postgres@{to_database}/{} --table public.users \
             --transform mask --set columns=email --kafka {} --opt topic_prefix={name}. \
             --opt metrics.listen=127.0.0.1:0",
            self.database.name(),
            self.kafka.proxied_bootstrap()
        );
        self.runtime.start(
            command
                .split(' ')
                .chain(options.iter().flat_map(|option| ["--opt", option])),
        )
    }

    /// Starts it as `start` does, and waits until it streams.
    pub fn follow(&self, options: &[&str]) -> Process {
        let mut weir = self.start(options);
        weir.wait_for_log("following slot");
        weir
    }

    /// Inserts rows in one transaction, each with a note of this many characters.
    pub fn insert(&self, ids: RangeInclusive<u64>, note: usize) {
        let (first, last) = ids.into_inner();
        self.database.execute(&format!(
            "INSERT INTO users SELECT id, id || '@example.com', repeat('x', {note}) \
             FROM generate_series({first}, {last}) id"
        ));
    }

    pub fn wait_for_count(&self, weir: &mut Process, count: u64) {
        let reader = self.kafka.reader(&self.topic());
        weir.wait_until(&format!("{count} records"), || {
            reader.end_offsets() >= Some(count.cast_signed())
        });
    }

    pub fn wait_for_ids(&self, ids: RangeInclusive<u64>) {
        self.kafka
            .wait_for_records(&self.topic(), "every row", |records| {
                let found: BTreeSet<_> = records
                    .iter()
                    .map(|record| record.key_json()["id"].as_u64().unwrap())
                    .collect();
                found.into_iter().eq(ids.clone())
            });
    }
}
