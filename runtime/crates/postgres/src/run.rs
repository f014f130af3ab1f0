//! One run of the source, as the driver in `weir-database` calls on it.

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;
use weir_database::{Capture, CaptureSession, RunContext, StreamEnd};
use weir_model::{Error, Result};

use crate::catalog::publication;
use crate::checkpoint::{StreamPosition, fact};
use crate::config::{RunNames, SourceConfig, table_patterns};
use crate::connection::{Endpoint, QueryConnection, ReplicationConnection};
use crate::lsn::Lsn;
use crate::monitor::Monitor;
use crate::selection::{Selector, TableSelection};
use crate::snapshot::ExportedSnapshot;
use crate::stream::{Goal, Stream, StreamStop, UnknownTables};
use crate::{setup, slot, survey};

/// How long a trial tries to clean up. What it leaves is dropped by the next run.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(5);

/// What outlasts a failed attempt.
pub struct PostgresCapture<'a> {
    config: &'a SourceConfig,
    names: RunNames,
    /// In a run that ends once it has caught up, this is where the log ended at the first attempt.
    caught_up_at: Option<Lsn>,
    unknown_tables: UnknownTables,
}

/// The connections of one attempt, which all lead to one server.
pub struct Session {
    endpoint: Endpoint,
    /// The stream and the monitor take turns with it.
    catalog: Mutex<QueryConnection>,
    /// Following the slot uses a connection up, so after catching up there is none.
    replication: Option<ReplicationConnection>,
    selection: TableSelection,
    snapshot: SnapshotStage,
    monitor: Monitor,
    /// Where the stream that follows the snapshot is to end.
    goal: Goal,
}

enum SnapshotStage {
    NotNeeded,
    Open(Box<ExportedSnapshot>),
    Read,
}

impl<'a> PostgresCapture<'a> {
    pub fn new(config: &'a SourceConfig, names: RunNames) -> Self {
        Self {
            config,
            names,
            caught_up_at: None,
            unknown_tables: UnknownTables::default(),
        }
    }

    /// Tells whether this is a trial that may have made something on the server.
    fn has_begun_trial(&self, run: &RunContext<'_>) -> bool {
        self.names.is_trial && run.feed.sent().facts.contains_key(fact::SLOT)
    }

    async fn drop_what_trial_made(&self) -> Result<()> {
        let mut catalog = self.config.connector.find_server().await?;
        // A session that waits for a transaction may not have noticed that its client is gone.
        slot::evict(&mut catalog, &self.names.slot).await?;
        if self.config.settings.publication.is_none() {
            publication::drop(&mut catalog, &self.names.publication).await?;
        }
        catalog.close().await;
        Ok(())
    }

    /// Tells the driver what the stream's end at the session's goal means. Short of the place where
    /// the run is to end, the goal was the monitor's.
    fn at_goal(&self, run: &RunContext<'_>) -> Result<StreamEnd> {
        match self.caught_up_at {
            Some(end) if sent_lsn(run) >= end => Ok(StreamEnd::CaughtUp),
            _ => self.tables_changed(),
        }
    }

    fn tables_changed(&self) -> Result<StreamEnd> {
        if self.names.is_trial {
            // Another attempt would need the slot, which ends with this one.
            return Err(Error::environment("the captured tables have changed"));
        }
        Ok(StreamEnd::TablesChanged)
    }
}

#[async_trait]
impl Capture for PostgresCapture<'_> {
    type Session = Session;

    async fn open(&mut self, run: &RunContext<'_>) -> Result<Session> {
        let selector = Selector {
            config: self.config,
            names: &self.names,
            progress: &run.feed.sent(),
            resnapshot: &table_patterns(run.resnapshot()),
            has_started: run.has_started,
        };
        let mut server = survey::require_ready(&selector).await?;
        if run.start.until_caught_up && self.caught_up_at.is_none() {
            self.caught_up_at = Some(slot::end_of_log(&mut server.catalog).await?);
        }
        let snapshot = match setup::set_up(self.config, &self.names, run, &mut server).await? {
            Some(snapshot) => SnapshotStage::Open(Box::new(snapshot)),
            None => SnapshotStage::NotNeeded,
        };
        Ok(Session {
            endpoint: server.catalog.server().endpoint.clone(),
            catalog: Mutex::new(server.catalog),
            replication: Some(server.replication),
            selection: server.selection,
            snapshot,
            monitor: Monitor::new(server.types),
            goal: Goal::new(self.caught_up_at),
        })
    }

    fn can_retry(&self, run: &RunContext<'_>) -> bool {
        !self.has_begun_trial(run)
    }

    async fn clean_up(&mut self, run: &RunContext<'_>) {
        if !self.has_begun_trial(run) {
            return;
        }
        let cleaned = tokio::time::timeout(CLEAN_UP_TIMEOUT, self.drop_what_trial_made()).await;
        if !matches!(cleaned, Ok(Ok(()))) {
            tracing::warn!("cannot clear up after the trial; the next run drops what is left");
        }
    }
}

#[async_trait]
impl<'a> CaptureSession<PostgresCapture<'a>> for Session {
    fn needs_snapshot(&self, _: &PostgresCapture<'a>, _: &RunContext<'_>) -> bool {
        matches!(self.snapshot, SnapshotStage::Open(_))
    }

    async fn catch_up(
        &mut self,
        capture: &mut PostgresCapture<'a>,
        run: &RunContext<'_>,
    ) -> Result<StreamEnd> {
        let snapshot_lsn = match &self.snapshot {
            SnapshotStage::Open(snapshot) if sent_lsn(run) < snapshot.lsn() => snapshot.lsn(),
            _ => return Ok(StreamEnd::CaughtUp),
        };
        let goal = Goal::new(Some(snapshot_lsn));
        let followed = self.follow(capture, run, Some(&goal)).await;
        match followed.map_err(|error| self.with_server(error))? {
            StreamStop::ReachedGoal => Ok(StreamEnd::CaughtUp),
            StreamStop::Stopped => Ok(StreamEnd::Stopped),
            StreamStop::NewTable => capture.tables_changed(),
        }
    }

    async fn snapshot(
        &mut self,
        capture: &mut PostgresCapture<'a>,
        run: &RunContext<'_>,
    ) -> Result<()> {
        let stage = std::mem::replace(&mut self.snapshot, SnapshotStage::Read);
        let SnapshotStage::Open(snapshot) = stage else {
            return Ok(());
        };
        let config = capture.config;
        let monitor_failed =
            self.monitor
                .watch(config, &capture.names, &run.feed, &self.catalog, &self.goal);
        let read = snapshot
            .read(config, &self.selection, &run.feed, monitor_failed)
            .await;
        read.map_err(|error| self.with_server(error))
    }

    async fn stream(
        mut self,
        capture: &mut PostgresCapture<'a>,
        run: &RunContext<'_>,
    ) -> Result<StreamEnd> {
        if matches!(self.snapshot, SnapshotStage::Read) && self.goal.is_reached(sent_lsn(run)) {
            return capture.at_goal(run);
        }
        let followed = self.follow(capture, run, None).await;
        match followed.map_err(|error| self.with_server(error))? {
            StreamStop::ReachedGoal => capture.at_goal(run),
            StreamStop::Stopped => Ok(StreamEnd::Stopped),
            StreamStop::NewTable => capture.tables_changed(),
        }
    }
}

impl Session {
    /// Follows the slot, with the monitor beside it, up to `own_goal` or else the session's goal.
    async fn follow(
        &mut self,
        capture: &mut PostgresCapture<'_>,
        run: &RunContext<'_>,
        own_goal: Option<&Goal>,
    ) -> Result<StreamStop> {
        let config = capture.config;
        let names = &capture.names;
        let replication = match self.replication.take() {
            Some(connection) => connection,
            None => config.connector.open_replication(&self.endpoint).await?,
        };
        let stream = Stream {
            config,
            names,
            feed: &run.feed,
            catalog: &self.catalog,
            selection: &self.selection,
            goal: own_goal.unwrap_or(&self.goal),
        };
        let monitor_failed =
            self.monitor
                .watch(config, names, &run.feed, &self.catalog, &self.goal);
        tokio::select! {
            biased;
            stop = stream.follow(replication, &mut capture.unknown_tables) => stop,
            error = monitor_failed => Err(error),
        }
    }

    /// Names the server in a failure that will be retried, since the URL may have several.
    fn with_server(&self, error: Error) -> Error {
        if error.is_retryable() {
            error.within(format_args!("PostgreSQL at {}", self.endpoint.host))
        } else {
            error
        }
    }
}

/// Returns the place before which every transaction has been sent to the feed.
fn sent_lsn(run: &RunContext<'_>) -> Lsn {
    StreamPosition::of(&run.feed.sent()).unwrap_or_default().lsn
}
