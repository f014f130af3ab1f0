//! Bounds the memory of unacknowledged records.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use weir_model::Result;

const PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Window {
    used: Mutex<usize>,
    freed: Condvar,
}

impl Window {
    /// Waits until `is_ready` likes the bytes in use, or `go_on` fails.
    pub fn wait(
        &self,
        is_ready: impl Fn(usize) -> bool,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let mut used = self.used.lock();
        while !is_ready(*used) {
            go_on()?;
            self.freed.wait_for(&mut used, PAUSE);
        }
        Ok(())
    }

    pub fn take(&self, bytes: usize) {
        *self.used.lock() += bytes;
    }

    pub fn free(&self, bytes: usize) {
        *self.used.lock() -= bytes;
        self.freed.notify_one();
    }
}
