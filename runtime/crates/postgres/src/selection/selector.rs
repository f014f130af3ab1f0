//! Reads the catalog, picks the tables, and holds each against the publication and the checkpoint.

use std::collections::{BTreeMap, HashMap};

use weir_database::TablePatterns;
use weir_model::{Error, Findings, Progress, Result};

use super::selected::{SelectedTable, TableSelection};
use super::{patterns, rules};
use crate::catalog::{ListedTable, Listing, Publication, TableDefinition, Types, publication};
use crate::checkpoint::{TableIdentity, fact};
use crate::config::{RunNames, SourceConfig};
use crate::connection::{QueryConnection, unexpected};
use crate::slot::START_OVER;

/// What the choice of tables depends on, beside the catalog.
#[derive(Clone, Copy)]
pub struct Selector<'a> {
    pub config: &'a SourceConfig,
    pub names: &'a RunNames,
    pub progress: &'a Progress,
    pub resnapshot: &'a TablePatterns,
    /// Once a pipeline runs, a new table that cannot be captured does not stop the others.
    pub has_started: bool,
}

impl Selector<'_> {
    /// Picks the tables, and adds their problems to `findings`.
    pub async fn select(
        &self,
        catalog: &mut QueryConnection,
        types: &mut Types,
        findings: &mut Findings,
    ) -> Result<TableSelection> {
        let major = catalog.server().major;
        let listing = Listing::read(catalog).await?;
        let publication = Publication::read(catalog, &self.names.publication).await?;
        let oids = self.named_tables(&listing, publication.as_ref(), findings);
        let definitions = TableDefinition::read_all(catalog, &oids).await?;
        let type_oids = definitions.iter().flat_map(TableDefinition::type_oids);
        types.learn(catalog, type_oids.collect()).await?;

        let mut selection = TableSelection {
            tables: Vec::new(),
            weir_keeps_publication: self.config.settings.publication.is_none()
                && publication
                    .as_ref()
                    .is_none_or(Publication::is_made_by_weir),
            publication,
            existing: listing.all().map(|table| table.oid).collect(),
            passed_over: Vec::new(),
        };
        // These are reported together, so that one statement mends them all.
        let mut unpublishable = Vec::new();
        for definition in definitions {
            let Some(listed) = listing.get(definition.oid) else {
                return Err(unexpected("a table that was not asked for"));
            };
            let admitted = self.admit(definition, listed, &listing, &selection, types);
            let Some(table) = findings.note(admitted).flatten() else {
                continue;
            };
            let mut problems = self.problems_of(&table, major);
            let mut is_unpublishable = false;
            match selection.published_under_other_name(&table, listed, &listing) {
                Some(problem) => problems.push(problem),
                None => is_unpublishable = !selection.can_publish(&table),
            }

            let is_new = self.has_started && !self.progress.tables.contains_key(table.name());
            if is_new && is_unpublishable {
                problems.push(self.cannot_publish(&selection, &[&table.definition], major));
            }
            if is_new && !problems.is_empty() {
                selection.passed_over.append(&mut problems);
                continue;
            }
            findings.problems.append(&mut problems);
            if is_unpublishable {
                unpublishable.push(table.definition.clone());
            }
            selection.tables.push(table);
        }
        if !unpublishable.is_empty() {
            let tables: Vec<_> = unpublishable.iter().collect();
            let problem = self.cannot_publish(&selection, &tables, major);
            findings.problems.push(problem);
        }
        self.check_not_empty(&selection, findings);
        check_names_differ(&selection, findings);
        self.check_resnapshot(&selection, findings);
        warn_of_partitions(&selection, findings);
        Ok(selection)
    }

    /// Checks that the publication is the one that the checkpoint rests on, and has all changes.
    pub fn check_publication(&self, selection: &TableSelection, findings: &mut Findings) {
        let publication = selection.publication.as_ref();
        if let Some(recorded) = self.progress.fact::<u32>(fact::PUBLICATION_ID)
            && publication.is_none_or(|publication| publication.oid != recorded)
        {
            let cause = format!(
                "publication {} was dropped, so changes since then have not been kept for the \
                 stream",
                self.names.publication
            );
            // It goes first, because it is the cause of the tables' own problems.
            let problem = Error::fatal(cause).remedy(START_OVER);
            findings.problems.insert(0, problem);
        } else if let Some(publication) = publication {
            publication.check_operations(findings);
        }
    }

    /// Returns the oids of the tables that the patterns name, or else that the publication has.
    fn named_tables(
        &self,
        listing: &Listing,
        publication: Option<&Publication>,
        findings: &mut Findings,
    ) -> Vec<u32> {
        let mut named = HashMap::new();
        if self.config.capture.tables.is_empty()
            && let Some(publication) = publication
        {
            for table in listing.tables() {
                if publication.entry_for(table, listing).is_some() {
                    named.insert(table.oid, table);
                }
            }
        }
        for pattern in self.config.tables.iter() {
            let mut has_matched = false;
            for table in listing.tables() {
                if pattern.matches(&table.name) {
                    named.insert(table.oid, table);
                    has_matched = true;
                }
            }
            // The last table that a `*` matches may be dropped while the pipeline runs.
            let must_match = pattern.is_exact() || !self.has_started;
            if must_match && !has_matched {
                let problem = patterns::unmatched(pattern, listing);
                findings.problems.push(problem);
            }
        }
        patterns::topmost(&named, listing)
    }

    /// Returns the table with the columns that may enter, or `None` if all of it stays out.
    fn admit(
        &self,
        definition: TableDefinition,
        listed: &ListedTable,
        listing: &Listing,
        selection: &TableSelection,
        types: &Types,
    ) -> Result<Option<SelectedTable>> {
        let publication = selection.publication.as_ref();
        let entry = publication.and_then(|publication| publication.entry_for(listed, listing));
        let column_list = entry.as_ref().and_then(|entry| entry.columns.as_deref());
        let layouts = &self.config.layouts;
        let Some(layout) = layouts.of_catalog(&definition, column_list, types)? else {
            return Ok(None);
        };
        let is_resnapshot = self.resnapshot.matches(&listed.name);
        let capture = &self.config.capture;
        Ok(Some(SelectedTable {
            needs_snapshot: capture.needs_snapshot(self.progress, &listed.name, is_resnapshot),
            definition,
            layout,
            entry,
            is_resnapshot,
        }))
    }

    fn problems_of(&self, table: &SelectedTable, major: u32) -> Vec<Error> {
        let definition = &table.definition;
        let mut problems = rules::for_changes(definition, table.column_list(), major);
        if table.needs_snapshot {
            let user = &self.config.url().user;
            problems.extend(rules::for_snapshot(definition, &table.layout.table, user));
        }
        problems.extend(self.missed_changes(table));
        problems
    }

    /// Returns the problem with a table whose changes the server has not been sending all along.
    fn missed_changes(&self, table: &SelectedTable) -> Option<Error> {
        let name = table.name();
        let recorded: Option<TableIdentity> = self.progress.tables.get(name)?.identity.read();
        if table.is_resnapshot || recorded == Some(table.identity()) {
            return None;
        }
        let is_same_table = recorded.is_some_and(|recorded| recorded.table == table.definition.oid);
        let what = if is_same_table {
            let publication = &self.names.publication;
            format!("was taken out of publication {publication}, or its filter there changed")
        } else {
            "was dropped or renamed, and another table has its name".to_owned()
        };
        let cause = format!("table {name} {what}, so changes to it have been missed");
        let remedy =
            format!("run once with --resnapshot {name}; rows that are gone will get no DELETE");
        Some(Error::fatal(cause).remedy(remedy))
    }

    /// Returns the problem with tables that only someone with more rights can publish.
    fn cannot_publish(
        &self,
        selection: &TableSelection,
        tables: &[&TableDefinition],
        major: u32,
    ) -> Error {
        let name = &self.names.publication;
        let user = &self.config.url().user;
        let table_names: Vec<_> = tables.iter().map(|table| table.name()).collect();
        let list = table_names.join(", ");
        let add = publication::add_statement(name, tables.iter().copied());
        match &selection.publication {
            Some(_) if selection.weir_keeps_publication => Error::fatal(format!(
                "user {user} may not add {list} to publication {name}"
            ))
            .remedy(format!("have an administrator run: {add}")),
            Some(_) => Error::fatal(format!("publication {name} does not have {list}")).remedy(add),
            None if selection.weir_keeps_publication => Error::fatal(format!(
                "user {user} does not own {list}, and so cannot publish it"
            ))
            .remedy(selection.ask_for_publication(&self.config.slot, major)),
            None => {
                let create = publication::create_statement(name, selection.definitions(), major);
                Error::fatal(format!("publication {name} does not exist")).remedy(create)
            }
        }
    }

    fn check_not_empty(&self, selection: &TableSelection, findings: &mut Findings) {
        // Any other problem explains better why there is no table.
        if !selection.tables.is_empty() || !findings.problems.is_empty() {
            return;
        }
        let cause = if selection.publication.is_none() && !selection.weir_keeps_publication {
            format!("publication {} does not exist", self.names.publication)
        } else {
            "there is no table to capture".to_owned()
        };
        let remedy = "check `tables`, `publication` and [source.columns]";
        findings.problems.push(Error::fatal(cause).remedy(remedy));
    }

    fn check_resnapshot(&self, selection: &TableSelection, findings: &mut Findings) {
        let mut names: Vec<_> = selection.tables.iter().map(SelectedTable::name).collect();
        names.sort_unstable();
        for pattern in self.resnapshot.unmatched(names.iter().copied()) {
            let cause = format!("--resnapshot {pattern} matches no table of this pipeline");
            let problem = patterns::with_suggestion(Error::usage(cause), pattern, &names);
            findings.problems.push(problem);
        }
    }
}

/// A dot in a schema's or a table's own name can give two tables one name.
fn check_names_differ(selection: &TableSelection, findings: &mut Findings) {
    let mut by_name = BTreeMap::new();
    for table in &selection.tables {
        if let Some(other) = by_name.insert(table.name(), &table.definition) {
            let cause = format!(
                "tables {} and {} have one name",
                other.quoted_name(),
                table.definition.quoted_name()
            );
            let problem = Error::fatal(cause).remedy("rename one of them");
            findings.problems.push(problem);
        }
    }
}

fn warn_of_partitions(selection: &TableSelection, findings: &mut Findings) {
    for table in &selection.tables {
        if table.definition.is_partitioned {
            findings.warn(format!(
                "PostgreSQL does not report rows that {} gains or loses when a partition is \
                 attached, detached, dropped or truncated",
                table.name()
            ));
        }
    }
}
