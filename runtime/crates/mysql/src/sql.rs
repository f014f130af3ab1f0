//! Quoting, for the parts of a statement where the server takes no bound parameter.

/// Quotes the name of a database, table or column.
pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Quotes text. The session's `sql_mode` is pinned, so a backslash always escapes.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// Writes each parameter in place of its `?`, for a session that cannot prepare a statement.
///
/// `statement` is made of this crate's constants alone, and every `?` in it is a placeholder.
pub fn with_literals(statement: &str, parameters: &[&str]) -> String {
    let mut parameters = parameters.iter();
    let mut sql = String::new();
    for piece in statement.split('?') {
        sql.push_str(piece);
        if let Some(parameter) = parameters.next() {
            sql.push_str(&literal(parameter));
        }
    }
    sql
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_is_never_read_as_sql_or_as_a_placeholder() {
        let sql = with_literals("SELECT ?, ? FROM t", &[r"a?\'", "b"]);
        assert_eq!(sql, r"SELECT 'a?\\''', 'b' FROM t");
    }
}
