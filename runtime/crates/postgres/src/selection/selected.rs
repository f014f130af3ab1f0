//! The tables that a run captures, and how they stand to the publication.

use std::collections::HashSet;

use weir_model::Error;

use crate::catalog::{
    ListedTable, Listing, Publication, PublicationEntry, RelationKind, TableDefinition, publication,
};
use crate::checkpoint::TableIdentity;
use crate::connection::identifier;
use crate::layout::Layout;

#[derive(Clone, Debug)]
pub struct SelectedTable {
    pub definition: TableDefinition,
    pub layout: Layout,
    /// There is none until the table is in the publication.
    pub entry: Option<PublicationEntry>,
    /// Whether the user asked to have it published again.
    pub is_resnapshot: bool,
    /// Whether it had rows to read when it was selected.
    pub needs_snapshot: bool,
}

impl SelectedTable {
    pub fn name(&self) -> &str {
        &self.layout.table.name
    }

    pub fn identity(&self) -> TableIdentity {
        TableIdentity {
            table: self.definition.oid,
            publication_entry: self.entry.as_ref().map(|entry| entry.oid),
        }
    }

    /// Returns the numbers of the columns that the publication has, if it has only some.
    pub fn column_list(&self) -> Option<&[u16]> {
        self.entry.as_ref()?.columns.as_deref()
    }
}

pub struct TableSelection {
    /// In the order of their names.
    pub tables: Vec<SelectedTable>,
    pub publication: Option<Publication>,
    /// Whether it is for Weir to make and change the publication.
    pub weir_keeps_publication: bool,
    /// The oid of every table that exists, captured or not.
    pub existing: HashSet<u32>,
    /// Why tables that appeared while the pipeline ran are not captured.
    pub passed_over: Vec<Error>,
}

impl TableSelection {
    pub fn definitions(&self) -> impl Iterator<Item = &TableDefinition> {
        self.tables.iter().map(|table| &table.definition)
    }

    /// Returns the tables that have a key. Each of the others is one of the survey's problems.
    pub fn keyed_tables(&self) -> impl Iterator<Item = &SelectedTable> {
        let tables = self.tables.iter();
        tables.filter(|table| !table.layout.table.key.is_empty())
    }

    /// Returns the remedy for a user who may not make the publication.
    pub fn ask_for_publication(&self, name: &str, major: u32) -> String {
        let statement = publication::create_statement(name, self.definitions(), major);
        format!(
            "set publication = \"{name}\" in [source], and have an administrator run: {statement}"
        )
    }

    /// Tells whether the table is in the publication, or Weir can put it there.
    pub(super) fn can_publish(&self, table: &SelectedTable) -> bool {
        let may_alter = self.publication.as_ref().is_none_or(|found| found.is_owned);
        let can_add = self.weir_keeps_publication && may_alter && table.definition.is_owned;
        table.entry.is_some() || can_add
    }

    /// Returns the problem with a table whose changes someone else's publication sends under
    /// another name.
    pub(super) fn published_under_other_name(
        &self,
        table: &SelectedTable,
        listed: &ListedTable,
        listing: &Listing,
    ) -> Option<Error> {
        if table.entry.is_some() || self.weir_keeps_publication {
            return None;
        }
        let publication = self.publication.as_ref()?;
        let name = &publication.name;
        let table = table.name();
        if !publication.is_via_root && listed.kind == RelationKind::PartitionedTable {
            let cause = format!(
                "publication {name} would send the rows of {table} under its partitions' names"
            );
            let remedy = format!(
                "ALTER PUBLICATION {} SET (publish_via_partition_root = true);",
                identifier(name)
            );
            return Some(Error::fatal(cause).remedy(remedy));
        }
        let topmost_published = listing
            .ancestors(listed)
            .filter(|ancestor| publication.direct_entry(ancestor).is_some())
            .last()?;
        let root = &topmost_published.name;
        let cause = format!("publication {name} sends the rows of {table} as rows of {root}");
        Some(Error::fatal(cause).remedy(format!("capture {root} instead")))
    }
}
