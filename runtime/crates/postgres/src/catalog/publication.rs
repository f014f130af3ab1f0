//! The publication: which tables the server puts into the stream.
//!
//! A publication that Weir made says so in its comment. Weir changes or drops no other.

use serde::Deserialize;
use weir_model::{Error, Findings, Result};

use super::catalog::{Described, Listed, Listing, joined};
use super::wire::{Connection, identifier, literal};

const KEPT: &str = "Kept by a Weir pipeline.";
/// Followed by the server process of the trial's slot.
const TRIAL: &str = "Made by a Weir trial run, and of no use without process ";

#[derive(Clone, Debug, Deserialize)]
pub struct Publication {
    pub oid: u32,
    pub name: String,
    /// Whether this user may change it.
    pub owned: bool,
    comment: Option<String>,
    all_tables: bool,
    pub via_root: bool,
    all_row_changes: bool,
    truncates: bool,
    pub tables: Vec<Entry>,
    schemas: Vec<Entry>,
}

/// What puts a table or a schema into a publication.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Entry {
    /// Changes if the table leaves the publication and joins it again, or gets another filter.
    pub oid: u32,
    pub member: u32,
    #[serde(default)]
    pub quoted: String,
    /// The numbers of the published columns, if not all are.
    #[serde(default)]
    pub columns: Option<Vec<u16>>,
    #[serde(default)]
    pub filtered: bool,
}

impl Publication {
    /// Reads the catalogs behind `pg_publication_tables`, since that view locks every table.
    pub async fn read(connection: &mut Connection, name: &str) -> Result<Option<Self>> {
        let (filters, schemas) = match connection.greeting.major {
            ..15 => ("", "'{}'::int[]"),
            _ => (
                ", prattrs::int2[] AS columns, prqual IS NOT NULL AS filtered",
                "ARRAY(SELECT s FROM (
                    SELECT oid::int8, pnnspid::int8 AS member FROM pg_publication_namespace WHERE pnpubid = p.oid) s)",
            ),
        };
        let sql = format!(
            "SELECT oid::int8, pubname AS name, pg_has_role(pubowner, 'USAGE') AS owned,
                    obj_description(oid, 'pg_publication') AS comment, puballtables AS all_tables,
                    pubviaroot AS via_root, pubinsert AND pubupdate AND pubdelete AS all_row_changes,
                    pubtruncate AS truncates, {schemas} AS schemas,
                    ARRAY(SELECT t FROM (
                        SELECT oid::int8, prrelid::int8 AS member, prrelid::regclass::text AS quoted {filters}
                        FROM pg_publication_rel WHERE prpubid = p.oid) t ORDER BY member) AS tables
             FROM pg_publication p WHERE pubname = {}",
            literal(name)
        );
        Ok(connection.query(&sql).await?.pop())
    }

    pub fn is_weirs(&self) -> bool {
        self.comment
            .as_ref()
            .is_some_and(|comment| comment == KEPT || comment.starts_with(TRIAL))
    }

    /// The entry through which the table's changes are sent under the table's own name.
    pub fn entry(&self, table: &Listed, listing: &Listing) -> Option<Entry> {
        let inherited = listing
            .ancestors(table)
            .find_map(|ancestor| self.naming(ancestor));
        match (self.via_root, inherited) {
            (true, Some(_)) => None,
            (false, _) if table.kind == 'p' => None,
            (_, inherited) => self.naming(table).or(inherited.map(|entry| Entry {
                oid: entry.oid,
                ..Entry::default()
            })),
        }
    }

    /// The entry for the table itself or for its schema, which has no filter and so prevails.
    pub fn naming(&self, table: &Listed) -> Option<Entry> {
        let by_schema = self
            .schemas
            .iter()
            .find(|entry| entry.member == table.schema_oid);
        let by_name = || {
            Some(
                &self.tables[self
                    .tables
                    .binary_search_by_key(&table.oid, |entry| entry.member)
                    .ok()?],
            )
        };
        if self.all_tables {
            Some(Entry::default())
        } else {
            by_schema.or_else(by_name).cloned()
        }
    }

    pub fn check(&self, findings: &mut Findings) {
        let name = &self.name;
        let mend = format!(
            "ALTER PUBLICATION {} SET (publish = 'insert, update, delete, truncate');",
            identifier(name)
        );
        if !self.all_row_changes {
            let cause = format!("publication {name} leaves out inserts, updates or deletes");
            findings.problems.push(Error::fatal(cause).remedy(mend));
        } else if !self.truncates {
            let cause =
                format!("publication {name} leaves out truncates, which will pass unnoticed");
            findings.warnings.push(Error::fatal(cause).remedy(mend));
        }
    }
}

/// `ONLY` keeps out tables that inherit from these, which may have no key.
fn only<'a>(tables: impl IntoIterator<Item = &'a Described>) -> String {
    joined(
        tables
            .into_iter()
            .map(|table| format!("ONLY {}", table.quoted())),
    )
}

pub fn creation<'a>(
    name: &str,
    tables: impl IntoIterator<Item = &'a Described>,
    major: u32,
) -> String {
    // Since 18, a table with a full replica identity cannot be updated while a column is unpublished.
    let generated = if major >= 18 {
        ", publish_generated_columns = stored"
    } else {
        ""
    };
    let (name, tables) = (identifier(name), only(tables));
    format!(
        "CREATE PUBLICATION {name} FOR TABLE {tables} WITH (publish_via_partition_root = true{generated});"
    )
}

pub fn addition<'a>(name: &str, tables: impl IntoIterator<Item = &'a Described>) -> String {
    format!(
        "ALTER PUBLICATION {} ADD TABLE {};",
        identifier(name),
        only(tables)
    )
}

pub fn removal(name: &str, entry: &Entry) -> String {
    format!(
        "ALTER PUBLICATION {} DROP TABLE ONLY {};",
        identifier(name),
        entry.quoted
    )
}

/// Marks a new publication as Weir's. `trial` is the server process of a trial's slot.
pub fn claim(name: &str, trial: Option<u32>) -> String {
    let comment = trial.map_or_else(|| KEPT.to_owned(), |process| format!("{TRIAL}{process}"));
    format!(
        "COMMENT ON PUBLICATION {} IS {};",
        identifier(name),
        literal(&comment)
    )
}

pub async fn drop(connection: &mut Connection, name: &str) -> Result<()> {
    Ok(connection
        .execute(&format!("DROP PUBLICATION IF EXISTS {}", identifier(name)))
        .await?)
}

/// Drops the publications of this user's trials that were killed, and returns their names.
pub async fn sweep(connection: &mut Connection) -> Result<Vec<String>> {
    let sql = format!(
        "SELECT pubname FROM pg_publication p, obj_description(p.oid, 'pg_publication') comment
         WHERE starts_with(comment, {trial}) AND pg_has_role(pubowner, 'USAGE') AND NOT pg_is_in_recovery()
           AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE comment = {trial} || pid)",
        trial = literal(TRIAL)
    );
    let stale = connection.texts(&sql).await?.concat();
    for name in &stale {
        drop(connection, name).await?;
    }
    Ok(stale)
}
