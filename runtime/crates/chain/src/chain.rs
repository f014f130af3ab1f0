//! One thread's running copy of a chain.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use weir_model::{Changes, Event, Operation, Result, Table};
use weir_sandbox::Step;

use crate::bound::{BoundTable, TableCache, explain_hiding, explain_table, unmatched_in_table};
use crate::compiled::CompiledChain;
use crate::process::{Processed, TableUse, process_table};

/// A chain with instances of its guests, and the tables that it has bound. Each transform thread
/// has its own. Its methods run guests, so they block.
pub struct Chain {
    compiled: Arc<CompiledChain>,
    /// The running guest of each of the compiled steps.
    guests: Vec<Step>,
    tables: TableCache,
}

impl Chain {
    pub fn new(compiled: Arc<CompiledChain>) -> Self {
        let mut guests = Vec::new();
        for step in &compiled.steps {
            guests.push(Step::new(step.sandboxed.clone()));
        }
        Self {
            compiled,
            guests,
            tables: TableCache::default(),
        }
    }

    pub fn compiled(&self) -> &Arc<CompiledChain> {
        &self.compiled
    }

    /// Takes a batch through the chain, and replaces what `processed` holds with the result.
    ///
    /// A step that fails on a batch is called again on parts of it, to find the event at fault.
    /// Setting `cancel` cuts that search short.
    pub fn process(&mut self, batch: Vec<Changes>, cancel: &AtomicBool, processed: &mut Processed) {
        processed.clear();
        for mut changes in batch {
            // Nothing from a stop on will be published.
            if let Some(stop) = &processed.stop {
                let end = stop.event.ordinal;
                changes.events.retain(|event| event.ordinal < end);
            }
            let Some(first) = changes.events.first().cloned() else {
                continue;
            };
            if let Err(error) = self.process_changes(&mut changes, &first, cancel, processed) {
                processed.stop_at(&first, error);
            }
        }
        self.compiled.log.warn_of_unmatched();
        // The records were made table by table.
        processed.records.sort();
    }

    /// Processes the events of one table, of which `first` is the first.
    fn process_changes(
        &mut self,
        changes: &mut Changes,
        first: &Event,
        cancel: &AtomicBool,
        processed: &mut Processed,
    ) -> Result<()> {
        // After an error the table is not put back, since it may be half bound.
        let mut table = self.take_or_bind(&changes.table)?;
        self.note_unmatched_names(&mut table, first);
        let guests = &mut self.guests;
        process_table(
            &self.compiled,
            guests,
            &mut table,
            changes,
            cancel,
            processed,
        )?;
        processed.tables.push(TableUse {
            summary: table.exit.summary.clone(),
            notice: table.notice.clone(),
            first: first.clone(),
        });
        self.tables.put(table, guests);
        Ok(())
    }

    /// Returns what the chain does to a table, in words, unless it cannot be bound to that table.
    pub fn explain(&mut self, table: &Arc<Table>) -> Option<String> {
        let bound = self.bind(table).ok()?;
        Some(explain_table(&bound.steps))
    }

    /// Binds a table ahead of its events.
    pub(crate) fn bind(&mut self, table: &Arc<Table>) -> Result<&BoundTable> {
        let bound = self.take_or_bind(table)?;
        Ok(self.tables.put(bound, &mut self.guests))
    }

    fn take_or_bind(&mut self, table: &Arc<Table>) -> Result<BoundTable> {
        if let Some(bound) = self.tables.take(table, &mut self.guests) {
            return Ok(bound);
        }
        let bound = BoundTable::bind(&self.compiled, &mut self.guests, table)?;
        // Without a schema, a column's name can be a value from a row.
        if table.complete {
            let explain = || explain_table(&bound.steps);
            self.compiled.observer.table_bound(&table.name, &explain);
        }
        for line in explain_hiding(&bound.steps) {
            self.compiled.log.inform_once(&line);
        }
        Ok(bound)
    }

    /// Tells the log which column names match nothing in a table that has no schema. Such a table
    /// has the columns that its events have shown, so this waits for an event with a whole row.
    fn note_unmatched_names(&self, table: &mut BoundTable, first: &Event) {
        let input = &table.steps.input;
        let has_whole_row = !matches!(first.operation, Operation::Delete | Operation::Truncate)
            && !input.fields.is_empty();
        if input.complete || !has_whole_row || table.has_noted_unmatched {
            return;
        }
        table.has_noted_unmatched = true;

        let mut names_by_owner = BTreeMap::new();
        for (step, step_input) in table.steps.with_inputs() {
            if !step.compiled.config.optional {
                let owner = format!("step {}", step.name());
                names_by_owner.insert(owner, step.unmatched_names(step_input));
            }
        }
        let protected = unmatched_in_table(&self.compiled.config.protect, &input.table);
        names_by_owner.insert("protect".to_owned(), protected);
        let log = &self.compiled.log;
        log.note_unmatched(&input.table.name, names_by_owner);
    }
}
