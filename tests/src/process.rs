//! A running program and what it wrote.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ExitStatus};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::wait_for;

/// How much of a log a failure shows.
const TAIL_LINES: usize = 60;

/// A program started by a [`Workdir`](crate::Workdir). Dropping it kills it; during a panic it also
/// prints its log.
pub struct Process {
    label: String,
    child: Child,
    // Held open, so that the output outlives the folder.
    stdout: File,
    stderr: File,
}

impl Process {
    pub(crate) fn new(label: &str, child: Child, stdout: PathBuf, stderr: PathBuf) -> Self {
        let open = |path| File::open(path).expect("open a process's output");
        Self {
            label: label.to_owned(),
            child,
            stdout: open(stdout),
            stderr: open(stderr),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Returns the most memory that it has had resident, or `None` once it has ended.
    pub fn peak_megabytes(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let field = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))?;
        let kibibytes: f64 = field.split_whitespace().next()?.parse().ok()?;
        Some(kibibytes * 1024.0 / 1e6)
    }

    /// Returns its standard output so far.
    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    /// Returns its standard error so far.
    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    /// Returns the whole lines of standard output from byte `offset` on, and moves it past them.
    pub fn new_stdout_lines(&self, offset: &mut u64) -> String {
        new_lines(&self.stdout, offset)
    }

    /// Returns the whole lines of standard error from byte `offset` on, and moves it past them.
    pub fn new_stderr_lines(&self, offset: &mut u64) -> String {
        new_lines(&self.stderr, offset)
    }

    /// Takes the pipe to a process that was started with one. Dropping it ends the input.
    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child
            .stdin
            .take()
            .expect("the process was started with piped input")
    }

    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    /// Waits until `condition` holds, and fails at once if the process ends without that.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        self.watch(what, |_| condition().then_some(()));
    }

    /// Waits for a line of standard error that contains `text`, and returns it.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) -> String {
        self.watch(&format!("{text:?} in the log"), |process| {
            line_with(&process.stderr(), text)
        })
    }

    /// Waits for a line of standard output that contains `text`, and returns it.
    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) -> String {
        self.watch(&format!("{text:?} in the output"), |process| {
            line_with(&process.stdout(), text)
        })
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        if let Some(status) = self.status() {
            panic!(
                "{} had already ended ({status}) when it was to get {signal:?}",
                self.label
            );
        }
        kill_process(Pid::from_child(&self.child), signal).expect("signal a child process");
    }

    pub fn signal_if_running(&mut self, signal: Signal) {
        if self.is_running() {
            kill_process(Pid::from_child(&self.child), signal).expect("signal a child process");
        }
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let status = wait_for(&format!("{} to end", self.label), || self.status());
        Finished {
            label: self.label.clone(),
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// Sends SIGTERM and waits for the end.
    #[track_caller]
    pub fn terminate(mut self) -> Finished {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Sends SIGKILL and waits for the end.
    #[track_caller]
    pub fn kill(mut self) -> Finished {
        self.signal(Signal::KILL);
        self.wait()
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("ask for a child's status")
    }

    /// Waits until `probe` gives a value, and fails at once if the process ends without that.
    #[track_caller]
    fn watch<T>(&mut self, what: &str, mut probe: impl FnMut(&Self) -> Option<T>) -> T {
        let outcome = wait_for(what, || {
            // The status is read first, so that the probe sees all that an ended process did.
            let ended = self.status();
            match probe(self) {
                Some(value) => Some(Ok(value)),
                None => ended.map(Err),
            }
        });
        match outcome {
            Ok(value) => value,
            Err(status) => panic!("{} ended ({status}) while we waited for {what}", self.label),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!(
                "---- standard error of {} ----\n{}",
                self.label,
                tail(&self.stderr())
            );
        }
    }
}

/// A program that has ended.
#[derive(Debug)]
pub struct Finished {
    label: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn expect_success(self) -> Self {
        self.expect_code(0)
    }

    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert!(
            self.status.code() == Some(code),
            "{} ended with {}, not {code}:\n{}",
            self.label,
            self.status,
            tail(&self.stderr)
        );
        self
    }

    /// Fails unless standard error contains `text`.
    #[track_caller]
    pub fn expect_log(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "{} did not log {text:?}:\n{}",
            self.label,
            tail(&self.stderr)
        );
        self
    }

    /// Reads its standard output as JSON Lines.
    pub fn json_lines(&self) -> Vec<Value> {
        let parse = |line| {
            serde_json::from_str(line)
                .unwrap_or_else(|error| panic!("{error} in output line {line}"))
        };
        self.stdout.lines().map(parse).collect()
    }
}

fn contents(mut file: &File) -> String {
    let mut bytes = Vec::new();
    file.rewind()
        .and_then(|()| file.read_to_end(&mut bytes))
        .expect("read a process's output");
    String::from_utf8_lossy(&bytes).into_owned()
}

fn new_lines(mut file: &File, offset: &mut u64) -> String {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(*offset))
        .and_then(|_| file.read_to_end(&mut bytes))
        .expect("read a process's output");
    let last_line_feed = bytes.iter().rposition(|&byte| byte == b'\n');
    bytes.truncate(last_line_feed.map_or(0, |at| at + 1));
    *offset += bytes.len() as u64;
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Finds a line that contains `text`. A line that is still being written does not count.
fn line_with(output: &str, text: &str) -> Option<String> {
    output
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n'))
        .find(|line| line.contains(text))
        .map(Into::into)
}

fn tail(log: &str) -> &str {
    match log.rmatch_indices('\n').nth(TAIL_LINES) {
        Some((at, _)) => &log[at + 1..],
        None => log,
    }
}
