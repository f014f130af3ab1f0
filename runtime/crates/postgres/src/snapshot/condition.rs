//! The operator's condition on a snapshot's rows. It may hold personal data, so no error quotes it.

use weir_model::{Error, Result};

use crate::catalog::TableDefinition;
use crate::connection::{PgError, QueryConnection, identifier, sqlstate};

/// Returns the settings under which a condition runs, for the rest of a transaction. Its names
/// mean what they would to the application, and the planner is free to use an index that it has.
pub fn settings_for(table: &TableDefinition) -> String {
    let schema = identifier(&table.schema);
    format!("SET LOCAL enable_sort = on; SET LOCAL search_path = {schema}, public;")
}

/// Fails unless the text is one condition on the table's rows, and nothing more.
///
/// The server parses only one statement at a time. What it takes both bare and in parentheses has
/// no clause or statement after it, closes no parenthesis that it has not opened, and leaves no
/// quote or comment open. So it cannot reach out of the parentheses that it is later put in.
pub async fn check_condition(
    connection: &mut QueryConnection,
    table: &TableDefinition,
    condition: &str,
) -> Result<(), PgError> {
    if condition.contains('\0') {
        return Err(refusal("it has a zero byte").into());
    }
    let opening = format!("BEGIN READ ONLY; {}", settings_for(table));
    connection.execute(&opening).await?;
    let select = format!("SELECT FROM {} WHERE", table.quoted_name());
    let mut parsed = connection.parse(&format!("{select} ({condition}\n)")).await;
    if parsed.is_ok() {
        parsed = connection.parse(&format!("{select} {condition}\n")).await;
    }
    connection.execute("ROLLBACK").await?;
    match parsed {
        Ok(0) => Ok(()),
        Ok(_) => Err(refusal("it has a parameter").into()),
        Err(failure) => Err(without_condition(failure)),
    }
}

/// Words the failure of a statement that had a condition in it. The server's own words may quote it.
pub fn without_condition(failure: PgError) -> PgError {
    let Some(code) = failure.sqlstate().filter(|_| !failure.error.is_retryable()) else {
        return failure;
    };
    let reason = match code {
        sqlstate::SYNTAX_ERROR => "it is not one SQL condition",
        sqlstate::UNDEFINED_COLUMN => {
            "it names a column that does not exist; text goes in single quotes"
        }
        sqlstate::UNDEFINED_TABLE => "it names a table that does not exist",
        sqlstate::UNDEFINED_FUNCTION => "it has a function or operator that does not fit its types",
        sqlstate::DATATYPE_MISMATCH => "it is not true or false, or its types do not match",
        sqlstate::INSUFFICIENT_PRIVILEGE => "the user may not read the table or what it names",
        sqlstate::READ_ONLY_TRANSACTION => "it would change something",
        sqlstate::DIVISION_BY_ZERO => "it divides by zero",
        _ => "the server cannot evaluate it, as when a value does not fit its type",
    };
    refusal(&format!("{reason} (SQLSTATE {code})")).into()
}

fn refusal(reason: &str) -> Error {
    Error::usage(format!("the condition cannot be used: {reason}"))
        .remedy("give what would follow WHERE in a query of the table, and try that in psql")
}
