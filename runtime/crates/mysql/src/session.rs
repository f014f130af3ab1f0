//! One attempt at capturing, in the steps that the database driver asks for.
//!
//! A snapshot that is not the first needs two attempts. The first follows the log up to its present
//! end: an older change that came after a table's rows could undo them, and only the log has the
//! deletes of rows that were published before. That stretch of log can alter, drop or rename
//! tables, so a second attempt selects them afresh, and reads their rows.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use weir_database::{Capture, CaptureSession, CapturedTable, RunContext, StreamEnd};
use weir_model::{Findings, Mark, Progress, Result, Snapshot, TableProgress};

use crate::catalog::Catalog;
use crate::known_keys::{KeyColumns, KnownKeys};
use crate::position::{BinlogPlace, BinlogPosition};
use crate::settings::MysqlConfig;
use crate::snapshot::take_snapshots;
use crate::stream::LogFollower;
use crate::survey::{Phase, SelectedTable, Survey};

/// The fact under which the checkpoint keeps the id that the log is read with.
const SERVER_ID_FACT: &str = "server_id";
/// These are above the ids that people choose.
const DRAWN_SERVER_IDS: Range<u32> = 1 << 24..u32::MAX;

/// What one run keeps from attempt to attempt.
pub struct MysqlCapture {
    config: Arc<MysqlConfig>,
    /// Whether the last attempt has caught up for a snapshot, which the next can then read.
    has_just_caught_up: bool,
    /// Where a run that is to end once it has caught up ends.
    final_goal: Option<BinlogPlace>,
    /// The folded names for which the tables have been selected again. See [`LogFollower`].
    looked_up: HashSet<String>,
}

impl MysqlCapture {
    pub fn new(config: Arc<MysqlConfig>) -> Self {
        Self {
            config,
            has_just_caught_up: false,
            final_goal: None,
            looked_up: HashSet::new(),
        }
    }

    fn choose_server_id(&self, progress: &Progress, run: &RunContext<'_>) -> u32 {
        // A trial must not displace the pipeline that it tries out.
        if let Some(configured) = self.config.server_id
            && !run.start.is_trial
        {
            return configured;
        }
        let kept = progress.fact(SERVER_ID_FACT);
        kept.unwrap_or_else(|| fastrand::u32(DRAWN_SERVER_IDS))
    }
}

#[async_trait]
impl Capture for MysqlCapture {
    type Session = MysqlSession;

    async fn open(&mut self, run: &RunContext<'_>) -> Result<MysqlSession> {
        let has_just_caught_up = std::mem::take(&mut self.has_just_caught_up);
        let progress = run.feed.sent();
        let mut catalog = Catalog::open(&self.config.connector).await?;
        let survey = Survey {
            config: &self.config,
            progress: &progress,
            resnapshot: run.resnapshot(),
            phase: if run.has_started {
                Phase::Running
            } else {
                Phase::Starting
            },
        };
        let mut findings = Findings::default();
        let tables = survey.run(&mut catalog, &mut findings).await?;
        findings.verdict()?;

        let is_first_start = progress.position.is_none();
        let position = match BinlogPosition::of(&progress)? {
            Some(position) => position,
            None => BinlogPosition::at(
                catalog
                    .server
                    .visible_place(&mut catalog.connection)
                    .await?,
            ),
        };
        let mut session = MysqlSession {
            catalog,
            tables,
            position,
            server_id: self.choose_server_id(&progress, run),
            catch_up_to: None,
        };
        if !is_first_start && !has_just_caught_up {
            session.plan_catch_up(&progress).await?;
        }

        let mut marks = session.enrol(&self.config, &progress);
        if let Some(mark) = run.feed.fact_mark(SERVER_ID_FACT, Some(&session.server_id)) {
            marks.push(mark);
        }
        if is_first_start {
            marks.push(session.position.to_mark());
        }
        run.feed.save_marks(marks).await;
        Ok(session)
    }
}

pub struct MysqlSession {
    catalog: Catalog,
    tables: Vec<SelectedTable>,
    /// How far the log had been sent when the attempt began.
    position: BinlogPosition,
    server_id: u32,
    /// If this is set, the attempt only follows the log to here, for a snapshot in the next one.
    catch_up_to: Option<BinlogPlace>,
}

impl MysqlSession {
    fn has_rows_to_read(&self) -> bool {
        self.tables.iter().any(|table| table.needs_snapshot)
    }

    async fn log_end(&mut self) -> Result<BinlogPlace> {
        let catalog = &mut self.catalog;
        catalog.server.log_end(&mut catalog.connection).await
    }

    /// Makes this an attempt that catches up, if a snapshot is due and the stream is behind.
    async fn plan_catch_up(&mut self, progress: &Progress) -> Result<()> {
        if !self.has_rows_to_read() {
            return Ok(());
        }
        let end = self.log_end().await?;
        if !self.position.is_behind(&end) {
            return Ok(());
        }
        self.catch_up_to = Some(end);
        // What happened to an added table before its snapshot is not this pipeline's concern, so it
        // is enrolled only by the next attempt. A request for a snapshot must be recorded at once.
        self.tables.retain(|table| {
            let is_added = !progress.tables.contains_key(table.name());
            let can_wait = is_added && table.needs_snapshot && !table.is_resnapshot;
            !can_wait
        });
        Ok(())
    }

    /// Returns the marks that bring the checkpoint's tables in line with the selected ones.
    fn enrol(&self, config: &MysqlConfig, progress: &Progress) -> Vec<Mark> {
        let mut captured = Vec::new();
        for table in &self.tables {
            let earlier = progress.tables.get(table.name());
            let mut keys = earlier.map(KnownKeys::of).unwrap_or_default();
            keys.add(KeyColumns::of(&table.admitted.table));
            captured.push(CapturedTable {
                name: table.name(),
                identity: keys.to_identity(),
                must_be_read: table.is_resnapshot,
            });
        }

        // A table that has gone from the catalog stays enrolled, since its last changes are still
        // in the log. It has no rows left to read.
        let present: HashSet<&str> = self.tables.iter().map(SelectedTable::name).collect();
        let selector = config.captured_tables(&self.catalog.server);
        let mut marks = Vec::new();
        for (name, known) in progress.tables.iter() {
            if present.contains(name.as_str()) || !selector.matches(name) {
                continue;
            }
            captured.push(CapturedTable {
                name,
                identity: known.identity.clone(),
                must_be_read: false,
            });
            if known.snapshot != Snapshot::Done {
                let done = TableProgress {
                    snapshot: Snapshot::Done,
                    ..known.clone()
                };
                marks.push(Mark::Table {
                    name: name.clone(),
                    progress: Some(done),
                });
            }
        }
        marks.extend(config.capture.enrol(progress, &captured));
        marks
    }

    /// Follows the log up to `goal`, or for ever if there is none.
    async fn follow(
        &mut self,
        capture: &mut MysqlCapture,
        run: &RunContext<'_>,
        goal: Option<BinlogPlace>,
    ) -> Result<StreamEnd> {
        let follower = LogFollower {
            config: &capture.config,
            feed: &run.feed,
            tables: &self.tables,
            position: &self.position,
            server_id: self.server_id,
            goal,
            looked_up: &mut capture.looked_up,
        };
        follower.follow(&mut self.catalog).await
    }

    async fn stream_to_end(
        mut self,
        capture: &mut MysqlCapture,
        run: &RunContext<'_>,
    ) -> Result<StreamEnd> {
        if !run.start.until_caught_up {
            return self.follow(capture, run, None).await;
        }
        // The goal outlasts a failed attempt, or a busy server could keep the run from ever ending.
        let goal = match &capture.final_goal {
            Some(goal) if goal.server == self.catalog.server.identity => goal.clone(),
            _ => self.log_end().await?,
        };
        capture.final_goal = Some(goal.clone());
        if self.position.is_behind(&goal) {
            return self.follow(capture, run, Some(goal)).await;
        }
        self.catalog.connection.close().await;
        Ok(StreamEnd::CaughtUp)
    }
}

#[async_trait]
impl CaptureSession<MysqlCapture> for MysqlSession {
    fn needs_snapshot(&self, _capture: &MysqlCapture, _run: &RunContext<'_>) -> bool {
        self.catch_up_to.is_some() || self.has_rows_to_read()
    }

    async fn catch_up(
        &mut self,
        capture: &mut MysqlCapture,
        run: &RunContext<'_>,
    ) -> Result<StreamEnd> {
        let Some(goal) = self.catch_up_to.clone() else {
            return Ok(StreamEnd::CaughtUp);
        };
        let end = unless_stopped(run, self.follow(capture, run, Some(goal))).await?;
        if end != StreamEnd::CaughtUp {
            return Ok(end);
        }
        capture.has_just_caught_up = true;
        Ok(StreamEnd::TablesChanged)
    }

    async fn snapshot(&mut self, capture: &mut MysqlCapture, run: &RunContext<'_>) -> Result<()> {
        let mut due: Vec<&SelectedTable> = self.tables.iter().collect();
        due.retain(|table| table.needs_snapshot);
        let stream_place = &self.position.place;
        take_snapshots(
            &capture.config,
            &run.feed,
            &mut self.catalog,
            &due,
            stream_place,
        )
        .await?;
        // The rows are as of this moment, so only with the log up to here does each key end at its
        // row. An earlier goal would end the run too soon.
        capture.final_goal = None;
        Ok(())
    }

    async fn stream(self, capture: &mut MysqlCapture, run: &RunContext<'_>) -> Result<StreamEnd> {
        unless_stopped(run, self.stream_to_end(capture, run)).await
    }
}

/// Drops the stream when the source is asked to stop. The server expects no leave-taking.
async fn unless_stopped(
    run: &RunContext<'_>,
    stream: impl Future<Output = Result<StreamEnd>>,
) -> Result<StreamEnd> {
    tokio::select! {
        end = stream => end,
        () = run.feed.stopping() => Ok(StreamEnd::Stopped),
    }
}
