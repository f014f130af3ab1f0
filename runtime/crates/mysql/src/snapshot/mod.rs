//! Reads tables, while the stream stands still.
//!
//! No lock holds a view still, and each range sees the table as it is when its query starts. What
//! makes that whole is the order of things: every commit before the stream's position is visible
//! before the first range is read, and every commit after it is published later. So a key may step
//! back for a moment, and always ends at its row.

mod cuts;
mod query;
mod reader;

use std::time::Duration;

use weir_connector::Feed;
use weir_database::{SnapshotQueue, in_snapshot, range_count, resumed_snapshot, whole_snapshot};
use weir_model::{Batch, KeyRange, Result, time};

use self::cuts::find_cuts;
use self::query::TableQuery;
use self::reader::SnapshotReader;
use crate::catalog::Catalog;
use crate::connection::Connection;
use crate::position::BinlogPlace;
use crate::settings::MysqlConfig;
use crate::survey::SelectedTable;

/// How often the server is asked whether the stream's position has become visible.
const VISIBILITY_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Finding where to cut a large table can take long without a word from the server.
const CUTTING_READ_TIMEOUT: Duration = Duration::from_secs(3600);

/// Reads what is left of these tables. The stream will go on from `stream_place`.
pub async fn take_snapshots(
    config: &MysqlConfig,
    feed: &Feed,
    catalog: &mut Catalog,
    tables: &[&SelectedTable],
    stream_place: &BinlogPlace,
) -> Result<()> {
    // A commit is in the log a moment before queries see it.
    if stream_place.gtids.is_some() && catalog.server.has_gtids() {
        wait_until_visible(catalog, stream_place).await?;
    } else {
        wait_for_writers(&mut catalog.connection, tables).await?;
    }

    let reader_count = config.capture.snapshot_readers;
    let queue = SnapshotQueue::new(feed);
    for table in tables {
        let queued = enqueue(&queue, feed, catalog, table, reader_count).await;
        queued.map_err(|error| in_snapshot(error, table.name()))?;
    }
    let readers = open_readers(config, catalog).await?;
    queue.read(readers, std::future::pending()).await
}

/// Opens as many of the readers as the server lets in, and at least one.
async fn open_readers(config: &MysqlConfig, catalog: &Catalog) -> Result<Vec<SnapshotReader>> {
    let wanted = config.capture.snapshot_readers;
    let mut readers = Vec::new();
    while readers.len() < wanted {
        match Catalog::open(&config.connector).await {
            Ok(reader) => {
                catalog.server.check_is_same(&reader.server)?;
                readers.push(SnapshotReader::new(reader));
            }
            Err(error) if error.is_retryable() && !readers.is_empty() => {
                let opened = readers.len();
                tracing::warn!("the snapshot has {opened} of its {wanted} readers: {error}");
                break;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(readers)
}

/// Waits until new queries see every transaction in the place's GTIDs.
async fn wait_until_visible(catalog: &mut Catalog, place: &BinlogPlace) -> Result<()> {
    loop {
        let visible = catalog
            .server
            .visible_place(&mut catalog.connection)
            .await?;
        if visible.has_reached(place) {
            return Ok(());
        }
        tokio::time::sleep(VISIBILITY_POLL_INTERVAL).await;
    }
}

/// Waits for every transaction that has written to these tables, by locking each for a moment.
///
/// Writers queue behind the lock, so the wait for it is short. If the network fails while it is
/// held, only the server can free them, which it does by ending the idle session.
async fn wait_for_writers(connection: &mut Connection, tables: &[&SelectedTable]) -> Result<()> {
    const SAVE_TIMEOUTS: &str =
        "SET @usual_wait = @@lock_wait_timeout, @usual_idle = @@wait_timeout";
    const SHORTEN_TIMEOUTS: &str = "SET lock_wait_timeout = 1, wait_timeout = 2";
    const RESTORE_TIMEOUTS: &str =
        "SET lock_wait_timeout = @usual_wait, wait_timeout = @usual_idle";

    connection.execute(SAVE_TIMEOUTS).await?;
    connection.execute(SHORTEN_TIMEOUTS).await?;
    for table in tables {
        let lock = format!("LOCK TABLES {} READ", table.definition.name.quoted());
        let locked = connection.execute(&lock).await;
        locked.map_err(|failure| in_snapshot(failure.error, table.name()))?;
        connection.execute("UNLOCK TABLES").await?;
    }
    connection.execute(RESTORE_TIMEOUTS).await?;
    Ok(())
}

/// Queues the ranges that an earlier attempt left of a table, or else cuts all of it into ranges.
async fn enqueue(
    queue: &SnapshotQueue<TableQuery>,
    feed: &Feed,
    catalog: &mut Catalog,
    table: &SelectedTable,
    reader_count: usize,
) -> Result<()> {
    let query = TableQuery::new(table);
    let key_order = query.key_order();
    let mut rows = catalog.estimate_rows(&table.definition.name).await?;
    let parts = range_count(rows, reader_count);
    let resumed = resumed_snapshot(&feed.sent(), table.name(), &key_order);
    let left = match resumed {
        Some(left) => {
            let parts_left = parts.min(left.ranges.len() as u64);
            rows = rows * parts_left / parts;
            left
        }
        None => {
            let connection = &mut catalog.connection;
            let usual_timeout = connection.replace_read_timeout(CUTTING_READ_TIMEOUT);
            let cuts = find_cuts(connection, &query, rows, parts).await?;
            connection.replace_read_timeout(usual_timeout);
            whole_snapshot(time::now(), key_order, cuts)
        }
    };
    queue.add(table.name(), query, left, rows).await;
    Ok(())
}

/// Reads the first rows of a table as it is now.
pub async fn sample(
    connection: &mut Connection,
    table: &SelectedTable,
    rows: usize,
) -> Result<Batch> {
    let query = TableQuery::new(table);
    let now = time::now();
    let all_rows = query.select_rows(&KeyRange::default())?;
    connection
        .start_select(&format!("{all_rows} LIMIT {rows}"))
        .await?;
    let mut batch = Batch::default();
    while let Some(mut row) = connection.next_row().await? {
        query.push_row(&mut batch, &mut row, now)?;
    }
    Ok(batch)
}
