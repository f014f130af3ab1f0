//! What the catalog says about tables. No query here locks a table, so none waits for a migration.

use std::collections::HashMap;

use serde::Deserialize;
use weir_model::Result;

use super::wire::{Connection, identifier};

/// Anything with columns that a user might name.
#[derive(Clone, Debug, Deserialize)]
pub struct Listed {
    pub oid: u32,
    pub schema_oid: u32,
    /// `schema.table`, with nothing quoted.
    pub name: String,
    /// As in `pg_class.relkind`.
    pub kind: char,
    /// The table of which this is a partition.
    parent: Option<u32>,
}

impl Listed {
    pub fn is_table(&self) -> bool {
        matches!(self.kind, 'r' | 'p')
    }
}

pub struct Listing(pub HashMap<u32, Listed>);

impl Listing {
    pub async fn read(connection: &mut Connection) -> Result<Self> {
        let sql = r"
            SELECT c.oid::int8, n.oid::int8 AS schema_oid, nspname || '.' || relname AS name, relkind AS kind,
                   inhparent::int8 AS parent
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                 LEFT JOIN pg_inherits ON inhrelid = c.oid AND relispartition
            WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'";
        Ok(Self(
            connection
                .query::<Listed>(sql)
                .await?
                .into_iter()
                .map(|listed| (listed.oid, listed))
                .collect(),
        ))
    }

    /// The tables of which this is a partition, nearest first.
    pub fn ancestors<'a>(&'a self, table: &Listed) -> impl Iterator<Item = &'a Listed> {
        let parent = |table: &Listed| self.0.get(&table.parent?);
        std::iter::successors(parent(table), move |table| parent(table)).take(self.0.len())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Described {
    pub oid: u32,
    pub schema: String,
    pub table: String,
    pub partitioned: bool,
    pub owned: bool,
    pub schema_usable: bool,
    /// Whether policies would hide rows from this user.
    pub row_security: bool,
    /// The numbers of the primary key's columns, in key order.
    pub key: Vec<u16>,
    pub key_deferrable: bool,
    pub columns: Vec<Attribute>,
    /// The table itself, then each partition that holds rows.
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Attribute {
    pub number: u16,
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
    pub nullable: bool,
    pub generated: bool,
    /// Generated, and not even stored.
    pub computed: bool,
    pub readable: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Part {
    pub oid: u32,
    /// Ready for a statement.
    pub quoted: String,
    pub in_wal: bool,
    pub identity: Identity,
}

/// The columns whose old values the log holds. `None` stands for all.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Identity(pub Option<Vec<String>>);

impl Identity {
    pub fn has(&self, column: &str) -> bool {
        self.0
            .as_ref()
            .is_none_or(|names| names.iter().any(|name| name == column))
    }

    /// What can be relied on in a row that may come from any of several tables.
    pub fn shared<'a>(identities: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let some = identities.clone().find_map(|identity| identity.0.as_ref());
        let is_shared = |name: &&String| identities.clone().all(|identity| identity.has(name));
        Self(some.map(|names| names.iter().filter(is_shared).cloned().collect()))
    }
}

impl Described {
    /// Those of the tables that exist.
    pub async fn read(connection: &mut Connection, oids: &[u32]) -> Result<Vec<Self>> {
        let sql = format!(
            "SELECT c.oid::int8, nspname AS schema, relname AS table, relkind = 'p' AS partitioned,
                    pg_has_role(relowner, 'USAGE') AS owned, has_schema_privilege(n.oid, 'USAGE') AS schema_usable,
                    row_security_active(c.oid) AS row_security,
                    coalesce((k.indkey::int2[])[0:k.indnkeyatts - 1], '{{}}') AS key,
                    k.indimmediate IS FALSE AS key_deferrable,
                    ARRAY(SELECT a FROM (
                        SELECT attnum AS number, attname AS name, atttypid::int8 AS type_oid, atttypmod AS modifier,
                               NOT attnotnull AS nullable, attgenerated <> '' AS generated,
                               attgenerated = 'v' AS computed,
                               has_column_privilege(c.oid, attnum, 'SELECT') IS TRUE AS readable
                        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
                    ) a ORDER BY number) AS columns,
                    ARRAY(SELECT part FROM (
                        SELECT p.oid::int8, p.oid::regclass::text AS quoted, relpersistence = 'p' AS in_wal,
                               CASE WHEN relreplident <> 'f' THEN ARRAY(
                                   SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid
                                   WHERE indrelid = p.oid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
                                     AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
                               ) END AS identity
                        FROM pg_class p WHERE (p.oid = c.oid OR p.relkind <> 'p') AND p.oid = ANY (ARRAY(
                            WITH RECURSIVE tree(oid) AS (
                                SELECT c.oid UNION
                                SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid WHERE c.relkind = 'p'
                            ) SELECT oid FROM tree))
                    ) part ORDER BY part.oid <> c.oid::int8, part.oid) AS parts
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                  LEFT JOIN pg_index k ON k.indrelid = c.oid AND k.indisprimary
             WHERE c.oid = ANY ({}) ORDER BY nspname, relname",
            list(oids)
        );
        connection.query(&sql).await
    }

    pub fn name(&self) -> String {
        format!("{}.{}", self.schema, self.table)
    }

    /// The name, ready for a statement.
    pub fn quoted(&self) -> String {
        format!("{}.{}", identifier(&self.schema), identifier(&self.table))
    }

    pub fn column(&self, name: &str) -> Option<&Attribute> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Attribute> + Clone {
        self.key
            .iter()
            .filter_map(|number| self.columns.iter().find(|column| column.number == *number))
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key_columns()
            .map(|column| column.name.clone())
            .collect()
    }

    pub fn type_oids(&self) -> impl Iterator<Item = u32> {
        self.columns.iter().map(|column| column.type_oid)
    }
}

/// Object ids as an SQL array.
pub fn list(oids: &[u32]) -> String {
    format!("'{{{}}}'::oid[]", joined(oids.iter().map(u32::to_string)))
}

pub fn joined(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
