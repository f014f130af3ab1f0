//! Turns a committed transaction into events.

use std::collections::HashSet;
use std::sync::Arc;

use weir_model::{
    Batch, Error, Mark, Operation, Origin, Result, Rows, Snapshot, Table, TableProgress,
};

use super::binlog::rows::{RowEvent, cut_short};
use super::binlog::tracker::Committed;
use super::binlog::transaction::Gap;
use super::effects::Effects;
use super::plans::Plans;
use crate::SourceSettings;
use crate::ledger::Ledger;

const WROTE_ELSEWHERE: &str = "changes of other tables are logged as SQL; what their triggers or views do to captured tables is not seen";

pub struct Publisher<'a> {
    pub settings: &'a SourceSettings,
    pub ledger: &'a Ledger,
    pub batch: Batch,
    /// Marks that hold only once the transaction at hand is published whole.
    pub marks: Vec<Mark>,
    /// Whether the tables must be selected again before the stream goes on.
    pub tables_changed: bool,
    pub scratch: String,
    /// The causes that have been warned of.
    pub warned: HashSet<String>,
}

impl Publisher<'_> {
    /// After an error, the batch's last mark is the position right before its cause.
    pub async fn publish(&mut self, mut committed: Committed, plans: &mut Plans<'_>) -> Result<()> {
        let Committed {
            transaction,
            time,
            skip,
            ..
        } = &committed;
        let (transaction, time, skip) = (transaction.clone(), *time, *skip);
        let origin = |row| Origin::Mysql {
            transaction: transaction.clone(),
            row,
        };
        let mut effects = Effects::of(&committed.content.statements, plans);
        for gap in committed
            .content
            .gaps
            .drain(..)
            .chain(effects.gaps.drain(..))
        {
            self.cannot_capture(&origin(skip), gap, plans)?;
        }
        if !committed.content.statements.is_empty() {
            plans.known.clear();
            self.carry_out(effects, plans, time, &origin, skip);
        }

        let mut held = committed.content.into_rows();
        while let Some(event) = held.next().inspect_err(|_| self.batch = Batch::default())? {
            if event.number < skip.0 {
                continue;
            }
            let table = &event.plan.table;
            let gap = |fault| Gap {
                table: Some(table.name.clone()),
                cause: format!("{} {fault}", table.name),
            };
            let Some(mut rows) = RowEvent::parse(event.kind, event.body, event.plan) else {
                self.cannot_capture(
                    &origin(skip.max((event.number, 0))),
                    gap(cut_short()),
                    plans,
                )?;
                continue;
            };
            for here in (0..).map(|row| (event.number, row)) {
                if rows.is_done() {
                    break;
                } else if here < skip {
                    let _ = rows.next(&mut Rows::new(table.columns.len()), &mut self.scratch);
                    continue;
                } else if self.batch.is_full() {
                    self.batch.marks.extend(origin(here).before());
                    self.ledger.send(&mut self.batch).await;
                }
                let (operation, scratch) = (rows.operation, &mut self.scratch);
                if let Err(fault) = self
                    .batch
                    .push(table, operation, time, origin(here), |into| {
                        rows.next(into, scratch)
                    })
                {
                    self.cannot_capture(&origin(here), gap(fault), plans)?;
                }
            }
        }
        Ok(())
    }

    /// Stops, unless a snapshot is about to stand in, or the user has said to pass over this very transaction.
    fn cannot_capture(
        &mut self,
        origin: &Origin,
        Gap { table, cause }: Gap,
        plans: &Plans<'_>,
    ) -> Result<()> {
        let is_made_up_for = match &table {
            Some(table) => plans
                .tables
                .get(&plans.patterns.fold(table))
                .is_some_and(|table| table.awaits_snapshot),
            None => plans.tables.values().all(|table| table.awaits_snapshot),
        };
        if self.settings.pass_over.contains(&origin.to_string()) {
            tracing::warn!("passing over what cannot be captured at {origin}: {cause}");
        } else if !is_made_up_for {
            self.batch.marks.extend(origin.before());
            return Err(
                Error::fatal(format!("at {origin}: {cause}")).remedy(format!(
                    "mend the cause; then --resnapshot {} publishes the rows as they are now, or \
                 --opt source.pass_over={origin} goes on without this change",
                    table.as_deref().unwrap_or("'*.*'")
                )),
            );
        } else if self.warned.insert(cause.clone()) {
            tracing::warn!(
                "a snapshot stands in for what cannot be captured, first at {origin}: {cause}"
            );
        }
        Ok(())
    }

    /// Rows that vanish without row events are a TRUNCATE, and those that appear need a snapshot.
    fn carry_out(
        &mut self,
        effects: Effects,
        plans: &mut Plans<'_>,
        time: i64,
        origin: &dyn Fn((u32, u32)) -> Origin,
        skip: (u32, u32),
    ) {
        if effects.wrote_elsewhere && self.warned.insert(WROTE_ELSEWHERE.into()) {
            tracing::warn!("at {}: {WROTE_ELSEWHERE}", origin(skip));
        }
        for ((folded, how), row) in effects
            .emptied
            .iter()
            .zip(0..)
            .filter(|&(_, row)| (0, row) >= skip)
        {
            let Some(enrolment) = plans.tables.get(folded) else {
                continue;
            };
            if *how != "TRUNCATE" {
                tracing::warn!(
                    "at {}: {how} takes rows out of {} without logging them, which counts as a TRUNCATE",
                    origin(skip),
                    enrolment.name
                );
            }
            let unknown = || {
                Arc::new(Table {
                    name: enrolment.name.clone(),
                    ..Table::default()
                })
            };
            let table = enrolment.table.clone().unwrap_or_else(unknown);
            let Ok(()) = self.batch.push::<std::convert::Infallible>(
                &table,
                Operation::Truncate,
                time,
                origin((0, row)),
                |_| Ok((None, None)),
            );
        }
        // Consumers that are told to clear a table must get its remaining rows again.
        let is_cleared = |name: &str| {
            self.settings
                .emits_truncate
                .iter()
                .rfind(|(glob, _)| glob.matches(name))
                .is_some_and(|(_, emits)| *emits)
        };
        for (folded, enrolment) in plans
            .tables
            .iter()
            .filter(|_| !effects.emptied.is_empty() || !effects.filled.is_empty())
        {
            let name = enrolment.name.clone();
            if effects.filled.contains(folded)
                || (effects.partly.contains(folded) && is_cleared(&name))
            {
                self.marks.push(Mark::Table(
                    name,
                    Some(TableProgress {
                        identity: enrolment.keys.clone(),
                        snapshot: Snapshot::Wanted,
                    }),
                ));
            } else if effects.gone.contains(folded) {
                self.marks.push(Mark::Table(name, None));
            }
        }
        // A name that was sought in vain may now stand for a table.
        effects
            .new
            .iter()
            .for_each(|name| _ = plans.sought.remove(name));
        plans.sought.extend(effects.gone);
        self.tables_changed |= !self.marks.is_empty() || !effects.new.is_empty();
    }
}
