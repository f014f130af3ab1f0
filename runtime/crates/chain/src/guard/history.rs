//! Holds today's chain against its [`History`]: what it has hidden and how it has made keys.
//!
//! The history is kept in the checkpoint, so that neither an edit of the pipeline nor a change of
//! schema undoes those things unnoticed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use weir_model::{Error, History, MaskScope, Origin, Result, Table, TableHistory};

use super::summary::{TableSummary, is_covered};

const HOW_TO_ACCEPT: &str = "if that is meant, start once with --accept-change";

/// Admits each version of a table, in the order in which they are published.
#[derive(Default)]
pub struct Guard {
    history: History,
    tables: HashMap<String, TableInRun>,
}

/// What the guard has seen of one table in this run.
#[derive(Default)]
struct TableInRun {
    /// The table as the source's catalog had it when this run started.
    at_start: Option<Arc<Table>>,
    latest: Option<Admitted>,
    /// The hidden and protected columns that changes from the log have had.
    private_in_log: BTreeSet<String>,
}

struct Admitted {
    summary: Arc<TableSummary>,
    schema_from: SchemaFrom,
}

/// Where a version of a table was found.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SchemaFrom {
    /// The start-up checks and snapshots read the catalog, which may be ahead of the log.
    Catalog,
    Log,
}

impl Guard {
    pub fn new(history: History) -> Self {
        Self {
            history,
            tables: HashMap::new(),
        }
    }

    /// Returns the history. It is the same shared map for as long as nothing in it changes.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// Returns the latest version of each table that has been admitted.
    pub fn tables(&self) -> Vec<Arc<Table>> {
        let admitted = self.tables.values().filter_map(|seen| seen.latest.as_ref());
        admitted
            .map(|latest| latest.summary.table.clone())
            .collect()
    }

    /// Returns whether any version of a table has been admitted in this run.
    pub fn has_admitted(&self, table: &str) -> bool {
        self.latest(table).is_some()
    }

    /// Returns whether a table's key values may be stored. For a table not yet seen, they may not.
    pub fn may_store_keys(&self, table: &str) -> bool {
        let latest = self.latest(table);
        latest.is_some_and(|latest| !latest.summary.has_private_key)
    }

    /// Fails unless a table's events may be published. `origin` is that of the first of them.
    pub fn admit(&mut self, summary: &Arc<TableSummary>, origin: &Origin) -> Result<()> {
        let schema_from = if origin.is_snapshot() {
            SchemaFrom::Catalog
        } else {
            SchemaFrom::Log
        };
        self.admit_version(summary, schema_from)
    }

    /// Admits a table as the start-up checks have found it in the catalog.
    pub(crate) fn admit_at_start(&mut self, summary: &Arc<TableSummary>) -> Result<()> {
        self.admit_version(summary, SchemaFrom::Catalog)?;
        let seen = self.tables.entry(summary.table.name.clone()).or_default();
        seen.at_start = Some(summary.table.clone());
        Ok(())
    }

    fn latest(&self, table: &str) -> Option<&Admitted> {
        self.tables.get(table)?.latest.as_ref()
    }

    fn admit_version(
        &mut self,
        summary: &Arc<TableSummary>,
        schema_from: SchemaFrom,
    ) -> Result<()> {
        let name = &summary.table.name;
        // Most batches bring the very summary that was admitted last. It needs another look only if
        // it has so far come from the catalog, and now comes from the log.
        if let Some(latest) = self.latest(name)
            && Arc::ptr_eq(&latest.summary, summary)
        {
            let is_new_to_log = schema_from == SchemaFrom::Log && latest.schema_from != schema_from;
            if !is_new_to_log {
                return Ok(());
            }
        }

        let seen = self.tables.entry(name.clone()).or_default();
        let mut past = self.history.get(name).cloned().unwrap_or_default();
        check_exposure(&past, summary)?;
        check_keys(&past, summary)?;
        // A private column that is gone may have been renamed, and so have slipped its mask. An
        // older version of the table may lack one too. That passes, and is kept out of the history.
        let vanished = vanished_columns(&past, &summary.table);
        if vanished.is_empty() {
            remember(&mut past, summary);
            if self.history.get(name) != Some(&past) {
                Arc::make_mut(&mut self.history).insert(name.clone(), past);
            }
        } else if !seen.may_predate(&vanished, summary) {
            return Err(vanished_error(vanished[0], name));
        }

        if schema_from == SchemaFrom::Log {
            let private = summary.hidden.keys().chain(&summary.protected);
            seen.private_in_log.extend(private.cloned());
        }
        seen.latest = Some(Admitted {
            summary: summary.clone(),
            schema_from,
        });
        Ok(())
    }
}

impl TableInRun {
    /// Returns whether a version that lacks these columns may simply be from before they were
    /// added, since the log is behind the catalog.
    ///
    /// That is harmless as long as it shows nothing that the start-up checks have not seen. A
    /// column that they have not seen could be a private one under a new name.
    fn may_predate(&self, vanished: &[&str], summary: &TableSummary) -> bool {
        let log_has_had = |column: &&str| self.private_in_log.contains(*column);
        if vanished.iter().any(log_has_had) {
            return false;
        }
        let Some(at_start) = &self.at_start else {
            return false;
        };
        summary.table.columns.iter().all(|column| {
            at_start.position(&column.name).is_some() || summary.always_hides(&column.name)
        })
    }
}

/// Fails if a column that is still there is hidden less than it has been.
fn check_exposure(past: &TableHistory, summary: &TableSummary) -> Result<()> {
    let table = &summary.table;
    let not_hidden = BTreeSet::new();
    for (column, past_scopes) in &past.hidden {
        if table.position(column).is_some() {
            let scopes = summary.hidden.get(column).unwrap_or(&not_hidden);
            check_still_hidden(table, column, past_scopes, scopes)?;
        }
    }
    for (column, past_scopes) in &past.added {
        if let Some(scopes) = summary.added.get(column) {
            check_still_hidden(table, column, past_scopes, scopes)?;
        }
    }
    Ok(())
}

/// Fails if the table has a column that is hidden in some table, and is hidden less in this one.
pub fn check_no_lookalike_is_exposed(history: &History, summary: &TableSummary) -> Result<()> {
    for (name, past) in history.iter() {
        if check_exposure(past, summary).is_err() {
            return Err(Error::fatal(format!(
                "it may be {name} under another name, where the chain would hide less of it"
            )));
        }
    }
    Ok(())
}

fn check_still_hidden(
    table: &Table,
    column: &str,
    past_scopes: &BTreeSet<MaskScope>,
    scopes: &BTreeSet<MaskScope>,
) -> Result<()> {
    let Some(exposed) = past_scopes.iter().find(|past| !is_covered(past, scopes)) else {
        return Ok(());
    };
    let place = match &exposed.path {
        Some(path) => format!("{column}/{path}"),
        None => column.to_owned(),
    };
    let cause = format!(
        "the chain could expose column {place} of {}, which it has hidden so far",
        table.name
    );
    Err(Error::fatal(cause).remedy(format!("hide it as before; {HOW_TO_ACCEPT}")))
}

/// Fails if rows with the same primary key would get other keys than they have had.
fn check_keys(past: &TableHistory, summary: &TableSummary) -> Result<()> {
    if let Some(past_digest) = past.keys.get(&primary_key_name(&summary.table))
        && let Some(digest) = &summary.key_digest
        && digest != past_digest
    {
        let cause = format!(
            "the chain would give the rows of {} other keys than it has so far",
            summary.table.name
        );
        return Err(Error::fatal(cause).remedy(format!(
            "messages under the old keys would stay in their topic; {HOW_TO_ACCEPT}"
        )));
    }
    Ok(())
}

/// Returns the name by which [`TableHistory::keys`] knows the table's primary key.
fn primary_key_name(table: &Table) -> String {
    table.key_names().collect::<Vec<_>>().join(",")
}

/// Returns the hidden and protected columns that the table is sure to have lost.
fn vanished_columns<'a>(past: &'a TableHistory, table: &Table) -> Vec<&'a str> {
    let mut vanished = Vec::new();
    for column in past.hidden.keys().chain(&past.protected) {
        if table.complete && table.position(column).is_none() {
            vanished.push(column.as_str());
        }
    }
    vanished
}

fn vanished_error(column: &str, table: &str) -> Error {
    let cause = format!("hidden or protected column {column} has vanished from {table}");
    Error::fatal(cause).remedy(
        "if it was renamed, hide it under both names, with optional = true on the step; \
         then start once with --accept-change",
    )
}

fn remember(past: &mut TableHistory, summary: &TableSummary) {
    past.hidden.extend(summary.hidden.clone());
    for (column, scopes) in &summary.added {
        if !scopes.is_empty() {
            past.added.insert(column.clone(), scopes.clone());
        }
    }
    past.protected.extend(summary.protected.iter().cloned());
    if let Some(digest) = &summary.key_digest {
        let primary_key = primary_key_name(&summary.table);
        past.keys.insert(primary_key, digest.clone());
    }
}

#[cfg(test)]
mod tests {
    use weir_model::Column;

    use super::*;
    use crate::guard::summary::Masks;

    /// Returns the summary of a table with these columns, of which the chain hides `hidden`.
    fn summary(columns: &[&str], hidden: &[&str]) -> Arc<TableSummary> {
        let table = Table {
            name: "users".into(),
            columns: columns.iter().copied().map(Column::untyped).collect(),
            key: vec![0],
            complete: true,
            topic: None,
        };
        let mut masks = Masks::new();
        for column in hidden {
            masks.insert(column.to_string(), BTreeSet::from([MaskScope::default()]));
        }
        Arc::new(TableSummary {
            table: Arc::new(table),
            hidden: masks,
            added: Masks::new(),
            protected: BTreeSet::new(),
            has_private_key: false,
            key_digest: Some("digest".into()),
        })
    }

    #[test]
    fn the_history_is_another_map_only_once_something_in_it_has_changed() {
        let mut guard = Guard::default();
        let origin = Origin::Snapshot;
        let columns = ["id", "email", "phone"];
        guard
            .admit(&summary(&columns, &["email"]), &origin)
            .unwrap();
        let saved = guard.history().clone();

        // Each transform thread makes a summary of its own.
        guard
            .admit(&summary(&columns, &["email"]), &origin)
            .unwrap();
        assert!(Arc::ptr_eq(&saved, guard.history()));

        guard.admit(&summary(&columns, &[]), &origin).unwrap_err();
        assert!(Arc::ptr_eq(&saved, guard.history()));

        let hides_more = summary(&columns, &["email", "phone"]);
        guard.admit(&hides_more, &origin).unwrap();
        assert_eq!(saved["users"].hidden.len(), 1);
        assert_eq!(guard.history()["users"].hidden.len(), 2);
    }

    #[test]
    fn a_version_may_lack_a_hidden_column_only_if_it_shows_nothing_new() {
        let mut guard = Guard::default();
        let at_start = summary(&["id", "email"], &["email"]);
        guard.admit_at_start(&at_start).unwrap();

        let older = summary(&["id"], &[]);
        guard.admit_version(&older, SchemaFrom::Log).unwrap();
        let renamed = summary(&["id", "mail"], &[]);
        guard.admit_version(&renamed, SchemaFrom::Log).unwrap_err();

        // Once the log has had the column, no later version can be from before it.
        guard.admit_version(&at_start, SchemaFrom::Log).unwrap();
        guard.admit_version(&older, SchemaFrom::Log).unwrap_err();
    }
}
