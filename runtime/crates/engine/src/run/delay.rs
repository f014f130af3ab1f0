//! Holds progress back for a while after its last acknowledgement, for a target that may still
//! lose what it has just acknowledged.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub struct CheckpointDelay<T> {
    delay: Duration,
    /// How many records had been acknowledged at the last call.
    records: u64,
    /// When the delay of the last of those records ends. It is `None` until there is a record.
    records_safe_at: Option<Instant>,
    held: VecDeque<Held<T>>,
}

struct Held<T> {
    progress: T,
    safe_at: Instant,
}

impl<T> CheckpointDelay<T> {
    pub fn new(delay: Duration) -> Self {
        Self {
            delay,
            records: 0,
            records_safe_at: None,
            held: VecDeque::new(),
        }
    }

    /// Takes the progress that so many acknowledged records have made. Returns the newest progress
    /// whose last record is old enough, if that has not been returned yet.
    pub fn pass(&mut self, progress: T, records: u64, now: Instant) -> Option<T> {
        if records != self.records {
            self.records = records;
            self.records_safe_at = Some(now + self.delay);
        }
        // Progress with no new record, such as an idle source's, waits only for the earlier ones.
        let safe_at = self.records_safe_at.unwrap_or(now);
        // Of two that become safe at the same time, only the newer is worth keeping.
        self.held.pop_back_if(|earlier| earlier.safe_at == safe_at);
        self.held.push_back(Held { progress, safe_at });

        let mut newest = None;
        while let Some(safe) = self.held.pop_front_if(|held| held.safe_at <= now) {
            newest = Some(safe.progress);
        }
        newest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_waits_for_its_last_record_and_no_longer() {
        let mut delay = CheckpointDelay::new(Duration::from_secs(10));
        let start = Instant::now();
        let steps = [
            (0, 0),
            (1, 5),
            (2, 5),
            (6, 9),
            (10, 9),
            (11, 9),
            (16, 9),
            (17, 9),
        ];
        let passed = steps.map(|(second, records)| {
            delay.pass(second, records, start + Duration::from_secs(second))
        });
        assert_eq!(
            passed,
            [Some(0), None, None, None, None, Some(2), Some(16), Some(17)]
        );
    }
}
