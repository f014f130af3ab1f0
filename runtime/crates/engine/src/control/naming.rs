//! Finds the tables that a command's name or pattern stands for.

use weir_config::Pattern;
use weir_connector::Source;
use weir_model::{Error, Progress, Result, suggestion};

/// An answer lists its tables, and in a cluster it is part of one Kafka message.
const MAX_TABLES: usize = 1_000;

/// Returns the enrolled tables that a pattern means, and fails unless there are some.
pub fn tables_named(
    pattern: &Pattern,
    source: Option<&dyn Source>,
    progress: &Progress,
) -> Result<Vec<String>> {
    let tables = match source {
        Some(source) => source.tables_named(pattern, progress)?,
        None => {
            let all = progress.tables.keys();
            all.filter(|table| loosely_matches(pattern, table))
                .cloned()
                .collect()
        }
    };
    if tables.is_empty() {
        return Err(matches_nothing(pattern, progress));
    }
    if tables.len() > MAX_TABLES {
        return Err(Error::usage(format!(
            "`{pattern}` matches {} tables, and one request can have {MAX_TABLES}",
            tables.len()
        ))
        .remedy("ask for them in parts, with narrower patterns"));
    }
    Ok(tables)
}

/// Returns whether a pattern may mean a table, for whoever has no source to ask. Only that knows
/// which schema a name without one is in.
pub fn loosely_matches(pattern: &Pattern, table: &str) -> bool {
    pattern.matches(table) || pattern.matches(without_schema(table))
}

fn without_schema(table: &str) -> &str {
    table.split_once('.').map_or(table, |(_, name)| name)
}

fn matches_nothing(pattern: &Pattern, progress: &Progress) -> Error {
    let given = pattern.to_string();
    let captured = || progress.tables.keys().map(String::as_str);
    // Names are compared without their schemas, which would make any two of them look alike.
    let near = suggestion(without_schema(&given), captured().map(without_schema));
    let remedy = match captured().find(|table| Some(without_schema(table)) == near) {
        Some(table) => format!("did you mean `{table}`?"),
        None => "name a table that the pipeline captures, as SCHEMA.TABLE".to_owned(),
    };
    Error::usage(format!("`{given}` matches no captured table")).remedy(remedy)
}
