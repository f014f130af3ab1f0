//! Makes what a run needs on the server, in an order that a crash cannot spoil.
//!
//! 1. The slot's name is saved. A slot that is found later without a position is then known to be
//!    this pipeline's, and nothing has been published from it.
//! 2. The publication is made. It must be older than the slot, or the stream fails at its first
//!    change.
//! 3. The slot is made, and its position is saved together with the tables, before any row is sent.

use weir_database::{CapturedTable, FirstSnapshot, RunContext, remember_retired};
use weir_model::{Mark, Opaque, Progress, Repair, Result};

use crate::catalog::publication;
use crate::checkpoint::{StreamPosition, TableIdentity, fact};
use crate::config::{RunNames, SourceConfig};
use crate::lsn::Lsn;
use crate::publishing::{Deferred, OnLocked, Publisher};
use crate::selection::SelectedTable;
use crate::slot::{self, Slot, SlotKind};
use crate::snapshot::ExportedSnapshot;
use crate::survey::ReadyServer;

/// What setting up leaves for the attempt to do.
pub struct SetUp {
    /// There is one if the slot is new, and the tables are to be read before its first change.
    pub snapshot: Option<ExportedSnapshot>,
    pub deferred: Deferred,
}

/// Makes the publication and the slot, and enrols the new tables in the checkpoint.
pub async fn set_up(
    config: &SourceConfig,
    names: &RunNames,
    run: &RunContext<'_>,
    server: &mut ReadyServer,
) -> Result<SetUp> {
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
    let deferred = setup.publish().await?;
    let opened = match setup.server.slot.clone() {
        Some(slot) => setup.resume_slot(slot).await?,
        None => setup.create_slot().await?,
    };
    setup.save_start(opened.first_position).await;
    Ok(SetUp {
        snapshot: opened.snapshot,
        deferred,
    })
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
        let mut marks = std::mem::take(&mut self.server.upgrade);
        if !marks.is_empty() {
            tracing::info!("going on from the slot that pg_upgrade has kept");
        }
        marks.extend(feed.fact_mark(fact::DATABASE, Some(&self.server.lineage.database)));
        marks.extend(feed.fact_mark(fact::SLOT, Some(&self.names.slot)));
        marks.extend(feed.fact_mark(fact::PUBLICATION, Some(&self.names.publication)));
        feed.save_marks(marks).await;
    }

    async fn publish(&mut self) -> Result<Deferred> {
        let server = &mut *self.server;
        let sent = self.run.feed.sent();
        // Only changes that are flowing must not wait for a table.
        let is_streaming = sent.position.is_some()
            && !self.run.start.until_caught_up
            && self.run.resnapshot().is_empty();
        let mut publisher = Publisher {
            catalog: &mut server.catalog,
            names: self.names,
            trial_process: self.names.is_trial.then_some(server.replication.process),
            may_use_insert_publication: server.slot.is_none()
                || sent.facts.contains_key(fact::INSERT_PUBLICATION),
            on_locked: if is_streaming {
                OnLocked::Defer
            } else {
                OnLocked::Wait
            },
        };
        publisher.publish(&mut server.selection).await
    }

    async fn create_slot(&mut self) -> Result<OpenedSlot> {
        if self.server.selection.insert_publication.is_some() {
            // It is older than the slot, so the stream can be asked for it from the start.
            let feed = &self.run.feed;
            let name = self.names.insert_publication();
            let mark = feed.fact_mark(fact::INSERT_PUBLICATION, Some(&name));
            feed.save_marks(Vec::from_iter(mark)).await;
        }
        let kind = if self.names.is_trial {
            SlotKind::Temporary
        } else if self.wants_failover() {
            SlotKind::Failover
        } else {
            SlotKind::Permanent
        };
        let name = &self.names.slot;
        let server = &mut *self.server;
        let start = slot::create(&mut server.replication, &mut server.catalog, name, kind).await?;
        tracing::info!("created replication slot {name} at {}", start.lsn);

        let mut snapshot = None;
        let tables = &server.selection.tables;
        if tables.iter().any(|table| table.needs_snapshot)
            && self.config.capture.first_snapshot == FirstSnapshot::Exact
        {
            let endpoint = &server.catalog.server().endpoint;
            snapshot = Some(ExportedSnapshot::import(self.config, endpoint, &start).await?);
        }
        // Any command ends the transaction that exports the snapshot.
        server.replication.command("IDENTIFY_SYSTEM").await?;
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
        Ok(OpenedSlot {
            first_position: if has_position { None } else { slot.confirmed },
            snapshot: None,
        })
    }

    fn wants_failover(&self) -> bool {
        self.config.settings.failover && self.server.catalog.server().has_failover_slots()
    }

    /// Saves the tables, the first position and what they rest on, all in one checkpoint.
    async fn save_start(&mut self, first_position: Option<Lsn>) {
        let feed = &self.run.feed;
        let mut marks = self.enrol_tables(&feed.sent());
        if let Some(lsn) = first_position {
            marks.push(StreamPosition::at(lsn).mark());
        }
        let selection = &self.server.selection;
        let publication_id = selection.publication.as_ref().map(|found| &found.oid);
        marks.extend(feed.fact_mark(fact::PUBLICATION_ID, publication_id));
        let version = selection
            .publication
            .as_ref()
            .map(|found| &found.altered_by);
        marks.extend(feed.fact_mark(fact::PUBLICATION_VERSION, version));
        marks.extend(feed.fact_mark(fact::NEWEST_TABLE, selection.existing.keys().max()));
        // A standby's timeline can change under a running stream, and would then look like a fork.
        let timeline = if self.server.catalog.server().is_standby {
            None
        } else {
            Some(&self.server.lineage.timeline)
        };
        marks.extend(feed.fact_mark(fact::TIMELINE, timeline));
        feed.save_marks(marks).await;
    }

    /// Returns the marks that enrol the new tables. A table that has gone or been replaced keeps
    /// its entry until the monitor settles that, since its last changes are still to be read.
    fn enrol_tables(&self, sent: &Progress) -> Vec<Mark> {
        let selection = &self.server.selection;
        let mut captured = Vec::new();
        for table in &selection.tables {
            captured.push(CapturedTable {
                name: table.name(),
                identity: Opaque::new(&identity_to_enrol(table, sent)),
                must_be_read: table.is_resnapshot || table.has_unlogged_rows,
            });
        }
        let mut marks = self.config.capture.enrol(sent, &captured);
        let selected = selection.by_name();
        for name in sent.tables.keys() {
            if !selected.contains_key(name.as_str()) {
                // If it is back before it has been retired, changes may have been passed over.
                marks.push(remember_retired(name));
            }
        }
        for table in &selection.tables {
            if let Some(cause) = self.gap_in_publication(table, sent) {
                marks.push(Repair::of_stale_rows(cause).mark(table.name()));
            }
        }
        marks
    }

    /// Returns a cause if the publication may not have had all of an enrolled table's changes.
    fn gap_in_publication(&self, table: &SelectedTable, sent: &Progress) -> Option<&'static str> {
        let recorded = TableIdentity::of(sent.tables.get(table.name())?)?;
        let publication = self.server.selection.publication.as_ref()?;
        let version: Option<u32> = sent.fact(fact::PUBLICATION_VERSION);
        if version.is_some_and(|version| version != publication.altered_by) {
            return Some("its publication's settings were changed, and may have left changes out");
        }
        let has_left = recorded.table == table.definition.oid
            && recorded.publication_entry? != table.entry.as_ref()?.oid;
        (table.is_resnapshot && has_left).then_some("it was out of the publication for a while")
    }
}

/// An enrolled table that is to be read again gets its present entry in the publication. The rest
/// of what is recorded stays, so that its drift is still found.
fn identity_to_enrol(table: &SelectedTable, sent: &Progress) -> TableIdentity {
    let present = table.identity();
    match sent.tables.get(table.name()).and_then(TableIdentity::of) {
        Some(recorded) if recorded.table == present.table => TableIdentity {
            contents: recorded.contents,
            ..present
        },
        Some(recorded) => recorded,
        None => present,
    }
}
