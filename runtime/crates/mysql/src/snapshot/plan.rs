//! Plans how to read each of a group of tables.

use std::collections::HashMap;

use weir_database::{Setback, WantedTable};
use weir_model::{Error, Result};

use super::condition;
use super::query::TableQuery;
use super::reader::{Pause, ReaderMode, TableReader};
use crate::catalog::TableDefinition;
use crate::connection::{Connection, QueryError, code};
use crate::known_keys::{KeyColumns, KnownKeys};
use crate::survey::{SelectedTable, check_rights_to_read};
use crate::table_name::TableName;

impl TableReader {
    pub(super) async fn plan_group(
        &mut self,
        tables: &[WantedTable],
    ) -> Result<Vec<Result<TableQuery, Setback>>> {
        let mut names = Vec::new();
        for table in tables {
            names.extend(TableName::readings(&table.name));
        }
        let definitions = self.catalog.describe_all(&names).await?;
        let estimates = self.catalog.estimate_rows(&names).await?;
        let mut found = HashMap::new();
        for (definition, rows) in definitions.into_iter().zip(estimates) {
            if !definition.columns.is_empty() {
                found.insert(definition.name.to_string(), (definition, rows));
            }
        }

        let mut plans = Vec::new();
        for table in tables {
            plans.push(match found.remove(&table.name) {
                Some((definition, rows)) => self.plan_table(table, definition, rows).await,
                None => Err(self.explain_absence(&table.name).await?),
            });
        }
        if let ReaderMode::Paused(Pause {
            must_wait_for_writers: true,
            ..
        }) = *self.mode
        {
            wait_for_writers(&mut self.catalog.connection, &mut plans).await?;
        }
        Ok(plans)
    }

    async fn plan_table(
        &mut self,
        wanted: &WantedTable,
        definition: TableDefinition,
        rows: u64,
    ) -> Result<TableQuery, Setback> {
        // Its changes from before the migration must not come after rows that have its new columns.
        if let ReaderMode::Paused(pause) = &*self.mode
            && pause.fingerprints.get(&wanted.name) != Some(&definition.fingerprint)
        {
            return Err(Setback::Altered);
        }
        let Ok(Some(table)) = SelectedTable::of(definition, &self.config, &self.catalog.server)
        else {
            return Err(self.ask_for_reselection());
        };
        let condition = wanted.progress.snapshot_condition.as_deref();
        if !KnownKeys::of(&wanted.progress).is_latest(&KeyColumns::of(&table.admitted.table)) {
            return Err(match condition {
                None => self.ask_for_reselection(),
                Some(_) => Error::fatal("the table's key has changed")
                    .remedy("take a snapshot of all its rows")
                    .into(),
            });
        }
        if let Some(condition) = condition {
            let connection = &mut self.catalog.connection;
            match condition::check(connection, &table.definition.name, condition).await {
                Ok(()) => {}
                Err(failure) if failure.is_lock_conflict() => return Err(Setback::Locked),
                Err(failure) => return Err(condition::explain(failure).into()),
            }
        }
        Ok(TableQuery::new(&table, condition, rows))
    }

    /// Says why the catalog does not show a table.
    async fn explain_absence(&mut self, table: &str) -> Result<Setback> {
        let name = Vec::from_iter(TableName::readings(table).next());
        let problems = check_rights_to_read(&mut self.catalog, &name).await?;
        let altered = self.ask_for_reselection();
        let is_forbidden = problems.iter().any(Option::is_some);
        Ok(if is_forbidden {
            Setback::Forbidden
        } else {
            altered
        })
    }

    /// Leaves it to the next survey to say what becomes of a table that is gone, is unusable, or
    /// has another key.
    pub(super) fn ask_for_reselection(&self) -> Setback {
        if let ReaderMode::BesideStream { reselection } = &*self.mode {
            reselection.notify_one();
        }
        Setback::Altered
    }
}

/// Waits for every transaction that has written to these tables, by locking each for a moment.
///
/// Writers queue behind the lock, so the wait for it is short. If the network fails while it is
/// held, only the server can free them, which it does by ending the idle session.
async fn wait_for_writers(
    connection: &mut Connection,
    plans: &mut [Result<TableQuery, Setback>],
) -> Result<(), QueryError> {
    const SHORTEN_TIMEOUTS: &str = "SET @usual_wait = @@lock_wait_timeout, \
        @usual_idle = @@wait_timeout, lock_wait_timeout = 1, wait_timeout = 2";
    const RESTORE_TIMEOUTS: &str =
        "SET lock_wait_timeout = @usual_wait, wait_timeout = @usual_idle";

    let mut statements = Vec::new();
    for plan in plans.iter().flatten() {
        statements.push(format!(
            "LOCK TABLES {} READ",
            plan.definition.name.quoted()
        ));
    }
    // Each `LOCK TABLES` gives up the lock before it.
    statements.push("UNLOCK TABLES".to_owned());
    connection.execute(SHORTEN_TIMEOUTS).await?;
    let answers = connection.try_each(&statements).await?;
    connection.execute(RESTORE_TIMEOUTS).await?;

    for (plan, answer) in plans.iter_mut().filter(|plan| plan.is_ok()).zip(answers) {
        match answer {
            Ok(_) => {}
            Err(failure) if failure.is_lock_conflict() => *plan = Err(Setback::Locked),
            Err(failure) if failure.is(code::NO_SUCH_TABLE) => *plan = Err(Setback::Altered),
            Err(failure) => *plan = Err(failure.into()),
        }
    }
    Ok(())
}
