//! A database and a pipeline that reads it.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::Read;
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use weir_tests::{Database, Finished, Postgres, Process, Runtime, Workdir, unique_name, wait_until};

pub const NOTHING: [&str; 0] = [];

pub struct Rig {
    pub db: Database,
    pub runtime: Runtime,
    pub name: String,
    pub url: String,
    pub tables: Vec<String>,
    /// More arguments, for every command.
    pub flags: Vec<String>,
    /// Without a state folder, a run is a trial.
    pub state: Option<&'static str>,
    pipes: Workdir,
}

impl Rig {
    pub fn new(schema: &str, tables: &[&str]) -> Self {
        Self::on(Postgres::shared(), schema, tables)
    }

    pub fn on(server: &Postgres, schema: &str, tables: &[&str]) -> Self {
        let db = server.database();
        db.execute(schema);
        Self {
            url: db.url(),
            db,
            runtime: Runtime::new(),
            name: unique_name("pipe"),
            tables: tables.iter().map(|&table| table.to_owned()).collect(),
            flags: Vec::new(),
            state: Some("state"),
            pipes: Workdir::new("pipes"),
        }
    }

    /// Sets a key of the pipeline file.
    pub fn opt(&mut self, setting: &str) -> &mut Self {
        self.flags.extend(["--opt".to_owned(), setting.to_owned()]);
        self
    }

    /// The name of the slot and of the pipeline's own publication.
    pub fn slot(&self) -> String {
        format!("weir_{}", self.name)
    }

    /// A column of `pg_replication_slots`, or an expression over it.
    pub fn slot_state(&self, what: &str) -> String {
        let sql = format!("SELECT {what} FROM pg_replication_slots WHERE slot_name = '{}'", self.slot());
        self.db.rows(&sql).concat().pop().flatten().unwrap_or_default()
    }

    /// The names of the database's slots and publications.
    pub fn leftovers(&self) -> Vec<String> {
        let sql = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()
                   UNION ALL SELECT pubname FROM pg_publication";
        self.db.rows(sql).concat().into_iter().flatten().collect()
    }

    /// The text of the checkpoint, which is empty until there is one.
    pub fn checkpoint(&self) -> String {
        let file = self.runtime.path().join(self.state.unwrap_or_default()).join(format!("{}.checkpoint", self.name));
        fs::read_to_string(file).unwrap_or_default()
    }

    /// Waits until the server has noticed that the last run is gone.
    pub fn wait_for_release(&self) {
        wait_until("the slot to be free", || self.slot_state("active") != "t");
    }

    fn arguments(&self, command: &str, more: &[&str]) -> Vec<String> {
        let mut arguments = vec![command, "--name", &self.name, "--source", &self.url];
        arguments.extend(self.tables.iter().flat_map(|table| ["--table", table]));
        arguments.extend(self.state.iter().flat_map(|state| ["--state-dir", state]));
        arguments.extend(self.flags.iter().map(String::as_str).chain(more.iter().copied()));
        arguments.into_iter().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn command(&self, command: &str, more: &[&str]) -> Finished {
        self.runtime.run(self.arguments(command, more))
    }

    pub fn start(&self) -> Process {
        self.runtime.start(self.arguments("run", &[]))
    }

    /// Starts a run and waits until it follows the stream.
    #[track_caller]
    pub fn follow(&self) -> Process {
        let mut process = self.start();
        process.wait_for_log("following slot");
        process
    }

    /// Starts a run that gets only as far as its output is read.
    pub fn start_held(&self, more: &[&str]) -> (Process, Tap) {
        let pipe = self.pipes.path().join(unique_name("out"));
        self.pipes.spawn("mkfifo", Command::new("mkfifo").arg(&pipe)).wait().expect_success();
        let output = rustix::fs::open(&pipe, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"cd "$1" && out=$2 && shift 2 && exec "$@" > "$out""#, "sh"]);
        shell.arg(self.runtime.path()).arg(&pipe).arg(Runtime::binary()).args(self.arguments("run", more));
        let tap = Tap { pipe: output.expect("open a pipe just made").into(), bytes: Vec::new(), lines: 0 };
        (self.pipes.spawn("runtime", &mut shell), tap)
    }

    #[track_caller]
    pub fn run(&self, more: &[&str]) -> Finished {
        self.command("run", &[&["--until-caught-up"], more].concat())
    }

    #[track_caller]
    pub fn events(&self) -> Vec<Event> {
        events(&self.run(&[]).expect_success().stdout)
    }

    /// Runs until caught up, and gives each event in brief.
    #[track_caller]
    pub fn catch_up(&self) -> Vec<String> {
        briefs(&self.run(&[]).expect_success().stdout)
    }

    #[track_caller]
    pub fn after(&self, sql: &str) -> Vec<String> {
        self.db.execute(sql);
        self.catch_up()
    }

    /// Runs, and expects a failure whose message has each of the phrases.
    #[track_caller]
    pub fn refuses(&self, phrases: &[&str]) -> Finished {
        phrases.iter().fold(self.run(&[]).expect_code(1), |finished, phrase| finished.expect_log(phrase))
    }

    /// Fails unless each key's events, merged in order, are the table's rows. For tables whose
    /// values PostgreSQL's own JSON renders as Weir does.
    #[track_caller]
    pub fn assert_mirrored(&self, table: &str, events: &[Event]) {
        let mut merged: BTreeMap<&str, Map<String, Value>> = BTreeMap::new();
        for event in events.iter().filter(|event| event.table == table) {
            match event.operation.as_str() {
                "DELETE" => drop(merged.remove(event.key.as_str())),
                "TRUNCATE" => merged.clear(),
                _ => merged.entry(&event.key).or_default().extend(object(&event.data)),
            }
        }
        let sorted = |rows: Vec<Map<String, Value>>| {
            let mut rows: Vec<_> = rows.into_iter().map(|row| format!("{:?}", BTreeMap::from_iter(row))).collect();
            rows.sort();
            rows
        };
        let stored = self.db.rows(&format!("SELECT to_json(t) FROM {table} t")).concat();
        let stored = sorted(stored.iter().flatten().map(|row| object(row)).collect());
        let merged = sorted(merged.into_values().collect());
        let difference = merged.iter().zip(&stored).find(|(merged, stored)| merged != stored);
        assert_eq!((merged.len(), difference), (stored.len(), None), "published and stored rows of {table}");
    }
}

fn object(json: &str) -> Map<String, Value> {
    serde_json::from_str(json).expect("a row is an object")
}

/// The reading end of a run's standard output.
pub struct Tap {
    pipe: File,
    bytes: Vec<u8>,
    lines: usize,
}

impl Tap {
    /// Reads a little, if there is anything. Returns how many lines have been read in all.
    pub fn sip(&mut self) -> usize {
        self.read(16 << 10);
        self.lines
    }

    /// Reads until at least `lines` lines have come in all.
    #[track_caller]
    pub fn read_lines(&mut self, process: &mut Process, lines: usize) {
        process.wait_until("lines of output", || {
            while self.lines < lines && self.read(64 << 10) {}
            self.lines >= lines
        });
    }

    /// Reads until the process has ended, and returns all events since the start.
    #[track_caller]
    pub fn finish(mut self, mut process: Process) -> (Finished, Vec<Event>) {
        wait_until("the run to end", || {
            let has_ended = !process.is_running();
            while self.read(64 << 10) {}
            has_ended
        });
        (process.wait(), events(&String::from_utf8_lossy(&self.bytes)))
    }

    /// Kills the process, and returns all events that it wrote.
    pub fn kill(self, mut process: Process) -> Vec<Event> {
        process.signal(weir_tests::Signal::KILL);
        self.finish(process).1
    }

    fn read(&mut self, most: u64) -> bool {
        let before = self.bytes.len();
        // An error says that the pipe is empty for now; what came before it has been kept.
        let _ = (&self.pipe).take(most).read_to_end(&mut self.bytes);
        self.lines += self.bytes[before..].iter().filter(|&&byte| byte == b'\n').count();
        self.bytes.len() > before
    }
}

/// Key and rows are the very bytes that were published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub operation: String,
    pub table: String,
    pub timestamp: String,
    pub key: String,
    pub data: String,
    pub old: Option<String>,
}

/// The members of a JSON object, each as it was written.
pub fn members(json: &str) -> HashMap<String, &RawValue> {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error}: {json}"))
}

/// Leaves out a last line that a kill cut short.
pub fn events(output: &str) -> Vec<Event> {
    let event = |line| {
        let record = members(line);
        let value = members(record["value"].get());
        let text = |name: &str| serde_json::from_str(value[name].get()).expect("a string");
        Event {
            operation: text("operation"),
            table: text("table"),
            timestamp: text("timestamp"),
            key: record["key"].to_string(),
            data: value.get("data").map(ToString::to_string).unwrap_or_default(),
            old: value.get("oldData").map(ToString::to_string),
        }
    };
    output.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(event).collect()
}

/// Each event as `OPERATION data`, then ` was oldData` if it has that.
pub fn briefs(output: &str) -> Vec<String> {
    let brief = |Event { operation, data, old, .. }| match old {
        Some(old) => format!("{operation} {data} was {old}"),
        None => format!("{operation} {data}"),
    };
    events(output).into_iter().map(brief).collect()
}
