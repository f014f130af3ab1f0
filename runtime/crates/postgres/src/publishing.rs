//! Keeps Weir's own publications in line with the selected tables.
//!
//! The first publication has every table with a replica identity. PostgreSQL refuses to update a
//! table without one that is published for updates, so those are in a second, of inserts alone.
//!
//! The stream fails at a change from before one of its publications was made. The first is made
//! before the slot. The second may be needed only later, and is then left empty and unused until
//! the stream is past every transaction that was open when it was made.

use std::collections::HashSet;

use weir_model::{Error, Result};

use crate::catalog::{Listing, Publication, publication};
use crate::config::RunNames;
use crate::connection::{PgError, QueryConnection, sqlstate};
use crate::selection::{SelectedTable, TableSelection};

/// Changing a table's entry takes a lock that a migration may hold for long.
const BRIEF_LOCK_WAIT: &str = "SET LOCAL lock_timeout = '100ms';";

/// What to do about a table that another session has locked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnLocked {
    Wait,
    /// Leave it as it is, and out of the selection if it is new, so that the others flow.
    Defer,
}

pub struct Publisher<'a> {
    pub catalog: &'a mut QueryConnection,
    pub names: &'a RunNames,
    /// The server process of a trial's slot.
    pub trial_process: Option<u32>,
    /// Whether the stream can be asked for the second publication.
    pub may_use_insert_publication: bool,
    pub on_locked: OnLocked,
}

/// What [`Publisher::publish`] has left undone.
#[derive(Default)]
pub struct Deferred {
    /// The tables that have been taken out of the selection, since they are locked.
    pub locked: Vec<String>,
    /// Whether others have been, since they wait for the second publication.
    pub awaits_insert_publication: bool,
}

impl Publisher<'_> {
    /// Makes and changes the publications, and gives each of the selection's tables its entry.
    pub async fn publish(&mut self, selection: &mut TableSelection) -> Result<Deferred> {
        let mut deferred = Deferred::default();
        if !selection.weir_keeps_publication {
            return Ok(deferred);
        }
        if !self.may_use_insert_publication {
            let before = selection.tables.len();
            let is_ready = |table: &SelectedTable| !table.definition.is_insert_only();
            selection.tables.retain(is_ready);
            deferred.awaits_insert_publication = selection.tables.len() < before;
        }
        let creation = self.creation(selection, deferred.awaits_insert_publication);
        let changes = self.changes(selection);
        if creation.is_empty() && changes.is_empty() {
            return Ok(deferred);
        }
        let name = &self.names.publication;
        let failed = |error: Error| error.within(format_args!("cannot set up publication {name}"));
        self.execute(&creation, &changes).await.map_err(failed)?;

        // The oids of the new entries are part of the tables' identities.
        let listing = Listing::read(self.catalog).await?;
        let second = self.names.insert_publication();
        selection.publication = Publication::read(self.catalog, name).await?;
        selection.insert_publication = Publication::read(self.catalog, &second).await?;
        for mut table in std::mem::take(&mut selection.tables) {
            let listed = listing.get(table.definition.oid);
            table.entry = listed.and_then(|listed| selection.entry_for(listed, &listing));
            if table.entry.is_some() {
                selection.tables.push(table);
            } else if self.on_locked == OnLocked::Defer {
                deferred.locked.push(table.name().to_owned());
            } else {
                let cause = "someone else changed it or its tables at the same time";
                return Err(failed(Error::environment(cause)));
            }
        }
        Ok(deferred)
    }

    /// Takes the tables out of the first publication whose updates fail because they are in it.
    pub async fn withdraw_endangered(&mut self, selection: &TableSelection) -> Result<()> {
        let Some(first) = &selection.publication else {
            return Ok(());
        };
        if !selection.weir_keeps_publication || !first.is_owned {
            return Ok(());
        }
        for &oid in &selection.endangered {
            if let Some(entry) = first.table_entry(oid) {
                let statement = publication::drop_table_statement(&first.name, entry);
                self.execute_unless_locked(&statement).await?;
            }
        }
        Ok(())
    }

    /// Returns the statements that make the publications that are missing.
    fn creation(&self, selection: &TableSelection, awaits_second: bool) -> String {
        let mut statements = String::new();
        if selection.publication.is_none() {
            let name = &self.names.publication;
            statements += &publication::create_statement(name, [], self.catalog.server().major);
            statements += &publication::claim_statement(name, self.trial_process);
        }
        let needs_second =
            awaits_second || selection.definitions().any(|table| table.is_insert_only());
        if needs_second && selection.insert_publication.is_none() {
            let name = self.names.insert_publication();
            statements += &publication::create_insert_only_statement(&name);
            statements += &publication::claim_statement(&name, self.trial_process);
        }
        statements
    }

    /// Returns the statements that leave each publication with just its tables. Those about one
    /// table are one item.
    fn changes(&self, selection: &TableSelection) -> Vec<String> {
        let mut changes = Vec::new();
        let selected: HashSet<u32> = selection.definitions().map(|table| table.oid).collect();
        let publications = [&selection.publication, &selection.insert_publication];
        for existing in publications.into_iter().flatten() {
            for entry in &existing.tables {
                if existing.is_owned && !selected.contains(&entry.member) {
                    changes.push(publication::drop_table_statement(&existing.name, entry));
                }
            }
        }
        for table in selection.definitions() {
            let (name, right, wrong) = if table.is_insert_only() {
                let name = self.names.insert_publication();
                (name, &selection.insert_publication, &selection.publication)
            } else {
                let name = self.names.publication.clone();
                (name, &selection.publication, &selection.insert_publication)
            };
            let mut statements = String::new();
            if let Some(wrong) = wrong
                && let Some(entry) = wrong.table_entry(table.oid)
            {
                statements += &publication::drop_table_statement(&wrong.name, entry);
            }
            if !right.as_ref().is_some_and(|right| right.has(table)) {
                statements += &publication::add_statement(&name, [table]);
            }
            if !statements.is_empty() {
                changes.push(statements);
            }
        }
        changes
    }

    async fn execute(&mut self, creation: &str, changes: &[String]) -> Result<()> {
        let all = creation.to_owned() + &changes.concat();
        if self.on_locked == OnLocked::Wait {
            return self.catalog.execute(&all).await.map_err(retry_if_gone);
        }
        if self.execute_unless_locked(&all).await? {
            return Ok(());
        }
        self.catalog.execute(creation).await?;
        for change in changes {
            self.execute_unless_locked(change).await?;
        }
        Ok(())
    }

    /// Runs statements in one transaction. Returns false if a table was locked, or has just gone.
    async fn execute_unless_locked(&mut self, statements: &str) -> Result<bool> {
        let statements = format!("{BRIEF_LOCK_WAIT}{statements}");
        match self.catalog.execute(&statements).await {
            Ok(()) => Ok(true),
            Err(failure) if failure.is(sqlstate::LOCK_NOT_AVAILABLE) || is_gone(&failure) => {
                Ok(false)
            }
            Err(failure) => Err(failure.into()),
        }
    }
}

/// Tells whether a statement has named a table that was dropped or renamed since it was listed.
fn is_gone(failure: &PgError) -> bool {
    let codes = [
        sqlstate::UNDEFINED_TABLE,
        sqlstate::UNDEFINED_OBJECT,
        sqlstate::INVALID_SCHEMA_NAME,
        sqlstate::DUPLICATE_OBJECT,
    ];
    codes.iter().any(|code| failure.is(code))
}

fn retry_if_gone(failure: PgError) -> Error {
    if is_gone(&failure) {
        Error::environment(failure.error.cause)
    } else {
        failure.into()
    }
}
