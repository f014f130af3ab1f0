//! Turns committed transactions into batches of events, and sends them with their positions.
//!
//! A transaction can span batches. Each batch that ends inside one carries the position of the next
//! row, so a restart goes on from there. Marks that change a table's state go out only with the
//! position after their transaction, so a restart sees both or neither.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use weir_connector::Feed;
use weir_model::{
    Batch, Error, Images, Mark, Operation, Result, Rows, Snapshot, Table, TableProgress,
};

use super::effects::{Effects, RowLoss};
use super::tables::{EnrolledTable, StreamTables};
use crate::binlog::rows::{RowError, RowEvent};
use crate::binlog::tracker::CommittedTransaction;
use crate::binlog::transaction::{BufferedRowEvent, Gap};
use crate::origin::BinlogTransaction;
use crate::position::{BinlogPosition, RowNumber};
use crate::settings::MysqlConfig;

const WROTE_ELSEWHERE: &str = "changes of other tables are logged as SQL; what their triggers or \
    views do to captured tables is not seen";

/// What all the events of the transaction at hand share.
struct Commit {
    transaction: Arc<BinlogTransaction>,
    time: i64,
    /// The rows before this one have been published already.
    first_unpublished: RowNumber,
}

pub struct Publisher<'a> {
    config: &'a MysqlConfig,
    feed: &'a Feed,
    batch: Batch,
    /// The marks that hold only once their transaction is published whole.
    table_marks: Vec<Mark>,
    /// The last position between two transactions that was put into a batch.
    sent_position: BinlogPosition,
    have_tables_changed: bool,
    /// The causes that have been warned of.
    warned: HashSet<String>,
    /// A buffer that the decoding of values reuses.
    scratch: String,
}

impl<'a> Publisher<'a> {
    pub fn new(config: &'a MysqlConfig, feed: &'a Feed, sent_position: BinlogPosition) -> Self {
        Self {
            config,
            feed,
            batch: Batch::default(),
            table_marks: Vec::new(),
            sent_position,
            have_tables_changed: false,
            warned: HashSet::new(),
            scratch: String::new(),
        }
    }

    /// Returns the events that have not been sent.
    #[inline]
    pub fn batch(&self) -> &Batch {
        &self.batch
    }

    /// Returns whether the tables must be selected again before the stream goes on.
    pub fn have_tables_changed(&self) -> bool {
        self.have_tables_changed
    }

    /// Returns whether [`Self::publish`] has failed, and left the position of the failure in the
    /// batch. At any other time, a batch gets its marks just as it is sent.
    pub fn has_stopped_in_transaction(&self) -> bool {
        !self.batch.marks.is_empty()
    }

    /// Sends the batch with no further mark.
    pub async fn send_batch(&mut self) {
        self.feed.send(&mut self.batch).await;
    }

    /// Sends the batch, which holds all that commits before `position`. Returns false if there was
    /// nothing to send.
    pub async fn send_up_to(&mut self, position: Option<BinlogPosition>) -> bool {
        self.batch.marks.append(&mut self.table_marks);
        if let Some(position) = position
            && position != self.sent_position
        {
            self.batch.marks.push(position.to_mark());
            self.sent_position = position;
        }
        if self.batch.is_empty() {
            return false;
        }
        self.send_batch().await;
        true
    }

    /// Adds a transaction's events to the batch, and sends the batch whenever it is full.
    pub async fn publish(
        &mut self,
        committed: CommittedTransaction,
        tables: &mut StreamTables<'_>,
    ) -> Result<()> {
        let commit = Commit {
            transaction: committed.transaction,
            time: committed.commit_time,
            first_unpublished: committed.first_unpublished,
        };
        let buffer = committed.buffer;
        for gap in &buffer.gaps {
            self.meet_gap(gap, &commit, commit.first_unpublished, tables)?;
        }
        if !buffer.statements.is_empty() {
            let effects = Effects::of(&buffer.statements, tables);
            for gap in &effects.gaps {
                self.meet_gap(gap, &commit, commit.first_unpublished, tables)?;
            }
            self.publish_effects(effects, &commit, tables);
        }
        let mut events = buffer.into_row_events();
        while let Some(event) = events.read_next()? {
            if event.number >= commit.first_unpublished.event {
                self.publish_rows(&event, &commit, tables).await?;
            }
        }
        Ok(())
    }

    #[inline]
    async fn publish_rows(
        &mut self,
        event: &BufferedRowEvent<'_>,
        commit: &Commit,
        tables: &StreamTables<'_>,
    ) -> Result<()> {
        let table = &event.plan.table;
        let gap = |error: RowError| Gap::in_table(&table.name, error.describe(table));
        let mut number = RowNumber {
            event: event.number,
            row: 0,
        };
        let Some(mut rows) = RowEvent::parse(event.event_type, event.body, event.plan) else {
            let first_missing = number.max(commit.first_unpublished);
            return self.meet_gap(&gap(RowError::Layout), commit, first_missing, tables);
        };
        // Only decoding a row finds its end. Whatever was wrong with these has been dealt with.
        while number < commit.first_unpublished && rows.has_more_rows() {
            let mut discarded = Rows::new(table.columns.len());
            rows.decode_next(&mut discarded, &mut self.scratch).ok();
            number.row += 1;
        }
        while rows.has_more_rows() {
            if self.batch.is_full() {
                self.batch
                    .marks
                    .push(commit.transaction.mark_before(number));
                self.send_batch().await;
            }
            let origin = commit.transaction.origin(number);
            let pushed = self
                .batch
                .push(table, rows.operation, commit.time, origin, |into| {
                    rows.decode_next(into, &mut self.scratch)
                });
            if let Err(error) = pushed {
                self.meet_gap(&gap(error), commit, number, tables)?;
            }
            number.row += 1;
        }
        Ok(())
    }

    /// Stops right before row `at`, unless the user has said to pass over this very transaction, or
    /// a snapshot is about to make up for the gap.
    fn meet_gap(
        &mut self,
        Gap { table, cause }: &Gap,
        commit: &Commit,
        at: RowNumber,
        tables: &StreamTables<'_>,
    ) -> Result<()> {
        let place = commit.transaction.to_string();
        if self.config.pass_over.contains(&place) {
            tracing::warn!("passing over what cannot be captured at {place}: {cause}");
            return Ok(());
        }
        if tables.awaits_snapshot(table.as_deref()) {
            if self.is_first_warning_of(cause) {
                tracing::warn!(
                    "a snapshot stands in for what cannot be captured, first at {place}: {cause}"
                );
            }
            return Ok(());
        }
        self.batch.marks.push(commit.transaction.mark_before(at));
        let pattern = table.as_deref().unwrap_or("'*.*'");
        Err(Error::fatal(format!("at {place}: {cause}")).remedy(format!(
            "mend the cause; then --resnapshot {pattern} publishes the rows as they are now, or \
             --opt source.pass_over={place} goes on without this change"
        )))
    }

    fn is_first_warning_of(&mut self, cause: &str) -> bool {
        self.warned.insert(cause.to_owned())
    }

    /// Rows that vanish without row events are a TRUNCATE, and those that appear need a snapshot.
    fn publish_effects(
        &mut self,
        effects: Effects,
        commit: &Commit,
        tables: &mut StreamTables<'_>,
    ) {
        tables.forget_plans();
        if effects.wrote_elsewhere && self.is_first_warning_of(WROTE_ELSEWHERE) {
            tracing::warn!("at {}: {WROTE_ELSEWHERE}", commit.transaction);
        }
        for (row, (name, &how)) in (0..).zip(&effects.lose_rows) {
            let number = RowNumber { event: 0, row };
            if number >= commit.first_unpublished
                && let Some(table) = tables.enrolled.get(name)
            {
                self.push_truncate(table, how, commit, number);
            }
        }
        if !effects.lose_rows.is_empty() || !effects.gain_rows.is_empty() {
            for (name, table) in &tables.enrolled {
                self.mark_table(name, table, &effects);
            }
        }
        if !self.table_marks.is_empty() || !effects.created.is_empty() {
            self.have_tables_changed = true;
        }
        // A name that was looked up in vain may stand for a table from here on.
        for name in &effects.created {
            tables.looked_up.remove(name);
        }
        tables.looked_up.extend(effects.removed);
    }

    fn push_truncate(
        &mut self,
        table: &EnrolledTable,
        how: RowLoss,
        commit: &Commit,
        number: RowNumber,
    ) {
        if how != RowLoss::Truncate {
            tracing::warn!(
                "at {}: {how} takes rows out of {} without logging them, which counts as a \
                 TRUNCATE",
                commit.transaction,
                table.name
            );
        }
        // A table that is gone from the catalog, and has had no rows in this stream, has no schema.
        let schema = table.schema.clone().unwrap_or_else(|| {
            Arc::new(Table {
                name: table.name.clone(),
                ..Table::default()
            })
        });
        let origin = commit.transaction.origin(number);
        let no_rows = |_: &mut Rows| Ok::<_, Infallible>(Images::default());
        let Ok(()) = self
            .batch
            .push(&schema, Operation::Truncate, commit.time, origin, no_rows);
    }

    /// Asks for a table's snapshot, or takes it out of the checkpoint, if the effects call for it.
    fn mark_table(&mut self, folded_name: &str, table: &EnrolledTable, effects: &Effects) {
        // Consumers that are told to clear a table must get its remaining rows again.
        let is_cleared_too_far = effects.keep_some_rows.contains(folded_name)
            && self.config.capture.table_rules.emits_truncate(&table.name);
        let progress = if effects.gain_rows.contains(folded_name) || is_cleared_too_far {
            Some(TableProgress {
                identity: table.keys.to_identity(),
                snapshot: Snapshot::Wanted,
                ..TableProgress::default()
            })
        } else if effects.removed.contains(folded_name) {
            None
        } else {
            return;
        };
        let name = table.name.clone();
        self.table_marks.push(Mark::Table { name, progress });
    }
}
