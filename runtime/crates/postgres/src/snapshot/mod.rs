//! Reads tables as they were at one position in the log.
//!
//! A new slot exports a snapshot that holds exactly the transactions before its starting point.
//! Its rows are published when the stream has reached that point and before it goes on, so a READ
//! is never older than a change before it, nor newer than a change after it. That holds for a first
//! snapshot, whose slot is the pipeline's own. It holds as well for a resumed, added or repeated
//! one, which takes its point from a temporary slot while the pipeline's slot supplies all changes
//! up to there, deletes of rows that were published earlier included.

mod query;
mod reader;

use std::pin::pin;

use futures_util::future::try_join_all;
use weir_connector::Feed;
use weir_database::{SnapshotQueue, in_snapshot, range_count, resumed_snapshot, whole_snapshot};
use weir_model::{Batch, Error, KeyRange, Result};

use self::query::TableQuery;
use self::reader::{SnapshotReader, TablePlan, altered, push_row};
use crate::catalog::{TableDefinition, Types};
use crate::config::SourceConfig;
use crate::connection::{Endpoint, QueryConnection};
use crate::lsn::Lsn;
use crate::selection::{SelectedTable, TableSelection};
use crate::slot::SlotStart;

/// Connections that all see the database as it was at one position in the log.
pub struct ExportedSnapshot {
    lsn: Lsn,
    /// The timestamp of the rows, in microseconds since 1970.
    time: i64,
    /// There is at least one.
    readers: Vec<SnapshotReader>,
}

impl ExportedSnapshot {
    /// Opens the readers on the snapshot that a new slot exports.
    pub async fn import(
        config: &SourceConfig,
        endpoint: &Endpoint,
        start: &SlotStart,
    ) -> Result<Self> {
        let mut opening = Vec::new();
        for _ in 0..config.capture.snapshot_readers {
            let reader = SnapshotReader::open(&config.connector, endpoint, &start.snapshot);
            opening.push(reader);
        }
        Ok(Self {
            lsn: start.lsn,
            time: start.time,
            readers: try_join_all(opening).await?,
        })
    }

    /// Returns the position before which exactly the snapshot's transactions commit.
    pub fn lsn(&self) -> Lsn {
        self.lsn
    }

    /// Publishes what is left of the tables' snapshots, unless `failure` comes first.
    pub async fn read(
        mut self,
        config: &SourceConfig,
        selection: &TableSelection,
        feed: &Feed,
        failure: impl Future<Output = Error>,
    ) -> Result<()> {
        let mut failure = pin!(failure);
        let queue = tokio::select! {
            queue = self.plan(config, selection, feed) => queue?,
            error = &mut failure => return Err(error),
        };
        queue.read(self.readers, failure).await
    }

    /// Returns the ranges that are to be read.
    async fn plan(
        &mut self,
        config: &SourceConfig,
        selection: &TableSelection,
        feed: &Feed,
    ) -> Result<SnapshotQueue<TablePlan>> {
        let mut planner = Planner {
            config,
            feed,
            time: self.time,
            reader: &mut self.readers[0],
            types: Types::default(),
            queue: SnapshotQueue::new(feed),
        };
        for table in &selection.tables {
            if table.needs_snapshot {
                let added = planner.add(table).await;
                added.map_err(|error| in_snapshot(error, table.name()))?;
            }
        }
        Ok(planner.queue)
    }
}

/// Cuts tables into ranges, on one of the readers' connections.
struct Planner<'a> {
    config: &'a SourceConfig,
    feed: &'a Feed,
    time: i64,
    reader: &'a mut SnapshotReader,
    types: Types,
    queue: SnapshotQueue<TablePlan>,
}

impl Planner<'_> {
    /// Queues the ranges that an earlier attempt left of a table, or else all of it.
    async fn add(&mut self, table: &SelectedTable) -> Result<()> {
        let mut plan = self.describe(table).await?;
        self.reader.lock(&plan).await?;

        let connection = &mut self.reader.connection;
        let query = &mut plan.query;
        if let Some(entry) = &table.entry {
            query.filter_like(connection, entry).await?;
        }
        let key_order = query
            .order_by_key(connection, &plan.definition, &self.types)
            .await?;
        let resumed = resumed_snapshot(&self.feed.sent(), table.name(), &key_order);
        let mut rows = 0;
        let left = if let Some(left) = resumed {
            for range in left.ranges.values() {
                rows += query.estimate(connection, range).await?;
            }
            left
        } else {
            rows = query.estimate(connection, &KeyRange::default()).await?;
            let ranges = range_count(rows, self.config.capture.snapshot_readers);
            let cuts = query.cuts(connection, rows, ranges).await?;
            whole_snapshot(self.time, key_order, cuts)
        };

        self.reader.unlock().await?;
        self.queue.add(table.name(), plan, left, rows).await;
        Ok(())
    }

    /// Reads a table's definition again, as of the snapshot. A column may have been added between
    /// the survey and the snapshot.
    async fn describe(&mut self, table: &SelectedTable) -> Result<TablePlan> {
        let connection = &mut self.reader.connection;
        let found = TableDefinition::read_keyed(connection, table.definition.oid).await?;
        let definition = match found {
            Some(definition) if definition.name() == table.name() => definition,
            _ => return Err(altered()),
        };
        let type_oids = definition.type_oids().collect();
        self.types.learn(connection, type_oids).await?;
        let layouts = &self.config.layouts;
        let layout = layouts.of_catalog(&definition, table.column_list(), &self.types)?;
        Ok(TablePlan {
            query: TableQuery::new(&definition, layout.ok_or_else(altered)?),
            definition,
        })
    }
}

/// Returns up to `limit` rows of a table as it is at present.
pub async fn sample(
    connection: &mut QueryConnection,
    table: &SelectedTable,
    limit: usize,
) -> Result<Batch> {
    let mut query = TableQuery::new(&table.definition, table.layout.clone());
    if let Some(entry) = &table.entry {
        query.filter_like(connection, entry).await?;
    }
    let time = weir_model::time::now();
    let mut batch = Batch::default();
    let mut scratch = String::new();
    let mut rows = connection.text_rows(&query.limited(limit)).await?;
    while let Some(row) = rows.next().await? {
        push_row(&mut batch, &query.layout, &row, time, &mut scratch)?;
    }
    Ok(batch)
}
