//! Reads tables as they were at one position in the log.
//!
//! A new slot exports a snapshot that holds exactly the transactions before its starting point.
//! Its rows are published when the stream has reached that point and before it goes on, so a READ is
//! never older than a change before it, nor newer than a change after it. That holds for a first
//! snapshot, whose slot is the pipeline's own. It holds as well for a resumed, added or repeated one,
//! which takes its point from a temporary slot while the pipeline's slot supplies all changes up to
//! there, deletes of rows that were published earlier included.

use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::task::JoinSet;
use weir_model::{Batch, Error, KeyRange, Lsn, Operation, Origin, Result};

use super::PostgresSource;
use super::catalog::{Described, list};
use super::layout::{Image, Layout};
use super::message::{DataRow, column_origins};
use super::query::Query;
use super::selection::Captured;
use super::slot::Created;
use super::types::Types;
use super::wire::{Connection, Endpoint, Fault, Purpose, literal};
use crate::SourceStatus;
use crate::ledger::Ledger;
use crate::snapshot::{Remainder, Task, Work, range_count};

/// Rolling back to the savepoint frees a table's locks, so a migration waits only while it is read.
const RELEASE: &str = "ROLLBACK TO unlocked";

/// Sessions that all see the database as it was at `point`.
pub struct View {
    pub point: Lsn,
    time: i64,
    readers: Vec<Connection>,
}

struct Reading {
    query: Query,
    described: Described,
}

impl View {
    pub async fn open(
        source: &PostgresSource,
        endpoint: &Endpoint,
        slot: &Created,
    ) -> Result<Self> {
        // Without sorts and workers, rows flow from the key's index at once and in bounded memory.
        let begin = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {};
             SET enable_sort = off; SET max_parallel_workers_per_gather = 0; SAVEPOINT unlocked",
            literal(&slot.snapshot)
        );
        let open = async |_| {
            let mut reader = source.connector.open(endpoint, Purpose::Queries).await?;
            // The snapshot is gone if its exporter's session is.
            reader
                .execute(&begin)
                .await
                .map_err(|fault| Error::environment(fault.error.cause))?;
            Ok::<_, Error>(reader)
        };
        let readers = try_join_all((0..source.settings.snapshot_readers).map(open)).await?;
        Ok(Self {
            point: slot.point,
            time: slot.time,
            readers,
        })
    }

    /// Publishes what is left of the tables' snapshots, unless `failure` comes first.
    pub async fn read(
        mut self,
        source: &PostgresSource,
        tables: &[&Captured],
        ledger: &Arc<Ledger>,
        status: &Arc<SourceStatus>,
        failure: impl Future<Output = Error>,
    ) -> Result<()> {
        let (work, mut readers) = (
            Arc::new(Work::new(ledger.clone(), status.clone())),
            JoinSet::new(),
        );
        let reading = async {
            let mut types = Types::default();
            for table in tables {
                let planned = self.plan(source, table, &mut types, ledger).await;
                let (reading, remainder, rows) =
                    planned.map_err(|error| in_snapshot(error, table.name()))?;
                tracing::info!(
                    "taking a snapshot of {}: about {rows} rows to read",
                    table.name()
                );
                work.add(table.name(), reading, remainder, rows).await;
            }
            for reader in self.readers {
                readers.spawn(serve(reader, work.clone()));
            }
            while let Some(ended) = readers.join_next().await {
                ended.map_err(|error| {
                    Error::fatal(format!("a snapshot reader failed: {error}"))
                })??;
            }
            Ok(())
        };
        let result = tokio::select! {
            result = reading => result,
            error = failure => Err(error),
        };
        // The next attempt starts from what was sent, so nobody may still be sending.
        readers.shutdown().await;
        result
    }

    async fn plan(
        &mut self,
        source: &PostgresSource,
        table: &Captured,
        types: &mut Types,
        ledger: &Ledger,
    ) -> Result<(Reading, Remainder, u64)> {
        let (parts, reader) = (self.readers.len(), &mut self.readers[0]);
        // The catalog is read again, as of the snapshot: a column may have been added just before.
        let described = Described::read(reader, &[table.described.oid]).await?.pop();
        let described = described
            .filter(|now| now.name() == table.name() && !now.key.is_empty())
            .ok_or_else(altered)?;
        types.learn(reader, described.type_oids().collect()).await?;
        let entry = table.entry.clone().unwrap_or_default();
        let layout = source
            .layouts
            .of_catalog(&described, entry.columns.as_deref(), types)?
            .ok_or_else(altered)?;
        let mut reading = Reading {
            query: Query::unordered(&described, layout),
            described,
        };
        reading.lock(reader).await?;
        let query = &mut reading.query;
        if entry.filtered {
            query.filter(reader, entry.oid).await?;
        }
        let order = query.order(reader, &reading.described, types).await?;
        let mut rows = 0;
        let remainder = if let Some(remainder) =
            ledger.sent(|sent| Remainder::resumed(sent, table.name(), &order))
        {
            for range in remainder.ranges.values() {
                rows += query.estimate(reader, range).await?;
            }
            remainder
        } else {
            rows = query.estimate(reader, &KeyRange::default()).await?;
            Remainder::whole(
                self.time,
                order,
                query.cuts(reader, rows, range_count(rows, parts)).await?,
            )
        };
        reader.execute(RELEASE).await?;
        Ok((reading, remainder, rows))
    }
}

impl Reading {
    /// Locks the table against DDL, and checks that none came between the snapshot and the lock. A
    /// table that was rewritten reads as empty under an older snapshot, with no error.
    async fn lock(&self, reader: &mut Connection) -> Result<()> {
        let (table, columns) = (&self.described, &self.query.layout.table.columns);
        let origin = |name| table.column(name).map(|column| (table.oid, column.number));
        let expected: Option<Vec<_>> = columns.iter().map(|column| origin(&column.name)).collect();
        let is_gone = |fault: Fault| {
            if fault.is("42703") || fault.is("42P01") {
                altered()
            } else {
                fault.into()
            }
        };
        // Unlike LOCK TABLE, this needs no right to columns that stay out.
        reader.ask(&self.query.limited(0)).await?;
        while let Some((tag, body)) = reader.receive().await.map_err(is_gone)? {
            if tag == b'T' && Some(column_origins(body)?) != expected {
                return Err(altered());
            }
        }
        let parts: Vec<_> = table.parts.iter().map(|part| part.oid).collect();
        // The row is the snapshot's; the function sees the present.
        let sql = format!(
            "SELECT FROM pg_class WHERE oid = ANY ({}) AND relkind = 'r'
               AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)",
            list(&parts)
        );
        if reader.texts(&sql).await?.is_empty() {
            Ok(())
        } else {
            Err(altered())
        }
    }
}

async fn serve(mut reader: Connection, work: Arc<Work<Reading>>) -> Result<()> {
    while let Some(task) = work.take() {
        read_range(&mut reader, &work, &task)
            .await
            .map_err(|e| in_snapshot(e, &task.table.query.layout.table.name))?;
    }
    // Otherwise the server logs a lost client for each reader.
    reader.close().await;
    Ok(())
}

async fn read_range(
    reader: &mut Connection,
    work: &Work<Reading>,
    task: &Task<Reading>,
) -> Result<()> {
    let (query, mut batch, mut scratch) = (&task.table.query, Batch::default(), String::new());
    task.table.lock(reader).await?;
    reader.ask(&query.ranged(&task.range)).await?;
    while let Some((tag, body)) = reader.receive().await? {
        if tag != b'D' {
            continue;
        }
        let row = DataRow::parse(body)?;
        push(&mut batch, &query.layout, row, task.began, &mut scratch)?;
        if batch.is_full() {
            let key = row.texts_at(&query.layout.table.key)?;
            work.advance(task, &mut batch, key).await;
        }
    }
    reader.execute(RELEASE).await?;
    work.finish(task, &mut batch).await;
    Ok(())
}

/// Some rows of a table as it is now.
pub async fn sample(connection: &mut Connection, table: &Captured, rows: usize) -> Result<Batch> {
    let mut query = Query::unordered(&table.described, table.layout.clone());
    if let Some(entry) = table.entry.as_ref().filter(|entry| entry.filtered) {
        query.filter(connection, entry.oid).await?;
    }
    let (mut batch, mut scratch, time) = (Batch::default(), String::new(), weir_model::time::now());
    connection.ask(&query.limited(rows)).await?;
    while let Some((tag, body)) = connection.receive().await? {
        if tag == b'D' {
            push(
                &mut batch,
                &query.layout,
                DataRow::parse(body)?,
                time,
                &mut scratch,
            )?;
        }
    }
    Ok(batch)
}

#[inline]
fn push(
    batch: &mut Batch,
    layout: &Layout,
    row: DataRow<'_>,
    time: i64,
    scratch: &mut String,
) -> Result<()> {
    batch.push(
        &layout.table,
        Operation::Read,
        time,
        Origin::Snapshot,
        |rows| {
            Ok((
                Some(layout.read(row, Image::New { old: None }, rows, scratch)?),
                None,
            ))
        },
    )
}

/// A later snapshot will see the table as it is now.
fn altered() -> Error {
    Error::environment("the table was altered or rewritten after the snapshot began")
}

fn in_snapshot(error: Error, table: &str) -> Error {
    error.within(format_args!("snapshot of {table}"))
}
