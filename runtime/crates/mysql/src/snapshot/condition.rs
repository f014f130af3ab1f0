//! The operator's condition on the rows of a snapshot.
//!
//! It is SQL, and may hold values. So it must stay one expression of one statement, and no error
//! may quote it.

use weir_model::Error;

use crate::connection::{Connection, QueryError, code};
use crate::sql::{identifier, literal};
use crate::table_name::TableName;

/// Returns a checked condition as it stands in a statement. The line's end closes any comment.
pub fn enclosed(condition: &str) -> String {
    format!("({condition}\n)")
}

/// Returns the statement after which a condition can name the table's neighbours plainly.
pub fn use_database_of(table: &TableName) -> String {
    format!("USE {}", identifier(&table.database))
}

/// Fails unless the condition is one expression about the table's rows.
///
/// The server's own parser decides, and prepares no more than one statement. Text that closes the
/// parentheses around it does not parse without them, and text that goes on past an expression
/// does not parse within them.
pub async fn check(
    connection: &mut Connection,
    table: &TableName,
    condition: &str,
) -> Result<(), QueryError> {
    let select = format!("SELECT 1 FROM {} WHERE", table.quoted());
    let prepare = |sql: String| format!("PREPARE weir_condition FROM {}", literal(&sql));
    let statements = [
        use_database_of(table),
        "START TRANSACTION READ ONLY".to_owned(),
        prepare(format!("{select} {condition}\n")),
        prepare(format!("{select} {} LIMIT 0", enclosed(condition))),
        // A placeholder, or a function that writes, fails only now.
        "EXECUTE weir_condition".to_owned(),
        "DEALLOCATE PREPARE weir_condition".to_owned(),
    ];
    connection.start_script(statements.to_vec());
    let mut result = Ok(());
    for _ in statements {
        if let Err(failure) = connection.next_answer().await {
            result = Err(failure);
            break;
        }
    }
    connection.execute("ROLLBACK").await?;
    result
}

/// Returns the error of a statement that holds a condition, without the server's words.
pub fn explain(failure: QueryError) -> Error {
    let Some(number) = failure.code.filter(|_| !failure.error.is_retryable()) else {
        return failure.error;
    };
    let reason = match number {
        code::PARSE_ERROR => "is not one SQL expression",
        code::BAD_FIELD_ERROR => "names a column that is not there",
        code::NO_SUCH_TABLE => "names a table that is not there",
        code::CANT_EXECUTE_IN_READ_ONLY_TRANSACTION => "would write",
        _ if failure.is_lack_of_right() => "needs a right that Weir's user lacks",
        _ => "is refused by the server",
    };
    Error::usage(format!("the condition {reason} (error {number})"))
        .remedy("try it in a SELECT of your own, since the server's words could quote its values")
}
