//! What the operator asks of a running pipeline.

use tokio::sync::watch;
use weir_model::{Progress, Snapshot};
use weir_names::Glob;

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub until_caught_up: bool,
    /// The tables to publish again.
    pub resnapshot: Vec<String>,
    /// Whether to forget which columns were hidden and how keys were made.
    pub accept_change: bool,
}

impl RunOptions {
    pub(crate) fn resnapshot_patterns(&self) -> Vec<Glob> {
        self.resnapshot.iter().map(|name| Glob::new(name)).collect()
    }

    /// Drops the requests that a saved checkpoint has taken up. They must not be carried out a
    /// second time if the pipeline goes back to that checkpoint.
    ///
    /// Any checkpoint of this run holds the guard's new history. One in which a table's snapshot is
    /// unfinished holds the request for that snapshot: the next run goes on with it unasked.
    pub(super) fn forget_fulfilled(&mut self, saved: &Progress) {
        self.accept_change = false;
        self.resnapshot
            .retain(|name| !has_unfinished_snapshot(saved, &Glob::new(name)));
    }
}

fn has_unfinished_snapshot(progress: &Progress, pattern: &Glob) -> bool {
    let mut tables = progress.tables.iter();
    tables.any(|(name, table)| table.snapshot != Snapshot::Done && pattern.matches(name))
}

/// Asks a running pipeline to finish what it has read, save its checkpoint and return.
#[derive(Clone, Default)]
pub struct Stop(watch::Sender<bool>);

impl Stop {
    pub fn request(&self) {
        self.0.send_replace(true);
    }

    /// Waits until a stop has been requested.
    pub async fn requested(&self) {
        // The sender is `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|&stop| stop).await;
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }
}
