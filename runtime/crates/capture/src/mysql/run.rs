//! One run of the source: attempts, each on new connections, until it is stopped or caught up.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use weir_model::{
    Batch, BinlogPosition, Class, Error, Findings, Mark, Position, Progress, Result,
    Snapshot as State, TableProgress,
};

use super::MysqlSource;
use super::binlog::place::Place;
use super::binlog::tracker::Tracker;
use super::commit::Publisher;
use super::plans::{Enrolment, Plans, key_identity};
use super::server::Server;
use super::snapshot::Snapshot;
use super::stream::{End, Stream};
use super::survey::{Captured, Catalog, Surveyor, position, start_of};
use crate::ledger::Ledger;
use crate::snapshot::{Enrolled, enrol, is_due};
use crate::{Backoff, Feed, SourceStatus, Start};

const SERVER_ID: &str = "server_id";
/// Above the ids that people choose.
const DRAWN_IDS: std::ops::Range<u32> = 1 << 24..u32::MAX;
const MEASURE_EVERY: Duration = Duration::from_secs(2);
/// After an attempt that lasted this long, a failure is retried as promptly as a first one.
const STEADY: Duration = Duration::from_secs(10);

pub struct Run<'a> {
    source: &'a MysqlSource,
    start: &'a Start,
    ledger: Arc<Ledger>,
    status: Arc<SourceStatus>,
    /// Whether the start-up is over: the tables have been accepted, and `--resnapshot` recorded.
    running: bool,
    /// Whether the stream has just caught up, so that a snapshot which is due can be read.
    is_level: bool,
    goal: Option<Place>,
    sought: HashSet<String>,
}

impl<'a> Run<'a> {
    pub fn new(
        source: &'a MysqlSource,
        feed: Feed,
        start: &'a Start,
        status: Arc<SourceStatus>,
    ) -> Self {
        Self {
            source,
            start,
            ledger: Arc::new(Ledger::new(feed)),
            status,
            running: false,
            is_level: false,
            goal: None,
            sought: HashSet::new(),
        }
    }

    pub async fn finish(mut self) -> Result<()> {
        let (feed, mut backoff) = (self.ledger.feed.clone(), Backoff::default());
        loop {
            let began = Instant::now();
            let end = tokio::select! {
                end = self.attempt() => end,
                () = feed.stopping() => Ok(End::Stopped),
            };
            let error = match end {
                Ok(End::TablesChanged) => continue,
                Ok(End::Reached | End::Stopped) => {
                    feed.settle().await;
                    return Ok(());
                }
                Err(error) if error.class == Class::Environment => error,
                Err(error) => return Err(error),
            };
            self.status.failed(&error);
            if began.elapsed() > STEADY {
                backoff.reset();
            }
            tokio::select! {
                () = backoff.pause(&error) => {}
                () = feed.stopping() => return Ok(()),
            }
        }
    }

    async fn attempt(&mut self) -> Result<End> {
        let (source, progress, mut found) = (
            self.source,
            self.ledger.sent(Progress::clone),
            Findings::default(),
        );
        let is_level = std::mem::take(&mut self.is_level) || progress.position.is_none();
        let mut catalog = Catalog::open(source).await?;
        let mut tables = Surveyor {
            source,
            progress: &progress,
            start: self.start,
            running: self.running,
        }
        .survey(&mut catalog, &mut found)
        .await?;
        found.verdict()?;
        let from = match position(&progress) {
            Some(position) => position.clone(),
            None => BinlogPosition {
                place: catalog
                    .server
                    .visible(&mut catalog.connection)
                    .await?
                    .stored(),
                ..BinlogPosition::default()
            },
        };
        let kept_id = progress.facts.get(SERVER_ID).and_then(|id| id.parse().ok());
        // A trial must not displace the pipeline that it tries out.
        let id = source
            .settings
            .server_id
            .filter(|_| !self.start.trial)
            .or(kept_id)
            .unwrap_or_else(|| fastrand::u32(DRAWN_IDS));
        let done = Place::read(&from.place)?;
        let is_behind = |goal: &Place| !done.has_reached(goal) || from.skip != (0, 0);
        let needs_rows = |table: &Captured| {
            is_due(
                &progress,
                &source.settings,
                &table.admitted.table.name,
                table.again,
            )
        };
        // An older change that came after a table's rows could undo what only the snapshot shows.
        let level = match !is_level && tables.iter().any(needs_rows) {
            true => {
                Some(catalog.server.log_status(&mut catalog.connection).await?.0).filter(is_behind)
            }
            false => None,
        };
        if level.is_some() {
            // What happened to an added table before now is not this pipeline's concern.
            let is_known =
                |table: &Captured| progress.tables.contains_key(&table.admitted.table.name);
            tables.retain(|table| is_known(table) || table.again || !needs_rows(table));
        }
        let mut marks = self.enrol(&progress, &tables, &catalog.server);
        marks.extend(self.ledger.fact(SERVER_ID, Some(id.to_string())));
        marks.extend(
            progress
                .position
                .is_none()
                .then(|| Mark::Position(Position::Mysql(Box::new(from.clone())))),
        );
        self.ledger.save(marks).await;
        self.running = true;
        self.status.recovered();

        if let Some(level) = level {
            let end = self.follow(catalog, &tables, from, id, Some(level)).await?;
            self.is_level = end == End::Reached;
            return Ok(End::TablesChanged);
        }
        let wanted: Vec<_> = tables.iter().filter(|table| needs_rows(table)).collect();
        if !wanted.is_empty() {
            Snapshot {
                source,
                ledger: &self.ledger,
                status: &self.status,
                from: &done,
            }
            .read(&mut catalog, wanted)
            .await?;
            // The rows are as of now, so only with the log up to now does each key end at its row.
            self.goal = None;
        }
        if self.start.until_caught_up
            && self
                .goal
                .as_ref()
                .is_none_or(|goal| goal.at.server != catalog.server.identity)
        {
            self.goal = Some(catalog.server.log_status(&mut catalog.connection).await?.0);
        }
        if self.goal.as_ref().is_some_and(|goal| !is_behind(goal)) {
            catalog.connection.close().await;
            return Ok(End::Reached);
        }
        self.follow(catalog, &tables, from, id, self.goal.clone())
            .await
    }

    /// A table that has gone from the catalog stays enrolled, since its last changes are still in the log.
    fn enrol(&self, progress: &Progress, tables: &[Captured], server: &Server) -> Vec<Mark> {
        let identity = |table: &Captured| {
            let (key, earlier) = (
                key_identity(&table.admitted.table),
                progress.tables.get(&table.admitted.table.name),
            );
            match earlier.map(|earlier| &earlier.identity) {
                Some(keys) if keys.split('\n').any(|known| known == key) => keys.clone(),
                Some(keys) => format!("{keys}\n{key}"),
                None => key,
            }
        };
        let mut enrolled: Vec<_> = tables
            .iter()
            .map(|table| Enrolled {
                name: &table.admitted.table.name,
                identity: identity(table),
                again: table.again,
            })
            .collect();
        let (present, patterns): (HashSet<_>, _) = (
            enrolled.iter().map(|table| table.name).collect(),
            self.source.patterns(server),
        );
        let mut marks = Vec::new();
        for (name, known) in progress
            .tables
            .iter()
            .filter(|(name, _)| !present.contains(name.as_str()) && patterns.matches(name))
        {
            enrolled.push(Enrolled {
                name,
                identity: known.identity.clone(),
                again: false,
            });
            let settled = TableProgress {
                snapshot: State::Done,
                ..known.clone()
            };
            marks.extend((*known != settled).then(|| Mark::Table(name.clone(), Some(settled))));
        }
        marks.extend(enrol(progress, &self.source.settings, &enrolled));
        marks
    }

    async fn follow(
        &mut self,
        catalog: Catalog,
        tables: &[Captured],
        from: BinlogPosition,
        id: u32,
        goal: Option<Place>,
    ) -> Result<End> {
        let (server, settings) = (&catalog.server, &self.source.settings);
        let mut reader = Catalog::open(self.source).await?;
        if reader.server.identity != server.identity {
            return Err(Error::environment(
                "the address has come to lead to another server",
            ));
        }
        let (start, mut tracker) = (
            start_of(&from, server)?,
            Tracker::new(&from, &server.identity)?,
        );
        tracker.place.gtids = start.gtids.clone();
        server
            .request_log(&mut reader.connection, &start, id)
            .await?;
        tracing::info!(
            "following the binary log from {} as server {id}",
            start
                .gtids
                .as_ref()
                .map_or(start.at.to_string(), |gtids| format!("GTIDs [{gtids}]"))
        );

        let patterns = self.source.patterns(server);
        let today: HashMap<_, _> = tables
            .iter()
            .map(|table| (&table.admitted.table.name, &table.admitted.table))
            .collect();
        let enrolment = |(name, known): (&String, &TableProgress)| {
            (
                patterns.fold(name),
                Enrolment {
                    name: name.clone(),
                    keys: known.identity.clone(),
                    table: today.get(name).map(|&table| table.clone()),
                    awaits_snapshot: known.snapshot == State::Wanted,
                },
            )
        };
        let enrolled = self
            .ledger
            .sent(|sent| sent.tables.iter().map(enrolment).collect());
        let (catalog, ledger) = (Mutex::new(catalog), &*self.ledger);
        let stream = Stream {
            plans: Plans {
                patterns,
                tables: enrolled,
                sought: &mut self.sought,
                admission: &settings.admission,
                known: HashMap::new(),
            },
            publisher: Publisher {
                settings,
                ledger,
                batch: Batch::default(),
                marks: Vec::new(),
                tables_changed: false,
                scratch: String::new(),
                warned: HashSet::new(),
            },
            catalog: &catalog,
            goal: goal.as_ref(),
            marked: from,
            tracker,
        };
        let end = tokio::select! {
            biased;
            end = stream.follow(&mut reader.connection.packets) => end,
            Err(error) = measure(&catalog, ledger, &self.status) => Err(error),
        };
        end.map_err(|error| match error.class {
            Class::Environment => {
                error.within(format_args!("MySQL at {}", self.source.url.place()))
            }
            _ => error,
        })
    }
}

/// Keeps the lag up to date. The server keeps its log by age, and none of it for this pipeline's sake.
async fn measure(
    catalog: &Mutex<Catalog>,
    ledger: &Ledger,
    status: &SourceStatus,
) -> Result<Infallible> {
    loop {
        if let Some(saved) = position(&ledger.feed.saved()) {
            let Catalog {
                connection, server, ..
            } = &mut *catalog.lock().await;
            let behind = server.log_after(connection, &saved.place).await?;
            status.lock().lag_bytes = behind.unwrap_or(0);
        }
        tokio::time::sleep(MEASURE_EVERY).await;
    }
}
