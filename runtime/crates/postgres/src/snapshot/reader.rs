//! One connection of a snapshot. Each of its statements locks a table, reads, and frees it again.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_postgres::SimpleQueryRow;
use weir_database::{Chunk, Key, Setback, SnapshotReader, WantedTable};
use weir_model::{Batch, Error, Images, KeyRange, Operation, Origin, PartialSnapshot, Result};

use super::condition::without_condition;
use super::plan::TablePlan;
use crate::cells::{QueryCells, texts_at};
use crate::config::SourceConfig;
use crate::connection::{Endpoint, PgError, QueryConnection, TextRows, literal, sqlstate};
use crate::layout::{Image, Layout};
use crate::selection::TableSelection;
use crate::slot;
use crate::visibility::{self, Commit, PostgresLog, View};

/// Without sorts and workers, rows flow from the key's index at once and in bounded memory.
const PLANNER_SETTINGS: &str =
    "SET enable_sort = off; SET max_parallel_workers_per_gather = 0; SET jit = off;";
/// Beside the stream, a reader turns to other tables rather than wait for a locked one.
const LOCK_WAIT: &str = "SET lock_timeout = '500ms';";

pub struct Reader {
    pub(super) connection: QueryConnection,
    pub(super) config: Arc<SourceConfig>,
    pub(super) selection: Arc<TableSelection>,
    /// The time of the exported snapshot that the connection is on, if it is on one.
    exported_at: Option<i64>,
}

/// Opens a connection that sees the exported snapshot of this name.
pub async fn connect_to_exported(
    config: &SourceConfig,
    endpoint: &Endpoint,
    snapshot: &str,
) -> Result<QueryConnection> {
    let mut connection = config.connector.open_queries(endpoint).await?;
    let begin = format!(
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {};
         {PLANNER_SETTINGS} SAVEPOINT unlocked",
        literal(snapshot)
    );
    match connection.execute(&begin).await {
        Ok(()) => Ok(connection),
        // The snapshot is gone if its exporter's session is, and a new attempt does without.
        Err(failure) => Err(Error::environment(failure.error.cause)),
    }
}

impl Reader {
    /// Opens a reader for snapshots beside the stream.
    pub async fn open(
        config: &Arc<SourceConfig>,
        selection: &Arc<TableSelection>,
        endpoint: &Endpoint,
    ) -> Result<Self> {
        let mut connection = config.connector.open_queries(endpoint).await?;
        let settings = format!("{PLANNER_SETTINGS}{LOCK_WAIT}");
        connection.execute(&settings).await?;
        Ok(Self {
            connection,
            config: config.clone(),
            selection: selection.clone(),
            exported_at: None,
        })
    }

    /// `connection` is from [`connect_to_exported`].
    pub(super) fn of_exported(
        connection: QueryConnection,
        config: &Arc<SourceConfig>,
        selection: &Arc<TableSelection>,
        time: i64,
    ) -> Self {
        Self {
            connection,
            config: config.clone(),
            selection: selection.clone(),
            exported_at: Some(time),
        }
    }

    pub(super) fn is_exported(&self) -> bool {
        self.exported_at.is_some()
    }

    /// Frees the locks that the exported snapshot's transaction has taken.
    pub(super) async fn end_statement(&mut self) -> Result<()> {
        if self.is_exported() {
            self.connection.execute(self.rollback()).await?;
        }
        Ok(())
    }

    /// Returns the statement that frees a table, so that a migration waits only while it is read.
    fn rollback(&self) -> &'static str {
        if self.is_exported() {
            "ROLLBACK TO unlocked"
        } else {
            "ROLLBACK"
        }
    }

    /// Starts a query of the table. If it or its rows fail, [`Reader::recover`] must follow.
    async fn start(&mut self, plan: &TablePlan, sql: &str) -> Result<TextRows<'_>, Setback> {
        // Under READ COMMITTED, a query that has waited out a rewrite sees the new rows.
        let opening = if self.is_exported() {
            ""
        } else {
            "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY;"
        };
        let settings = plan.condition_settings.as_deref().unwrap_or_default();
        let statements = format!("{settings}{sql}; {}", self.rollback());
        let started = plan.query.start(&mut self.connection, opening, &statements);
        let started = started.await;
        started.map_err(|error| error.setback(|failure| plan.setback(failure)))
    }

    /// Makes the connection fit for another table, if this one has had a setback.
    async fn recover<T>(&mut self, result: Result<T, Setback>) -> Result<T, Setback> {
        match &result {
            Err(Setback::Failed(error)) if error.is_retryable() => {}
            Err(_) => self.connection.execute(self.rollback()).await?,
            Ok(_) => {}
        }
        result
    }

    /// Returns all rows of a query of the table, as the texts that PostgreSQL prints.
    async fn texts(&mut self, plan: &TablePlan, sql: &str) -> Result<Vec<Key>, Setback> {
        let read = async {
            let mut rows = self.start(plan, sql).await?;
            let mut texts = Vec::new();
            while let Some(row) = rows.next().await.map_err(|failure| plan.setback(failure))? {
                texts.push(texts_at(&row, 0..row.len())?);
            }
            Ok(texts)
        };
        let result = read.await;
        self.recover(result).await
    }

    async fn read_rows(
        &mut self,
        plan: &TablePlan,
        chunk: &mut Chunk<'_, PostgresLog>,
    ) -> Result<(), Setback> {
        let query = &plan.query;
        let mut scratch = String::new();
        let sql = query.ranged(&chunk.range, chunk.limit);
        let mut rows = self.start(plan, &sql).await?;
        while let Some(row) = rows.next().await.map_err(|failure| plan.setback(failure))? {
            if !chunk.wants_rows() {
                continue;
            }
            push_row(
                &mut chunk.batch,
                &query.layout,
                &row,
                chunk.began,
                &mut scratch,
            )?;
            if chunk.count_row() {
                chunk.send(texts_at(&row, query.order_cells())?).await;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl SnapshotReader for Reader {
    type Log = PostgresLog;
    type Plan = TablePlan;

    fn timestamp(&self) -> i64 {
        self.exported_at.unwrap_or_else(weir_model::time::now)
    }

    async fn plan(&mut self, tables: &[WantedTable]) -> Result<Vec<Result<TablePlan, Setback>>> {
        self.plan_group(tables).await
    }

    async fn estimate(
        &mut self,
        plan: &TablePlan,
        left: Option<&PartialSnapshot>,
    ) -> Result<u64, Setback> {
        if let Some(rows) = plan.few_rows {
            return Ok(rows);
        }
        let ranges = match left {
            Some(left) => left.ranges.values().cloned().collect(),
            None => vec![KeyRange::default()],
        };
        let explain = |range| format!("EXPLAIN (FORMAT JSON) {}", plan.query.ranged(range, None));
        let statements: Vec<_> = ranges.iter().map(explain).collect();
        let mut rows = 0.0;
        for text in self.texts(plan, &statements.join("; ")).await? {
            let json: serde_json::Value = serde_json::from_str(&text.concat()).unwrap_or_default();
            rows += json[0]["Plan"]["Plan Rows"].as_f64().unwrap_or(0.0);
        }
        Ok(rows as u64)
    }

    async fn cuts(&mut self, plan: &TablePlan, rows: u64, parts: u64) -> Result<Vec<Key>, Setback> {
        // The sample is sized for `rows`, of which the whole table may have far more.
        if plan.condition_settings.is_some() {
            return Ok(Vec::new());
        }
        self.texts(plan, &plan.query.cuts(rows, parts)).await
    }

    async fn last_key(&mut self, plan: &TablePlan) -> Result<Option<Key>, Setback> {
        Ok(self.texts(plan, &plan.query.last_key()).await?.pop())
    }

    async fn read(
        &mut self,
        plan: &TablePlan,
        chunk: &mut Chunk<'_, PostgresLog>,
    ) -> Result<(), Setback> {
        let result = self.read_rows(plan, chunk).await;
        self.recover(result).await
    }

    async fn view(&mut self) -> Result<View> {
        View::read(&mut self.connection).await
    }

    async fn view_at_end_of_log(&mut self) -> Result<View> {
        let mut view = self.view().await?;
        view.end_of_log = slot::end_of_log(&mut self.connection).await?;
        Ok(view)
    }

    async fn writers(&mut self, plans: &[&TablePlan]) -> Result<Vec<Vec<Commit>>> {
        let parts: Vec<_> = plans.iter().flat_map(|plan| &plan.parts).copied().collect();
        let writers = visibility::writers_of(&mut self.connection, &parts).await?;
        let of_table = |plan: &&TablePlan| {
            let own = writers
                .iter()
                .filter(|writer| plan.parts.contains(&writer.table));
            own.map(|writer| writer.commit).collect()
        };
        Ok(plans.iter().map(of_table).collect())
    }

    async fn close(self) {
        self.connection.close().await;
    }
}

impl TablePlan {
    fn setback(&self, failure: PgError) -> Setback {
        match self.condition_settings {
            Some(_) => setback(without_condition(failure)),
            None => setback(failure),
        }
    }
}

pub fn setback(failure: PgError) -> Setback {
    if failure.is(sqlstate::LOCK_NOT_AVAILABLE) {
        Setback::Locked
    } else {
        failure.into()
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
