//! Turns a committed transaction into events.

use std::sync::Arc;

use weir_model::{Batch, Error, Mark, Operation, Origin, Result, Snapshot, Table, TableProgress};

use super::binlog::rows::{RowEvent, cut_short};
use super::binlog::tracker::Committed;
use super::effects::Effects;
use super::plans::Plans;
use crate::SourceSettings;
use crate::ledger::Ledger;

pub struct Publisher<'a> {
    pub settings: &'a SourceSettings,
    pub ledger: &'a Ledger,
    pub batch: Batch,
    /// Marks that hold only once the transaction at hand is published whole.
    pub marks: Vec<Mark>,
    /// Whether the tables must be selected again before the stream goes on.
    pub tables_changed: bool,
    pub scratch: String,
    pub warned_of_statements: bool,
}

impl Publisher<'_> {
    /// After an error, the batch's last mark is the position right before its cause.
    pub async fn publish(&mut self, mut committed: Committed, plans: &mut Plans<'_>) -> Result<()> {
        let Committed { transaction, time, skip, .. } = &committed;
        let (transaction, time, skip) = (transaction.clone(), *time, *skip);
        let origin = |row| Origin::Mysql { transaction: transaction.clone(), row };
        let effects = Effects::of(&committed.content.statements, plans);
        let unseen = effects.unseen.clone().map(|cause| {
            (cause, "keep binlog_format = ROW in every session, and publish the table again with --resnapshot".into())
        });
        if let Some((cause, remedy)) = committed.content.problem.take().or(unseen) {
            self.cannot_capture(&origin(skip), &cause, &remedy)?;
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
            let (table, mut row) = (&event.plan.table, 0);
            let mut rows = RowEvent::parse(event.kind, event.body, event.plan);
            let mut fault = rows.is_none().then(cut_short);
            while let Some(rows) = rows.as_mut().filter(|rows| !rows.is_done() && fault.is_none()) {
                let here = (event.number, row);
                if self.batch.is_full() && here >= skip {
                    self.batch.marks.extend(origin(here).before().map(Mark::Position));
                    self.ledger.send(&mut self.batch).await;
                }
                let batch = if here < skip { &mut Batch::default() } else { &mut self.batch };
                fault = batch
                    .push(table, rows.operation, time, origin(here), |into| rows.next(into, &mut self.scratch))
                    .err();
                row += u32::from(fault.is_none());
            }
            if let Some(fault) = fault {
                let remedy = format!(
                    "leave the column out with [source.columns], or mend the value and use --resnapshot {}",
                    table.name
                );
                self.cannot_capture(
                    &origin(skip.max((event.number, row))),
                    &format!("{} {fault}", table.name),
                    &remedy,
                )?;
            }
        }
        Ok(())
    }

    /// Stops, unless the user has said to pass over this very transaction.
    fn cannot_capture(&mut self, origin: &Origin, cause: &str, remedy: &str) -> Result<()> {
        if self.settings.pass_over.contains(&origin.to_string()) {
            tracing::warn!("passing over what cannot be captured at {origin}: {cause}");
            return Ok(());
        }
        self.batch.marks.extend(origin.before().map(Mark::Position));
        Err(Error::fatal(format!("at {origin}: {cause}"))
            .remedy(format!("{remedy}; --opt source.pass_over={origin} goes on without it")))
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
        if effects.wrote_elsewhere && !std::mem::replace(&mut self.warned_of_statements, true) {
            tracing::warn!(
                "at {}: changes of other tables are logged as SQL; what their triggers or views do to captured tables is not seen",
                origin(skip)
            );
        }
        for ((folded, how), row) in effects.emptied.iter().zip(0..).filter(|&(_, row)| (0, row) >= skip) {
            let Some(enrolment) = plans.tables.get(folded) else { continue };
            if *how != "TRUNCATE" {
                tracing::warn!(
                    "at {}: {how} takes rows out of {} without logging them, which counts as a TRUNCATE",
                    origin(skip),
                    enrolment.name
                );
            }
            let unknown = || {
                Arc::new(Table { name: enrolment.name.clone(), columns: Vec::new(), key: Vec::new(), complete: false })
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
            self.settings.emits_truncate.iter().rfind(|(glob, _)| glob.matches(name)).is_some_and(|(_, emits)| *emits)
        };
        for (folded, enrolment) in
            plans.tables.iter().filter(|_| !effects.emptied.is_empty() || !effects.filled.is_empty())
        {
            let name = enrolment.name.clone();
            if effects.filled.contains(folded) || (effects.partly.contains(folded) && is_cleared(&name)) {
                self.marks.push(Mark::Table(
                    name,
                    Some(TableProgress { identity: enrolment.keys.clone(), snapshot: Snapshot::Wanted }),
                ));
            } else if effects.gone.contains(folded) {
                self.marks.push(Mark::Table(name, None));
            }
        }
        // A name that was sought in vain may now stand for a table.
        effects.new.iter().for_each(|name| _ = plans.sought.remove(name));
        plans.sought.extend(effects.gone);
        self.tables_changed |= !self.marks.is_empty() || !effects.new.is_empty();
    }
}
