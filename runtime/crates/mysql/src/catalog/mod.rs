//! Asks the server's catalog about tables as they are today.
//!
//! The log describes its own rows. The catalog serves the checks at the start, and snapshots.

mod charsets;
mod definition;

use std::sync::Arc;

use weir_model::Result;

use self::charsets::CharsetCache;
pub use self::charsets::is_plain_name;
pub use self::definition::{ColumnDefinition, TableDefinition};
use crate::connection::{Connection, Connector};
use crate::flavor::Flavor;
use crate::server::Server;
use crate::sql::identifier;
use crate::table_name::TableName;
use crate::values::{Charset, ColumnType};

const TABLES: &str = "SELECT table_schema, table_name, table_type FROM information_schema.tables \
    WHERE table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys') \
    ORDER BY 1, 2";

// The queries about one table take its database once and its name twice. The catalog compares names
// without regard to case, even where the server tells them apart, so the bytes are compared too.
const COLUMNS: &str = "SELECT column_name, is_nullable, data_type, column_type, \
    character_set_name, collation_name, \
    COALESCE(numeric_precision, datetime_precision, 0), COALESCE(numeric_scale, 0) \
    FROM information_schema.columns \
    WHERE table_schema = ? AND table_name = ? AND CAST(table_name AS BINARY) = ? \
    ORDER BY ordinal_position";
const CHECKS: &str = "SELECT check_clause FROM information_schema.check_constraints \
    WHERE constraint_schema = ? AND table_name = ? AND CAST(table_name AS BINARY) = ?";
const PRIMARY_KEY: &str = "SELECT column_name, sub_part, collation \
    FROM information_schema.statistics \
    WHERE table_schema = ? AND table_name = ? AND CAST(table_name AS BINARY) = ? \
    AND index_name = 'PRIMARY' ORDER BY seq_in_index";
const CASCADES: &str = "SELECT constraint_name FROM information_schema.referential_constraints \
    WHERE constraint_schema = ? AND table_name = ? AND CAST(table_name AS BINARY) = ? \
    AND (delete_rule NOT IN ('RESTRICT', 'NO ACTION') \
    OR update_rule NOT IN ('RESTRICT', 'NO ACTION'))";

/// Where the estimate of rows stands in the answer to `EXPLAIN`.
const MYSQL_EXPLAIN_ROWS_COLUMN: usize = 9;
const MARIADB_EXPLAIN_ROWS_COLUMN: usize = 8;

/// A table or view that the user can see.
pub struct ListedTable {
    pub name: TableName,
    /// This is in the catalog's words, such as `BASE TABLE` or `VIEW`.
    pub table_type: String,
}

/// A connection for queries, with what is known about its server.
pub struct Catalog {
    pub connection: Connection,
    pub server: Server,
    charsets: CharsetCache,
}

impl Catalog {
    pub async fn open(connector: &Connector) -> Result<Self> {
        let mut connection = connector.connect().await?;
        Ok(Self {
            server: Server::read(&mut connection).await?,
            connection,
            charsets: CharsetCache::default(),
        })
    }

    /// Returns every table and view outside the server's own databases.
    pub async fn list_tables(&mut self) -> Result<Vec<ListedTable>> {
        let mut tables = Vec::new();
        for [database, table, table_type] in self.connection.rows(TABLES).await? {
            let name = TableName { database, table };
            tables.push(ListedTable { name, table_type });
        }
        Ok(tables)
    }

    /// Returns a table's columns and key. A table that is gone has no columns.
    pub async fn describe(&mut self, name: &TableName) -> Result<TableDefinition> {
        let columns = self.columns(name).await?;
        let parts = self.rows_about(name, PRIMARY_KEY).await?;
        let mut key = Vec::new();
        let mut has_ordered_key = true;
        for [column_name, prefix_length, direction] in &parts {
            if let Some(index) = columns
                .iter()
                .position(|column| column.name == *column_name)
            {
                key.push(index);
            }
            if !prefix_length.is_empty() || direction != "A" {
                has_ordered_key = false;
            }
        }
        // A key with a column that the user may not see is of no use.
        if key.len() < parts.len() {
            key.clear();
        }
        Ok(TableDefinition {
            name: name.clone(),
            columns,
            key,
            has_ordered_key,
        })
    }

    async fn columns(&mut self, table: &TableName) -> Result<Vec<ColumnDefinition>> {
        let rows = self.rows_about(table, COLUMNS).await?;
        // MariaDB's JSON is text with a check of its validity.
        let checks = match self.server.flavor {
            Flavor::Mariadb => self.rows_about(table, CHECKS).await?,
            Flavor::Mysql => Vec::new(),
        };
        let mut columns = Vec::new();
        for row in rows {
            let [
                name,
                nullable,
                data_type,
                declared_type,
                charset_name,
                collation,
                precision,
                scale,
            ] = row;
            let precision = precision.parse().unwrap_or(0);
            let scale = scale.parse().unwrap_or(0);
            let has_json_check = checks.contains(&[format!("json_valid({})", identifier(&name))]);
            // Some servers give these types a character set too.
            let is_text = !matches!(data_type.as_str(), "json" | "uuid" | "inet4" | "inet6");
            let charset = self.charsets.named(&mut self.connection, &charset_name);
            let column_type = match charset.await? {
                Some(charset) if has_json_check => Some(ColumnType::JsonText(charset)),
                Some(charset) if is_text => Some(ColumnType::Text(charset)),
                _ => definition::non_text_type(&data_type, &declared_type, precision, scale),
            };
            columns.push(ColumnDefinition {
                name,
                nullable: nullable == "YES",
                column_type,
                declared_type,
                charset_name,
                collation,
            });
        }
        Ok(columns)
    }

    /// Returns the foreign keys through which rows of a table change without a trace in the log.
    pub async fn cascading_foreign_keys(&mut self, name: &TableName) -> Result<Vec<String>> {
        let rows = self.rows_about(name, CASCADES).await?;
        Ok(rows.into_iter().map(|[constraint]| constraint).collect())
    }

    /// Returns the optimizer's estimate of a table's rows. The catalog's figure can be a day old.
    pub async fn estimate_rows(&mut self, name: &TableName) -> Result<u64> {
        let explain = format!("EXPLAIN FORMAT=TRADITIONAL SELECT 1 FROM {}", name.quoted());
        let plan = self.connection.query(&explain).await?;
        let column = match self.server.flavor {
            Flavor::Mysql => MYSQL_EXPLAIN_ROWS_COLUMN,
            Flavor::Mariadb => MARIADB_EXPLAIN_ROWS_COLUMN,
        };
        let estimate = plan.first().and_then(|row| row.get(column));
        Ok(estimate.and_then(|rows| rows.parse().ok()).unwrap_or(0))
    }

    /// Returns the character set of a collation, or `None` if it is for binary data.
    pub async fn charset_of_collation(&mut self, id: usize) -> Result<Option<Arc<Charset>>> {
        self.charsets.of_collation(&mut self.connection, id).await
    }

    async fn rows_about<const N: usize>(
        &mut self,
        name: &TableName,
        statement: &'static str,
    ) -> Result<Vec<[String; N]>> {
        let parameters = [name.database.as_str(), &name.table, &name.table];
        Ok(self.connection.rows_with(statement, &parameters).await?)
    }
}
