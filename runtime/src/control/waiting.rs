//! `runtime snapshot --wait`: asks the pipeline again and again, until the snapshot has ended.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use indicatif::HumanCount;
use weir_config::Pattern;
use weir_engine::{
    Activity, Outcome, SnapshotReport, SnapshotState, TableSnapshot, loosely_matches,
};
use weir_model::{Error, Result};

use super::Channel;
use crate::logs::Log;
use crate::progress::{SnapshotDisplay, Totals};

const ASK_EVERY: Duration = Duration::from_millis(200);
/// A worker whose task is not running reads the checkpoint for each answer.
const ASK_IDLE_WORKER_EVERY: Duration = Duration::from_secs(2);
/// How long a worker may be out of reach, as when it is restarted.
const OUTAGE_LIMIT: Duration = Duration::from_secs(60);

pub struct Waiter<'a> {
    request: String,
    pattern: Pattern,
    /// The request's tables, once it is known to have been taken up.
    tables: Option<BTreeSet<String>>,
    has_seen_it_run: bool,
    log: &'a Log,
    display: Option<SnapshotDisplay>,
    /// The obstacles that have been shown, and still stand.
    obstacles: BTreeSet<String>,
}

impl<'a> Waiter<'a> {
    pub fn new(
        request: String,
        pattern: Pattern,
        tables: Option<Vec<String>>,
        log: &'a Log,
    ) -> Self {
        Self {
            request,
            pattern,
            has_seen_it_run: tables.is_some(),
            tables: tables.map(BTreeSet::from_iter),
            log,
            display: None,
            obstacles: BTreeSet::new(),
        }
    }

    /// Returns the line to print once all of the request's tables are done.
    pub async fn wait(mut self, channel: &Channel) -> Result<String> {
        let mut last_answer = Instant::now();
        let mut pause = ASK_EVERY;
        loop {
            tokio::time::sleep(pause).await;
            let report = match channel.snapshots().await {
                Ok(report) => report,
                Err(error) if error.is_retryable() && last_answer.elapsed() < OUTAGE_LIMIT => {
                    self.show_obstacles([error.cause].into());
                    continue;
                }
                Err(error) => return Err(error),
            };
            last_answer = Instant::now();
            if let Some(ending) = self.take_in(&report)? {
                return Ok(ending);
            }
            pause = match channel {
                Channel::Worker(_) if report.pipeline != Activity::Running => ASK_IDLE_WORKER_EVERY,
                _ => ASK_EVERY,
            };
        }
    }

    fn take_in(&mut self, report: &SnapshotReport) -> Result<Option<String>> {
        let mut is_waiting = false;
        match report.receipt(&self.request).map(|own| &own.outcome) {
            Some(Outcome::Refused(refusal)) => return Err(refusal.clone().into()),
            Some(Outcome::Taken(answer)) => {
                self.tables = Some(answer.tables.iter().cloned().collect());
            }
            Some(Outcome::Waiting { .. }) => is_waiting = true,
            None => {}
        }

        let mut obstacles: BTreeSet<_> = report.stall.iter().cloned().collect();
        if !is_waiting && let Some(all) = &report.snapshots {
            let own = self.own_snapshots(all)?;
            if let Some(ending) = self.ending(&own, report)? {
                return Ok(Some(ending));
            }
            self.show_progress(&own);
            for TableSnapshot {
                table, obstacle, ..
            } in own
            {
                obstacles.extend(obstacle.iter().map(|text| format!("{table}: {text}")));
            }
        }
        self.show_obstacles(obstacles);

        // A request that was left for the next start is waited for. A pipeline that ends is not.
        if report.pipeline == Activity::Stopped && (self.has_seen_it_run || !is_waiting) {
            return Err(
                Error::fatal("the pipeline has stopped before the snapshot was done")
                    .remedy("see its log; the snapshot goes on at its next start"),
            );
        }
        self.has_seen_it_run |= report.pipeline == Activity::Running;
        Ok(None)
    }

    fn own_snapshots<'r>(&mut self, all: &'r [TableSnapshot]) -> Result<Vec<&'r TableSnapshot>> {
        let tables = match &mut self.tables {
            Some(tables) => tables,
            // The process that took the request up has ended between two questions.
            unknown @ None => {
                let names = all.iter().map(|snapshot| snapshot.table.clone());
                let likely: BTreeSet<_> = names
                    .filter(|name| loosely_matches(&self.pattern, name))
                    .collect();
                if likely.is_empty() {
                    let error = Error::fatal("the request is gone, and its outcome is not known");
                    return Err(error.remedy("see the pipeline's log"));
                }
                unknown.insert(likely)
            }
        };
        Ok(all
            .iter()
            .filter(|own| tables.contains(&own.table))
            .collect())
    }

    /// A table that a report does not list is done, unless the report lacked room.
    fn ending(&self, own: &[&TableSnapshot], report: &SnapshotReport) -> Result<Option<String>> {
        for TableSnapshot {
            table,
            state,
            failure,
            ..
        } in own
        {
            let how = match state {
                SnapshotState::Cancelled => "was cancelled".to_owned(),
                SnapshotState::Failed => {
                    format!("has failed: {}", failure.as_deref().unwrap_or(""))
                }
                _ => continue,
            };
            return Err(Error::fatal(format!("the snapshot of {table} {how}")));
        }
        let count = self.tables.as_ref().map_or(0, BTreeSet::len);
        let are_all_listed = own.len() == count;
        let may_be_unlisted = !are_all_listed && report.unlisted > 0;
        if may_be_unlisted || own.iter().any(|own| own.state.is_unfinished()) {
            return Ok(None);
        }
        let mut text = match self.tables.iter().flatten().next() {
            Some(table) if count == 1 => format!("the snapshot of {table} is done"),
            _ => format!("the snapshots of {count} tables are done"),
        };
        if are_all_listed {
            let rows = own.iter().map(|own| own.rows).sum();
            text += &format!(": {} rows", HumanCount(rows));
        }
        Ok(Some(text))
    }

    fn show_progress(&mut self, own: &[&TableSnapshot]) {
        let mut totals = Totals::default();
        for snapshot in own {
            let is_done = !snapshot.state.is_unfinished();
            totals.add(snapshot.rows, snapshot.expected_rows, is_done);
        }
        self.display
            .get_or_insert_with(|| SnapshotDisplay::new(&totals, self.log))
            .update(&totals);
    }

    fn show_obstacles(&mut self, obstacles: BTreeSet<String>) {
        // A stall's text counts its seconds, and is not new each time that those go up.
        let gist = |text: &String| text.replace(|c: char| c.is_ascii_digit(), "");
        for obstacle in &obstacles {
            if !self.obstacles.contains(&gist(obstacle)) {
                tracing::warn!("still waiting: {obstacle}");
            }
        }
        self.obstacles = obstacles.iter().map(gist).collect();
    }
}
