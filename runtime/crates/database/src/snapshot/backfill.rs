//! The two ways of reading snapshots: while the stream stands still, and beside it.

use std::sync::Arc;

use tokio::task::JoinSet;
use weir_connector::{Backoff, Feed};
use weir_model::{Error, Result, Snapshot};

use super::reader::SnapshotReader;
use super::round::{OnTableFailure, Round};
use crate::gate::Gate;
use crate::log::Log;
use crate::settings::CaptureSettings;

/// Reads the wanted snapshots while the stream stands still. A table that is altered or locked is
/// left unfinished. If `failure` completes first, such as when a connection that the snapshot
/// depends on is lost, its error ends the reading.
///
/// When this returns, no reader is sending any more, so a next attempt can start from what was
/// sent. Cancelling it gives no such promise: do that only for a stop.
pub async fn read_while_paused<R: SnapshotReader>(
    settings: &CaptureSettings,
    feed: &Feed,
    readers: Vec<R>,
    failure: impl Future<Output = Error>,
) -> Result<()> {
    let round = Round::new(settings, feed, None, OnTableFailure::Stop);
    let mut running = JoinSet::new();
    let result = tokio::select! {
        result = round.run(readers, &mut running) => result,
        error = failure => Err(error),
    };
    running.shutdown().await;
    result
}

/// Reads snapshots beside one attempt's stream, which must let its changes through the gate.
///
/// Its methods may be cancelled. [`Backfill::shut_down`] must be awaited before a next attempt.
pub struct Backfill<'a, L: Log> {
    settings: &'a CaptureSettings,
    feed: &'a Feed,
    gate: Arc<Gate<L>>,
    running: JoinSet<Result<()>>,
}

impl<'a, L: Log> Backfill<'a, L> {
    pub fn new(settings: &'a CaptureSettings, feed: &'a Feed, gate: Arc<Gate<L>>) -> Self {
        Self {
            settings,
            feed,
            gate,
            running: JoinSet::new(),
        }
    }

    /// Returns whether any table has rows to read.
    pub fn is_wanted(feed: &Feed) -> bool {
        let sent = feed.sent();
        let mut tables = sent.tables.values();
        tables.any(|table| table.snapshot != Snapshot::Done)
    }

    /// Reads until no snapshot is wanted, and fails if one cannot be read. `open_reader` must reach
    /// the stream's own server.
    pub async fn finish<R, F>(&mut self, open_reader: impl Fn() -> F) -> Result<()>
    where
        R: SnapshotReader<Log = L>,
        F: Future<Output = Result<R>>,
    {
        self.read_wanted(&open_reader, OnTableFailure::Stop).await
    }

    /// Reads each snapshot that is or comes to be wanted. One that fails is tried again later, and
    /// holds up neither the others nor the stream.
    pub async fn serve<R, F>(&mut self, open_reader: impl Fn() -> F) -> Error
    where
        R: SnapshotReader<Log = L>,
        F: Future<Output = Result<R>>,
    {
        let mut requests = self.feed.watch_wanted_snapshots();
        loop {
            if let Err(error) = self.read_wanted(&open_reader, OnTableFailure::Retry).await {
                return error;
            }
            // The feed keeps this channel open.
            requests.changed().await.ok();
        }
    }

    /// Ends the readers. When this returns, none is sending any more.
    pub async fn shut_down(mut self) {
        self.running.shutdown().await;
    }

    async fn read_wanted<R, F>(
        &mut self,
        open_reader: &impl Fn() -> F,
        on_failure: OnTableFailure,
    ) -> Result<()>
    where
        R: SnapshotReader<Log = L>,
        F: Future<Output = Result<R>>,
    {
        let mut backoff = Backoff::default();
        while Self::is_wanted(self.feed) {
            let round = Round::new(self.settings, self.feed, Some(&self.gate), on_failure);
            let result = match open_readers(self.settings.snapshot_readers, open_reader).await {
                Ok(readers) => round.run(readers, &mut self.running).await,
                Err(error) => Err(error),
            };
            self.running.shutdown().await;
            match result {
                Ok(()) => backoff.reset(),
                Err(error) if error.is_retryable() || on_failure == OnTableFailure::Retry => {
                    super::status::show_obstacle_to_all(self.feed, &error);
                    backoff.pause(&error).await;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Opens as many readers as the server lets in, and at least one.
pub async fn open_readers<R, F>(wanted: usize, open_reader: &impl Fn() -> F) -> Result<Vec<R>>
where
    F: Future<Output = Result<R>>,
{
    let mut readers = Vec::new();
    while readers.len() < wanted {
        match open_reader().await {
            Ok(reader) => readers.push(reader),
            Err(error) if error.is_retryable() && !readers.is_empty() => {
                let opened = readers.len();
                tracing::warn!("the snapshot has {opened} of its {wanted} readers: {error}");
                break;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(readers)
}
