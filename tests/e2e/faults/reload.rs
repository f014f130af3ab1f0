//! Swapping the chain of a pipeline that is under load.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use weir_tests::{Process, Signal, wait_until};

use super::pipeline::Pipeline;

const ROWS_AT_ONCE: u64 = 200;
/// Ends the writer if the test fails.
const MOST_TRANSACTIONS: u64 = 5_000;

impl Pipeline {
    fn write_file(&self, more: &str) {
        let name = &self.name;
        let source = self.database.url();
        let brokers = self.kafka.bootstrap();
        let source = format!("source = {{ url = '{source}', tables = ['public.users'] }}");
        let text = format!(
            "name = '{name}'\nkafka.topic_prefix = '{name}.'\n{source}\n\
             kafka.bootstrap = '{brokers}'\n{more}"
        );
        self.runtime.write("pipeline.toml", text);
    }

    fn mask_with(&self, text: &str) {
        self.write_file(&format!(
            "transform = [{{ use = 'mask', config = {{ columns = ['email'], text = '{text}' }} }}]"
        ));
    }

    fn wait_for_email(&self, email: &str) {
        let wanted = format!(r#""email":"{email}""#);
        let has_it = |record: &weir_tests::Record| record.value_text().contains(&wanted);
        self.kafka
            .wait_for_records(&self.topic(), email, |records| records.iter().any(has_it));
    }

    fn run_file(&self, arguments: &[&str]) -> Process {
        let mut weir = self.runtime.start(arguments);
        weir.wait_for_log("following slot");
        weir
    }
}

#[test]
fn swaps_under_load_lose_nothing_repeat_nothing_and_leave_nothing_untransformed() {
    let pipeline = Pipeline::new();
    pipeline.mask_with("0");
    let mut weir = pipeline.run_file(&["run"]);
    let is_done = AtomicBool::new(false);
    let database = &pipeline.database;
    let transactions = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut step = 0;
            while step < MOST_TRANSACTIONS && !is_done.load(Ordering::Relaxed) {
                let ids = format!(
                    "generate_series({} + 1, {})",
                    step * ROWS_AT_ONCE,
                    (step + 1) * ROWS_AT_ONCE
                );
                database.execute(&format!(
                    "INSERT INTO users SELECT id, 'a@example.com', pg_sleep(0) FROM {ids} id"
                ));
                database.execute("SELECT pg_sleep(0.02)");
                step += 1;
            }
            step
        });
        for version in 1..=6 {
            pipeline.wait_for_email(&(version - 1).to_string());
            pipeline.mask_with(&version.to_string());
            if version % 2 == 0 {
                weir.signal(Signal::HUP);
            } else {
                pipeline.runtime.run(["reload"]).expect_success();
            }
        }
        pipeline.wait_for_email("6");
        is_done.store(true, Ordering::Relaxed);
        writer.join().unwrap()
    });
    let rows = transactions * ROWS_AT_ONCE;
    pipeline.wait_for_ids(1..=rows);
    weir.terminate().expect_success();

    let records = pipeline.kafka.records(&pipeline.topic());
    assert_eq!(records.len() as u64, rows);
    let version = |record: &weir_tests::Record| {
        let data = &record.value_json()["data"];
        (
            data["id"].as_u64().unwrap(),
            data["email"].as_str().unwrap().parse::<u8>().unwrap(),
        )
    };
    let versions: BTreeMap<_, _> = records.iter().map(version).collect();
    assert!(
        versions.values().is_sorted(),
        "an old chain ran after a new one"
    );
    assert_eq!(versions.values().collect::<BTreeSet<_>>().len(), 7);
}

#[test]
fn a_chain_that_fails_to_load_or_bind_leaves_the_old_one_running() {
    let pipeline = Pipeline::new();
    pipeline.mask_with("old");
    let weir = pipeline.run_file(&["run"]);
    pipeline.runtime.write("broken.wasm", "not WebAssembly");
    for (chain, why) in [
        ("transform = [{ use = 'broken.wasm' }]", "broken.wasm"),
        (
            "transform = [{ use = 'mask', config.columns = ['emial'] }]",
            "emial",
        ),
        (
            "transform = [{ use = 'mask', config.columns = ['id'] }]",
            "key",
        ),
        ("", "could expose column email"),
        ("workers = 13", "workers"),
    ] {
        pipeline.write_file(chain);
        let refused = pipeline
            .runtime
            .run(["reload"])
            .expect_log("the old chain keeps running")
            .expect_log(why);
        assert!(!refused.status.success());
    }
    pipeline.insert(1..=1, 0);
    pipeline.wait_for_email("old");
    weir.terminate()
        .expect_success()
        .expect_log("the old chain keeps running");
    pipeline
        .runtime
        .run(["reload"])
        .expect_code(1)
        .expect_log("not running");
}

#[test]
fn watch_swaps_in_a_changed_bundle_only_once_it_is_signed() {
    let pipeline = Pipeline::new();
    let step = "transform = [{ use = 'geo.wasm', grant = ['email'] }]";
    pipeline.runtime.pack_project("");
    pipeline.write_file(&format!("trust.keys = ['weir.pub']\n{step}"));
    let mut weir = pipeline.run_file(&["run", "--watch"]);

    pipeline.runtime.write_project("description = 'newer'");
    pipeline
        .runtime
        .run(["bundle", "pack", "geo", "--output", "geo.wasm"])
        .expect_success();
    assert!(
        weir.wait_for_log("the old chain keeps running")
            .contains("is not trusted")
    );
    assert!(!weir.stderr().contains("reloaded pipeline"));
    pipeline
        .runtime
        .run(["bundle", "sign", "geo.wasm"])
        .expect_success();
    weir.wait_for_log("reloaded pipeline");

    pipeline.write_file(step);
    wait_until("the refusal", || weir.stderr().contains("[trust] is gone"));
    pipeline
        .database
        .execute("INSERT INTO users VALUES (1, 'a!')");
    pipeline.wait_for_email("x");
}
