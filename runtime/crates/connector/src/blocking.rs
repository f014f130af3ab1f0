//! Keeps calls that block off the async runtime's threads.

use weir_model::{Error, Result};

/// Runs `work` on a thread that may block, within the caller's log span.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = tracing::Span::current();
    let thread = tokio::task::spawn_blocking(move || span.in_scope(work));
    thread.await.map_err(|_| Error::crashed())?
}
