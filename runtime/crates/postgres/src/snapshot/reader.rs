//! One connection of a snapshot. It locks a table, reads a range of it, and frees it again.

use async_trait::async_trait;
use tokio_postgres::SimpleQueryRow;
use weir_database::{RangeReader, RangeTask};
use weir_model::{Batch, Error, Images, Operation, Origin, Result};

use super::query::TableQuery;
use crate::catalog::TableDefinition;
use crate::cells::{QueryCells, texts_at};
use crate::connection::{
    Connector, Endpoint, Parameter, PgError, QueryConnection, literal, sqlstate,
};
use crate::layout::{Image, Layout};

/// Finds which of the tables in `$1` have been rewritten. The row of `pg_class` is the snapshot's,
/// while the function sees the present.
const FIND_REWRITTEN: &str = "
    SELECT oid FROM pg_class
    WHERE oid = ANY ($1) AND relkind = 'r'
      AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)";

/// What a reader must know about a table.
pub struct TablePlan {
    pub query: TableQuery,
    /// The table as it was at the snapshot.
    pub definition: TableDefinition,
}

pub struct SnapshotReader {
    pub connection: QueryConnection,
}

impl SnapshotReader {
    /// Opens a connection that sees the exported snapshot of this name.
    pub async fn open(connector: &Connector, endpoint: &Endpoint, snapshot: &str) -> Result<Self> {
        let mut connection = connector.open_queries(endpoint).await?;
        // Without sorts and workers, rows flow from the key's index at once and in bounded memory.
        let begin = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
             SET TRANSACTION SNAPSHOT {};
             SET enable_sort = off;
             SET max_parallel_workers_per_gather = 0;
             SAVEPOINT unlocked",
            literal(snapshot)
        );
        match connection.execute(&begin).await {
            Ok(()) => Ok(Self { connection }),
            // The snapshot is gone if its exporter's session is, and a new attempt gets another.
            Err(failure) => Err(Error::environment(failure.error.cause)),
        }
    }

    /// Locks the table against DDL, and checks that none came between the snapshot and the lock.
    pub async fn lock(&mut self, plan: &TablePlan) -> Result<()> {
        // Unlike LOCK TABLE, a query needs no right to columns that stay out.
        let no_rows = plan.query.limited(0);
        let locked = self.connection.execute(&no_rows).await;
        locked.map_err(altered_if_undefined)?;
        self.check_column_origins(plan, &no_rows).await?;
        self.check_not_rewritten(&plan.definition).await
    }

    /// Frees the table's locks, so that a migration waits only while the table is read.
    pub async fn unlock(&mut self) -> Result<()> {
        Ok(self.connection.execute("ROLLBACK TO unlocked").await?)
    }

    /// The server resolves a query's names in the present catalog, not the snapshot's. After a
    /// rename, they may mean another table or column.
    async fn check_column_origins(&mut self, plan: &TablePlan, sql: &str) -> Result<()> {
        let Some(statement) = self.connection.prepare(sql).await? else {
            // A column has a type that is newer than the snapshot.
            return Err(altered());
        };
        let table = &plan.definition;
        for selected in statement.columns() {
            let Some(column) = table.column(selected.name()) else {
                return Err(altered());
            };
            let is_same = selected.table_oid() == Some(table.oid)
                && selected.column_id() == Some(column.number.cast_signed());
            if !is_same {
                return Err(altered());
            }
        }
        Ok(())
    }

    /// A table that was rewritten reads as empty under an older snapshot, with no error.
    async fn check_not_rewritten(&mut self, table: &TableDefinition) -> Result<()> {
        let parts: Vec<_> = table.parts.iter().map(|part| part.oid).collect();
        let parameters = [Parameter::Oids(&parts)];
        let rewritten: Vec<u32> = self.connection.values(FIND_REWRITTEN, &parameters).await?;
        if rewritten.is_empty() {
            Ok(())
        } else {
            Err(altered())
        }
    }
}

#[async_trait]
impl RangeReader for SnapshotReader {
    type Plan = TablePlan;

    async fn read(&mut self, task: &RangeTask<TablePlan>, batch: &mut Batch) -> Result<()> {
        let query = &task.plan.query;
        let layout = &query.layout;
        let sql = query.ranged(&task.range);
        let mut scratch = String::new();
        self.lock(&task.plan).await?;
        let mut rows = self.connection.text_rows(&sql).await?;
        while let Some(row) = rows.next().await? {
            push_row(batch, layout, &row, task.began, &mut scratch)?;
            if batch.is_full() {
                let key = texts_at(&row, layout.table.key.iter().copied())?;
                task.send_rows(batch, key).await;
            }
        }
        self.unlock().await
    }

    async fn close(self) {
        self.connection.close().await;
    }
}

/// Adds a READ event to the batch.
#[inline]
pub fn push_row(
    batch: &mut Batch,
    layout: &Layout,
    row: &SimpleQueryRow,
    time: i64,
    scratch: &mut String,
) -> Result<()> {
    let cells = QueryCells::new(row);
    let table = &layout.table;
    batch.push(table, Operation::Read, time, Origin::Snapshot, |rows| {
        let row = layout.read(cells, Image::New { old: None }, rows, scratch)?;
        Ok(Images::of_row(row))
    })
}

/// Returns the error after which a new attempt reads the rest of the table from a later snapshot.
pub fn altered() -> Error {
    Error::environment("the table was altered or rewritten after the snapshot began")
}

fn altered_if_undefined(failure: PgError) -> Error {
    if failure.is(sqlstate::UNDEFINED_COLUMN) || failure.is(sqlstate::UNDEFINED_TABLE) {
        altered()
    } else {
        failure.into()
    }
}
