//! Markers in protected columns, a key column among them, reach no exit on any path.

use std::sync::Mutex;

use weir_tests::{
    Database, Finished, Kafka, Postgres, Process, Runtime, http_get, unique_name, wat_guest,
};

/// In every protected value. No digest can hold it.
const MARKER: &str = "MARKER";

struct Rig {
    database: Database,
    runtime: Runtime,
    name: String,
    /// All that has come out of the process so far.
    exits: Mutex<String>,
}

impl Rig {
    /// `guest` runs first, on the unmasked row, and acts on rows with a `!`.
    fn new(guest: &str) -> Self {
        let rig = Self {
            database: Postgres::shared().database(),
            runtime: Runtime::new(),
            name: unique_name("leak"),
            exits: Mutex::default(),
        };
        rig.database.execute(
            "create table people (login text primary key, email text, doc jsonb, note text);
             alter table people replica identity full;
             insert into people select 'MARKER-login-' || n, 'MARKER-' || n || '@example.com',
                 jsonb_build_object('phone', 'MARKER-phone', 'n', n), '' \
                     from generate_series(1, 50) n",
        );
        let name = &rig.name;
        let url = rig.database.url();
        let brokers = Kafka::shared().bootstrap();
        let toml = format!(
            "name = '{name}'
             protect = ['login', 'email', 'doc/phone']
             source = {{ url = '{url}', tables = ['public.people'] }}
             kafka = {{ bootstrap = '{brokers}', topic_prefix = '{name}-' }}
             errors = {{ dead_letter_topic = '{name}-failed' }}
             metrics.listen = '127.0.0.1:0'
             [[transform]]
             use = 'guest.wasm'
             [[transform]]
             use = 'hash'
             config = {{ columns = ['login'], key = '${{env:HASH_KEY}}' }}
             [[transform]]
             use = 'mask'
             config.columns = ['email', 'doc/phone']"
        );
        rig.runtime.write("pipeline.toml", toml);
        rig.runtime.write("guest.wasm", wat_guest(guest));
        Self {
            runtime: rig
                .runtime
                .env("HASH_KEY", "MARKER-as-a-secret-key-for-the-hash"),
            ..rig
        }
    }

    fn start(&self, flags: &str) -> Process {
        self.runtime.start(
            ["run", "--log-level", "trace"]
                .into_iter()
                .chain(flags.split_whitespace()),
        )
    }

    fn run(&self, flags: &str) -> Finished {
        self.ended(self.start(&format!("--until-caught-up {flags}")).wait())
    }

    fn ended(&self, finished: Finished) -> Finished {
        let mut exits = self.exits.lock().unwrap();
        *exits += &format!("{}{}", finished.stdout, finished.stderr);
        for file in self.runtime.path().join(".weir").read_dir().unwrap() {
            *exits += &std::fs::read_to_string(file.unwrap().path()).unwrap();
        }
        finished
    }

    /// Makes a change that stops the pipeline, and then gets past it with `flags`.
    #[track_caller]
    fn stops_then_passes(&self, sql: &str, message: &str, flags: &str) {
        self.database.execute(sql);
        self.run("").expect_code(1).expect_log(message);
        self.run(flags).expect_success();
    }

    /// Returns the operations in the table's topic and the failures in the dead letters.
    #[track_caller]
    fn assert_no_leak(&self) -> Vec<String> {
        let kafka = Kafka::shared();
        let mut exits = self.exits.lock().unwrap().clone();
        let mut kinds = Vec::new();
        for topic in kafka
            .topics()
            .into_iter()
            .filter(|topic| topic.starts_with(&format!("{}-", self.name)))
        {
            for record in kafka.records(&topic) {
                let headers = record
                    .headers
                    .iter()
                    .map(|(name, _)| format!("{name}={:?}", record.header(name)));
                exits += &format!(
                    "{topic} {} {} {}\n",
                    record.key_text(),
                    record.value_text(),
                    headers.collect::<String>()
                );
                let value = record.value_json();
                kinds.push(
                    value["failure"]
                        .as_str()
                        .or(value["operation"].as_str())
                        .unwrap()
                        .to_owned(),
                );
            }
        }
        assert_eq!(exits.lines().find(|line| line.contains(MARKER)), None);
        kinds.sort();
        kinds.dedup();
        kinds
    }
}

const DEAD_LETTER: &str = "--opt errors.on_failure=dead-letter";

#[test]
fn no_operation_policy_or_database_error_lets_a_marker_out() {
    let rig = Rig::new("trap");
    rig.run("").expect_success();
    let mut process = rig.start("--opt errors.on_failure=skip");
    let address = process.wait_for_log("metrics are at");
    rig.database.execute(
        "insert into people values ('MARKER-new', 'MARKER@example.com', \
         '{\"phone\": \"MARKER-9\"}', '');
         update people set email = 'MARKER-other' where login = 'MARKER-login-1';
         delete from people where login = 'MARKER-login-2';
         update people set note = '!' where login = 'MARKER-login-3'",
    );
    process.wait_for_log("skipped UPDATE");
    process.wait_for_log("following slot");
    rig.database.execute(
        "select pg_terminate_backend(active_pid) from pg_replication_slots \
         where database = current_database()",
    );
    process.wait_for_log("trying again");
    let metrics = address
        .split_whitespace()
        .find(|word| word.starts_with("http://"))
        .unwrap();
    let metrics = http_get(metrics).unwrap();
    assert!(metrics.contains("weir_failures_total"), "{metrics}");
    *rig.exits.lock().unwrap() += &metrics;
    rig.ended(process.terminate()).expect_success();

    let update = |change: &str, row: u32| {
        format!("update people set {change} where login = 'MARKER-login-{row}'")
    };
    rig.stops_then_passes(&update("note = '!'", 4), "trapped", DEAD_LETTER);
    rig.stops_then_passes(
        &update("note = 'see ' || email", 5),
        "is still in column note",
        DEAD_LETTER,
    );
    rig.stops_then_passes(
        &update("note = repeat('x', 2000000)", 6),
        "over the limit",
        "--opt errors.on_oversize=dead-letter",
    );
    rig.stops_then_passes(
        &update("note = repeat('x', 2000000)", 7),
        "over the limit",
        "--opt errors.on_oversize=omit-columns",
    );
    rig.stops_then_passes(
        &update("login = 'MARKER-moved'", 8),
        "changes the row's key",
        "--opt errors.on_key_change=split",
    );
    rig.stops_then_passes(
        "truncate people",
        "TRUNCATE",
        "--opt errors.on_truncate=emit",
    );
    let kinds = [
        "DELETE",
        "INSERT",
        "READ",
        "TRUNCATE",
        "UPDATE",
        "oversize",
        "protect",
        "transform",
    ];
    assert_eq!(rig.assert_no_leak(), kinds);
}

#[test]
fn a_guest_that_quotes_or_prints_its_row_lets_no_marker_out() {
    for (guest, failure) in [("quote", Some("--guest-output shows it")), ("echo", None)] {
        let rig = Rig::new(guest);
        rig.database
            .execute("update people set note = '!' where login = 'MARKER-login-40'");
        if let Some(message) = failure {
            rig.run("").expect_code(1).expect_log(message);
        }
        rig.run(DEAD_LETTER).expect_success();
        assert_eq!(
            rig.assert_no_leak().len(),
            1 + usize::from(failure.is_some())
        );
    }
}

#[test]
fn a_topic_made_from_a_value_lets_no_marker_out() {
    let rig = Rig::new("trap");
    rig.run("").expect_success();
    let route = format!("--transform route --set topic={}-{{note}}", rig.name);
    for (note, message) in [
        ("email", "cannot make the topic"),
        ("doc ->> 'phone'", "is still in"),
    ] {
        rig.database.execute(&format!(
            "insert into people select 'MARKER-' || md5(random()::text), email, doc, {note} \
             from people limit 1"
        ));
        rig.run(&route).expect_code(1).expect_log(message);
        rig.run(&format!("{route} {DEAD_LETTER}")).expect_success();
    }
    assert_eq!(rig.assert_no_leak(), ["READ", "protect", "transform"]);
}

#[test]
fn a_snapshots_cursor_over_a_protected_key_is_not_stored() {
    let rig = Rig::new("trap");
    rig.database.execute(
        "insert into people select 'MARKER-more-' || n, null, null, '' \
         from generate_series(10000, 29999) n;
         insert into people values ('MARKER-zz-last', null, null, '!'); analyze people",
    );
    rig.run("").expect_code(1).expect_log("trapped");
    rig.run(DEAD_LETTER).expect_success();
    assert_eq!(rig.assert_no_leak(), ["READ", "transform"]);
}
