//! Reads tables, while the stream stands still.
//!
//! No lock holds a view still, and each range sees the table as it is when its query starts. What
//! makes that whole is the order of things: every commit before the stream's position is visible
//! before the first range is read, and every commit after it is published later. So a key may step
//! back for a moment, and always ends at its row. Before a later or resumed snapshot the stream
//! catches up, since only the log has the deletes of rows that were published before.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use weir_model::{Batch, Error, KeyRange, Operation, Origin, Result, time};

use super::MysqlSource;
use super::binlog::place::Place;
use super::binlog::rows::unreadable;
use super::catalog::{self, Described, quoted};
use super::query::Query;
use super::survey::{Captured, Catalog};
use super::wire::fault::NO_TABLE;
use super::wire::{Connection, Row};
use crate::SourceStatus;
use crate::ledger::Ledger;
use crate::snapshot::{Remainder, Task, Work, range_count};

const LOOK_EVERY: Duration = Duration::from_millis(20);
/// Finding where to cut a large table can take long without a word from the server.
const CUTTING_TIME: Duration = Duration::from_secs(3600);

pub struct Snapshot<'a> {
    pub source: &'a MysqlSource,
    pub ledger: &'a Arc<Ledger>,
    pub status: &'a Arc<SourceStatus>,
    /// The stream's position.
    pub from: &'a Place,
}

impl Snapshot<'_> {
    pub async fn read(&self, catalog: &mut Catalog, tables: Vec<&Captured>) -> Result<()> {
        let (work, mut readers) = (
            Arc::new(Work::new(self.ledger.clone(), self.status.clone())),
            JoinSet::new(),
        );
        let reading = async {
            self.wait_until_visible(catalog, &tables).await?;
            for table in tables {
                self.plan(catalog, table, &work)
                    .await
                    .map_err(|error| in_snapshot(error, &table.admitted.table.name))?;
            }
            for _ in 0..self.source.settings.snapshot_readers {
                let reader = Catalog::open(self.source).await?;
                if reader.server.identity != catalog.server.identity {
                    return Err(Error::environment(
                        "the address has come to lead to another server",
                    ));
                }
                readers.spawn(serve(reader, work.clone()));
            }
            while let Some(ended) = readers.join_next().await {
                ended.map_err(|error| {
                    Error::fatal(format!("a snapshot reader failed: {error}"))
                })??;
            }
            Ok(())
        };
        let result = reading.await;
        // The next attempt starts from what was sent, so nobody may still be sending.
        readers.shutdown().await;
        result
    }

    async fn plan(
        &self,
        catalog: &mut Catalog,
        table: &Captured,
        work: &Work<Query>,
    ) -> Result<()> {
        let (query, name) = (
            Query::new(table.described.clone(), table.admitted.clone()),
            &table.admitted.table.name,
        );
        let connection = &mut catalog.connection;
        let mut rows = catalog::estimate_rows(connection, &table.described.name).await?;
        let parts = range_count(rows, self.source.settings.snapshot_readers);
        let remainder = match self
            .ledger
            .sent(|sent| Remainder::resumed(sent, name, &query.order()))
        {
            Some(remainder) => {
                rows = rows * (remainder.ranges.len() as u64).min(parts) / parts;
                remainder
            }
            None => {
                let patience =
                    std::mem::replace(&mut connection.packets.incoming.patience, CUTTING_TIME);
                let cuts = query.cuts(connection, rows, parts).await?;
                connection.packets.incoming.patience = patience;
                Remainder::whole(time::now(), query.order(), cuts)
            }
        };
        tracing::info!("taking a snapshot of {name}: about {rows} rows to read");
        work.add(name, query, remainder, rows).await;
        Ok(())
    }

    /// A commit is in the log a moment before queries see it.
    async fn wait_until_visible(
        &self,
        Catalog {
            connection, server, ..
        }: &mut Catalog,
        tables: &[&Captured],
    ) -> Result<()> {
        if self.from.gtids.is_some() && server.has_gtids() {
            while !server.visible(connection).await?.has_reached(self.from) {
                tokio::time::sleep(LOOK_EVERY).await;
            }
            return Ok(());
        }
        // The lock waits for every transaction that has written to the table. Writers queue behind it, so it gives up
        // soon. If the network fails while it is held, only the server can free them, by ending an idle session.
        connection
            .execute("SET @usual_wait = @@lock_wait_timeout, @usual_idle = @@wait_timeout")
            .await?;
        connection
            .execute("SET lock_wait_timeout = 1, wait_timeout = 2")
            .await?;
        for table in tables {
            let locked = connection
                .execute(&format!(
                    "LOCK TABLES {} READ",
                    quoted(&table.described.name)
                ))
                .await;
            locked.map_err(|fault| in_snapshot(fault.error, &table.admitted.table.name))?;
            connection.execute("UNLOCK TABLES").await?;
        }
        Ok(connection
            .execute("SET lock_wait_timeout = @usual_wait, wait_timeout = @usual_idle")
            .await?)
    }
}

async fn serve(mut reader: Catalog, work: Arc<Work<Query>>) -> Result<()> {
    while let Some(task) = work.take() {
        read_range(&mut reader, &work, &task)
            .await
            .map_err(|error| in_snapshot(error, &task.table.admitted.table.name))?;
    }
    reader.connection.close().await;
    Ok(())
}

async fn read_range(
    Catalog {
        connection,
        charsets,
        ..
    }: &mut Catalog,
    work: &Work<Query>,
    task: &Task<Query>,
) -> Result<()> {
    let (query, mut batch) = (&*task.table, Batch::default());
    // Touching the table keeps DDL out until the commit.
    connection.execute("START TRANSACTION READ ONLY").await?;
    match connection
        .execute(&format!(
            "SELECT 1 FROM {} LIMIT 0",
            quoted(&query.described.name)
        ))
        .await
    {
        Err(fault) if fault.code != NO_TABLE => return Err(fault.into()),
        _ if Described::read(connection, charsets, &query.described.name).await?
            != query.described =>
        {
            return Err(Error::environment(
                "the table was altered after the snapshot began",
            ));
        }
        _ => {}
    }
    connection.ask(&query.rows(&task.range)?).await?;
    while let Some(mut row) = connection.row().await? {
        push(&mut batch, query, &mut row, task.began)?;
        if batch.is_full() {
            work.advance(task, &mut batch, Query::bound(row)?).await;
        }
    }
    connection.execute("COMMIT").await?;
    work.finish(task, &mut batch).await;
    Ok(())
}

/// Some rows of a table as it is now.
pub async fn sample(connection: &mut Connection, table: Captured, rows: usize) -> Result<Batch> {
    let (query, mut batch, now) = (
        Query::new(table.described, table.admitted),
        Batch::default(),
        time::now(),
    );
    connection
        .ask(&format!(
            "{} LIMIT {rows}",
            query.rows(&KeyRange::default())?
        ))
        .await?;
    while let Some(mut row) = connection.row().await? {
        push(&mut batch, &query, &mut row, now)?;
    }
    Ok(batch)
}

#[inline]
fn push(batch: &mut Batch, query: &Query, values: &mut Row<'_>, time: i64) -> Result<()> {
    let table = &query.admitted.table;
    batch.push(table, Operation::Read, time, Origin::Snapshot, |rows| {
        let row = rows.add();
        for (slot, form) in query.forms.iter().enumerate() {
            match values.value()? {
                None => rows.set(row, slot, "null"),
                Some(printed) => rows
                    .write(row, slot, |out| form.write_printed(out, printed))
                    .ok_or_else(|| {
                        Error::fatal(format!("a row {}", unreadable(table, slot)))
                            .remedy("mend the value, or leave the column out with [source.columns]")
                    })?,
            }
        }
        Ok((Some(row), None))
    })
}

fn in_snapshot(error: Error, table: &str) -> Error {
    error.within(format_args!("snapshot of {table}"))
}
