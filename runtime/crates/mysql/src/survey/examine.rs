//! Checks that a table can be captured as the catalog defines it.

use weir_connector::Admitted;
use weir_model::{Error, Result, Table};

use crate::catalog::{Catalog, ListedTable, TableDefinition};
use crate::connection::{QueryError, code};
use crate::keys::TableKey;
use crate::server::Server;
use crate::settings::MysqlConfig;
use crate::sql::identifier;
use crate::table_name::TableName;

/// The catalog's words for an ordinary table, and for one of MariaDB's that keeps old rows.
const BASE_TABLE: &str = "BASE TABLE";
const SYSTEM_VERSIONED: &str = "SYSTEM VERSIONED";

/// A table that is selected, and can be captured.
pub struct SelectedTable {
    pub definition: TableDefinition,
    pub key: TableKey,
    pub admitted: Admitted,
}

impl SelectedTable {
    /// Returns why a table cannot be captured, or `None` if `[source.columns]` keeps all of it out.
    pub fn of(
        definition: TableDefinition,
        config: &MysqlConfig,
        server: &Server,
    ) -> Result<Option<Self>, Refusal> {
        let settings = &config.capture;
        let name = definition.name.to_string();
        let key = TableKey::choose(&definition, settings.table_rules.key(&name), server);
        let key = key.map_err(Refusal::Unusable)?;
        let whole: Table = definition
            .to_table(&key.columns, server)
            .map_err(Refusal::Unusable)?;
        let admitted = settings.admission.admit(whole);
        let admitted = admitted.map_err(Refusal::NotAdmitted)?;
        Ok(admitted.map(|admitted| Self {
            definition,
            key,
            admitted,
        }))
    }

    /// Returns the name by which the pipeline and its checkpoint know the table.
    pub fn name(&self) -> &str {
        &self.admitted.table.name
    }
}

pub enum Refusal {
    Unusable(Error),
    /// `[source.columns]` says to stop over it.
    NotAdmitted(Error),
}

impl From<Refusal> for Error {
    fn from((Refusal::Unusable(error) | Refusal::NotAdmitted(error)): Refusal) -> Self {
        error
    }
}

/// Returns whether this is a table, as opposed to a view or a sequence.
pub fn holds_rows(table: &ListedTable) -> bool {
    table.table_type.contains("TABLE") || table.table_type == SYSTEM_VERSIONED
}

pub fn check_table_type(ListedTable { name, table_type }: &ListedTable) -> Result<()> {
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

/// Returns, for each table, the problem if the user may not read all its columns. The catalog
/// hides such columns, so a snapshot would lack them without a sign.
///
/// A table that is gone or locked passes, since its reader checks again.
pub async fn check_rights_to_read(
    catalog: &mut Catalog,
    names: &[TableName],
) -> Result<Vec<Option<Error>>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let mut statements =
        vec!["SET @usual_wait = @@lock_wait_timeout, lock_wait_timeout = 1".into()];
    for name in names {
        statements.push(format!("SELECT * FROM {} LIMIT 0", name.quoted()));
    }
    statements.push("SET lock_wait_timeout = @usual_wait".into());
    let answers = catalog.connection.try_each(&statements).await?;
    let mut problems = Vec::new();
    for (name, answer) in names.iter().zip(answers.into_iter().skip(1)) {
        let refusal = answer.err().filter(QueryError::is_lack_of_right);
        problems.push(refusal.map(|refusal| cannot_read(name, refusal, &catalog.server)));
    }
    Ok(problems)
}

pub fn cannot_read(name: &TableName, refusal: QueryError, server: &Server) -> Error {
    let grant = format!("GRANT SELECT ON {} TO {};", name.quoted(), server.account);
    let error = refusal.error.within(format_args!("cannot read {name}"));
    error.remedy(grant)
}

/// Tries to lock a table that is not there, which shows the right and locks nothing.
pub async fn check_right_to_lock(catalog: &mut Catalog, database: &str) -> Result<()> {
    let quoted = identifier(database);
    let probe = format!("LOCK TABLES {quoted}.`weir: no such table` READ");
    let answer = catalog.connection.execute(&probe).await;
    if answer.is_err_and(|failure| failure.is(code::DBACCESS_DENIED_ERROR)) {
        let problem = Error::fatal(format!(
            "without GTIDs, a snapshot in {database} needs a brief table lock, or it could miss a \
             commit"
        ));
        let account = &catalog.server.account;
        let remedy = format!("GRANT LOCK TABLES ON {quoted}.* TO {account}; or set gtid_mode = ON");
        return Err(problem.remedy(remedy));
    }
    Ok(())
}
