//! Writes the `[source.columns]` section that `check` offers.

use std::sync::Arc;

use weir_model::{Table, json};

/// Returns a `[source.columns]` section that admits just the columns which these tables have.
pub fn column_list(tables: &[Arc<Table>]) -> String {
    let mut text = String::from("[source.columns]\n");
    for table in tables {
        let mut columns = Vec::new();
        for column in &table.columns {
            columns.push(exact_pattern(&column.name));
        }
        text += &format!(
            "{} = [{}]\n",
            exact_pattern(&table.name),
            columns.join(", ")
        );
    }
    text
}

/// Returns the pattern that matches only this name, as a TOML string.
fn exact_pattern(name: &str) -> String {
    let escaped = name.replace('\\', "\\\\").replace('*', "\\*");
    // A JSON string is a TOML string too.
    json::quoted(&escaped)
}
