//! What the workers have reported about their tasks. No report holds a value from a row.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_model::time;
use weir_pipeline::Figures;

use crate::connector::Task;

pub const REPORT_EVERY: Duration = Duration::from_secs(2);
/// A worker that has been silent for this long no longer counts as running anything.
const STALE_MICROS: i64 = 10_000_000;
/// Ten minutes.
const MAX_SAMPLES: usize = 300;

/// A connector's name, and the task's number.
pub type TaskId = (String, u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum State {
    #[default]
    Unassigned,
    Restarting,
    Running,
    Paused,
    Stopped,
    Failed,
}

/// A stored format, in a cluster.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub version: u32,
    pub state: State,
    pub worker_id: String,
    pub epoch: u32,
    /// In microseconds since 1970.
    pub at: i64,
    pub trace: Option<String>,
    pub figures: Figures,
    /// Left out while it is as last reported.
    pub detail: Option<Detail>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    pub topics_epoch: u32,
    pub topics: BTreeSet<String>,
    /// What `runtime check` shows for each table.
    pub tables: Vec<String>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    at: i64,
    rate: f64,
    lag: f64,
}

#[derive(Default)]
struct Entry {
    report: Report,
    /// By this worker's clock.
    heard: i64,
    samples: VecDeque<Sample>,
}

#[derive(Default)]
pub struct Board(BTreeMap<TaskId, Entry>);

impl Board {
    /// A report that is not `live` was made before this worker started.
    pub fn post(&mut self, id: TaskId, report: Option<Report>, is_live: bool) {
        let Some(mut report) = report else {
            self.0.remove(&id);
            return;
        };
        let entry = self.0.entry(id).or_default();
        let (seconds, before) = (
            report.at.saturating_sub(entry.report.at) as f64 / 1e6,
            entry.report.figures.records,
        );
        if (1.0..60.0).contains(&seconds) {
            let rate = report.figures.records.saturating_sub(before) as f64 / seconds;
            entry.samples.push_back(Sample {
                at: report.at / 1000,
                rate,
                lag: report.figures.lag_seconds,
            });
            entry
                .samples
                .drain(..entry.samples.len().saturating_sub(MAX_SAMPLES));
        }
        report.detail = report.detail.or_else(|| entry.report.detail.take());
        (entry.heard, entry.report) = (if is_live { time::now() } else { report.at }, report);
    }

    /// With the state that holds now.
    pub fn report(&self, id: &TaskId, task: Task) -> Report {
        let Some(Entry { report, heard, .. }) = self.0.get(id) else {
            return Report::default();
        };
        match (
            time::now().saturating_sub(*heard) > STALE_MICROS,
            report.epoch == task.epoch,
        ) {
            (true, _) => Report {
                state: State::Unassigned,
                trace: None,
                ..report.clone()
            },
            (_, false) => Report {
                state: State::Restarting,
                trace: None,
                ..report.clone()
            },
            _ => report.clone(),
        }
    }

    pub fn samples(&self, id: &TaskId) -> Vec<Sample> {
        self.0
            .get(id)
            .map(|entry| entry.samples.iter().copied().collect())
            .unwrap_or_default()
    }
}
