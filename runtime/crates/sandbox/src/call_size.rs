//! Decides how many events one call into a guest gets.
//!
//! Large calls are cheaper, but a fault does not say which event caused it. So the size is halved
//! after each fault until one event faults alone, and doubles again while calls go well. A guest
//! that is slow, or needs much memory, ends up with smaller calls in the same way.

use std::time::Duration;

const FIRST_CALL_EVENTS: usize = 32;
const MAX_CALL_EVENTS: usize = 512;
/// Calls grow only while this many of them would fit in the time limit.
const TIME_HEADROOM: u32 = 4;

pub struct CallSize {
    events: usize,
}

impl CallSize {
    pub fn new() -> Self {
        Self {
            events: FIRST_CALL_EVENTS,
        }
    }

    pub fn events(&self) -> usize {
        self.events
    }

    /// Halves the size after a call with several events has faulted.
    pub fn shrink(&mut self, events_in_call: usize) {
        self.events = events_in_call / 2;
    }

    /// Doubles the size if a call was both full and quick.
    pub fn grow(&mut self, events_in_call: usize, took: Duration, time_limit: Duration) {
        if events_in_call == self.events && took < time_limit / TIME_HEADROOM {
            self.events = MAX_CALL_EVENTS.min(self.events * 2);
        }
    }
}
