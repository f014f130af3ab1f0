//! The definition of a table: its columns, key and partitions, and this user's rights to it.

use serde::Deserialize;
use weir_model::Result;

use crate::connection::{Parameter, QueryConnection, identifier};

/// `$1` holds the tables' oids. Of an index's columns, only the first `indnkeyatts` are its key.
const DESCRIBE_TABLES: &str = "
    SELECT c.oid::int8, nspname AS schema, relname AS table, relkind = 'p' AS is_partitioned,
           pg_has_role(relowner, 'USAGE') AS is_owned,
           has_schema_privilege(n.oid, 'USAGE') AS is_schema_usable,
           row_security_active(c.oid) AS has_row_security,
           coalesce((k.indkey::int2[])[0:k.indnkeyatts - 1], '{}') AS key,
           k.indimmediate IS FALSE AS is_key_deferrable,
           ARRAY(SELECT a FROM (
               SELECT attnum AS number, attname AS name,
                      atttypid::int8 AS type_oid, atttypmod AS modifier,
                      NOT attnotnull AS is_nullable,
                      attgenerated <> '' AS is_generated,
                      attgenerated = 'v' AS is_virtual,
                      has_column_privilege(c.oid, attnum, 'SELECT') IS TRUE AS is_readable
               FROM pg_attribute
               WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
           ) a ORDER BY number) AS columns,
           ARRAY(SELECT part FROM (
               SELECT p.oid::int8, p.oid::regclass::text AS quoted_name,
                      relpersistence = 'p' AS is_logged,
                      CASE WHEN relreplident <> 'f' THEN ARRAY(
                          SELECT attname
                          FROM pg_index JOIN pg_attribute ON attrelid = indrelid
                          WHERE indrelid = p.oid
                            AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
                            AND CASE relreplident WHEN 'd' THEN indisprimary
                                                  WHEN 'i' THEN indisreplident END
                      ) END AS identity
               FROM pg_class p
               WHERE (p.oid = c.oid OR p.relkind <> 'p') AND p.oid = ANY (ARRAY(
                   WITH RECURSIVE tree(oid) AS (
                       SELECT c.oid
                       UNION
                       SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid
                       WHERE c.relkind = 'p'
                   ) SELECT oid FROM tree))
           ) part ORDER BY part.oid <> c.oid::int8, part.oid) AS parts
    FROM pg_class c
         JOIN pg_namespace n ON n.oid = relnamespace
         LEFT JOIN pg_index k ON k.indrelid = c.oid AND k.indisprimary
    WHERE c.oid = ANY ($1)
    ORDER BY nspname, relname";

#[derive(Clone, Debug, Default, Deserialize)]
pub struct TableDefinition {
    pub oid: u32,
    pub schema: String,
    pub table: String,
    pub is_partitioned: bool,
    /// Whether this user has the rights of the table's owner.
    pub is_owned: bool,
    pub is_schema_usable: bool,
    /// Whether policies would hide rows from this user.
    pub has_row_security: bool,
    /// The numbers of the primary key's columns, in key order.
    pub key: Vec<u16>,
    pub is_key_deferrable: bool,
    pub columns: Vec<ColumnDefinition>,
    /// The table itself, then each partition that holds rows.
    pub parts: Vec<TablePart>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ColumnDefinition {
    /// As in `pg_attribute.attnum`. A rename does not change it.
    pub number: u16,
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
    pub is_nullable: bool,
    pub is_generated: bool,
    /// Whether the column is generated, and not even stored.
    pub is_virtual: bool,
    /// Whether this user may select it.
    pub is_readable: bool,
}

/// A table or one of its partitions.
#[derive(Clone, Debug, Deserialize)]
pub struct TablePart {
    pub oid: u32,
    /// The name, ready for a statement.
    pub quoted_name: String,
    pub is_logged: bool,
    pub identity: ReplicaIdentity,
}

/// The columns whose old values the log holds.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged)]
pub enum ReplicaIdentity {
    Full,
    Columns(Vec<String>),
}

impl ReplicaIdentity {
    pub fn has(&self, column: &str) -> bool {
        match self {
            Self::Full => true,
            Self::Columns(names) => names.iter().any(|name| name == column),
        }
    }

    /// Returns what can be relied on in a row that may come from any of several tables.
    pub fn intersection<'a>(identities: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut shared = Self::Full;
        for identity in identities {
            match &mut shared {
                Self::Full => shared = identity.clone(),
                Self::Columns(names) => names.retain(|name| identity.has(name)),
            }
        }
        shared
    }
}

impl TableDefinition {
    /// Returns the definitions of those of the tables that exist, in the order of their names.
    pub async fn read_all(catalog: &mut QueryConnection, oids: &[u32]) -> Result<Vec<Self>> {
        catalog
            .records(DESCRIBE_TABLES, &[Parameter::Oids(oids)])
            .await
    }

    /// Returns the definition of a table, if it exists and has a primary key.
    pub async fn read_keyed(catalog: &mut QueryConnection, oid: u32) -> Result<Option<Self>> {
        let found = Self::read_all(catalog, &[oid]).await?.pop();
        Ok(found.filter(|table| !table.key.is_empty()))
    }

    /// Returns `schema.table`, with nothing quoted.
    pub fn name(&self) -> String {
        format!("{}.{}", self.schema, self.table)
    }

    /// Returns the name, ready for a statement.
    pub fn quoted_name(&self) -> String {
        format!("{}.{}", identifier(&self.schema), identifier(&self.table))
    }

    pub fn column(&self, name: &str) -> Option<&ColumnDefinition> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Returns the primary key's columns, in key order.
    pub fn key_columns(&self) -> impl Iterator<Item = &ColumnDefinition> {
        let numbered = |number: &u16| self.columns.iter().find(|column| column.number == *number);
        self.key.iter().filter_map(numbered)
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key_columns()
            .map(|column| column.name.clone())
            .collect()
    }

    /// Returns the partitions that hold rows.
    pub fn partitions(&self) -> &[TablePart] {
        self.parts.get(1..).unwrap_or_default()
    }

    pub fn type_oids(&self) -> impl Iterator<Item = u32> {
        self.columns.iter().map(|column| column.type_oid)
    }
}
