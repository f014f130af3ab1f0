//! One connection that reads ranges of tables.

use async_trait::async_trait;
use weir_database::{RangeReader, RangeTask};
use weir_model::{Batch, Error, Result};

use super::query::{TableQuery, read_bound};
use crate::catalog::{Catalog, TableDefinition};
use crate::connection::code;

pub struct SnapshotReader {
    catalog: Catalog,
}

impl SnapshotReader {
    pub fn new(catalog: Catalog) -> Self {
        Self { catalog }
    }

    /// Keeps DDL away from a table until the transaction ends, and checks that it is still the
    /// table for which the snapshot was planned. If it is not, the next attempt plans anew.
    async fn pin_definition(&mut self, planned: &TableDefinition) -> Result<()> {
        let touch = format!("SELECT 1 FROM {} LIMIT 0", planned.name.quoted());
        if let Err(failure) = self.catalog.connection.execute(&touch).await
            // A table that is gone has no columns, which counts as altered below.
            && !failure.is(code::NO_SUCH_TABLE)
        {
            return Err(failure.error);
        }
        if self.catalog.describe(&planned.name).await? != *planned {
            let cause = "the table was altered after the snapshot began";
            return Err(Error::environment(cause));
        }
        Ok(())
    }
}

#[async_trait]
impl RangeReader for SnapshotReader {
    type Plan = TableQuery;

    async fn read(&mut self, task: &RangeTask<TableQuery>, batch: &mut Batch) -> Result<()> {
        let query = &*task.plan;
        let begin = "START TRANSACTION READ ONLY";
        self.catalog.connection.execute(begin).await?;
        self.pin_definition(&query.definition).await?;

        let connection = &mut self.catalog.connection;
        connection
            .start_select(&query.select_rows(&task.range)?)
            .await?;
        while let Some(mut row) = connection.next_row().await? {
            query.push_row(batch, &mut row, task.began)?;
            if batch.is_full() {
                task.send_rows(batch, read_bound(row)?).await;
            }
        }
        connection.execute("COMMIT").await?;
        Ok(())
    }

    async fn close(self) {
        self.catalog.connection.close().await;
    }
}
