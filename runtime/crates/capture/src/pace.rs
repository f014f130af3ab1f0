//! When a reader of a database's log pauses, and when it sends a batch that is not full.
//!
//! Waking for each message costs more than decoding it. So a busy reader pauses, then reads all that
//! has come. A reader that is not busy waits on its socket and sends each change at once.

use std::time::{Duration, Instant};

pub const PAUSE: Duration = Duration::from_millis(1);
/// This many messages within this time are a burst.
const BURST: (usize, Duration) = (32, Duration::from_millis(2));
/// A busy server is often held up for a moment. For this long after a burst, any message counts as more of it.
const AFTERMATH: Duration = Duration::from_millis(10);
/// The longest that a busy reader lets a batch fill.
const LINGER: Duration = Duration::from_millis(5);
/// A position without events goes to the checkpoint at most this often: a little less than the
/// second between the heartbeats that wake an idle reader.
const IDLE_MARK_EVERY: Duration = Duration::from_millis(900);

/// A round is the messages of one read.
pub struct Pace {
    in_round: usize,
    /// The messages of earlier rounds since some moment.
    recent: (usize, Instant),
    last_burst: Option<Instant>,
    last_send: Instant,
}

impl Pace {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            in_round: 0,
            recent: (0, now),
            last_burst: None,
            last_send: now,
        }
    }

    #[inline]
    pub fn count(&mut self) {
        self.in_round += 1;
    }

    /// Whether the reader is busy, and should pause.
    pub fn end_round(&mut self) -> bool {
        let (messages, now) = (std::mem::take(&mut self.in_round), Instant::now());
        if now - self.recent.1 > BURST.1 {
            self.recent = (0, now);
        }
        self.recent.0 += messages;
        if self.recent.0 >= BURST.0 {
            (self.recent, self.last_burst) = ((0, now), Some(now));
        }
        messages > 0 && self.last_burst.is_some_and(|burst| now - burst < AFTERMATH)
    }

    pub fn is_send_due(&self, events: usize, is_busy: bool) -> bool {
        match (events, is_busy) {
            (0, _) => self.last_send.elapsed() >= IDLE_MARK_EVERY,
            (_, true) => self.last_send.elapsed() >= LINGER,
            (_, false) => true,
        }
    }

    pub fn sent(&mut self) {
        self.last_send = Instant::now();
    }
}
