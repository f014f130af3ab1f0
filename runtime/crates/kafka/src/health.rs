//! What a client's connections report. Without it, a wrong password looks like a time-out.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use weir_model::Error;

use crate::symptom::Symptom;

/// The library repeats a failure that lasts about twice a minute, so an older one has passed.
const MEMORY: Duration = Duration::from_secs(60);

/// A client context that keeps the most telling of its recent connection failures.
#[derive(Default)]
pub struct Health {
    failure: Mutex<Option<Failure>>,
    /// Counted only by a client that has `debug = broker`, since the library hides repeats otherwise.
    failures: AtomicUsize,
    other_cluster: AtomicBool,
}

#[derive(Clone)]
pub(crate) struct Failure {
    pub symptom: Symptom,
    pub report: String,
    at: Instant,
}

impl Health {
    /// A recent refusal, which is fatal, or else the latest passing fault.
    pub fn fault(&self) -> Option<Error> {
        self.failure().map(|failure| match failure.symptom {
            Symptom::Refused(refusal) => refusal.explain(&failure.report),
            _ => Error::environment(failure.report),
        })
    }

    /// Whether another cluster has answered in place of the first. The library would carry on with it.
    pub fn has_met_other_cluster(&self) -> bool {
        self.other_cluster.load(Ordering::Acquire)
    }

    pub(crate) fn failure(&self) -> Option<Failure> {
        self.failure
            .lock()
            .clone()
            .filter(|failure| failure.at.elapsed() < MEMORY)
    }

    pub(crate) fn failures(&self) -> usize {
        self.failures.load(Ordering::Relaxed)
    }

    fn note(&self, report: &str) {
        let is_refusal = |symptom| matches!(symptom, Symptom::Refused(_));
        let symptom = Symptom::of(report);
        if is_refusal(symptom) || !self.failure().is_some_and(|kept| is_refusal(kept.symptom)) {
            *self.failure.lock() = Some(Failure {
                symptom,
                report: report.into(),
                at: Instant::now(),
            });
        }
    }
}

impl ClientContext for Health {
    // A broker that hangs up is only logged, and never reaches `error`.
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("Kafka client: {facility}: {message}");
        match (facility, matches!(level, RDKafkaLogLevel::Debug)) {
            ("FAIL", true) => _ = self.failures.fetch_add(1, Ordering::Relaxed),
            ("FAIL", false) => self.note(message),
            ("CLUSTERID", false) => self.other_cluster.store(true, Ordering::Release),
            _ => {}
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!("Kafka client: {error}: {reason}");
    }
}

#[cfg(test)]
mod tests {
    use weir_model::Class;

    use super::*;

    #[test]
    fn a_refusal_outranks_later_faults_until_it_is_no_longer_repeated() {
        let health = Health::default();
        health.log(
            RDKafkaLogLevel::Error,
            "FAIL",
            "b:1/1: SASL authentication error: Authentication failed",
        );
        health.log(RDKafkaLogLevel::Info, "FAIL", "b:2/2: Disconnected");
        assert_eq!(health.fault().unwrap().class, Class::Fatal);

        health.failure.lock().as_mut().unwrap().at -= MEMORY;
        assert_eq!(health.fault(), None);
    }
}
