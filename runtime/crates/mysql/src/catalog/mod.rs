//! Asks the server's catalog about tables as they are today.
//!
//! The log describes its own rows. The catalog serves the checks at the start, and snapshots.

mod charsets;
mod create_table;
mod definition;
mod describe;

use std::sync::Arc;

use weir_model::Result;

use self::charsets::CharsetCache;
pub use self::charsets::is_plain_name;
pub use self::definition::{ColumnDefinition, TableDefinition, UniqueIndex};
use crate::connection::{Connection, Connector};
use crate::server::Server;
use crate::table_name::TableName;
use crate::values::Charset;

const TABLES: &str = "SELECT table_schema, table_name, table_type FROM information_schema.tables \
    WHERE table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys') \
    ORDER BY 1, 2";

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

    /// Returns the character set of a collation, or `None` if it is for binary data.
    pub async fn charset_of_collation(&mut self, id: usize) -> Result<Option<Arc<Charset>>> {
        self.charsets.of_collation(&mut self.connection, id).await
    }
}
