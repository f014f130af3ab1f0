//! Sizes chunks, and keeps snapshots from crowding out changes or overloading the source.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_connector::Feed;

use crate::gate::{Gate, HOLD};
use crate::log::Log;

const FIRST_CHUNK_ROWS: u64 = 2048;
const LEAST_CHUNK_ROWS: u64 = 16;
const MOST_CHUNK_ROWS: u64 = 100_000;
/// How long a chunk should take while nobody writes to its table.
const UNDISTURBED_CHUNK_TIME: Duration = Duration::from_millis(250);
/// Under a cap on the rate, there are at least this many chunks a second.
const CAPPED_CHUNKS_A_SECOND: u64 = 10;

/// The most batches of rows that may await acknowledgement. A change queues behind them.
const WINDOW_BATCHES: usize = 12;
/// No chunk opens while the stream is further behind than this.
const MOST_STREAM_LAG: Duration = Duration::from_secs(2);
/// A view serves further chunks for this long.
const VIEW_LIFETIME: Duration = Duration::from_millis(500);

/// How many rows a range's next chunk has.
#[derive(Clone, Copy)]
pub struct ChunkSize(u64);

impl Default for ChunkSize {
    fn default() -> Self {
        Self(FIRST_CHUNK_ROWS)
    }
}

impl ChunkSize {
    /// Returns the size that follows a chunk whose rows took so long to read and send.
    pub fn after(rows: u64, took: Duration, has_held_stream: bool) -> Self {
        let aim = if has_held_stream {
            HOLD / 2
        } else {
            UNDISTURBED_CHUNK_TIME
        };
        let growth = (aim.as_secs_f64() / took.as_secs_f64()).clamp(0.5, 2.0);
        Self::within_bounds((rows as f64 * growth) as u64)
    }

    /// Returns the size that follows a chunk which was revoked after so many rows.
    pub fn after_revocation(self, rows_sent: u64) -> Self {
        Self::within_bounds((rows_sent / 2).max(self.0 / 4))
    }

    fn within_bounds(rows: u64) -> Self {
        Self(rows.clamp(LEAST_CHUNK_ROWS, MOST_CHUNK_ROWS))
    }
}

/// What the readers of one round share to keep their pace.
pub struct Pacing<L: Log> {
    /// The most rows a second.
    rate: Option<u64>,
    state: Mutex<State<L>>,
}

struct State<L: Log> {
    /// When the rows that have been sent will have been within the rate.
    paid_until: Instant,
    /// For each of the latest batches of rows, how many batches the feed had with it.
    window: VecDeque<u64>,
    latest_view: Option<TimedView<L>>,
    /// A view whose place in the log the stream had not reached at the last look.
    lag_probe: Option<TimedView<L>>,
}

struct TimedView<L: Log> {
    view: Arc<L::View>,
    read_at: Instant,
}

impl<L: Log> Pacing<L> {
    pub fn new(rate: Option<u64>) -> Self {
        Self {
            rate,
            state: Mutex::new(State {
                paid_until: Instant::now(),
                window: VecDeque::new(),
                latest_view: None,
                lag_probe: None,
            }),
        }
    }

    /// Returns the `LIMIT` of a chunk of this size.
    pub fn limit(&self, size: ChunkSize) -> u64 {
        match self.rate {
            Some(rate) => size.0.min(rate.div_ceil(CAPPED_CHUNKS_A_SECOND)),
            None => size.0,
        }
    }

    /// Notes a batch of rows that has just been sent.
    pub fn count_sent(&self, feed: &Feed, rows: u64) {
        let mut state = self.state.lock();
        state.window.push_back(feed.sent_batches());
        if state.window.len() > WINDOW_BATCHES {
            state.window.pop_front();
        }
        if let Some(rate) = self.rate {
            let cost = Duration::from_secs_f64(rows as f64 / rate as f64);
            state.paid_until = state.paid_until.max(Instant::now()) + cost;
        }
    }

    pub async fn wait_for_rate(&self) {
        if self.rate.is_some() {
            let paid_until = self.state.lock().paid_until;
            tokio::time::sleep_until(paid_until.into()).await;
        }
    }

    /// Waits until the window has room for another batch of rows.
    pub async fn wait_for_window(&self, feed: &Feed) {
        let oldest = {
            let window = &self.state.lock().window;
            window
                .front()
                .copied()
                .filter(|_| window.len() == WINDOW_BATCHES)
        };
        if let Some(batches) = oldest {
            feed.wait_for_acknowledgement(batches).await;
        }
    }

    /// Waits until the stream has got as far as the log went a little while ago.
    pub async fn wait_for_stream(&self, feed: &Feed, gate: &Gate<L>) {
        let overdue = {
            let mut state = self.state.lock();
            let is_reached = |probe: &mut TimedView<L>| L::is_sent(&probe.view, &feed.sent());
            state.lag_probe.take_if(is_reached);
            let probe = state.lag_probe.as_ref();
            let overdue = probe.filter(|probe| probe.read_at.elapsed() > MOST_STREAM_LAG);
            overdue.map(|probe| probe.view.clone())
        };
        if let Some(view) = overdue {
            let requests = &gate.position_requests;
            requests
                .wait_until_sent(feed, |sent| L::is_sent(&view, sent))
                .await;
        }
    }

    pub fn note_view(&self, view: &Arc<L::View>) {
        let timed = || TimedView {
            view: view.clone(),
            read_at: Instant::now(),
        };
        let mut state = self.state.lock();
        state.latest_view = Some(timed());
        state.lag_probe.get_or_insert_with(timed);
    }

    pub fn recent_view(&self) -> Option<Arc<L::View>> {
        let state = self.state.lock();
        let latest = state.latest_view.as_ref()?;
        (latest.read_at.elapsed() < VIEW_LIFETIME).then(|| latest.view.clone())
    }
}
