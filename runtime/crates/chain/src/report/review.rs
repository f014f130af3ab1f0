//! Binds a chain to all of the source's tables, to find what would stop it later.

use std::sync::Arc;

use weir_model::{Findings, History, Result, Table};

use super::names::NameCheck;
use crate::chain::Chain;
use crate::guard::{Guard, check_no_lookalike_is_exposed};

impl Chain {
    /// Fails if the steps or the target cannot take a table. It runs guests, so it blocks.
    pub fn vet(&mut self, table: &Arc<Table>) -> Result<()> {
        self.bind(table)?;
        Ok(())
    }

    /// Fails as [`Chain::vet`] does, or if the table could be one of the history's under another
    /// name, where the chain hides less of it.
    pub fn vet_passing_name(&mut self, table: &Arc<Table>, history: &History) -> Result<()> {
        check_no_lookalike_is_exposed(history, &self.bind(table)?.exit.summary)
    }

    /// Binds each table, has the guard admit it, and checks that the names in the pipeline match
    /// something. Returns the topics or tables that are sure to be needed.
    ///
    /// A problem that is in `findings` already is taken to mean that `tables` may lack some.
    /// `on_record` names the tables that the pipeline has captured or skipped, which may be gone.
    pub fn review(
        &mut self,
        tables: &[Arc<Table>],
        on_record: &[String],
        guard: &mut Guard,
        findings: &mut Findings,
    ) -> Vec<Arc<str>> {
        let compiled = self.compiled().clone();
        let mut has_seen_all_tables = findings.problems.is_empty() && !tables.is_empty();
        let mut names = NameCheck::new(&compiled);
        let mut guard_refusals = Vec::new();
        let mut destinations = Vec::new();
        for table in tables {
            let Some(bound) = findings.note(self.bind(table)) else {
                has_seen_all_tables = false;
                continue;
            };
            names.meet(&bound.steps);
            if let Err(refusal) = guard.admit_at_start(&bound.exit.summary) {
                guard_refusals.push(refusal);
            }
            findings.note(bound.exit.encoder.check());
            destinations.extend(bound.destinations());
        }
        // Otherwise a name may belong to a table that could not be read or bound.
        if has_seen_all_tables {
            names.report(tables, on_record, findings);
        }
        // These come last, since a mistyped name may well be what caused them.
        findings.problems.extend(guard_refusals);

        destinations.sort();
        destinations.dedup();
        destinations
    }
}
