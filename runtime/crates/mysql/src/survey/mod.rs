//! Looks the server over, and selects the tables. It changes nothing.
//!
//! `runtime check` and every attempt of a run make the same survey.

mod lineage;
mod tables;

use weir_config::Pattern;
use weir_model::{Error, Findings, Progress, Result};

use self::lineage::check_lineage;
use self::tables::TableSelection;
pub use self::tables::{Phase, SelectedTable};
use crate::catalog::Catalog;
use crate::connection::{QueryError, code, marker};
use crate::position::{BinlogPlace, BinlogPosition};
use crate::server::{FIRST_EVENT_OFFSET, LogStatus, Requester, Server};
use crate::settings::MysqlConfig;

pub struct Survey<'a> {
    pub config: &'a MysqlConfig,
    /// The progress that a run would go on from.
    pub progress: &'a Progress,
    /// The patterns of the tables to publish again.
    pub resnapshot: &'a [Pattern],
    pub phase: Phase,
}

impl Survey<'_> {
    /// Records every problem in `findings`, and returns the tables that can be captured. It fails
    /// only where it cannot go on looking.
    pub async fn run(
        &self,
        catalog: &mut Catalog,
        findings: &mut Findings,
    ) -> Result<Vec<SelectedTable>> {
        catalog.server.check_settings(findings);
        findings.note(catalog.server.check_replica(&mut catalog.connection).await);
        let mut log_status = None;
        if catalog.server.has_log() {
            log_status = self.check_log(catalog, findings).await;
        }
        let tables = self.select_tables(catalog, findings).await?;
        if let Some(status) = &log_status {
            check_databases_are_logged(&tables, status, findings);
        }
        // A problem with a database is found once for each of its tables.
        findings.problems.dedup();
        Ok(tables)
    }

    /// Returns the tables that can be captured, and records in `findings` why others cannot.
    pub async fn select_tables(
        &self,
        catalog: &mut Catalog,
        findings: &mut Findings,
    ) -> Result<Vec<SelectedTable>> {
        let selection = TableSelection {
            config: self.config,
            progress: self.progress,
            phase: self.phase,
            catalog,
            findings,
        };
        selection.run(self.resnapshot).await
    }

    /// Checks that the log can be read from the checkpoint on. Returns its status, if the user may
    /// see that.
    async fn check_log(&self, catalog: &mut Catalog, findings: &mut Findings) -> Option<LogStatus> {
        let status = findings.note(catalog.server.log_status(&mut catalog.connection).await);
        let end = status.as_ref().map(|status| &status.end);
        if let Some(end) = end
            && let Err(problem) = check_lineage(self.progress, catalog, end).await
        {
            // Asking for the log from such a checkpoint would only find the same problem again.
            findings.problems.push(problem);
            return status;
        }
        if self.phase == Phase::Starting {
            findings.note(self.probe_log(&catalog.server, end).await);
        }
        status
    }

    /// Asks for the log as a run would, and reads only the first answer.
    async fn probe_log(&self, server: &Server, end: Option<&BinlogPlace>) -> Result<()> {
        let position = BinlogPosition::of(self.progress)?;
        let from = match (&position, end) {
            (Some(position), _) => server.resume_place(position),
            (None, Some(end)) => end.clone(),
            // The server checks the user's right before it looks for the file.
            (None, None) => BinlogPlace {
                file: "none".into(),
                offset: FIRST_EVENT_OFFSET.into(),
                ..BinlogPlace::default()
            },
        };
        let mut connection = self.config.connector.connect_for_log().await?;
        let request = server.request_log(&mut connection, &from, Requester::Probe);
        request.await?;
        let packet @ [marker::ERROR, ..] = connection.receive().await? else {
            return Ok(());
        };
        let failure = QueryError::from_packet(packet);
        // Only this probe can tell that the log for a set of GTIDs has been purged. A missing file
        // is for the check of lineage to report, and without a checkpoint it does not matter.
        let resumes_by_gtids = position.is_some_and(|position| position.place.gtids.is_some());
        if failure.is(code::SOURCE_FATAL_ERROR_READING_BINLOG) && !resumes_by_gtids {
            return Ok(());
        }
        Err(server.explain_log_refusal(failure))
    }
}

fn check_databases_are_logged(
    tables: &[SelectedTable],
    status: &LogStatus,
    findings: &mut Findings,
) {
    for table in tables {
        let database = &table.definition.name.database;
        if !status.logs_database(database) {
            let problem = Error::fatal(format!("the server does not log database {database}"));
            findings.problems.push(problem.remedy(
                "change binlog_do_db or binlog_ignore_db in its option file, and restart it",
            ));
        }
    }
}
