//! Makes what a run needs on the server, in an order that a crash cannot spoil.
//!
//! 1. The slot's name is saved. A slot that is found later without a position is then known to be
//!    this pipeline's, and nothing has been published from it.
//! 2. The publication is made. It must be older than the slot, or the stream fails at its first change.
//! 3. The slot is made, and its position is saved together with the tables, before any row is sent.

use weir_model::{Error, Findings, Lsn, Mark, Position, Progress, Result};

use super::catalog::Listing;
use super::lineage::{self, fact};
use super::publication::{self, Publication};
use super::run::Run;
use super::selection::{Selection, Selector};
use super::slot::{self, Life, Slot};
use super::snapshot::View;
use super::survey::Survey;
use super::types::Types;
use super::wire::{Connection, identifier, unexpected};
use crate::snapshot::{Enrolled, enrol, is_due};

pub struct Ready {
    pub catalog: Connection,
    pub replication: Connection,
    pub selection: Selection,
    pub types: Types,
    /// Open if any table has rows to read.
    pub view: Option<View>,
}

impl Run<'_> {
    pub async fn set_up(&mut self) -> Result<Ready> {
        let (progress, mut found) = (self.ledger.sent(Progress::clone), Findings::default());
        let (source, names) = (self.source, &self.names);
        let resnapshot = if self.running {
            &[][..]
        } else {
            &self.start.resnapshot
        };
        let selector = Selector {
            source,
            names,
            progress: &progress,
            resnapshot,
            running: self.running,
        };
        let Survey {
            mut catalog,
            replication,
            slot,
            mut selection,
            types,
        } = selector.survey(&mut found).await?;
        found.verdict()?;
        let (mut replication, lineage) =
            replication.ok_or_else(|| unexpected("no replication connection"))?;
        if self.start.until_caught_up && self.caught_up_at.is_none() {
            self.caught_up_at = Some(slot::end_of_log(&mut catalog).await?);
        }
        let intent = [
            (fact::DATABASE, &lineage.database),
            (fact::SLOT, &names.slot),
            (fact::PUBLICATION, &names.publication),
        ];
        self.ledger
            .save(
                intent
                    .iter()
                    .filter_map(|(name, to)| self.ledger.fact(name, Some(to.to_string())))
                    .collect(),
            )
            .await;
        for name in publication::sweep(&mut catalog).await? {
            tracing::info!("dropped publication {name}, which a killed trial run left behind");
        }
        self.publish(&mut catalog, &mut selection, replication.greeting.process)
            .await?;

        let due = |name, again| is_due(&progress, &source.settings, name, again);
        let wants_view = selection
            .tables
            .iter()
            .any(|table| due(table.name(), table.again));
        let (from, view) = match slot {
            Some(slot) => {
                self.resume(&mut replication, &mut catalog, slot, wants_view)
                    .await?
            }
            None => {
                self.begin(&mut replication, &mut catalog, wants_view)
                    .await?
            }
        };

        let mut marks = self.enrol(&progress, &selection);
        marks.extend(from.map(|lsn| Mark::Position(Position::Postgres { lsn, skip: 0 })));
        let publication = selection
            .publication
            .as_ref()
            .map(|publication| publication.oid.to_string());
        marks.extend(self.ledger.fact(fact::PUBLICATION_ID, publication));
        // A standby's timeline can change under a running stream, and would then look like a fork.
        marks.extend(self.ledger.fact(
            fact::TIMELINE,
            Some(lineage.timeline).filter(|_| !catalog.greeting.standby),
        ));
        self.ledger.save(marks).await;
        self.running = true;
        Ok(Ready {
            catalog,
            replication,
            selection,
            types,
            view,
        })
    }

    /// Brings Weir's own publication in line with the selection, in one transaction.
    async fn publish(
        &self,
        catalog: &mut Connection,
        selection: &mut Selection,
        process: u32,
    ) -> Result<()> {
        let name = &self.names.publication;
        let statements = match &selection.publication {
            _ if !selection.keeps_publication => return Ok(()),
            None => {
                let creation =
                    publication::creation(name, selection.described(), catalog.greeting.major);
                creation + &publication::claim(name, self.names.trial.then_some(process))
            }
            Some(found) => {
                let is_selected = |oid| selection.described().any(|table| table.oid == oid);
                let surplus = found
                    .tables
                    .iter()
                    .filter(|entry| found.owned && !is_selected(entry.member));
                let missing = selection
                    .tables
                    .iter()
                    .filter(|table| table.entry.is_none());
                let missing = missing
                    .filter(|table| !found.tables.iter().any(|e| e.member == table.described.oid));
                let additions =
                    missing.map(|table| publication::addition(name, [&table.described]));
                surplus
                    .map(|entry| publication::removal(name, entry))
                    .chain(additions)
                    .collect()
            }
        };
        if statements.is_empty() {
            return Ok(());
        }
        let cannot = |error: Error| error.within(format_args!("cannot set up publication {name}"));
        catalog
            .execute(&statements)
            .await
            .map_err(|fault| cannot(fault.into()))?;
        let changed = || {
            cannot(Error::environment(
                "someone else changed it or its tables at the same time",
            ))
        };
        let (listing, found) = (
            Listing::read(catalog).await?,
            Publication::read(catalog, name).await?,
        );
        for table in &mut selection.tables {
            let entry = || {
                found
                    .as_ref()?
                    .entry(listing.0.get(&table.described.oid)?, &listing)
            };
            table.entry = Some(entry().ok_or_else(changed)?);
        }
        selection.publication = found;
        Ok(())
    }

    /// Makes the slot. Returns where it starts.
    async fn begin(
        &self,
        replication: &mut Connection,
        catalog: &mut Connection,
        wants_view: bool,
    ) -> Result<(Option<Lsn>, Option<View>)> {
        let failover = self.source.settings.failover && catalog.greeting.has_failover_slots();
        let life = if self.names.trial {
            Life::Temporary
        } else {
            Life::Lasting { failover }
        };
        let created = slot::create(replication, catalog, &self.names.slot, life).await?;
        tracing::info!(
            "created replication slot {} at {}",
            self.names.slot,
            created.point
        );
        let view = if wants_view {
            Some(View::open(self.source, &catalog.endpoint, &created).await?)
        } else {
            None
        };
        // Any command ends the transaction that exports the snapshot.
        replication.execute("IDENTIFY_SYSTEM").await?;
        Ok((Some(created.point), view))
    }

    /// Goes on with a slot that exists. Returns where it stands, if the checkpoint has no position.
    async fn resume(
        &self,
        replication: &mut Connection,
        catalog: &mut Connection,
        slot: Slot,
        wants_view: bool,
    ) -> Result<(Option<Lsn>, Option<View>)> {
        if let Some(busy) = slot.busy() {
            // Only at the start: later it may be this process that has been replaced.
            if self.start.has_fenced
                && !self.running
                && self.ledger.sent(|sent| sent.position.is_some())
            {
                // Without the right to do so, the server's own time-out frees the slot.
                let _ = slot::evict(catalog, &slot.name).await;
            }
            return Err(busy);
        }
        if self.source.settings.failover && catalog.greeting.has_failover_slots() && !slot.failover
        {
            replication
                .execute(&format!(
                    "ALTER_REPLICATION_SLOT {} (FAILOVER true)",
                    identifier(&slot.name)
                ))
                .await?;
        }
        let from = slot
            .confirmed
            .filter(|_| self.ledger.sent(lineage::position).is_none());
        if !wants_view {
            return Ok((from, None));
        }
        let name = format!("weir_snapshot_{:016x}", fastrand::u64(..));
        let created = slot::create(replication, catalog, &name, Life::Temporary).await?;
        let view = View::open(self.source, &catalog.endpoint, &created).await?;
        slot::drop(replication, &name).await?;
        Ok((from, Some(view)))
    }

    fn enrol(&self, progress: &Progress, selection: &Selection) -> Vec<Mark> {
        let enrolled = selection.tables.iter().map(|t| Enrolled {
            name: t.name(),
            identity: t.identity(),
            again: t.again,
        });
        let marks = enrol(
            progress,
            &self.source.settings,
            &enrolled.collect::<Vec<_>>(),
        );
        for mark in &marks {
            if let Mark::Table(name, None) = mark {
                tracing::warn!(
                    "table {name} is no longer captured: it is gone, or the pipeline no longer names it"
                );
                self.status.lock().snapshots.remove(name);
            }
        }
        marks
    }
}
