//! Measuring a process from outside, through Linux's `/proc`.

use std::fmt;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use weir_tests::{PATIENCE, Process};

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

#[derive(Default)]
pub struct Measurement {
    /// From the start of the process to the last row.
    pub whole: Span,
    /// The second half of the rows, if they could be told from the first.
    pub warm: Option<Span>,
    pub first_record: Option<Duration>,
    pub peak_megabytes: f64,
}

impl Measurement {
    /// Returns whether the process is still running. An ended one keeps its CPU time until it is waited for.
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
        let (rate, cpu) = (
            self.whole.rows_per_second(),
            self.whole.cpu_micros_per_row(),
        );
        write!(
            f,
            "{:.2?}, {rate:.0} rows/s, {cpu:.1} µs a row, {:.0} MB",
            self.whole.time, self.peak_megabytes
        )
    }
}

/// Starts a process and measures it until `count` reaches `rows`. The process is returned still running.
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
        assert!(
            measurement.sample(&mut process, started),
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
            progressed.elapsed() < PATIENCE,
            "the program stalled after {counted} of {rows} rows"
        );
    }
    measurement.warm = half.map(|half| measurement.whole.since(half));
    (measurement, process)
}

/// Starts a process that handles `rows` rows, and measures it until it ends.
pub fn until_exit(rows: u64, start: impl FnOnce() -> Process) -> Measurement {
    let mut measurement = Measurement {
        whole: Span {
            rows,
            ..Span::default()
        },
        ..Measurement::default()
    };
    let started = Instant::now();
    let mut process = start();
    let limit = PATIENCE + Duration::from_millis(rows);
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

/// User and system time of all threads: fields 14 and 15. Field 2, the name in brackets, may hold spaces.
fn cpu_time(stat: &str) -> Option<Duration> {
    let from_third = stat.rsplit_once(')')?.1.split_whitespace();
    let ticks: Option<u32> = from_third
        .skip(11)
        .take(2)
        .map(|field| field.parse::<u32>().ok())
        .sum();
    Some(TICK * ticks?)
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
