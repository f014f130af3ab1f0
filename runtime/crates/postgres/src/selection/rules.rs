//! What a table must be like to be captured.
//!
//! These are checked before anything is created, because publishing a table without a replica
//! identity makes the application's own updates and deletes fail.

use weir_model::{Error, Table};

use super::catalog::{Described, joined};
use super::wire::identifier;

/// `listed` is a publication's column list.
pub fn for_changes(table: &Described, listed: Option<&[u16]>, major: u32) -> Vec<Error> {
    let (name, quoted) = (table.name(), table.quoted());
    let mut problems = Vec::new();
    let mut refuse =
        |cause: String, remedy: String| problems.push(Error::fatal(cause).remedy(remedy));
    if table.key.is_empty() {
        refuse(
            format!("table {name} has no primary key"),
            format!("ALTER TABLE {quoted} ADD PRIMARY KEY (...);"),
        );
    } else if table.key_deferrable {
        refuse(
            format!(
                "the primary key of {name} is deferrable, so two rows can have one key within a transaction"
            ),
            format!("drop it, then ALTER TABLE {quoted} ADD PRIMARY KEY (...) NOT DEFERRABLE;"),
        );
    }
    for column in table.key_columns() {
        if column.generated {
            refuse(
                format!(
                    "key column {} of {name} is generated, and generated columns are not captured",
                    column.name
                ),
                format!(
                    "ALTER TABLE {quoted} ALTER COLUMN {} DROP EXPRESSION;",
                    identifier(&column.name)
                ),
            );
        } else if listed.is_some_and(|listed| !listed.contains(&column.number)) {
            refuse(
                format!(
                    "the publication leaves out key column {} of {name}",
                    column.name
                ),
                "add it to the publication's column list".to_owned(),
            );
        }
    }
    let computed = table
        .columns
        .iter()
        .find(|column| column.computed)
        .filter(|_| major >= 18);
    for part in &table.parts {
        let what = if part.oid == table.oid {
            name.clone()
        } else {
            format!("{}, a partition of {name},", part.quoted)
        };
        if !part.in_wal {
            refuse(
                format!("table {what} is unlogged"),
                format!("ALTER TABLE {} SET LOGGED;", part.quoted),
            );
        }
        let usual = format!("ALTER TABLE {} REPLICA IDENTITY DEFAULT;", part.quoted);
        if !table
            .key_columns()
            .all(|column| part.identity.has(&column.name))
        {
            refuse(
                format!("the replica identity of {what} does not cover its primary key"),
                usual,
            );
        } else if let (Some(column), None) = (computed, &part.identity.0) {
            let cause = format!(
                "{what} has REPLICA IDENTITY FULL and the virtual column {}, so publishing it makes its updates fail",
                column.name
            );
            refuse(cause, usual);
        }
    }
    problems
}

/// `admitted` has the columns that a snapshot would select.
pub fn for_snapshot(table: &Described, admitted: &Table, user: &str) -> Vec<Error> {
    let (name, role) = (table.name(), identifier(user));
    let mut problems = Vec::new();
    if !table.schema_usable {
        let grant = format!(
            "GRANT USAGE ON SCHEMA {} TO {role};",
            identifier(&table.schema)
        );
        problems.push(
            Error::fatal(format!("user {user} may not use the schema of {name}")).remedy(grant),
        );
    }
    let wanted = || {
        table
            .columns
            .iter()
            .filter(|column| admitted.position(&column.name).is_some())
    };
    let denied: Vec<_> = wanted()
        .filter(|column| !column.readable)
        .map(|column| identifier(&column.name))
        .collect();
    if !denied.is_empty() {
        let some = if denied.len() < wanted().count() {
            format!(" ({})", joined(denied))
        } else {
            String::new()
        };
        let grant = format!("GRANT SELECT{some} ON {} TO {role};", table.quoted());
        problems.push(
            Error::fatal(format!("user {user} may not read {name} for its snapshot")).remedy(grant),
        );
    }
    if table.row_security {
        let cause = format!("row-level security would hide rows of {name} from its snapshot");
        problems.push(Error::fatal(cause).remedy(format!("ALTER ROLE {role} BYPASSRLS;")));
    }
    problems
}
