//! Shows how snapshots are coming on: as a bar on a terminal, and as log lines elsewhere.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use weir_connector::SourceStatus;

use crate::logs::Log;

const REFRESH: Duration = Duration::from_millis(200);
const LINE_EVERY: Duration = Duration::from_secs(10);

pub async fn show(source: &SourceStatus, log: &Log) -> Infallible {
    let mut display = None;
    loop {
        tokio::time::sleep(REFRESH).await;
        let totals = Totals::of(source);
        if totals.tables_left == 0 {
            display = None;
        } else {
            display
                .get_or_insert_with(|| SnapshotDisplay::new(&totals, log))
                .update(&totals);
        }
    }
}

/// The sums over some snapshots.
#[derive(Default)]
pub struct Totals {
    rows_read: u64,
    rows_left: u64,
    tables: usize,
    tables_left: usize,
}

impl Totals {
    fn of(source: &SourceStatus) -> Self {
        let mut totals = Self::default();
        for snapshot in source.lock().snapshots.values() {
            totals.add(snapshot.rows, snapshot.expected_rows, snapshot.done);
        }
        totals
    }

    pub fn add(&mut self, rows: u64, expected_rows: u64, is_done: bool) {
        self.tables += 1;
        self.rows_read += rows;
        if !is_done {
            self.tables_left += 1;
            self.rows_left += expected_rows.saturating_sub(rows);
        }
    }
}

/// It lives for as long as some table is being read.
pub struct SnapshotDisplay {
    began: Instant,
    /// How many rows had been read when it began. They do not count towards the rate.
    rows_before: u64,
    bar: Option<ProgressBar>,
    last_line: Instant,
}

impl SnapshotDisplay {
    pub fn new(totals: &Totals, log: &Log) -> Self {
        Self {
            began: Instant::now(),
            rows_before: totals.rows_read,
            bar: log.bars.as_ref().map(|bars| bars.add(new_bar())),
            last_line: Instant::now(),
        }
    }

    pub fn update(&mut self, totals: &Totals) {
        let text = self.describe(totals);
        if let Some(bar) = &self.bar {
            bar.set_length(totals.rows_read + totals.rows_left);
            bar.set_position(totals.rows_read);
            bar.set_message(text);
        } else if self.last_line.elapsed() >= LINE_EVERY {
            tracing::info!("snapshot: {text}");
            self.last_line = Instant::now();
        }
    }

    fn describe(&self, totals: &Totals) -> String {
        let seconds = self.began.elapsed().max(REFRESH).as_secs_f64();
        let rate = totals.rows_read.saturating_sub(self.rows_before) as f64 / seconds;
        let mut text = format!(
            "{} of about {} rows, {} rows/s",
            HumanCount(totals.rows_read),
            HumanCount(totals.rows_read + totals.rows_left),
            HumanCount(rate as u64),
        );
        if totals.rows_left > 0
            && let Ok(time_left) = Duration::try_from_secs_f64(totals.rows_left as f64 / rate)
        {
            text += &format!(", {} left", HumanDuration(time_left));
        }
        text + &format!(", {} of {} tables to go", totals.tables_left, totals.tables)
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("snapshot {bar:20} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}
