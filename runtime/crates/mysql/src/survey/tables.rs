//! Finds the tables that the pipeline's patterns select, and checks that each can be captured.

use weir_config::Pattern;
use weir_connector::Admitted;
use weir_model::{Error, Findings, Progress, Result, suggestion};

use crate::catalog::{Catalog, ListedTable, TableDefinition};
use crate::connection::code;
use crate::selector::TableSelector;
use crate::settings::MysqlConfig;
use crate::sql::identifier;
use crate::table_name::TableName;

/// The catalog's words for an ordinary table, and for one of MariaDB's that keeps old rows.
const BASE_TABLE: &str = "BASE TABLE";
const SYSTEM_VERSIONED: &str = "SYSTEM VERSIONED";

/// How strict a survey is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Everything is checked, and every problem stops the start.
    Starting,
    /// The pipeline has been accepted. A new table that cannot be captured is left out, so that it
    /// does not stop the others.
    Running,
}

/// A table that is selected, and can be captured.
pub struct SelectedTable {
    pub definition: TableDefinition,
    pub admitted: Admitted,
    /// Whether the user asked to have it published again.
    pub is_resnapshot: bool,
    /// Whether it has rows that are still to be read.
    pub needs_snapshot: bool,
}

impl SelectedTable {
    /// Returns the name by which the pipeline and its checkpoint know the table.
    pub fn name(&self) -> &str {
        &self.admitted.table.name
    }
}

pub struct TableSelection<'a> {
    pub config: &'a MysqlConfig,
    pub progress: &'a Progress,
    pub phase: Phase,
    pub catalog: &'a mut Catalog,
    pub findings: &'a mut Findings,
}

impl TableSelection<'_> {
    pub async fn run(mut self, resnapshot: &[Pattern]) -> Result<Vec<SelectedTable>> {
        let captured = self.config.captured_tables(&self.catalog.server);
        let resnapshot = self.config.selector(resnapshot, &self.catalog.server);
        let listed = self.catalog.list_tables().await?;
        if self.phase == Phase::Starting {
            self.report_unmatched(&captured, &listed);
        }

        let mut tables = Vec::new();
        for table in &listed {
            if !is_meant(table, &captured) {
                continue;
            }
            match self.examine(table, &resnapshot).await {
                Ok(Some(selected)) => tables.push(selected),
                Ok(None) => {}
                Err(error) if error.is_retryable() => return Err(error),
                Err(error) => self.report_unusable(&table.name, error),
            }
        }

        let names: Vec<&str> = tables.iter().map(SelectedTable::name).collect();
        for pattern in resnapshot.unmatched(&names) {
            let cause = format!("--resnapshot {pattern} matches no captured table");
            self.findings.problems.push(Error::usage(cause));
        }
        Ok(tables)
    }

    /// Reports each pattern that matches no table, either on the server or in the checkpoint.
    fn report_unmatched(&mut self, captured: &TableSelector, listed: &[ListedTable]) {
        let present: Vec<String> = listed.iter().map(|table| table.name.to_string()).collect();
        let enrolled = self.progress.tables.keys();
        let all: Vec<&str> = present.iter().chain(enrolled).map(String::as_str).collect();
        for pattern in captured.unmatched(&all) {
            let remedy = match suggestion(&pattern, present.iter().map(String::as_str)) {
                Some(similar) => format!("did you mean {similar}?"),
                None => "name a table as database.table; one on which the user has no right \
                         cannot be seen"
                    .to_owned(),
            };
            let problem = Error::fatal(format!("no table matches {pattern}"));
            self.findings.problems.push(problem.remedy(remedy));
        }
    }

    fn report_unusable(&mut self, name: &TableName, error: Error) {
        let is_new = !self.progress.tables.contains_key(&name.to_string());
        if self.phase == Phase::Running && is_new {
            tracing::warn!(
                "a new table is not captured, and the next start will refuse it: {error}"
            );
        } else {
            self.findings.problems.push(error);
        }
    }

    /// Checks one table. Returns `None` if `[source.columns]` keeps all of it out.
    async fn examine(
        &mut self,
        table: &ListedTable,
        resnapshot: &TableSelector,
    ) -> Result<Option<SelectedTable>> {
        check_table_type(table)?;
        let name = &table.name;
        let settings = &self.config.capture;
        let is_resnapshot = resnapshot.selects(name);
        let needs_snapshot =
            settings.needs_snapshot(self.progress, &name.to_string(), is_resnapshot);
        if needs_snapshot && !self.catalog.server.has_gtids() {
            self.check_right_to_lock(&name.database).await;
        }
        if needs_snapshot && !settings.admission.is_listed() {
            self.check_right_to_read_all_columns(name).await?;
        }

        let definition = self.catalog.describe(name).await?;
        if definition.columns.is_empty() {
            let cause = format!("{name} has just been dropped or renamed");
            return Err(Error::environment(cause));
        }
        let whole = definition.to_table(&self.catalog.server)?;
        let Some(admitted) = settings.admission.admit(whole)? else {
            return Ok(None);
        };
        if self.phase == Phase::Starting {
            self.warn_of_cascades(name).await?;
        }
        Ok(Some(SelectedTable {
            definition,
            admitted,
            is_resnapshot,
            needs_snapshot,
        }))
    }

    /// Tries to lock a table that is not there, which shows the right and locks nothing.
    async fn check_right_to_lock(&mut self, database: &str) {
        let quoted = identifier(database);
        let probe = format!("LOCK TABLES {quoted}.`weir: no such table` READ");
        let answer = self.catalog.connection.execute(&probe).await;
        if answer.is_err_and(|failure| failure.is(code::DBACCESS_DENIED_ERROR)) {
            let problem = Error::fatal(format!(
                "without GTIDs, a snapshot in {database} needs a brief table lock, or it could \
                 miss a commit"
            ));
            let account = &self.catalog.server.account;
            let remedy =
                format!("GRANT LOCK TABLES ON {quoted}.* TO {account}; or set gtid_mode = ON");
            self.findings.problems.push(problem.remedy(remedy));
        }
    }

    /// The catalog hides the columns that the user may not read, so a snapshot would lack them
    /// without a sign.
    async fn check_right_to_read_all_columns(&mut self, name: &TableName) -> Result<()> {
        let probe = format!("SELECT * FROM {} LIMIT 0", name.quoted());
        let Err(failure) = self.catalog.connection.execute(&probe).await else {
            return Ok(());
        };
        Err(match failure.code {
            None => failure.error,
            // The table has gone since it was listed, and the next attempt will not see it.
            Some(code::NO_SUCH_TABLE) => Error::environment(failure.error.cause),
            Some(_) if failure.error.is_retryable() => {
                failure.error.within(format_args!("cannot read {name}"))
            }
            Some(_) => {
                let account = &self.catalog.server.account;
                let grant = format!("GRANT SELECT ON {} TO {account};", name.quoted());
                let error = failure.error.within(format_args!("cannot read {name}"));
                error.remedy(grant)
            }
        })
    }

    async fn warn_of_cascades(&mut self, name: &TableName) -> Result<()> {
        for constraint in self.catalog.cascading_foreign_keys(name).await? {
            self.findings.warn_with_remedy(
                format!(
                    "foreign key {constraint} changes rows of {name} by cascade, which the log \
                     does not show"
                ),
                "make those changes by statements of their own",
            );
        }
        Ok(())
    }
}

/// Returns whether the patterns mean this table. A wildcard passes over views and sequences, but
/// one that is named must be refused with a reason.
fn is_meant(table: &ListedTable, captured: &TableSelector) -> bool {
    let holds_rows = table.table_type.contains("TABLE") || table.table_type == SYSTEM_VERSIONED;
    if holds_rows {
        captured.selects(&table.name)
    } else {
        captured.names_exactly(&table.name)
    }
}

fn check_table_type(ListedTable { name, table_type }: &ListedTable) -> Result<()> {
    match table_type.as_str() {
        BASE_TABLE => Ok(()),
        SYSTEM_VERSIONED => Err(Error::fatal(format!(
            "{name} is system-versioned, so its log does not show what happens to its rows"
        ))
        .remedy(format!(
            "leave it out, or: ALTER TABLE {} DROP SYSTEM VERSIONING;",
            name.quoted()
        ))),
        other => {
            let cause = format!("{name} is a {}, not a table", other.to_lowercase());
            Err(Error::fatal(cause).remedy("capture the tables behind it"))
        }
    }
}
