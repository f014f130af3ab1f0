//! What a pipeline tells the outside about itself: Prometheus metrics and its health.
//!
//! Labels hold names from the pipeline file and the schema, and never anything from a row.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use serde::{Deserialize, Serialize};
use serde_json::json;
use weir_capture::SourceStatus;
use weir_model::time;

pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Bounds on what a worker reports of one task.
const MAX_LISTED: usize = 1_000;
const MAX_TABLES_BYTES: usize = 300_000;

type Labelled<M> = Family<Vec<(&'static str, String)>, M>;
type Seconds = Counter<f64, AtomicU64>;

#[derive(Clone)]
pub struct StepMetrics {
    events: Counter,
    seconds: Seconds,
}

impl StepMetrics {
    pub fn count(&self, events: usize, time: Duration) {
        self.events.inc_by(events as u64);
        self.seconds.inc_by(time.as_secs_f64());
    }
}

#[derive(Clone)]
pub struct Metrics {
    pub events: Counter,
    pub records: Counter,
    pub record_bytes: Histogram,
    pub restarts: Counter,
    pub checkpoint_failures: Counter,
    step_events: Labelled<Counter>,
    step_seconds: Labelled<Seconds>,
    failures: Labelled<Counter>,
    reloads: Labelled<Counter>,
    pub seen: Arc<Mutex<Seen>>,
}

/// What a worker's API and page show besides the metrics.
#[derive(Default)]
pub struct Seen {
    steps: Vec<String>,
    topics: BTreeSet<Arc<str>>,
    /// By table, what the chain does to it.
    tables: BTreeMap<String, String>,
}

impl Seen {
    pub fn add_topics(&mut self, topics: &[Arc<str>]) {
        self.topics.extend(
            topics
                .iter()
                .take(MAX_LISTED.saturating_sub(self.topics.len()))
                .cloned(),
        );
    }

    pub fn add_table(&mut self, name: &str, explained: impl FnOnce() -> String) {
        if self.tables.len() < MAX_LISTED || self.tables.contains_key(name) {
            self.tables.insert(name.into(), explained());
        }
    }
}

/// Part of a cluster's stored reports.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    pub records: u64,
    pub lag_seconds: f64,
    pub stall: Option<String>,
    steps: Vec<serde_json::Value>,
    snapshots: Vec<serde_json::Value>,
}

impl Metrics {
    pub fn step(&self, name: &str) -> StepMetrics {
        let (labels, steps) = (vec![("step", name.to_owned())], &mut self.seen.lock().steps);
        steps.extend(steps.iter().all(|known| known != name).then(|| name.into()));
        StepMetrics {
            events: self.step_events.get_or_create_owned(&labels),
            seconds: self.step_seconds.get_or_create_owned(&labels),
        }
    }

    pub fn reloaded(&self, swapped: bool) {
        self.reloads
            .get_or_create(&vec![(
                "outcome",
                if swapped { "swapped" } else { "refused" }.into(),
            )])
            .inc();
    }

    /// Counts an event that could not go out as it was, and what the policy did with it.
    pub fn handled(&self, kind: &str, action: &str) {
        self.failures
            .get_or_create(&vec![("kind", kind.into()), ("action", action.into())])
            .inc();
    }
}

pub struct Monitor {
    pub source: Arc<SourceStatus>,
    pub(crate) metrics: Metrics,
    registry: Registry,
    /// These are worked out at each scrape, so they go on growing while the pipeline cannot run.
    lag_seconds: Gauge<f64, AtomicU64>,
    lag_bytes: Gauge,
    retained_bytes: Gauge,
    source_retries: Counter,
    stalled_seconds: Gauge<f64, AtomicU64>,
    snapshots: [Labelled<Gauge>; 3],
    /// The commit time that the pipeline has got to, unless it has caught up.
    behind: Mutex<Option<i64>>,
    /// When all was last well, and what has been wrong since.
    well: Mutex<(Instant, String)>,
}

impl Monitor {
    pub(crate) fn new(pipeline: &str) -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix_and_labels(
            "weir",
            [("pipeline".into(), pipeline.to_owned().into())].into_iter(),
        );
        let to = &mut registry;
        let record_bytes = Histogram::new(exponential_buckets(128.0, 4.0, 7));
        to.register(
            "record_bytes",
            "Sizes of the records sent",
            record_bytes.clone(),
        );
        let metrics = Metrics {
            record_bytes,
            seen: Arc::default(),
            events: add(to, "events", "Events read from the source"),
            records: add(to, "records", "Records that the target has acknowledged"),
            restarts: add(
                to,
                "restarts",
                "Returns to the checkpoint after an environment failure",
            ),
            checkpoint_failures: add(
                to,
                "checkpoint_failures",
                "Attempts to save the checkpoint that failed",
            ),
            step_events: add(to, "step_events", "Events that a step was applied to"),
            step_seconds: add(
                to,
                "step_seconds",
                "Time spent in a step, host work included",
            ),
            failures: add(
                to,
                "failures",
                "Events that could not go out as they were, by kind and by what was done",
            ),
            reloads: add(to, "reloads", "Reloads of the chain, by outcome"),
        };
        Self {
            source: Arc::default(),
            metrics,
            behind: Mutex::default(),
            lag_seconds: add(
                to,
                "lag_seconds",
                "Time since the commit of the oldest change that is not yet acknowledged",
            ),
            lag_bytes: add(
                to,
                "lag_bytes",
                "How far the checkpoint is behind the end of the source's log",
            ),
            retained_bytes: add(
                to,
                "retained_log_bytes",
                "Log that the source keeps for this pipeline",
            ),
            source_retries: add(
                to,
                "source_retries",
                "Failures of the source that were retried",
            ),
            stalled_seconds: add(
                to,
                "stalled_seconds",
                "Time since the pipeline last made progress or had nothing to do",
            ),
            snapshots: [
                add(
                    to,
                    "snapshot_rows",
                    "Rows of a table's snapshot read in this run",
                ),
                add(
                    to,
                    "snapshot_expected_rows",
                    "The source's estimate of the rows to read in this run",
                ),
                add(
                    to,
                    "snapshot_done",
                    "1 once a table's snapshot has been read",
                ),
            ],
            well: Mutex::new((Instant::now(), "the pipeline is still starting".into())),
            registry,
        }
    }

    pub(crate) fn is_behind(&self, committed: Option<i64>) {
        *self.behind.lock() = committed;
    }

    pub(crate) fn all_is_well(&self) {
        *self.well.lock() = (Instant::now(), "the pipeline does not respond".into());
    }

    pub(crate) fn is_held_up(&self, why: &str) {
        why.clone_into(&mut self.well.lock().1);
    }

    /// Why there has been no progress for `after`, if that is so.
    pub fn stall(&self, after: Duration) -> Option<String> {
        let (since, why) = &*self.well.lock();
        (since.elapsed() > after)
            .then(|| format!("no progress for {}s: {why}", since.elapsed().as_secs()))
    }

    fn lag(&self) -> f64 {
        self.behind
            .lock()
            .map_or(0, |committed| time::now().saturating_sub(committed).max(0)) as f64
            / 1e6
    }

    pub fn figures(&self) -> Figures {
        let step = |name: String| {
            let StepMetrics { events, seconds } = self.metrics.step(&name);
            json!({"name": name, "events": events.get(), "seconds": seconds.get()})
        };
        let (steps, mut snapshots) = (
            self.metrics.seen.lock().steps.clone(),
            Vec::from_iter(self.source.lock().snapshots.clone()),
        );
        snapshots.sort_by_key(|(_, snapshot)| snapshot.done);
        let snapshots = snapshots.into_iter().take(MAX_LISTED / 10).map(|(table, snapshot)| {
            json!({"table": table, "rows": snapshot.rows, "expected_rows": snapshot.expected_rows, "done": snapshot.done})
        });
        Figures {
            records: self.metrics.records.get(),
            lag_seconds: self.lag(),
            stall: self.stall(Duration::from_secs(5)),
            steps: steps.into_iter().map(step).collect(),
            snapshots: snapshots.collect(),
        }
    }

    /// Adds the topics that were written to since the last call, and gives what the chain does to each table.
    pub fn hand_over(&self, topics: &mut BTreeSet<String>, tables: &mut Vec<String>) {
        let mut seen = self.metrics.seen.lock();
        let new = std::mem::take(&mut seen.topics)
            .into_iter()
            .take(MAX_LISTED.saturating_sub(topics.len()));
        topics.extend(new.map(|topic| topic.to_string()));
        let mut room = MAX_TABLES_BYTES;
        let fits = |text: &&String| {
            room.checked_sub(text.len())
                .map(|left| room = left)
                .is_some()
        };
        *tables = seen.tables.values().filter(fits).cloned().collect();
    }

    /// The metrics, as OpenMetrics text.
    pub fn render(&self) -> String {
        let source = self.source.lock().clone();
        self.lag_seconds.set(self.lag());
        self.lag_bytes.set(source.lag_bytes.cast_signed());
        self.retained_bytes.set(source.retained_bytes.cast_signed());
        self.source_retries
            .inner()
            .store(source.retries, std::sync::atomic::Ordering::Relaxed);
        self.stalled_seconds
            .set(self.well.lock().0.elapsed().as_secs_f64());
        for (table, snapshot) in source.snapshots {
            let labels = vec![("table", table)];
            for (family, value) in self.snapshots.iter().zip([
                snapshot.rows,
                snapshot.expected_rows,
                snapshot.done.into(),
            ]) {
                family.get_or_create(&labels).set(value.cast_signed());
            }
        }
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
