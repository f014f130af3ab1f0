//! Holds progress back for a set time after its last acknowledgement, where that is not yet durable.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub struct Trail<T> {
    delay: Duration,
    /// How many records were acknowledged, and since when that has been so.
    records: Option<(u64, Instant)>,
    waiting: VecDeque<(Instant, T)>,
}

impl<T> Trail<T> {
    pub fn new(delay: Duration) -> Self {
        Self {
            delay,
            records: None,
            waiting: VecDeque::new(),
        }
    }

    /// Takes the progress that so many records have made, and gives the newest that is old enough.
    pub fn pass(&mut self, progress: T, records: u64, now: Instant) -> Option<T> {
        let since = self
            .records
            .filter(|(known, _)| *known == records)
            .map_or(now, |(_, since)| since);
        self.records = Some((records, since));
        let due = if records == 0 {
            now
        } else {
            since + self.delay
        };
        self.waiting.pop_back_if(|(earlier, _)| *earlier == due);
        self.waiting.push_back((due, progress));
        std::iter::from_fn(|| self.waiting.pop_front_if(|(due, _)| *due <= now))
            .last()
            .map(|(_, progress)| progress)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_waits_for_its_last_record_and_no_longer() {
        let (mut trail, start) = (Trail::new(Duration::from_secs(10)), Instant::now());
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
            trail.pass(second, records, start + Duration::from_secs(second))
        });
        assert_eq!(
            passed,
            [Some(0), None, None, None, None, Some(2), Some(16), Some(17)]
        );
    }
}
