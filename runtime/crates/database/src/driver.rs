//! Runs a database source: one attempt after another, each on new connections.
//!
//! An attempt opens a session, takes the snapshots that are due, and follows the log. It starts
//! from what the feed has been *sent*, all of which will still be published. So a lost connection
//! neither repeats nor skips a change, as long as no part of an earlier attempt is still sending.
//!
//! These retries are for the source's failures, and all lie within one *run* of the engine. When
//! the target fails, the engine ends the run, and starts another from the saved checkpoint.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use weir_connector::{Backoff, Feed, Start};
use weir_model::{Error, Result};

use crate::run::RunContext;

/// After an attempt that lasted this long, a failure is retried as promptly as a first one.
const STEADY_ATTEMPT: Duration = Duration::from_secs(10);

/// Why a session has stopped following the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamEnd {
    /// It has sent every change up to the position that it was to reach.
    CaughtUp,
    /// The source was asked to stop.
    Stopped,
    /// The tables must be selected again, in a new attempt.
    TablesChanged,
}

/// One run of one kind of database. It holds what must outlast a failed attempt.
#[async_trait]
pub trait Capture: Send + Sync {
    type Session: CaptureSession<Self>;

    /// Connects, checks the server, makes what is missing there (such as a replication slot), and
    /// enrols the captured tables: it records them in the checkpoint, each with whether it needs a
    /// snapshot. The driver cancels it if the source is asked to stop.
    async fn open(&mut self, run: &RunContext<'_>) -> Result<Self::Session>;

    /// Returns whether another attempt could go on where a failed one has ended. It cannot in a
    /// trial run, which has no state folder, once its temporary slot is gone with its connection.
    fn can_retry(&self, _run: &RunContext<'_>) -> bool {
        true
    }

    /// Drops what was made for this run alone. The driver calls it last, however the run ended.
    async fn clean_up(&mut self, _run: &RunContext<'_>) {}
}

/// The connections of one attempt.
#[async_trait]
pub trait CaptureSession<C: ?Sized>: Send {
    /// Returns whether any table's rows are still to be read.
    fn needs_snapshot(&self, capture: &C, run: &RunContext<'_>) -> bool;

    /// Follows the log up to the point that the snapshot will be as of. It returns by itself if the
    /// source is asked to stop.
    ///
    /// Those changes cannot wait until after the snapshot, where they would overwrite newer rows.
    /// Nor can they be skipped: only the log has the deletes of rows that were published before.
    async fn catch_up(&mut self, capture: &mut C, run: &RunContext<'_>) -> Result<StreamEnd>;

    /// Reads what is left of the snapshots, while the stream stands still. The driver cancels it if
    /// the source is asked to stop.
    async fn snapshot(&mut self, capture: &mut C, run: &RunContext<'_>) -> Result<()>;

    /// Follows the log. It ends with [`StreamEnd::CaughtUp`] only in a run that is to end there. It
    /// returns by itself if the source is asked to stop, so that it can disconnect cleanly.
    async fn stream(self, capture: &mut C, run: &RunContext<'_>) -> Result<StreamEnd>;
}

/// Feeds a database's changes until the source is stopped or, if `start` says so, has caught up.
pub async fn drive<C: Capture>(mut capture: C, feed: Feed, start: &Start) -> Result<()> {
    let mut run = RunContext {
        feed,
        start,
        has_started: false,
    };
    let result = attempt_until_done(&mut capture, &mut run).await;
    if result.is_ok() {
        // The engine winds the run down when the source returns, so all must be saved by then.
        run.feed.flush().await;
    }
    capture.clean_up(&run).await;
    result
}

async fn attempt_until_done<C: Capture>(capture: &mut C, run: &mut RunContext<'_>) -> Result<()> {
    let mut backoff = Backoff::default();
    loop {
        let attempt_began = Instant::now();
        let sent_before = run.feed.sent();
        let error = match attempt(capture, run).await {
            Ok(StreamEnd::CaughtUp | StreamEnd::Stopped) => return Ok(()),
            Ok(StreamEnd::TablesChanged) => continue,
            Err(error) if error.is_retryable() => error,
            Err(error) => return Err(error),
        };
        if run.feed.is_stopping() {
            return Ok(());
        }
        if !capture.can_retry(run) {
            return Err(Error::fatal(error.cause)
                .remedy("a trial run cannot resume: run it again, or give it a state folder"));
        }

        run.feed.status().failed(&error);
        let has_made_progress = run.feed.sent() != sent_before;
        if has_made_progress || attempt_began.elapsed() > STEADY_ATTEMPT {
            backoff.reset();
        }
        tokio::select! {
            () = backoff.pause(&error) => {}
            () = run.feed.stopping() => return Ok(()),
        }
    }
}

async fn attempt<C: Capture>(capture: &mut C, run: &mut RunContext<'_>) -> Result<StreamEnd> {
    let mut session = tokio::select! {
        session = capture.open(run) => session?,
        () = run.feed.stopping() => return Ok(StreamEnd::Stopped),
    };
    run.has_started = true;
    run.feed.status().recovered();
    run.feed.status().lock().has_saved_resnapshot = true;

    if session.needs_snapshot(capture, run) {
        match session.catch_up(capture, run).await? {
            StreamEnd::CaughtUp => {}
            interrupted => return Ok(interrupted),
        }
        tokio::select! {
            read = session.snapshot(capture, run) => read?,
            () = run.feed.stopping() => return Ok(StreamEnd::Stopped),
        }
    }
    session.stream(capture, run).await
}
