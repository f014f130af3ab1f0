//! Stops a run: asks the source to end, and gives what it has read some time to go out.

use std::time::{Duration, Instant};

use tokio::sync::watch;
use weir_connector::CommitMode;

/// How long a stop waits for acknowledgements.
pub const DRAIN_TIME: Duration = Duration::from_secs(10);

pub struct Shutdown {
    stage: Stage,
    drain_time: Duration,
    stop_source: watch::Sender<bool>,
}

enum Stage {
    Running,
    /// The source has been asked to stop, and what it has sent may go out until the deadline.
    Stopping {
        deadline: Instant,
    },
}

impl Shutdown {
    pub fn new(stop_source: watch::Sender<bool>, mode: CommitMode) -> Self {
        // The source ends only once its last checkpoint is saved. If checkpoints are delayed, the
        // stop allows for that delay too, up to as long again.
        let drain_time = match mode {
            CommitMode::AfterAcknowledgement { delay } => DRAIN_TIME + delay.min(DRAIN_TIME),
            CommitMode::WithData => DRAIN_TIME,
        };
        Self {
            stage: Stage::Running,
            drain_time,
            stop_source,
        }
    }

    /// Asks the source to stop, unless that has been done.
    pub fn begin(&mut self, now: Instant) {
        if !self.has_begun() {
            self.stop_source.send_replace(true);
            self.stage = Stage::Stopping {
                deadline: now + self.drain_time,
            };
        }
    }

    pub fn has_begun(&self) -> bool {
        matches!(self.stage, Stage::Stopping { .. })
    }

    pub fn is_overdue(&self, now: Instant) -> bool {
        matches!(self.stage, Stage::Stopping { deadline } if now > deadline)
    }
}
