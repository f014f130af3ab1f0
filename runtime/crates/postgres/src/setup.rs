//! Makes what a run needs on the server, in an order that a crash cannot spoil.
//!
//! 1. The slot's name is saved. A slot that is found later without a position is then known to be
//!    this pipeline's, and nothing has been published from it.
//! 2. The publication is made. It must be older than the slot, or the stream fails at its first
//!    change.
//! 3. The slot is made, and its position is saved together with the tables, before any row is sent.

use std::collections::HashSet;

use weir_database::{CapturedTable, RunContext};
use weir_model::{Error, Mark, Opaque, Result};

use crate::catalog::{Listing, Publication, publication};
use crate::checkpoint::{StreamPosition, fact};
use crate::config::{RunNames, SourceConfig};
use crate::lsn::Lsn;
use crate::selection::TableSelection;
use crate::slot::{self, Slot, SlotKind, SlotStart};
use crate::snapshot::ExportedSnapshot;
use crate::survey::ReadyServer;

/// Makes the publication and the slot, and enrols the tables in the checkpoint. Returns an open
/// snapshot if any table has rows to read.
pub async fn set_up(
    config: &SourceConfig,
    names: &RunNames,
    run: &RunContext<'_>,
    server: &mut ReadyServer,
) -> Result<Option<ExportedSnapshot>> {
    let mut setup = Setup {
        config,
        names,
        run,
        server,
    };
    setup.save_names().await;
    for name in publication::drop_abandoned(&mut setup.server.catalog).await? {
        tracing::info!("dropped publication {name}, which a killed trial run left behind");
    }
    setup.publish().await?;
    let opened = match setup.server.slot.clone() {
        Some(slot) => setup.resume_slot(slot).await?,
        None => setup.create_slot().await?,
    };
    setup.save_start(opened.first_position).await;
    Ok(opened.snapshot)
}

struct Setup<'a> {
    config: &'a SourceConfig,
    names: &'a RunNames,
    run: &'a RunContext<'a>,
    server: &'a mut ReadyServer,
}

struct OpenedSlot {
    /// Where the slot stands, if the checkpoint has no position yet.
    first_position: Option<Lsn>,
    snapshot: Option<ExportedSnapshot>,
}

impl Setup<'_> {
    async fn save_names(&mut self) {
        let feed = &self.run.feed;
        let mut marks = Vec::new();
        marks.extend(feed.fact_mark(fact::DATABASE, Some(&self.server.lineage.database)));
        marks.extend(feed.fact_mark(fact::SLOT, Some(&self.names.slot)));
        marks.extend(feed.fact_mark(fact::PUBLICATION, Some(&self.names.publication)));
        feed.save_marks(marks).await;
    }

    /// Brings Weir's own publication in line with the selection, in one transaction.
    async fn publish(&mut self) -> Result<()> {
        let statements = self.publication_statements();
        if statements.is_empty() {
            return Ok(());
        }
        let name = &self.names.publication;
        let failed = |error: Error| error.within(format_args!("cannot set up publication {name}"));
        let catalog = &mut self.server.catalog;
        if let Err(failure) = catalog.execute(&statements).await {
            return Err(failed(failure.into()));
        }

        // The oids of the new entries are part of the tables' identities.
        let listing = Listing::read(catalog).await?;
        let publication = Publication::read(catalog, name).await?;
        for table in &mut self.server.selection.tables {
            table.entry = match (&publication, listing.get(table.definition.oid)) {
                (Some(publication), Some(listed)) => publication.entry_for(listed, &listing),
                _ => None,
            };
            if table.entry.is_none() {
                let cause = "someone else changed it or its tables at the same time";
                return Err(failed(Error::environment(cause)));
            }
        }
        self.server.selection.publication = publication;
        Ok(())
    }

    fn publication_statements(&self) -> String {
        let selection = &self.server.selection;
        if !selection.weir_keeps_publication {
            return String::new();
        }
        if let Some(existing) = &selection.publication {
            return alterations(existing, selection);
        }
        let name = &self.names.publication;
        let major = self.server.catalog.server().major;
        let process = self.server.replication.process;
        let trial_process = self.names.is_trial.then_some(process);
        let create = publication::create_statement(name, selection.definitions(), major);
        create + &publication::claim_statement(name, trial_process)
    }

    async fn create_slot(&mut self) -> Result<OpenedSlot> {
        let kind = if self.names.is_trial {
            SlotKind::Temporary
        } else if self.wants_failover() {
            SlotKind::Failover
        } else {
            SlotKind::Permanent
        };
        let name = &self.names.slot;
        let start = self.create(name, kind).await?;
        tracing::info!("created replication slot {name} at {}", start.lsn);
        let mut snapshot = None;
        if self.needs_snapshot() {
            snapshot = Some(self.import_snapshot(&start).await?);
        }
        // Any command ends the transaction that exports the snapshot.
        self.server.replication.command("IDENTIFY_SYSTEM").await?;
        Ok(OpenedSlot {
            first_position: Some(start.lsn),
            snapshot,
        })
    }

    /// Goes on with a slot that exists.
    async fn resume_slot(&mut self, slot: Slot) -> Result<OpenedSlot> {
        let has_position = StreamPosition::of(&self.run.feed.sent()).is_some();
        if let Err(in_use) = slot.check_not_in_use() {
            // Only at the start: later it may be this process that has been replaced.
            if self.run.start.has_fenced && !self.run.has_started && has_position {
                // Without the right to do so, the server's own time-out frees the slot.
                slot::evict(&mut self.server.catalog, &slot.name).await.ok();
            }
            return Err(in_use);
        }
        if self.wants_failover() && !slot.is_failover {
            slot::enable_failover(&mut self.server.replication, &slot.name).await?;
        }
        let mut snapshot = None;
        if self.needs_snapshot() {
            // Only a new slot exports a snapshot together with its place in the log.
            let name = format!("weir_snapshot_{:016x}", fastrand::u64(..));
            let start = self.create(&name, SlotKind::Temporary).await?;
            snapshot = Some(self.import_snapshot(&start).await?);
            slot::drop(&mut self.server.replication, &name).await?;
        }
        Ok(OpenedSlot {
            first_position: if has_position { None } else { slot.confirmed },
            snapshot,
        })
    }

    async fn create(&mut self, name: &str, kind: SlotKind) -> Result<SlotStart> {
        let server = &mut *self.server;
        slot::create(&mut server.replication, &mut server.catalog, name, kind).await
    }

    async fn import_snapshot(&mut self, start: &SlotStart) -> Result<ExportedSnapshot> {
        let endpoint = &self.server.catalog.server().endpoint;
        ExportedSnapshot::import(self.config, endpoint, start).await
    }

    fn wants_failover(&self) -> bool {
        self.config.settings.failover && self.server.catalog.server().has_failover_slots()
    }

    fn needs_snapshot(&self) -> bool {
        let tables = &self.server.selection.tables;
        tables.iter().any(|table| table.needs_snapshot)
    }

    /// Saves the tables, the first position and what they rest on, all in one checkpoint.
    async fn save_start(&mut self, first_position: Option<Lsn>) {
        let feed = &self.run.feed;
        let mut marks = self.enrol_tables();
        if let Some(lsn) = first_position {
            marks.push(StreamPosition::at(lsn).mark());
        }
        let publication = self.server.selection.publication.as_ref();
        let publication_id = publication.map(|publication| &publication.oid);
        marks.extend(feed.fact_mark(fact::PUBLICATION_ID, publication_id));
        // A standby's timeline can change under a running stream, and would then look like a fork.
        let timeline = if self.server.catalog.server().is_standby {
            None
        } else {
            Some(&self.server.lineage.timeline)
        };
        marks.extend(feed.fact_mark(fact::TIMELINE, timeline));
        feed.save_marks(marks).await;
    }

    /// Returns the marks that bring the checkpoint's tables in line with the selection.
    fn enrol_tables(&self) -> Vec<Mark> {
        let feed = &self.run.feed;
        let mut captured = Vec::new();
        for table in &self.server.selection.tables {
            captured.push(CapturedTable {
                name: table.name(),
                identity: Opaque::new(&table.identity()),
                must_be_read: table.is_resnapshot,
            });
        }
        let marks = self.config.capture.enrol(&feed.sent(), &captured);
        for mark in &marks {
            if let Mark::Table { name, progress } = mark
                && progress.is_none()
            {
                tracing::warn!(
                    "table {name} is no longer captured: it is gone, or the pipeline no longer \
                     names it"
                );
                feed.status().lock().snapshots.remove(name);
            }
        }
        marks
    }
}

/// Returns the statements that leave a publication with just the selected tables.
fn alterations(existing: &Publication, selection: &TableSelection) -> String {
    let name = &existing.name;
    let mut statements = String::new();
    if existing.is_owned {
        let selected: HashSet<u32> = selection.definitions().map(|table| table.oid).collect();
        for entry in &existing.tables {
            if !selected.contains(&entry.member) {
                statements += &publication::drop_table_statement(name, entry);
            }
        }
    }
    for table in &selection.tables {
        // A partition's own entry does not count while its parent is published, but it is there.
        let has_own_entry = existing.table_entry(table.definition.oid).is_some();
        if table.entry.is_none() && !has_own_entry {
            statements += &publication::add_statement(name, [&table.definition]);
        }
    }
    statements
}
