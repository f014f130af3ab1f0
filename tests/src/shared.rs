//! One server for all the tests of a process.

use std::sync::{Mutex, PoisonError};

/// A server that starts when it is first asked for. Unlike a `LazyLock`, it tries again after a
/// failed start, so that every test fails with the real cause.
pub(crate) struct Shared<T: 'static>(Mutex<Option<&'static T>>);

impl<T> Shared<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(crate) fn get(&self, start: impl FnOnce() -> T) -> &'static T {
        let mut server = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        server.get_or_insert_with(|| Box::leak(Box::new(start())))
    }
}
