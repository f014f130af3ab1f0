//! What a database must offer for its tables to be read.

use std::sync::Arc;

use async_trait::async_trait;
use weir_model::{Error, PartialSnapshot, Result, Table, TableProgress};

use super::chunk::Chunk;
use crate::log::Log;

/// The values of a key's columns, or of its first ones, in a form of the database's own.
pub type Key = Vec<String>;

/// An enrolled table that has rows to read.
pub struct WantedTable {
    pub name: String,
    /// This has the table's identity, and the condition that the rows must meet.
    pub progress: TableProgress,
}

/// Why a table cannot be read at present. The others go on.
#[derive(Debug)]
pub enum Setback {
    /// It is no longer the table that was planned or enrolled. It is planned again a little later.
    Altered,
    /// The right to read it has been taken away. It is planned again a little later.
    Forbidden,
    /// A migration has it locked.
    Locked,
    /// A retryable error means that the connection is lost. After any other it must still work.
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// How to read one table, as it was defined when it was planned.
pub trait SnapshotPlan: Send + Sync + 'static {
    /// Returns the schema of its events.
    fn table(&self) -> &Arc<Table>;

    /// Returns a text that changes whenever the keys' order does, or `None` if the rows come in no
    /// order. Such a table is read in one piece.
    fn key_order(&self) -> Option<&str>;
}

/// One connection that reads tables. Any reader may be given any other's plans.
#[async_trait]
pub trait SnapshotReader: Send + 'static {
    type Log: Log;
    type Plan: SnapshotPlan;

    /// Returns the timestamp for the rows of a snapshot that begins now.
    fn timestamp(&self) -> i64 {
        weir_model::time::now()
    }

    /// Plans each of the tables, in a number of round trips that does not grow with theirs.
    async fn plan(&mut self, tables: &[WantedTable]) -> Result<Vec<Result<Self::Plan, Setback>>>;

    /// Returns about how many rows the table has, or has `left` to read. For a small table it takes
    /// no round trip.
    async fn estimate(
        &mut self,
        plan: &Self::Plan,
        left: Option<&PartialSnapshot>,
    ) -> Result<u64, Setback>;

    /// Returns ascending keys that cut an ordered table of about `rows` rows into at most `parts`
    /// ranges of about equal size. There are at least two parts.
    async fn cuts(&mut self, plan: &Self::Plan, rows: u64, parts: u64)
    -> Result<Vec<Key>, Setback>;

    /// Returns the greatest key of an ordered table, unless it is empty.
    async fn last_key(&mut self, plan: &Self::Plan) -> Result<Option<Key>, Setback>;

    /// Reads the chunk's rows in key order, in one round trip, as [`Chunk`] describes. It must make
    /// sure that the table is still the one that was planned, and keep it so while it reads.
    async fn read(
        &mut self,
        plan: &Self::Plan,
        chunk: &mut Chunk<'_, Self::Log>,
    ) -> Result<(), Setback>;

    /// Returns which transactions the next query is sure to see. It is called only beside a stream.
    async fn view(&mut self) -> Result<<Self::Log as Log>::View>;

    /// Returns a view that counts as sent only once every commit that queries see has been.
    async fn view_at_end_of_log(&mut self) -> Result<<Self::Log as Log>::View> {
        self.view().await
    }

    /// Returns, for each table, the open transactions that have written to it. A log whose commits
    /// are prefixes needs none.
    async fn writers(
        &mut self,
        plans: &[&Self::Plan],
    ) -> Result<Vec<Vec<<Self::Log as Log>::Commit>>> {
        Ok(vec![Vec::new(); plans.len()])
    }

    /// Disconnects cleanly. The server would otherwise log a lost client.
    async fn close(self);
}
