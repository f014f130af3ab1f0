//! What is worth saying about tables whose rows are not all where they seem to be.

use weir_model::{Error, Findings, Result};

use super::selected::TableSelection;
use crate::catalog::publication::drop_table_statement;
use crate::catalog::{Listing, TableDefinition};
use crate::config::SourceConfig;
use crate::connection::QueryConnection;

/// TimescaleDB keeps a hypertable's rows in tables of this schema, which inherit from it.
const TIMESCALE_CHUNKS: &str = "_timescaledb_internal.";
/// A message names up to this many of a table's children.
const MOST_NAMED: usize = 5;

/// The tables that inherit from a captured one, and are not captured themselves.
pub struct MissedChildren {
    /// Whether they hold all of its rows.
    pub hold_all_rows: bool,
    pub finding: Error,
}

pub fn missed_children(
    table: &TableDefinition,
    listing: &Listing,
    config: &SourceConfig,
) -> Option<MissedChildren> {
    let mut names = Vec::new();
    for child in table.children.iter().filter_map(|&oid| listing.get(oid)) {
        if !config.tables.matches(&child.name) && !config.exclude.matches(&child.name) {
            names.push(child.name.as_str());
        }
    }
    // Without patterns, the owner of the publication has chosen the tables.
    if names.is_empty() || config.capture.tables.is_empty() {
        return None;
    }
    names.sort_unstable();
    let hold_all_rows = names.iter().all(|name| name.starts_with(TIMESCALE_CHUNKS));
    let mut list = names[..names.len().min(MOST_NAMED)].join(", ");
    if names.len() > MOST_NAMED {
        list += &format!(" and {} more", names.len() - MOST_NAMED);
    }
    let cause = format!(
        "rows that queries show in {} are in the tables that inherit from it, which are not \
         captured: {list}",
        table.name()
    );
    let remedy = "add them to `tables`, where each is a table of its own (a `route` step can \
                  give them one topic), or to `exclude`";
    Some(MissedChildren {
        hold_all_rows,
        finding: Error::fatal(cause).remedy(remedy),
    })
}

/// Warns of the tables that the application cannot update because the publication has them, unless
/// a run is about to put that right.
pub fn warn_of_failing_writes(selection: &TableSelection, findings: &mut Findings) {
    let Some(publication) = &selection.publication else {
        return;
    };
    if selection.weir_keeps_publication && findings.problems.is_empty() {
        return;
    }
    for table in selection.definitions() {
        let is_published = publication.has(table) || publication.has_all_tables;
        if !is_published || !selection.endangered.contains(&table.oid) {
            continue;
        }
        let mut remedy = format!("ALTER TABLE {} REPLICA IDENTITY FULL;", table.quoted_name());
        if let Some(entry) = publication.table_entry(table.oid) {
            remedy += &format!(" or {}", drop_table_statement(&publication.name, entry));
        }
        let cause = format!(
            "the application's updates and deletes of {} fail while publication {} has it as it is",
            table.name(),
            publication.name
        );
        let warning = Error::fatal(cause).remedy(remedy);
        // A start that is refused shows its problems alone.
        if selection.weir_keeps_publication {
            findings.problems.push(warning);
        } else {
            findings.warnings.push(warning);
        }
    }
}

/// Warns of the tables whose rows Citus keeps in shards.
pub async fn warn_of_distributed(
    catalog: &mut QueryConnection,
    selection: &TableSelection,
    findings: &mut Findings,
) -> Result<()> {
    let has_citus = "SELECT coalesce(has_table_privilege(
                         to_regclass('pg_catalog.pg_dist_partition'), 'SELECT'), false)";
    if !catalog.value::<bool>(has_citus, &[]).await? {
        return Ok(());
    }
    let sql = "SELECT logicalrelid::oid FROM pg_catalog.pg_dist_partition";
    let distributed: Vec<u32> = catalog.values(sql, &[]).await?;
    for table in selection.definitions() {
        if distributed.contains(&table.oid) {
            findings.warn_with_remedy(
                format!(
                    "Citus keeps the rows of {} in shards, whose changes are not in the log under \
                     its name, or not in this server's log at all",
                    table.name()
                ),
                "Citus is not supported; leave the table out",
            );
        }
    }
    Ok(())
}
