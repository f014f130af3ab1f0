//! What a source tells operators about itself, through logs, metrics and the health route.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use weir_model::Error;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SnapshotStatus {
    /// Read in this run.
    pub rows: u64,
    /// The server's estimate of how many this run has to read.
    pub expected_rows: u64,
    pub done: bool,
}

#[derive(Clone, Debug, Default)]
pub struct SourceState {
    /// How far the saved checkpoint is behind the end of the server's log.
    pub lag_bytes: u64,
    /// The log that the server keeps for this pipeline.
    pub retained_bytes: u64,
    pub snapshots: BTreeMap<String, SnapshotStatus>,
    /// Since when, and why, the source cannot go on.
    pub trouble: Option<(Instant, String)>,
    pub retries: u64,
}

#[derive(Debug, Default)]
pub struct SourceStatus(Mutex<SourceState>);

impl SourceStatus {
    pub fn lock(&self) -> MutexGuard<'_, SourceState> {
        self.0.lock()
    }

    /// Notes an environment failure, which lasts until [`SourceStatus::recovered`].
    pub fn failed(&self, error: &Error) {
        let mut state = self.lock();
        let since = state
            .trouble
            .take()
            .map_or_else(Instant::now, |(since, _)| since);
        state.trouble = Some((since, error.cause.clone()));
        state.retries += 1;
    }

    pub fn recovered(&self) {
        self.lock().trouble = None;
    }
}

/// Pauses between retries: doubling from a tenth of a second up to ten seconds, with jitter.
#[derive(Debug, Default)]
pub struct Backoff {
    attempts: u32,
}

impl Backoff {
    /// Logs the failure and waits.
    pub async fn pause(&mut self, error: &Error) {
        let longest =
            Duration::from_millis(100 << self.attempts.min(7)).min(Duration::from_secs(10));
        let pause = longest.mul_f64(0.75 + fastrand::f64() / 4.0);
        self.attempts += 1;
        tracing::warn!(
            "{}; trying again in {:.1}s",
            error.cause,
            pause.as_secs_f64()
        );
        tokio::time::sleep(pause).await;
    }

    pub fn reset(&mut self) {
        self.attempts = 0;
    }
}
