//! Bounds the memory of unacknowledged records.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use weir_model::Result;

/// How often a wait looks at whether it should give up.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Window {
    used_bytes: Mutex<usize>,
    freed: Condvar,
}

impl Window {
    /// Waits until `is_ready` accepts the number of bytes in use, or `may_go_on` fails.
    pub fn wait(
        &self,
        is_ready: impl Fn(usize) -> bool,
        may_go_on: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let mut used_bytes = self.used_bytes.lock();
        while !is_ready(*used_bytes) {
            may_go_on()?;
            self.freed.wait_for(&mut used_bytes, CHECK_INTERVAL);
        }
        Ok(())
    }

    pub fn take(&self, bytes: usize) {
        *self.used_bytes.lock() += bytes;
    }

    pub fn free(&self, bytes: usize) {
        *self.used_bytes.lock() -= bytes;
        self.freed.notify_one();
    }
}
