//! What a table must be like to be captured.
//!
//! These are checked before anything is created, because publishing a table without a replica
//! identity makes the application's own updates and deletes fail.

use weir_connector::KeyRule;
use weir_database::{KeyOffer, no_key, unknown_key_column};
use weir_model::{Error, Table};

use crate::catalog::{ColumnDefinition, KeySource, ReplicaIdentity, TableDefinition, TablePart};
use crate::connection::identifier;

/// The first release that has virtual columns, and refuses updates because of them.
const VIRTUAL_COLUMNS_SINCE: u32 = 18;

/// Returns the reasons why a table's changes cannot be captured. `column_list` is that of its
/// entry in the publication.
pub fn for_changes(
    table: &TableDefinition,
    rule: Option<&KeyRule>,
    column_list: Option<&[u16]>,
    major: u32,
) -> Vec<Error> {
    let mut problems = Vec::new();
    problems.extend(key_problem(table, rule));
    for column in table.key_columns() {
        problems.extend(key_column_problem(table, column, column_list));
    }
    for part in &table.parts {
        if !part.is_logged {
            let cause = format!("table {} is unlogged", part_in_words(table, part));
            let remedy = format!("ALTER TABLE {} SET LOGGED;", part.quoted_name);
            problems.push(Error::fatal(cause).remedy(remedy));
        }
        if !table.is_key_deferrable {
            problems.extend(identity_problem(table, part, major));
        }
    }
    problems
}

/// Tells whether the application's updates and deletes fail while a publication has them.
pub fn publishing_breaks_writes(table: &TableDefinition, major: u32) -> bool {
    let breaks = |part: &TablePart| {
        part.identity.is_missing() || unpublishable_column(table, part, major).is_some()
    };
    // A partitioned table has no rows of its own, so its own identity does not count.
    if table.is_partitioned {
        table.partitions().iter().any(breaks)
    } else {
        table.parts.iter().any(breaks)
    }
}

fn key_problem(table: &TableDefinition, rule: Option<&KeyRule>) -> Option<Error> {
    let name = table.name();
    let quoted = table.quoted_name();
    if let Some(KeyRule::Columns(given)) = rule
        && let Some(missing) = given.iter().find(|name| table.column(name).is_none())
    {
        let columns = table.columns.iter().map(|column| column.name.as_str());
        return Some(unknown_key_column(&name, missing, columns));
    }
    if !table.has_usable_key() {
        return Some(no_key(&name, &quoted, key_offer(table)));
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

/// Returns the unique index that could serve as the key. One that allows nulls is the last resort.
fn key_offer(table: &TableDefinition) -> Option<KeyOffer> {
    let identifying = table.identifying_indexes().next();
    let index = identifying.or(table.unique_indexes.first())?;
    let mut keyed = table.clone();
    keyed.key = index.columns.iter().map(|column| column.number).collect();
    keyed.key_source = KeySource::Setting;

    let mut statements = Vec::new();
    for part in &keyed.parts {
        if !covers_key(&keyed, part) {
            statements.push(identity_statement(&keyed, part));
        }
    }
    Some(KeyOffer {
        columns: keyed.key_names(),
        statement: (!statements.is_empty()).then(|| statements.join(" ")),
    })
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
    if !covers_key(table, part) {
        let key = match table.key_source {
            KeySource::Setting => "the `key` that the pipeline gives it",
            KeySource::PrimaryKey | KeySource::AppendOnly => "its primary key",
        };
        let cause = format!("the replica identity of {what} does not cover {key}");
        return Some(Error::fatal(cause).remedy(identity_statement(table, part)));
    }
    let column = unpublishable_column(table, part, major)?;
    let cause = format!(
        "{what} has REPLICA IDENTITY FULL and the virtual column {}, so publishing it makes its \
         updates fail",
        column.name
    );
    let remedy = format!("ALTER TABLE {} REPLICA IDENTITY DEFAULT;", part.quoted_name);
    Some(Error::fatal(cause).remedy(remedy))
}

fn covers_key(table: &TableDefinition, part: &TablePart) -> bool {
    let mut key = table.key_columns();
    key.all(|column| part.identity.has(&column.name))
}

/// Returns a column that a full replica identity has, and that no publication can have.
fn unpublishable_column<'a>(
    table: &'a TableDefinition,
    part: &TablePart,
    major: u32,
) -> Option<&'a ColumnDefinition> {
    if major < VIRTUAL_COLUMNS_SINCE || part.identity != ReplicaIdentity::Full {
        return None;
    }
    table.columns.iter().find(|column| column.is_virtual)
}

/// Returns the statement that has the log hold the table's key.
fn identity_statement(table: &TableDefinition, part: &TablePart) -> String {
    let identity = match (table.key_source, table.key_index()) {
        (KeySource::PrimaryKey, _) => "DEFAULT".to_owned(),
        // A partition's index has another name than its table's.
        (_, Some(index)) if !table.is_partitioned => {
            format!("USING INDEX {}", identifier(&index.name))
        }
        _ => "FULL".to_owned(),
    };
    format!(
        "ALTER TABLE {} REPLICA IDENTITY {identity};",
        part.quoted_name
    )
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
