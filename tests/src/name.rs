//! Names that keep tests apart on a shared server.

use std::sync::atomic::{AtomicU32, Ordering};

/// Returns `stem` with a suffix that no other call in this process gets. It is fit for a pipeline,
/// database, role or topic.
pub fn unique_name(stem: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{stem}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}
