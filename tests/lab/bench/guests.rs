//! What steps cost, from a file to standard output.

use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use wasmtime::{Config, Engine, Instance, Module, Store};
use weir_tests::{Runtime, guest, http_get, wait_for};

use super::baseline::BaselineTable;
use super::orders::sample;
use super::report::{Limit, Table};

pub const LANGUAGES: [&str; 5] = ["rust", "c", "go", "js", "python"];

/// How many different rows there are. A longer input repeats them.
const ROWS: u64 = 100_000;
const NARROW: Input = Input {
    file: "long.jsonl",
    events: 3 * ROWS,
};
const WIDE: Input = Input {
    file: "wide.jsonl",
    events: ROWS,
};
const ONE_ROW: Input = Input {
    file: "one.jsonl",
    events: 1,
};

// As `taskset` takes them.
const ONE_CORE: &str = "0";
const TWO_CORES: &str = "0-1";

const SCRAPE_INTERVAL: Duration = Duration::from_millis(100);

/// A file of JSON Lines in a working folder.
#[derive(Clone, Copy)]
struct Input {
    file: &'static str,
    events: u64,
}

/// The rows that steps are measured on.
pub struct Steps {
    runs: usize,
    narrow_rows: String,
}

impl Steps {
    pub fn new(runs: usize) -> Self {
        Self {
            runs,
            narrow_rows: rows(0),
        }
    }

    pub fn compare_with_baseline(&self, binary: &Path, table: &mut BaselineTable) {
        let this_build = self.with_all_inputs(Runtime::new());
        let baseline = self.with_all_inputs(Runtime::new().with_binary(binary));
        for (measure, input) in [
            ("A one-column step, µs", NARROW),
            ("The same on 100 columns, µs", WIDE),
        ] {
            let mut ours = Vec::new();
            let mut theirs = Vec::new();
            for _ in 0..self.runs {
                ours.push(step_micros(&this_build, "mask", input));
                theirs.push(step_micros(&baseline, "mask", input));
            }
            table.compare(measure, &ours, &theirs);
        }
    }

    pub fn compare_with_plain_mask(&self, table: &mut Table) {
        let runtime = self.with_all_inputs(Runtime::new());
        let mut narrow = Vec::new();
        let mut plain = Vec::new();
        let mut wide = Vec::new();
        // Taking turns spreads a change in the machine's speed over all three.
        for _ in 0..self.runs {
            narrow.push(step_micros(&runtime, "mask", NARROW));
            plain.push(plain_micros(&self.narrow_rows).expect("run the plain mask"));
            wide.push(step_micros(&runtime, "mask", WIDE));
        }
        let peer = "A tree and a call for each event";
        table.compare(
            "A one-column step, µs",
            &narrow,
            peer,
            &plain,
            Limit::AtMost(0.125),
        );
        table.compare(
            "The same on 100 columns, µs",
            &wide,
            "10 columns",
            &narrow,
            Limit::AtMost(1.2),
        );
    }

    /// Builds and measures the example that `transform new` writes in this language.
    pub fn measure_example(&self, language: &str, table: &mut Table) {
        let runtime = self.with_narrow_inputs(Runtime::for_author());
        let project = format!("{language}-example");
        runtime.build(&format!("transform new {project} --lang {language}"));
        runtime.build(&format!("transform build {project}"));
        let component = format!("{project}/{project}.wasm");

        let megabytes = runtime.read(&component).len() as f64 / 1e6;
        let first_start = run_seconds(&runtime, TWO_CORES, &component, ONE_ROW);
        let later_start = run_seconds(&runtime, TWO_CORES, &component, ONE_ROW);
        let mut micros = Vec::new();
        for _ in 0..self.runs {
            micros.push(step_micros(&runtime, &component, NARROW));
        }
        let measure = format!(
            "The {language} example ({megabytes:.2} MB; \
             starts in {first_start:.2} s, then {later_start:.2} s), µs"
        );
        table.show(&measure, &micros);
        if language == "python" {
            self.compare_cores(&runtime, &component, table);
        }
    }

    fn compare_cores(&self, runtime: &Runtime, step: &str, table: &mut Table) {
        let rate = |cores| NARROW.events as f64 / run_seconds(runtime, cores, step, NARROW);
        let mut two = Vec::new();
        let mut one = Vec::new();
        for _ in 0..self.runs {
            two.push(rate(TWO_CORES));
            one.push(rate(ONE_CORE));
        }
        let measure = "The same on two cores, rows/s";
        table.compare(measure, &two, "One core", &one, Limit::AtLeast(1.7));
    }

    fn with_narrow_inputs(&self, runtime: Runtime) -> Runtime {
        let repeats = (NARROW.events / ROWS) as usize;
        runtime.write(NARROW.file, self.narrow_rows.repeat(repeats));
        let first_row = self.narrow_rows.lines().next().expect("a row");
        runtime.write(ONE_ROW.file, first_row);
        runtime
    }

    fn with_all_inputs(&self, runtime: Runtime) -> Runtime {
        runtime.write(WIDE.file, rows(9));
        self.with_narrow_inputs(runtime)
    }
}

/// Returns JSON Lines of ten columns, and this many further copies of each.
fn rows(copies: usize) -> String {
    let mut lines = String::new();
    for id in 0..ROWS {
        let mut row = sample(id).clone();
        row["order_id"] = id.into();
        for copy in 0..copies {
            for (name, value) in sample(id) {
                row.insert(format!("{name}{copy}"), value.clone());
            }
        }
        lines += &format!("{}\n", Value::from(row));
    }
    lines
}

fn command_line(step: &str, input: Input) -> String {
    format!(
        "run --source {} --table orders --key order_id --transform {step} --set columns=email",
        input.file
    )
}

/// Fails unless every row is there, masked and in order.
fn verify(output: &str, events: u64) {
    assert_eq!(output.lines().count() as u64, events, "lines of output");
    for (number, line) in (0..).zip(output.lines()) {
        let has_id = line.contains(&format!(r#""order_id":{},"#, number % ROWS));
        let is_masked = line.contains(r#"***","name""#);
        assert!(has_id && is_masked, "wrong output: {line}");
    }
}

/// Returns a step's time for an event, with the host's work, as the metrics last had it before the
/// run ended.
fn step_micros(runtime: &Runtime, step: &str, input: Input) -> f64 {
    let command = command_line(step, input) + " --opt metrics.listen=127.0.0.1:0 --opt workers=1";
    let mut weir = runtime.start(command.split(' '));
    let line = weir.wait_for_log("metrics are at ");
    let url = line.rsplit(' ').next().expect("an address");
    let mut micros = None;
    while weir.is_running() {
        sleep(SCRAPE_INTERVAL);
        micros = scrape_step_micros(url).or(micros);
    }
    verify(&weir.wait().expect_success().stdout, input.events);
    micros.expect("a run that is long enough to be scraped")
}

fn scrape_step_micros(url: &str) -> Option<f64> {
    let metrics = http_get(url).ok()?;
    let seconds = first_sample(&metrics, "weir_step_seconds_total")?;
    let events = first_sample(&metrics, "weir_step_events_total")?;
    Some(seconds * 1e6 / events)
}

fn first_sample(metrics: &str, name: &str) -> Option<f64> {
    let line = metrics.lines().find(|line| line.starts_with(name))?;
    let (_, value) = line.rsplit_once(' ')?;
    value.parse().ok()
}

/// Times a whole run on these cores, with a code cache that is empty at the folder's first run.
fn run_seconds(runtime: &Runtime, cores: &str, step: &str, input: Input) -> f64 {
    let mut command = Command::new("taskset");
    command
        .args(["--cpu-list", cores])
        .arg(Runtime::binary())
        .args(command_line(step, input).split(' '))
        .env("WEIR_CODE_CACHE", runtime.path().join("code"));
    let began = Instant::now();
    let mut weir = runtime.folder().spawn("runtime", &mut command);
    let time = wait_for("Weir to end", || {
        (!weir.is_running()).then(|| began.elapsed())
    });
    verify(&weir.wait().expect_success().stdout, input.events);
    time.as_secs_f64()
}

/// Returns the time for an event of the mask in `plain/`, which is done the obvious way.
fn plain_micros(rows: &str) -> wasmtime::Result<f64> {
    // A sandbox needs a time limit, so the peer pays for one too.
    let engine = Engine::new(Config::new().epoch_interruption(true))?;
    let mut store = Store::new(&engine, ());
    store.set_epoch_deadline(1);
    let module = Module::from_file(&engine, guest("plain"))?;
    let instance = Instance::new(&mut store, &module, &[])?;
    let make_room = instance.get_typed_func::<u32, u32>(&mut store, "make_room")?;
    let mask = instance.get_typed_func::<(), u64>(&mut store, "mask")?;
    let memory = instance.get_memory(&mut store, "memory").expect("a memory");

    let mut output = Vec::new();
    let began = Instant::now();
    for row in rows.lines() {
        let room = make_room.call(&mut store, row.len() as u32)?;
        memory.write(&mut store, room as usize, row.as_bytes())?;
        let result = mask.call(&mut store, ())?;
        let address = (result >> 32) as usize;
        let length = result as u32 as usize;
        output.extend(&memory.data(&store)[address..][..length]);
        output.push(b'\n');
    }
    let micros = began.elapsed().as_secs_f64() * 1e6 / ROWS as f64;
    verify(str::from_utf8(&output)?, ROWS);
    Ok(micros)
}
