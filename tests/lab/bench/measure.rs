//! Measuring a process from outside, through Linux's `/proc`.

use std::fmt;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use weir_tests::{Process, WAIT_LIMIT};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);

/// `/proc` counts CPU time in hundredths of a second.
const TICK: Duration = Duration::from_millis(10);

/// What some rows cost.
#[derive(Clone, Copy, Default)]
pub struct Span {
    rows: u64,
    time: Duration,
    cpu: Duration,
}

impl Span {
    pub fn rows_per_second(self) -> f64 {
        self.rows as f64 / self.time.as_secs_f64()
    }

    pub fn cpu_micros_per_row(self) -> f64 {
        self.cpu.as_secs_f64() * 1e6 / self.rows as f64
    }

    fn since(self, earlier: Self) -> Self {
        Self {
            rows: self.rows - earlier.rows,
            time: self.time - earlier.time,
            cpu: self.cpu - earlier.cpu,
        }
    }
}

/// What one run of a program cost.
#[derive(Clone, Default)]
pub struct Measurement {
    /// From the start of the process to the last row.
    pub whole: Span,
    /// The second half of the rows, if they could be told from the first.
    pub warm: Option<Span>,
    pub first_record: Option<Duration>,
    pub peak_megabytes: f64,
}

impl Measurement {
    /// Takes the process's time and memory so far, and returns whether it is still running. One
    /// that has ended keeps its CPU time until it is waited for.
    fn sample(&mut self, process: &mut Process, started: Instant) -> bool {
        let stat = fs::read_to_string(format!("/proc/{}/stat", process.id()))
            .expect("the benchmark needs /proc");
        self.whole.time = started.elapsed();
        self.whole.cpu = cpu_time(&stat).expect("/proc/PID/stat holds CPU times");
        self.peak_megabytes = process.peak_megabytes().unwrap_or(self.peak_megabytes);
        process.is_running()
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = self.whole.rows_per_second();
        let cpu = self.whole.cpu_micros_per_row();
        write!(
            f,
            "{:.2?}, {rate:.0} rows/s, {cpu:.1} µs a row, {:.0} MB",
            self.whole.time, self.peak_megabytes
        )
    }
}

/// A figure that can be read from a run.
#[derive(Clone, Copy)]
pub struct Metric {
    pub name: &'static str,
    read: fn(&Measurement) -> Option<f64>,
}

pub const RATE: Metric = Metric {
    name: "rows/s",
    read: |run| Some(run.whole.rows_per_second()),
};
pub const WARM_RATE: Metric = Metric {
    name: RATE.name,
    read: |run| Some(run.warm?.rows_per_second()),
};
pub const CPU: Metric = Metric {
    name: "CPU, µs a row",
    read: |run| Some(run.whole.cpu_micros_per_row()),
};
pub const WARM_CPU: Metric = Metric {
    name: CPU.name,
    read: |run| Some(run.warm?.cpu_micros_per_row()),
};
pub const MEMORY: Metric = Metric {
    name: "peak memory, MB",
    read: |run| Some(run.peak_megabytes),
};
pub const FIRST_RECORD: Metric = Metric {
    name: "first record, s",
    read: |run| Some(run.first_record?.as_secs_f64()),
};

impl Metric {
    /// Returns this figure of each run that has it.
    pub fn of(self, runs: &[Measurement]) -> Vec<f64> {
        runs.iter().filter_map(self.read).collect()
    }
}

/// Starts a process and measures it until `count` reaches `rows`. The process is returned still
/// running.
pub fn until_counted(
    rows: u64,
    start: impl FnOnce() -> Process,
    mut count: impl FnMut() -> Option<i64>,
) -> (Measurement, Process) {
    // The counter makes its connections before the clock starts.
    count();
    let mut measurement = Measurement::default();
    let mut half = None;
    let started = Instant::now();
    let mut process = start();
    let mut progressed = started;
    while measurement.whole.rows < rows {
        sleep(SAMPLE_INTERVAL);
        let counted = count().map_or(0, i64::cast_unsigned);
        let is_running = measurement.sample(&mut process, started);
        assert!(
            is_running,
            "the program ended after {counted} of {rows} rows"
        );
        if counted > measurement.whole.rows {
            progressed = Instant::now();
            measurement.whole.rows = counted;
            measurement
                .first_record
                .get_or_insert(measurement.whole.time);
            if counted <= rows / 2 {
                half = Some(measurement.whole);
            }
        }
        assert!(
            progressed.elapsed() < WAIT_LIMIT,
            "the program stalled after {counted} of {rows} rows"
        );
    }
    measurement.warm = half.map(|half| measurement.whole.since(half));
    (measurement, process)
}

/// Starts a process that handles `rows` rows, and measures it until it ends.
pub fn until_exit(rows: u64, start: impl FnOnce() -> Process) -> Measurement {
    let mut measurement = Measurement::default();
    measurement.whole.rows = rows;
    let started = Instant::now();
    let mut process = start();
    let limit = WAIT_LIMIT + Duration::from_millis(rows);
    while measurement.sample(&mut process, started) {
        assert!(
            started.elapsed() < limit,
            "the program did not end within {limit:?}"
        );
        sleep(SAMPLE_INTERVAL);
    }
    process.wait().expect_success();
    measurement
}

/// Reads the user and system time of all threads from the text of `/proc/PID/stat`.
fn cpu_time(stat: &str) -> Option<Duration> {
    // Fields count from 1, as in proc(5). The second is the name in brackets, and may hold spaces.
    const FIRST_AFTER_NAME: usize = 3;
    const USER_TIME: usize = 14;
    let (_, after_name) = stat.rsplit_once(')')?;
    let mut fields = after_name
        .split_whitespace()
        .skip(USER_TIME - FIRST_AFTER_NAME);
    let user: u32 = fields.next()?.parse().ok()?;
    let system: u32 = fields.next()?.parse().ok()?;
    Some(TICK * (user + system))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_is_the_process_s_own_user_and_system_time() {
        let stat = "7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 150 25 1000 2000 20 0 1 0";
        assert_eq!(cpu_time(stat), Some(Duration::from_millis(1750)));
    }
}
