//! What steps cost, from a file to standard output.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use wasmtime::{Config, Engine, Instance, Module, Store};
use weir_tests::{Runtime, guest, http_get, wait_for};

use super::orders::sample;
use super::report::{Limit, Table};

const EVENTS: u64 = 100_000;
const LONG: u64 = 3 * EVENTS;
const LANGUAGES: [&str; 5] = ["rust", "c", "go", "js", "python"];

pub fn measure(table: &mut Table, runs: usize) {
    let runtime = Runtime::for_author();
    let narrow = rows(0);
    runtime.write("long.jsonl", narrow.repeat((LONG / EVENTS) as usize));
    runtime.write("wide.jsonl", rows(9));
    let [ours, plain, wide] = in_turns(
        runs,
        [
            &|| step_micros(&runtime, "mask", "long.jsonl", LONG),
            &|| plain_micros(&narrow),
            &|| step_micros(&runtime, "mask", "wide.jsonl", EVENTS),
        ],
    );
    table.compare(
        "A one-column step, µs",
        &ours,
        "A tree and a call for each event",
        &plain,
        Limit::AtMost(0.125),
    );
    table.compare(
        "The same on 100 columns, µs",
        &wide,
        "10 columns",
        &ours,
        Limit::AtMost(1.2),
    );

    runtime.write("one.jsonl", narrow.lines().next().expect("a row"));
    for language in LANGUAGES {
        runtime.build(&format!(
            "transform new {language}-example --lang {language}"
        ));
        runtime.build(&format!("transform build {language}-example"));
        let file = format!("{language}-example/{language}-example.wasm");
        let run = |cores, input, events| seconds(&runtime, cores, &file, input, events);
        let first = run("0-1", "one.jsonl", 1);
        let (later, size) = (
            run("0-1", "one.jsonl", 1),
            runtime.read(&file).len() as f64 / 1e6,
        );
        let about = format!(
            "The {language} example ({size:.2} MB; starts in {first:.2} s, then {later:.2} s), µs"
        );
        let [micros] = in_turns(runs, [&|| step_micros(&runtime, &file, "long.jsonl", LONG)]);
        table.show(&about, &micros);
        if language == "python" {
            let rate = |cores| LONG as f64 / run(cores, "long.jsonl", LONG);
            let [two, one] = in_turns(runs, [&|| rate("0-1"), &|| rate("0")]);
            table.compare(
                "The same on two cores, rows/s",
                &two,
                "One core",
                &one,
                Limit::AtLeast(1.7),
            );
        }
    }
}

/// Taking turns spreads a change in the machine's speed over all of them.
fn in_turns<const N: usize>(runs: usize, measures: [&dyn Fn() -> f64; N]) -> [Vec<f64>; N] {
    let mut figures = measures.map(|_| Vec::new());
    for _ in 0..runs {
        figures
            .iter_mut()
            .zip(measures)
            .for_each(|(figures, measure)| figures.push(measure()));
    }
    figures
}

/// JSON Lines, with further copies of each column.
fn rows(copies: usize) -> String {
    let row = |id| {
        let mut row = sample(id).clone();
        row["order_id"] = id.into();
        row.extend((0..copies).flat_map(|copy| {
            sample(id)
                .iter()
                .map(move |(name, value)| (format!("{name}{copy}"), value.clone()))
        }));
        format!("{}\n", Value::from(row))
    };
    (0..EVENTS).map(row).collect()
}

fn arguments(source: &str, step: &str) -> Vec<String> {
    let line = format!(
        "run --source {source} --table orders --key order_id --transform {step} --set columns=email"
    );
    line.split(' ').map(Into::into).collect()
}

/// Every row must be there, masked and in order.
fn verify(output: &str, events: u64) {
    let is_right = |(id, line): (u64, &str)| {
        line.contains(&format!(r#""order_id":{},"#, id % EVENTS)) && line.contains(r#"***","name""#)
    };
    assert!(
        output.lines().count() as u64 == events && (0..).zip(output.lines()).all(is_right),
        "wrong output"
    );
}

/// As the metrics last had it before the run ended, so with the host's work.
fn step_micros(runtime: &Runtime, step: &str, input: &str, events: u64) -> f64 {
    let more = ["--opt", "metrics.listen=127.0.0.1:0", "--opt", "workers=1"].map(String::from);
    let mut weir = runtime.start(arguments(input, step).into_iter().chain(more));
    let (line, mut micros) = (weir.wait_for_log("metrics are at "), None);
    let scrape = || {
        let text = http_get(line.rsplit(' ').next()?).ok()?;
        let value = |name| {
            text.lines()
                .find(|line| line.starts_with(name))?
                .rsplit(' ')
                .next()?
                .parse::<f64>()
                .ok()
        };
        Some(value("weir_step_seconds_total")? * 1e6 / value("weir_step_events_total")?)
    };
    while weir.is_running() {
        sleep(Duration::from_millis(100));
        micros = scrape().or(micros);
    }
    verify(&weir.wait().expect_success().stdout, events);
    micros.expect("a run that is long enough to be scraped")
}

/// A whole run on these cores, with a code cache that starts empty.
fn seconds(runtime: &Runtime, cores: &str, step: &str, input: &str, events: u64) -> f64 {
    let mut command = Command::new("taskset");
    command
        .args(["--cpu-list", cores])
        .arg(Runtime::binary())
        .args(arguments(input, step));
    let began = Instant::now();
    let mut weir = runtime.folder().spawn(
        "runtime",
        command.env("WEIR_CODE_CACHE", runtime.path().join("code")),
    );
    let seconds = wait_for("Weir to end", || {
        (!weir.is_running()).then(|| began.elapsed().as_secs_f64())
    });
    verify(&weir.wait().expect_success().stdout, events);
    seconds
}

fn plain_micros(rows: &str) -> f64 {
    let run = || -> wasmtime::Result<f64> {
        // A sandbox needs a time limit, so the peer pays for one too.
        let engine = Engine::new(Config::new().epoch_interruption(true))?;
        let mut store = Store::new(&engine, ());
        store.set_epoch_deadline(1);
        let instance = Instance::new(
            &mut store,
            &Module::from_file(&engine, guest("plain"))?,
            &[],
        )?;
        let make_room = instance.get_typed_func::<u32, u32>(&mut store, "make_room")?;
        let mask = instance.get_typed_func::<(), u64>(&mut store, "mask")?;
        let (memory, mut output) = (
            instance.get_memory(&mut store, "memory").expect("a memory"),
            Vec::new(),
        );
        let began = Instant::now();
        for row in rows.lines() {
            let at = make_room.call(&mut store, row.len() as u32)?;
            memory.write(&mut store, at as usize, row.as_bytes())?;
            let result = mask.call(&mut store, ())?;
            output
                .extend(&memory.data(&store)[(result >> 32) as usize..][..result as u32 as usize]);
            output.push(b'\n');
        }
        let micros = began.elapsed().as_secs_f64() * 1e6 / EVENTS as f64;
        verify(str::from_utf8(&output)?, EVENTS);
        Ok(micros)
    };
    run().expect("run the plain mask")
}
