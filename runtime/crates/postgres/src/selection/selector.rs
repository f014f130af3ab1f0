//! From the pipeline's table patterns to the tables that are captured, with all that is wrong with them.

use std::collections::{BTreeMap, HashMap, HashSet};

use weir_model::{Error, Findings, Progress, Result, suggestion};
use weir_names::Glob;

use super::catalog::{Described, Listed, Listing, joined};
use super::layout::Layout;
use super::publication::{self, Entry, Publication};
use super::types::Types;
use super::wire::{Connection, identifier};
use super::{Names, PostgresSource, rules};
use crate::snapshot;

/// A pattern without a schema also stands for tables in `public`.
pub fn matches(pattern: &Glob, table: &str) -> bool {
    let matches_bare = |bare| pattern.matches(bare) && !pattern.to_string().contains('.');
    pattern.matches(table) || table.strip_prefix("public.").is_some_and(matches_bare)
}

#[derive(Clone, Debug)]
pub struct Captured {
    pub described: Described,
    pub layout: Layout,
    /// `None` until the table is in the publication.
    pub entry: Option<Entry>,
    /// Whether the user asked to have it published again.
    pub again: bool,
}

impl Captured {
    pub fn name(&self) -> &str {
        &self.layout.table.name
    }

    /// While this stays the same, the server has been sending all of the table's changes.
    pub fn identity(&self) -> String {
        let entry = self
            .entry
            .as_ref()
            .map_or("unpublished".to_owned(), |entry| entry.oid.to_string());
        format!("{}/{entry}", self.described.oid)
    }
}

pub struct Selection {
    pub tables: Vec<Captured>,
    pub publication: Option<Publication>,
    /// Whether it is for Weir to make and change the publication.
    pub keeps_publication: bool,
    /// Every table that exists, captured or not.
    pub existing: HashSet<u32>,
    /// Why tables that appeared while the pipeline ran are not captured.
    pub passed_over: Vec<Error>,
}

pub struct Selector<'a> {
    pub source: &'a PostgresSource,
    pub names: &'a Names,
    pub progress: &'a Progress,
    pub resnapshot: &'a [Glob],
    /// Once a pipeline runs, a new table that cannot be captured does not stop the others.
    pub running: bool,
}

impl Selector<'_> {
    pub async fn select(
        &self,
        catalog: &mut Connection,
        types: &mut Types,
        found: &mut Findings,
    ) -> Result<Selection> {
        let (listing, major) = (Listing::read(catalog).await?, catalog.greeting.major);
        let publication = Publication::read(catalog, &self.names.publication).await?;
        let keeps_publication = self.source.settings.publication.is_none()
            && publication.as_ref().is_none_or(Publication::is_weirs);
        let described =
            Described::read(catalog, &self.named(&listing, publication.as_ref(), found)).await?;
        types
            .learn(
                catalog,
                described.iter().flat_map(Described::type_oids).collect(),
            )
            .await?;
        let existing = listing.0.keys().copied().collect();
        let mut selection = Selection {
            tables: Vec::new(),
            publication,
            keeps_publication,
            existing,
            passed_over: Vec::new(),
        };
        let mut unpublishable = Vec::new();
        for described in described {
            let listed = &listing.0[&described.oid];
            let entry = selection
                .publication
                .as_ref()
                .and_then(|publication| publication.entry(listed, &listing));
            let columns = entry.as_ref().and_then(|entry| entry.columns.as_deref());
            let Some(layout) = found
                .note(self.source.layouts.of_catalog(&described, columns, types))
                .flatten()
            else {
                continue;
            };
            let mut problems = rules::for_changes(&described, columns, major);
            let again = self
                .resnapshot
                .iter()
                .any(|pattern| matches(pattern, &listed.name));
            if snapshot::is_due(self.progress, &self.source.settings, &listed.name, again) {
                problems.extend(rules::for_snapshot(
                    &described,
                    &layout.table,
                    &self.source.connector.url.user,
                ));
            }
            let table = Captured {
                described,
                layout,
                entry,
                again,
            };
            problems.extend(self.continuity(&table));
            let mut stays_unpublished = table.entry.is_none() && !selection.can_publish(&table);
            if let Some(problem) = selection.misnamed(&table, listed, &listing) {
                problems.push(problem);
                stays_unpublished = false;
            }
            if self.running && !self.progress.tables.contains_key(table.name()) {
                problems.extend(
                    stays_unpublished.then(|| self.unpublishable(&selection, &[&table], major)),
                );
                if !problems.is_empty() {
                    selection.passed_over.append(&mut problems);
                    continue;
                }
            }
            found.problems.append(&mut problems);
            unpublishable.extend(stays_unpublished.then_some(selection.tables.len()));
            selection.tables.push(table);
        }
        if !unpublishable.is_empty() {
            let tables: Vec<_> = unpublishable
                .iter()
                .map(|&index| &selection.tables[index])
                .collect();
            found
                .problems
                .push(self.unpublishable(&selection, &tables, major));
        }
        self.check_whole(&selection, found);
        Ok(selection)
    }

    /// The tables that the patterns name. A partition goes under its parent's name if that is named too.
    fn named(
        &self,
        listing: &Listing,
        publication: Option<&Publication>,
        found: &mut Findings,
    ) -> Vec<u32> {
        let patterns = &self.source.settings.tables;
        let tables = || listing.0.values().filter(|listed| listed.is_table());
        let mut named = HashMap::new();
        if let Some(publication) = publication.filter(|_| patterns.is_empty()) {
            named.extend(
                tables()
                    .filter(|table| publication.entry(table, listing).is_some())
                    .map(|t| (t.oid, t)),
            );
        }
        for pattern in patterns {
            let matching: Vec<_> = tables()
                .filter(|table| matches(pattern, &table.name))
                .map(|t| (t.oid, t))
                .collect();
            if matching.is_empty() && (pattern.literal().is_some() || !self.running) {
                found.problems.push(unmatched(pattern, listing));
            }
            named.extend(matching);
        }
        let is_topmost = |table: &Listed| {
            !listing
                .ancestors(table)
                .any(|ancestor| named.contains_key(&ancestor.oid))
        };
        named
            .values()
            .filter(|table| is_topmost(table))
            .map(|table| table.oid)
            .collect()
    }

    fn continuity(&self, table: &Captured) -> Option<Error> {
        let (name, known) = (table.name(), self.progress.tables.get(table.name())?);
        if table.again || known.identity == table.identity() {
            return None;
        }
        let what = match known
            .identity
            .starts_with(&format!("{}/", table.described.oid))
        {
            true => format!(
                "was taken out of publication {}, or its filter there changed",
                self.names.publication
            ),
            false => "was dropped or renamed, and another table has its name".to_owned(),
        };
        let remedy =
            format!("run once with --resnapshot {name}; rows that are gone will get no DELETE");
        Some(
            Error::fatal(format!(
                "table {name} {what}, so changes to it have been missed"
            ))
            .remedy(remedy),
        )
    }

    /// Says what someone with more rights has to do.
    fn unpublishable(&self, selection: &Selection, tables: &[&Captured], major: u32) -> Error {
        let (name, user) = (&self.names.publication, &self.source.connector.url.user);
        let list = joined(tables.iter().map(|table| table.name().to_owned()));
        let addition = publication::addition(name, tables.iter().map(|table| &table.described));
        match (&selection.publication, selection.keeps_publication) {
            (Some(_), false) => {
                Error::fatal(format!("publication {name} does not have {list}")).remedy(addition)
            }
            (Some(_), true) => Error::fatal(format!(
                "user {user} may not add {list} to publication {name}"
            ))
            .remedy(format!("have an administrator run: {addition}")),
            (None, false) => Error::fatal(format!("publication {name} does not exist"))
                .remedy(publication::creation(name, selection.described(), major)),
            (None, true) => Error::fatal(format!(
                "user {user} does not own {list}, and so cannot publish it"
            ))
            .remedy(
                self.source
                    .ask_for_publication(selection.described(), major),
            ),
        }
    }

    fn check_whole(&self, selection: &Selection, found: &mut Findings) {
        if selection.tables.is_empty() && found.problems.is_empty() {
            let cause = match (&selection.publication, selection.keeps_publication) {
                (None, false) => format!("publication {} does not exist", self.names.publication),
                _ => "there is no table to capture".to_owned(),
            };
            found.problems.push(
                Error::fatal(cause).remedy("check `tables`, `publication` and [source.columns]"),
            );
        }
        let mut by_name = BTreeMap::new();
        for table in &selection.tables {
            if let Some(other) = by_name.insert(table.name(), &table.described) {
                let cause = format!(
                    "tables {} and {} have one name",
                    other.quoted(),
                    table.described.quoted()
                );
                found
                    .problems
                    .push(Error::fatal(cause).remedy("rename one of them"));
            }
        }
        for pattern in self
            .resnapshot
            .iter()
            .filter(|pattern| !by_name.keys().any(|name| matches(pattern, name)))
        {
            let cause = format!("--resnapshot {pattern} matches no table of this pipeline");
            found.problems.push(suggesting(
                Error::usage(cause),
                pattern,
                by_name.keys().copied(),
            ));
        }
        for table in selection
            .tables
            .iter()
            .filter(|table| table.described.partitioned)
        {
            let cause = format!(
                "PostgreSQL does not report rows that {} gains or loses when a partition is attached, detached, \
                 dropped or truncated",
                table.name()
            );
            found.warnings.push(Error::fatal(cause));
        }
    }
}

impl Selection {
    pub fn described(&self) -> impl Iterator<Item = &Described> {
        self.tables.iter().map(|table| &table.described)
    }

    fn can_publish(&self, table: &Captured) -> bool {
        self.keeps_publication
            && table.described.owned
            && self.publication.as_ref().is_none_or(|found| found.owned)
    }

    /// The problem with a table whose changes someone else's publication sends under another name.
    fn misnamed(&self, table: &Captured, listed: &Listed, listing: &Listing) -> Option<Error> {
        let publication = self
            .publication
            .as_ref()
            .filter(|_| table.entry.is_none() && !self.keeps_publication)?;
        let (name, table) = (&publication.name, table.name());
        if !publication.via_root && listed.kind == 'p' {
            let mend = format!(
                "ALTER PUBLICATION {} SET (publish_via_partition_root = true);",
                identifier(name)
            );
            let cause = format!(
                "publication {name} would send the rows of {table} under its partitions' names"
            );
            return Some(Error::fatal(cause).remedy(mend));
        }
        let root = listing
            .ancestors(listed)
            .filter(|ancestor| publication.naming(ancestor).is_some())
            .last()?;
        let cause = format!(
            "publication {name} sends the rows of {table} as rows of {}",
            root.name
        );
        Some(Error::fatal(cause).remedy(format!("capture {} instead", root.name)))
    }
}

fn unmatched(pattern: &Glob, listing: &Listing) -> Error {
    let Some(other) = listing
        .0
        .values()
        .find(|listed| pattern.literal().is_some() && matches(pattern, &listed.name))
    else {
        let error = Error::fatal(format!("no table matches {pattern}"))
            .remedy("name a table as schema.table");
        return suggesting(
            error,
            pattern,
            listing
                .0
                .values()
                .filter(|t| t.is_table())
                .map(|t| t.name.as_str()),
        );
    };
    let kind = if other.kind == 'f' {
        "a foreign table"
    } else {
        "a view"
    };
    Error::fatal(format!(
        "{} is {kind}, whose changes are not in the log",
        other.name
    ))
    .remedy("capture the tables behind it")
}

/// Compares the tables' own names first, since a shared schema makes any two look alike.
fn suggesting<'a>(
    error: Error,
    pattern: &Glob,
    tables: impl Iterator<Item = &'a str> + Clone,
) -> Error {
    fn bare(name: &str) -> &str {
        name.split_once('.').map_or(name, |(_, bare)| bare)
    }
    let given = pattern.to_string();
    let Some(nearest) = suggestion(bare(&given), tables.clone().map(bare)) else {
        return error;
    };
    let namesakes = tables.filter(|name| bare(name) == nearest);
    let best = suggestion(&given, namesakes.clone())
        .or(namesakes.min())
        .unwrap_or(nearest);
    error.remedy(format!("did you mean {best}?"))
}
