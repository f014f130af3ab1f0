//! Waiting on a condition, with a deadline.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long a wait lasts before it fails. It is generous, so that a busy machine fails no test.
pub const WAIT_LIMIT: Duration = Duration::from_secs(120);

/// Waits until `condition` holds. `what` completes the sentence "gave up waiting for ...".
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Waits until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    wait_within(WAIT_LIMIT, what, probe)
}

/// Waits as [`wait_for`] does, with a deadline of the caller's choice.
#[track_caller]
pub fn wait_within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(
            start.elapsed() < limit,
            "gave up waiting for {what} after {limit:?}"
        );
        sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(25));
    }
}
