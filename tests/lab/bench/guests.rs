//! What steps cost, from a file to standard output.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;
use wasmtime::{Engine, Instance, Module, Store};
use weir_tests::{Runtime, guest, wait_for};

use super::orders::sample;
use super::report::{Limit, Table};

const EVENTS: u64 = 100_000;
const LANGUAGES: [&str; 5] = ["rust", "c", "go", "js", "python"];

pub fn measure(table: &mut Table, runs: usize) {
    let runtime = Runtime::for_author();
    let (narrow, wide) = (rows(0), rows(9));
    let repeat = |once: &dyn Fn() -> f64| (0..runs).map(|_| once()).collect::<Vec<_>>();
    let (ours, plain) = (repeat(&|| step_micros(&runtime, "mask", &narrow)), repeat(&|| plain_micros(&narrow)));
    table.compare("A one-column step, µs", &ours, "A tree and a call for each event", &plain, Limit::AtMost(0.125));
    table.compare(
        "The same on 100 columns, µs",
        &repeat(&|| step_micros(&runtime, "mask", &wide)),
        "10 columns",
        &ours,
        Limit::AtMost(1.2),
    );

    runtime.write("in.jsonl", &narrow);
    runtime.write("one.jsonl", narrow.lines().next().expect("a row"));
    for language in LANGUAGES {
        runtime.build(&format!("transform new {language}-example --lang {language}"));
        runtime.build(&format!("transform build {language}-example"));
        let file = format!("{language}-example/{language}-example.wasm");
        let run = |cores, input, events| seconds(&runtime, cores, &file, input, events);
        let first = run("0-1", "one.jsonl", 1);
        let (later, size) = (run("0-1", "one.jsonl", 1), runtime.read(&file).len() as f64 / 1e6);
        let about = format!("The {language} example ({size:.2} MB; starts in {first:.2} s, then {later:.2} s), µs");
        table.show(&about, &repeat(&|| step_micros(&runtime, &file, &narrow)));
        if language == "python" {
            let rate = |cores| repeat(&|| EVENTS as f64 * 3.0 / run(cores, "long.jsonl", EVENTS * 3));
            runtime.write("long.jsonl", narrow.repeat(3));
            table.compare("The same on two cores, rows/s", &rate("0-1"), "One core", &rate("0"), Limit::AtLeast(1.7));
        }
    }
}

/// JSON Lines, with further copies of each column.
fn rows(copies: usize) -> String {
    let row = |id| {
        let mut row = sample(id).clone();
        row["order_id"] = id.into();
        row.extend(
            (0..copies)
                .flat_map(|copy| sample(id).iter().map(move |(name, value)| (format!("{name}{copy}"), value.clone()))),
        );
        format!("{}\n", Value::from(row))
    };
    (0..EVENTS).map(row).collect()
}

fn arguments(source: &str, step: &str) -> Vec<String> {
    let line = format!("run --source {source} --table orders --key order_id --transform {step} --set columns=email");
    line.split(' ').map(Into::into).collect()
}

/// Every row must be there, masked and in order.
fn verify(output: &str, events: u64) {
    let is_right = |(id, line): (u64, &str)| {
        line.contains(&format!(r#""order_id":{},"#, id % EVENTS)) && line.contains(r#"***","name""#)
    };
    assert!(output.lines().count() as u64 == events && (0..).zip(output.lines()).all(is_right), "wrong output");
}

/// As `weir_step_seconds_total` has it, so with the host's work.
fn step_micros(runtime: &Runtime, step: &str, rows: &str) -> f64 {
    let more = ["--opt", "metrics.listen=127.0.0.1:0", "--opt", "workers=1"].map(String::from);
    let mut weir = runtime.start_with_stdin(arguments("-", step).into_iter().chain(more), Stdio::piped());
    let (line, mut input) = (weir.wait_for_log("metrics are at "), weir.take_stdin());
    input.write_all(rows.as_bytes()).expect("write to Weir");
    let seconds = wait_for("every event to pass", || {
        let text = ureq::get(line.rsplit(' ').next()?).call().ok()?.body_mut().read_to_string().ok()?;
        let value = |name| text.lines().find(|line| line.starts_with(name))?.rsplit(' ').next()?.parse::<f64>().ok();
        value("weir_step_seconds_total").filter(|_| value("weir_records_total") == Some(EVENTS as f64))
    });
    drop(input);
    verify(&weir.wait().expect_success().stdout, EVENTS);
    seconds * 1e6 / EVENTS as f64
}

/// A whole run on these cores, with a code cache that starts empty.
fn seconds(runtime: &Runtime, cores: &str, step: &str, input: &str, events: u64) -> f64 {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", cores]).arg(Runtime::binary()).args(arguments(input, step));
    let began = Instant::now();
    let mut weir = runtime.folder().spawn("runtime", command.env("WEIR_CODE_CACHE", runtime.path().join("code")));
    let seconds = wait_for("Weir to end", || (!weir.is_running()).then(|| began.elapsed().as_secs_f64()));
    verify(&weir.wait().expect_success().stdout, events);
    seconds
}

fn plain_micros(rows: &str) -> f64 {
    let run = || -> wasmtime::Result<f64> {
        let engine = Engine::default();
        let mut store = Store::new(&engine, ());
        let instance = Instance::new(&mut store, &Module::from_file(&engine, guest("plain"))?, &[])?;
        let make_room = instance.get_typed_func::<u32, u32>(&mut store, "make_room")?;
        let mask = instance.get_typed_func::<(), u64>(&mut store, "mask")?;
        let (memory, mut output) = (instance.get_memory(&mut store, "memory").expect("a memory"), Vec::new());
        let began = Instant::now();
        for row in rows.lines() {
            let at = make_room.call(&mut store, row.len() as u32)?;
            memory.write(&mut store, at as usize, row.as_bytes())?;
            let result = mask.call(&mut store, ())?;
            output.extend(&memory.data(&store)[(result >> 32) as usize..][..result as u32 as usize]);
            output.push(b'\n');
        }
        let micros = began.elapsed().as_secs_f64() * 1e6 / EVENTS as f64;
        verify(str::from_utf8(&output)?, EVENTS);
        Ok(micros)
    };
    run().expect("run the plain mask")
}
