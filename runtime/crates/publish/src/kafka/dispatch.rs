//! Tells librdkafka when to send.
//!
//! Left to `linger.ms`, an idempotent producer's broker thread polls without a pause for as long as one request is in
//! flight and a queued record has lingered enough. Under load that is nearly always, and takes most of a core. So records
//! are allowed to linger long, and a short flush sends them whenever the way may be free. Only timing depends on this.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rdkafka::producer::{Producer, ProducerContext, ThreadedProducer};
use weir_model::{Error, Result};

/// Long enough for the broker threads to wake.
const FLUSH_MILLIS: i32 = 1;
/// For a flush that was missed, and for a broker that is free while another is not.
const RETRY: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Dispatcher {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Batches with a record that is not acknowledged.
    waiting: usize,
    is_due: bool,
    is_over: bool,
}

impl Dispatcher {
    pub fn start<C: ProducerContext + 'static>(
        self: &Arc<Self>,
        producers: Vec<ThreadedProducer<C>>,
    ) -> Result<()> {
        let dispatcher = self.clone();
        let life = move || {
            while dispatcher.wait() {
                for producer in &producers {
                    // The crate's own `flush` would also poll, and can overrun its time by a tenth of a second.
                    // SAFETY: `producer` keeps the handle alive, and librdkafka's calls are thread-safe.
                    unsafe {
                        rdkafka::bindings::rd_kafka_flush(
                            producer.client().native_ptr(),
                            FLUSH_MILLIS,
                        )
                    };
                }
            }
        };
        let spawned = thread::Builder::new().name("dispatcher".into()).spawn(life);
        spawned
            .map(drop)
            .map_err(|error| Error::fatal(format!("cannot start a thread: {error}")))
    }

    /// Until it is time to flush. False at the end.
    fn wait(&self) -> bool {
        let mut state = self.state.lock();
        self.changed
            .wait_while(&mut state, |state| state.waiting == 0 && !state.is_over);
        self.changed
            .wait_while_for(&mut state, |state| !state.is_due && !state.is_over, RETRY);
        state.is_due = false;
        !state.is_over
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_one();
    }

    /// A batch is in the library's queue, or the part of it that must go first.
    pub fn queued(&self) {
        self.update(|state| {
            state.is_due |= state.waiting == 0;
            state.waiting += 1;
        });
    }

    pub fn acknowledged(&self) {
        self.update(|state| {
            state.waiting -= 1;
            state.is_due = true;
        });
    }

    pub fn end(&self) {
        self.update(|state| state.is_over = true);
    }
}
