//! The MySQL and MariaDB source: a snapshot, then the changes from the binary log.
//!
//! `survey` checks, `snapshot` and `stream` read, and `run` strings them together and retries.
//! Nothing is made on the server. Names, types and keys come from each table map in the log, so DDL
//! needs no history, whether it happens while the pipeline runs or while it is stopped.

mod binlog;
mod bytes;
mod catalog;
mod commit;
mod effects;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod gtid;
mod patterns;
mod plans;
mod query;
mod run;
mod server;
mod snapshot;
mod stream;
mod survey;
mod values;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use weir_model::{Batch, Error, Findings, Progress, Result, Table};

use self::patterns::Patterns;
use self::run::Run;
use self::server::Server;
use self::survey::{Catalog, Surveyor};
use self::wire::{Connection, Url};
use crate::{Feed, SourceSettings, SourceStatus, Start};

const START_OVER: &str = "changes are missing, so a new snapshot is needed: `runtime remove` forgets the checkpoint, and rows that \
    were deleted meanwhile must be cleared from the topics";

pub(crate) struct MysqlSource {
    settings: SourceSettings,
    url: Url,
}

impl MysqlSource {
    pub fn new(settings: SourceSettings) -> Result<Self> {
        let refuse = |cause: &str, remedy: &str| Err(Error::usage(cause).remedy(remedy));
        if settings.tables.is_empty() {
            return refuse(
                "no table is named",
                "add --table database.table, or `tables` in [source]",
            );
        }
        if !settings.key.is_empty() {
            return refuse(
                "`key` is for a file of bare rows",
                "leave it out: a table's key is its primary key",
            );
        }
        if settings.slot.is_some() || settings.publication.is_some() || settings.failover {
            return refuse(
                "`slot`, `publication` and `failover` are for PostgreSQL",
                "leave them out",
            );
        }
        if settings.stall_timeout < Duration::from_secs(1) {
            return refuse("stall_timeout is too short", "give at least 1s");
        }
        Ok(Self {
            url: Url::parse(settings.url.expose(), &settings.base, &settings.access)?,
            settings,
        })
    }

    pub async fn inspect(
        &self,
        progress: &Progress,
        start: &Start,
        findings: &mut Findings,
    ) -> Vec<Arc<Table>> {
        let Some(mut catalog) = findings.note(Catalog::open(self).await) else {
            return Vec::new();
        };
        let tables = Surveyor {
            source: self,
            progress,
            start,
            running: false,
        }
        .survey(&mut catalog, findings)
        .await;
        catalog.connection.close().await;
        findings
            .note(tables)
            .into_iter()
            .flatten()
            .map(|table| table.admitted.table)
            .collect()
    }

    pub async fn sample(&self, rows: usize) -> Result<Vec<Batch>> {
        let (mut catalog, mut batches) = (Catalog::open(self).await?, Vec::new());
        let surveyor = Surveyor {
            source: self,
            progress: &Progress::default(),
            start: &Start::default(),
            running: false,
        };
        // What would stop a run is for `inspect` to report.
        for table in surveyor
            .select(&mut catalog, &mut Findings::default())
            .await?
        {
            batches.push(snapshot::sample(&mut catalog.connection, table, rows).await?);
        }
        Ok(batches)
    }

    pub async fn run(&self, feed: Feed, start: &Start, status: Arc<SourceStatus>) -> Result<()> {
        Run::new(self, feed, start, status).finish().await
    }

    async fn connect(&self) -> Result<Connection> {
        wire::connect(&self.url, self.settings.stall_timeout).await
    }

    fn patterns(&self, server: &Server) -> Patterns {
        Patterns::new(
            &self.settings.tables,
            self.url.database.clone(),
            server.ignores_case(),
        )
    }
}
