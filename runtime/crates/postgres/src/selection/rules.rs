//! What a table must be like to be captured.
//!
//! These are checked before anything is created, because publishing a table without a replica
//! identity makes the application's own updates and deletes fail.

use weir_model::{Error, Table};

use crate::catalog::{ColumnDefinition, ReplicaIdentity, TableDefinition, TablePart};
use crate::connection::identifier;

/// The first release that has virtual columns, and refuses updates because of them.
const VIRTUAL_COLUMNS_SINCE: u32 = 18;

/// Returns the reasons why a table's changes cannot be captured. `column_list` is that of its
/// entry in the publication.
pub fn for_changes(table: &TableDefinition, column_list: Option<&[u16]>, major: u32) -> Vec<Error> {
    let mut problems = Vec::new();
    problems.extend(key_problem(table));
    for column in table.key_columns() {
        problems.extend(key_column_problem(table, column, column_list));
    }
    for part in &table.parts {
        if !part.is_logged {
            let cause = format!("table {} is unlogged", part_in_words(table, part));
            let remedy = format!("ALTER TABLE {} SET LOGGED;", part.quoted_name);
            problems.push(Error::fatal(cause).remedy(remedy));
        }
        problems.extend(identity_problem(table, part, major));
    }
    problems
}

fn key_problem(table: &TableDefinition) -> Option<Error> {
    let name = table.name();
    let quoted = table.quoted_name();
    if table.key.is_empty() {
        let cause = format!("table {name} has no primary key");
        let remedy = format!("ALTER TABLE {quoted} ADD PRIMARY KEY (...);");
        return Some(Error::fatal(cause).remedy(remedy));
    }
    if table.is_key_deferrable {
        let cause = format!(
            "the primary key of {name} is deferrable, so two rows can have one key within a \
             transaction"
        );
        let remedy =
            format!("drop it, then ALTER TABLE {quoted} ADD PRIMARY KEY (...) NOT DEFERRABLE;");
        return Some(Error::fatal(cause).remedy(remedy));
    }
    None
}

fn key_column_problem(
    table: &TableDefinition,
    column: &ColumnDefinition,
    column_list: Option<&[u16]>,
) -> Option<Error> {
    let what = format!("key column {} of {}", column.name, table.name());
    if column.is_generated {
        let cause = format!("{what} is generated, and generated columns are not captured");
        let remedy = format!(
            "ALTER TABLE {} ALTER COLUMN {} DROP EXPRESSION;",
            table.quoted_name(),
            identifier(&column.name)
        );
        return Some(Error::fatal(cause).remedy(remedy));
    }
    if column_list.is_some_and(|list| !list.contains(&column.number)) {
        let cause = format!("the publication leaves out {what}");
        return Some(Error::fatal(cause).remedy("add it to the publication's column list"));
    }
    None
}

fn identity_problem(table: &TableDefinition, part: &TablePart, major: u32) -> Option<Error> {
    let what = part_in_words(table, part);
    let covers_key = table
        .key_columns()
        .all(|column| part.identity.has(&column.name));
    let cause = if !covers_key {
        format!("the replica identity of {what} does not cover its primary key")
    } else if major >= VIRTUAL_COLUMNS_SINCE
        && part.identity == ReplicaIdentity::Full
        && let Some(column) = table.columns.iter().find(|column| column.is_virtual)
    {
        format!(
            "{what} has REPLICA IDENTITY FULL and the virtual column {}, so publishing it makes \
             its updates fail",
            column.name
        )
    } else {
        return None;
    };
    let remedy = format!("ALTER TABLE {} REPLICA IDENTITY DEFAULT;", part.quoted_name);
    Some(Error::fatal(cause).remedy(remedy))
}

/// Names a table or its partition, as the subject of a sentence.
fn part_in_words(table: &TableDefinition, part: &TablePart) -> String {
    if part.oid == table.oid {
        table.name()
    } else {
        format!("{}, a partition of {},", part.quoted_name, table.name())
    }
}

/// Returns the reasons why `user` cannot take a table's snapshot. `admitted` has the columns that
/// the snapshot would select.
pub fn for_snapshot(table: &TableDefinition, admitted: &Table, user: &str) -> Vec<Error> {
    let name = table.name();
    let role = identifier(user);
    let mut problems = Vec::new();
    if !table.is_schema_usable {
        let cause = format!("user {user} may not use the schema of {name}");
        let schema = identifier(&table.schema);
        let grant = format!("GRANT USAGE ON SCHEMA {schema} TO {role};");
        problems.push(Error::fatal(cause).remedy(grant));
    }
    if let Some(privilege) = missing_select(table, admitted) {
        let cause = format!("user {user} may not read {name} for its snapshot");
        let grant = format!("GRANT {privilege} ON {} TO {role};", table.quoted_name());
        problems.push(Error::fatal(cause).remedy(grant));
    }
    if table.has_row_security {
        let cause = format!("row-level security would hide rows of {name} from its snapshot");
        problems.push(Error::fatal(cause).remedy(format!("ALTER ROLE {role} BYPASSRLS;")));
    }
    problems
}

/// Returns the privilege that this user lacks to select the admitted columns, as `GRANT` names it.
fn missing_select(table: &TableDefinition, admitted: &Table) -> Option<String> {
    let mut may_read_some = false;
    let mut denied = Vec::new();
    for column in &table.columns {
        if admitted.position(&column.name).is_none() {
            continue;
        }
        if column.is_readable {
            may_read_some = true;
        } else {
            denied.push(identifier(&column.name));
        }
    }
    if denied.is_empty() {
        None
    } else if may_read_some {
        Some(format!("SELECT ({})", denied.join(", ")))
    } else {
        Some("SELECT".to_owned())
    }
}
