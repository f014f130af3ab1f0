//! The pauses between retries.

use std::time::Duration;

use weir_model::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Up to this share of a pause is left out by chance, so that pipelines do not retry in step.
const JITTER: f64 = 0.25;

/// Pauses that double from a tenth of a second up to ten seconds.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Logs the failure and waits.
    pub async fn pause(&mut self, error: &Error) {
        let doubled = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.failures));
        let pause = doubled
            .min(LONGEST_PAUSE)
            .mul_f64(1.0 - JITTER * fastrand::f64());
        self.failures = self.failures.saturating_add(1);
        tracing::warn!(
            "{}; trying again in {:.1}s",
            error.cause,
            pause.as_secs_f64()
        );
        tokio::time::sleep(pause).await;
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}
