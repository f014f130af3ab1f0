//! One run of the source: attempts, each on new connections, until it is stopped or caught up.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use weir_model::{Class, Error, Lsn, Progress, Result};

use super::relations::Relations;
use super::selection::Selection;
use super::setup::Ready;
use super::snapshot::View;
use super::stream::{End, Goal, Stream};
use super::types::Types;
use super::wire::{Connection, Purpose};
use super::{Names, PostgresSource, lineage, publication, slot};
use crate::ledger::Ledger;
use crate::snapshot::is_due;
use crate::{Backoff, Feed, SourceStatus, Start};

/// After an attempt that lasted this long, a failure is retried as promptly as a first one.
const STEADY: Duration = Duration::from_secs(10);
/// How long a trial tries to clear up. What it cannot is swept by the next run.
const CLEARING_UP: Duration = Duration::from_secs(5);

pub struct Run<'a> {
    pub source: &'a PostgresSource,
    pub start: &'a Start,
    pub names: Names,
    pub ledger: Arc<Ledger>,
    pub status: Arc<SourceStatus>,
    /// Whether the start-up is over: the tables have been accepted, and `--resnapshot` recorded.
    pub running: bool,
    pub caught_up_at: Option<Lsn>,
    sought: parking_lot::Mutex<HashSet<u32>>,
}

impl<'a> Run<'a> {
    pub fn new(
        source: &'a PostgresSource,
        feed: Feed,
        start: &'a Start,
        status: Arc<SourceStatus>,
    ) -> Self {
        let (names, ledger) = (source.names(start.trial), Arc::new(Ledger::new(feed)));
        Self {
            source,
            start,
            names,
            ledger,
            status,
            running: false,
            caught_up_at: None,
            sought: Default::default(),
        }
    }

    pub async fn finish(mut self) -> Result<()> {
        let result = self.persist().await;
        if result.is_ok() {
            self.ledger.feed.settle().await;
        }
        if self.has_begun_trial()
            && !matches!(
                tokio::time::timeout(CLEARING_UP, self.clear_up()).await,
                Ok(Ok(()))
            )
        {
            tracing::warn!("cannot clear up after the trial; the next run drops what is left");
        }
        result
    }

    async fn persist(&mut self) -> Result<()> {
        let (feed, mut backoff) = (self.ledger.feed.clone(), Backoff::default());
        loop {
            let (began, before) = (Instant::now(), self.ledger.sent(Progress::clone));
            let error = match self.attempt().await {
                Ok(End::Stopped) => return Ok(()),
                Ok(End::Reached)
                    if self
                        .caught_up_at
                        .is_some_and(|goal| self.position() >= goal) =>
                {
                    return Ok(());
                }
                Ok(_) if self.names.trial => Error::environment("the captured tables have changed"),
                Ok(_) => continue,
                Err(error) if error.class == Class::Environment => error,
                Err(error) => return Err(error),
            };
            if feed.is_stopping() {
                return Ok(());
            }
            if self.has_begun_trial() {
                let remedy = "a trial run cannot resume: run it again, or give it a state folder";
                return Err(Error::fatal(error.cause).remedy(remedy));
            }
            self.status.failed(&error);
            if began.elapsed() > STEADY || self.ledger.sent(|now| *now != before) {
                backoff.reset();
            }
            tokio::select! {
                () = backoff.pause(&error) => {}
                () = feed.stopping() => return Ok(()),
            }
        }
    }

    async fn attempt(&mut self) -> Result<End> {
        let feed = self.ledger.feed.clone();
        let Ready {
            catalog,
            replication,
            selection,
            types,
            view,
        } = tokio::select! {
            ready = self.set_up() => ready?,
            () = feed.stopping() => return Ok(End::Stopped),
        };
        self.status.recovered();
        let place = format!("PostgreSQL at {}", catalog.endpoint.host);
        let (catalog, goal) = (Mutex::new(catalog), Goal::new(self.caught_up_at));
        let end = self
            .capture(replication, &catalog, &selection, view, &goal, types)
            .await;
        end.map_err(|error| {
            if error.class == Class::Environment {
                error.within(place)
            } else {
                error
            }
        })
    }

    async fn capture(
        &self,
        mut replication: Connection,
        catalog: &Mutex<Connection>,
        selection: &Selection,
        view: Option<View>,
        goal: &Goal,
        types: Types,
    ) -> Result<End> {
        let mut watch = std::pin::pin!(self.watch(catalog, goal, types));
        if let Some(view) = view {
            let endpoint = replication.endpoint.clone();
            let mut unused = Some(replication);
            if let Some(connection) = unused.take_if(|_| self.position() < view.point) {
                let point = Goal::new(Some(view.point));
                let end = tokio::select! {
                    end = self.stream(catalog, selection, &point).follow(connection) => end?,
                    Err(error) = &mut watch => return Err(error),
                };
                if end != End::Reached {
                    return Ok(end);
                }
            }
            let due = |name| {
                self.ledger
                    .sent(|sent| is_due(sent, &self.source.settings, name, false))
            };
            let tables: Vec<_> = selection
                .tables
                .iter()
                .filter(|table| due(table.name()))
                .collect();
            let failed = async {
                let Err(error) = (&mut watch).await;
                error
            };
            tokio::select! {
                read = view.read(self.source, &tables, &self.ledger, &self.status, failed) => read?,
                () = self.ledger.feed.stopping() => return Ok(End::Stopped),
            }
            if goal.is_reached(self.position()) {
                return Ok(End::Reached);
            }
            replication = match unused {
                Some(connection) => connection,
                None => {
                    self.source
                        .connector
                        .open(&endpoint, Purpose::Replication)
                        .await?
                }
            };
        }
        tokio::select! {
            biased;
            end = self.stream(catalog, selection, goal).follow(replication) => end,
            Err(error) = &mut watch => Err(error),
        }
    }

    fn stream<'s>(
        &'s self,
        catalog: &'s Mutex<Connection>,
        selection: &'s Selection,
        goal: &'s Goal,
    ) -> Stream<'s> {
        let relations = self
            .ledger
            .sent(|sent| Relations::new(self.source, selection, sent, &self.sought));
        Stream {
            names: &self.names,
            ledger: &self.ledger,
            catalog,
            relations,
            goal,
        }
    }

    fn position(&self) -> Lsn {
        self.ledger.sent(lineage::position).unwrap_or_default().0
    }

    fn has_begun_trial(&self) -> bool {
        self.names.trial
            && self
                .ledger
                .sent(|sent| sent.facts.contains_key(lineage::fact::SLOT))
    }

    async fn clear_up(&self) -> Result<()> {
        let mut catalog = self.source.connector.find().await?;
        // The slot's session may not have noticed that its client is gone, if it is waiting for a transaction.
        slot::evict(&mut catalog, &self.names.slot).await?;
        if self.source.settings.publication.is_none() {
            publication::drop(&mut catalog, &self.names.publication).await?;
        }
        catalog.close().await;
        Ok(())
    }
}
