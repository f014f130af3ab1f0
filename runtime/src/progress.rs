//! Shows how snapshots are coming on: as a bar on a terminal, and as log lines elsewhere.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use weir_capture::SourceStatus;

use crate::logs::Log;

const REFRESH: Duration = Duration::from_millis(200);
const LINE_EVERY: Duration = Duration::from_secs(10);

pub async fn show(source: &SourceStatus, log: &Log) -> Infallible {
    // When the snapshot under way began and how many rows earlier ones had read, and its bar.
    let mut current: Option<(Instant, u64, Option<ProgressBar>)> = None;
    let mut last_line = Instant::now();
    loop {
        tokio::time::sleep(REFRESH).await;
        let snapshots: Vec<_> = source.lock().snapshots.values().copied().collect();
        let open = snapshots.iter().filter(|snapshot| !snapshot.done).count();
        if open == 0 {
            (current, last_line) = (None, Instant::now());
            continue;
        }
        let rows: u64 = snapshots.iter().map(|snapshot| snapshot.rows).sum();
        let left: u64 = snapshots
            .iter()
            .filter(|snapshot| !snapshot.done)
            .map(|snapshot| snapshot.expected_rows.saturating_sub(snapshot.rows))
            .sum();
        let (began, before, bar) = current.get_or_insert_with(|| {
            (
                Instant::now(),
                rows,
                log.bars.as_ref().map(|bars| bars.add(new_bar())),
            )
        });
        let rate = rows.saturating_sub(*before) as f64 / began.elapsed().max(REFRESH).as_secs_f64();
        let time_left = Duration::try_from_secs_f64(left as f64 / rate)
            .ok()
            .filter(|_| left > 0);
        let text = format!(
            "{} of about {} rows, {} rows/s{}, {open} of {} tables to go",
            HumanCount(rows),
            HumanCount(rows + left),
            HumanCount(rate as u64),
            time_left
                .map(|time| format!(", {} left", HumanDuration(time)))
                .unwrap_or_default(),
            snapshots.len(),
        );
        if let Some(bar) = bar {
            bar.set_length(rows + left);
            bar.set_position(rows);
            bar.set_message(text);
        } else if last_line.elapsed() >= LINE_EVERY {
            tracing::info!("snapshot: {text}");
            last_line = Instant::now();
        }
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("snapshot {bar:20} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}
