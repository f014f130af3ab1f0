//! The include and exclude lists of tables, and of the schemas or databases that hold them.

use serde_json::json;

use super::document::{Document, Section};
use super::settings::Settings;
use crate::class::Database;

pub fn import(settings: &mut Settings, document: &mut Document, database: Database) {
    let namespace = match database {
        Database::Postgres => "schema",
        Database::MySql => "database",
    };

    let mut tables = included_tables(settings, namespace);
    for table in &mut tables {
        // Weir would read a name with no dot as one in the default schema.
        if !table.contains('.') {
            table.insert_str(0, "*.");
        }
    }
    document.set(Section::Source, "tables", tables);

    let mut excluded = all_tables_of(settings, &format!("{namespace}.exclude.list"));
    excluded.extend(settings.globs("table.exclude.list"));
    if !excluded.is_empty() {
        settings.note(
            "exclude lists",
            "those tables are still read, and need a primary key; \
             better, list the others in `tables`",
        );
        let filter = json!({"use": "filter", "when": {"table": excluded}});
        document.add_step("the exclude lists", filter);
    }
}

fn included_tables(settings: &mut Settings, namespace: &str) -> Vec<String> {
    let namespaces = all_tables_of(settings, &format!("{namespace}.include.list"));
    let tables = settings.globs("table.include.list");
    if tables.is_empty() && namespaces.is_empty() {
        return vec!["*.*".into()];
    }
    if tables.is_empty() {
        return namespaces;
    }
    // Debezium captures only a table that is on both lists, and Weir has one list.
    let is_on_both = |table: &String| namespaces.iter().any(|glob| covers(glob, table));
    if !namespaces.is_empty() && !tables.iter().all(is_on_both) {
        settings.refuse(
            "table.include.list",
            format!(
                "it reaches outside {namespace}.include.list; name each table with its {namespace}"
            ),
        );
    }
    tables
}

/// Takes a list of schemas or databases, as globs such as `public.*`.
fn all_tables_of(settings: &mut Settings, key: &str) -> Vec<String> {
    let namespaces = settings.globs(key);
    namespaces.into_iter().map(|name| name + ".*").collect()
}

/// Says whether a glob such as `public.*` or `shop*.*` is sure to cover a table's glob.
fn covers(namespace_glob: &str, table: &str) -> bool {
    let prefix = if namespace_glob.ends_with("*.*") {
        namespace_glob.trim_end_matches(['*', '.'])
    } else {
        namespace_glob.trim_end_matches('*')
    };
    table.starts_with(prefix)
}
