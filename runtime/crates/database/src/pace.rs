//! When a reader of a database's log pauses, and when it sends a batch that is not full.
//!
//! Waking for each message costs more than decoding it. So a busy reader pauses, then reads all
//! that has come. A quiet reader waits on its socket, and sends each change at once.

use std::time::{Duration, Instant};

use weir_model::Result;

use crate::net::Incoming;

const BUSY_PAUSE: Duration = Duration::from_millis(1);
/// This many messages within [`BURST_WINDOW`] are a burst.
const BURST_MESSAGES: usize = 32;
const BURST_WINDOW: Duration = Duration::from_millis(2);
/// A busy server is often held up for a moment. For this long after a burst, any message counts as
/// more of it.
const BURST_AFTERMATH: Duration = Duration::from_millis(10);
/// The longest that a busy reader lets a batch fill.
const LINGER: Duration = Duration::from_millis(5);
/// A position without events goes to the checkpoint at most this often: a little less than the
/// second between the heartbeats that wake an idle reader.
const IDLE_MARK_EVERY: Duration = Duration::from_millis(900);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    Quiet,
    Busy,
}

impl Load {
    /// Gets the next round of messages, in the way that suits this load.
    pub async fn read_more(self, incoming: &mut Incoming) -> Result<()> {
        if self == Self::Quiet {
            return incoming.fill().await;
        }
        if incoming.is_behind() {
            tokio::task::yield_now().await;
        } else {
            tokio::time::sleep(BUSY_PAUSE).await;
        }
        incoming.top_up();
        Ok(())
    }
}

/// Measures the load on a reader. A round is the messages of one read from the socket.
pub struct Pace {
    messages_in_round: usize,
    messages_in_window: usize,
    window_began: Instant,
    last_burst: Option<Instant>,
    last_send: Instant,
}

impl Default for Pace {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            messages_in_round: 0,
            messages_in_window: 0,
            window_began: now,
            last_burst: None,
            last_send: now,
        }
    }
}

impl Pace {
    #[inline]
    pub fn count_message(&mut self) {
        self.messages_in_round += 1;
    }

    /// Ends a round, and returns the load that the reader is under.
    pub fn end_round(&mut self) -> Load {
        let now = Instant::now();
        let messages = std::mem::take(&mut self.messages_in_round);
        if now - self.window_began > BURST_WINDOW {
            self.begin_window(now);
        }
        self.messages_in_window += messages;
        if self.messages_in_window >= BURST_MESSAGES {
            self.begin_window(now);
            self.last_burst = Some(now);
        }
        let follows_burst = self
            .last_burst
            .is_some_and(|burst| now - burst < BURST_AFTERMATH);
        if messages > 0 && follows_burst {
            Load::Busy
        } else {
            Load::Quiet
        }
    }

    /// Returns whether a batch that is not full, and has this many events, should be sent now.
    pub fn is_send_due(&self, events: usize, load: Load) -> bool {
        if events == 0 {
            return self.last_send.elapsed() >= IDLE_MARK_EVERY;
        }
        load == Load::Quiet || self.last_send.elapsed() >= LINGER
    }

    /// Notes that a batch has just been sent.
    pub fn sent(&mut self) {
        self.last_send = Instant::now();
    }

    fn begin_window(&mut self, now: Instant) {
        self.messages_in_window = 0;
        self.window_began = now;
    }
}
