//! From table maps to plans for their rows.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use weir_model::{Column, Result, Table};

use super::binlog::event::malformed;
use super::binlog::rows::{Plan, Planned};
use super::binlog::statement::Name;
use super::binlog::table_map::{self, MappedColumn, TableMap};
use super::catalog::Described;
use super::patterns::Patterns;
use super::survey::Catalog;
use super::values::{Charset, Form};
use crate::Admission;

const MOST_KNOWN: usize = 20_000;
/// MariaDB adds such a column for each long unique index.
const HIDDEN: &str = "DB_ROW_HASH_";

#[derive(Clone)]
pub enum Verdict {
    Captured(Arc<Plan>),
    NotCaptured,
    /// The patterns select it, and the catalog has not been asked about it yet.
    New(String),
    Unreadable {
        table: String,
        cause: String,
    },
}

/// A captured table.
#[derive(Clone)]
pub struct Enrolment {
    pub name: String,
    /// The keys that its rows may have: each a list of columns, as [`key_identity`] gives it.
    pub keys: String,
    /// As it was last seen.
    pub table: Option<Arc<Table>>,
    /// Whether all its rows are about to be read, which makes up for changes that cannot be captured.
    pub awaits_snapshot: bool,
}

pub struct Plans<'a> {
    pub patterns: Patterns,
    /// By their folded names.
    pub tables: HashMap<String, Enrolment>,
    /// The folded names that the catalog has been asked about for the transaction at hand or before.
    pub sought: &'a mut HashSet<String>,
    pub admission: &'a Admission,
    /// By the map without its table's id, which the server changes at will.
    pub known: HashMap<Vec<u8>, Verdict>,
}

pub fn key_identity(table: &Table) -> String {
    table
        .key_names()
        .map(str::to_lowercase)
        .collect::<Vec<_>>()
        .join(",")
}

impl Plans<'_> {
    /// The table's id, and what to do with its rows.
    pub async fn learn(
        &mut self,
        body: &[u8],
        catalog: &tokio::sync::Mutex<Catalog>,
    ) -> Result<(u64, Verdict)> {
        let (id, names, rest) = table_map::head(body).ok_or_else(malformed)?;
        let unchanging = &body[8..];
        if let Some(verdict) = self.known.get(unchanging) {
            return Ok((id, verdict.clone()));
        }
        let [database, table] = names.map(|name| String::from_utf8_lossy(name).into_owned());
        let folded = self.patterns.fold(&format!("{database}.{table}"));
        let verdict = match (self.tables.get_mut(&folded), (database, table)) {
            (Some(enrolment), name) => {
                plan(
                    enrolment,
                    &name,
                    rest,
                    self.admission,
                    &mut *catalog.lock().await,
                )
                .await?
            }
            (None, name) if self.patterns.selects(&name) && self.sought.insert(folded.clone()) => {
                return Ok((id, Verdict::New(folded)));
            }
            (None, _) => Verdict::NotCaptured,
        };
        if self.known.len() >= MOST_KNOWN {
            self.known.clear();
        }
        Ok((
            id,
            self.known
                .entry(unchanging.to_vec())
                .or_insert(verdict)
                .clone(),
        ))
    }
}

async fn plan(
    enrolment: &mut Enrolment,
    name: &Name,
    map: &[u8],
    admission: &Admission,
    catalog: &mut Catalog,
) -> Result<Verdict> {
    let (
        Catalog {
            connection,
            server,
            charsets,
        },
        table,
    ) = (catalog, &enrolment.name);
    let unreadable = |cause| {
        Ok(Verdict::Unreadable {
            table: table.clone(),
            cause,
        })
    };
    let Some(mut map) = TableMap::parse(map, server.is_mariadb) else {
        return unreadable(format!(
            "{table} has a column of a type that Weir does not know"
        ));
    };
    if !map.has_names {
        let cause = format!(
            "rows of {table} were logged without their columns' names, while binlog_row_metadata was not FULL"
        );
        return unreadable(cause);
    }
    let today = if server.is_mariadb {
        Described::read(connection, charsets, name).await?.columns
    } else {
        Vec::new()
    };
    for column in &mut map.columns {
        let charset = match column.collation {
            Some(id) => charsets.of_collation(connection, id).await?,
            None => None,
        };
        let hint = today
            .iter()
            .find(|known| known.name == column.name)
            .and_then(|known| known.form.as_ref());
        let Some(form) = refine(column, charset, hint) else {
            return unreadable(format!(
                "a label of column {} of {table} stands for no Unicode text",
                column.name
            ));
        };
        column.form = form;
    }

    let is_hidden = |column: &&MappedColumn<'_>| {
        server.is_mariadb
            && column.name.starts_with(HIDDEN)
            && today.iter().all(|known| known.name != column.name)
    };
    let visible = map.columns.len() - map.columns.iter().rev().take_while(is_hidden).count();
    let column = |(index, column): (usize, &MappedColumn<'_>)| Column {
        name: column.name.clone(),
        kind: column.form.kind(),
        native: column.form.native().unwrap_or(column.shape),
        nullable: column.nullable,
        in_before_image: server.logs_whole_rows() || map.key.contains(&index),
    };
    let key = map
        .key
        .iter()
        .copied()
        .filter(|&index| index < visible)
        .collect();
    let whole = Table {
        name: table.clone(),
        columns: map.columns[..visible]
            .iter()
            .enumerate()
            .map(column)
            .collect(),
        key,
        complete: true,
        topic: None,
    };
    let key = key_identity(&whole);
    if key.is_empty() || !enrolment.keys.split('\n').any(|known| known == key) {
        let cause = format!(
            "the primary key of {table} has changed to ({key}), so its rows would get other message keys"
        );
        return unreadable(cause);
    }
    let Some(admitted) = admission.admit(whole)? else {
        return Ok(Verdict::NotCaptured);
    };
    let slots = admitted
        .slots
        .iter()
        .copied()
        .chain(std::iter::repeat(None));
    let planned = |(column, slot): (MappedColumn<'_>, _)| Planned {
        storage: column.storage,
        form: column.form,
        is_compressed: column.is_compressed,
        slot,
    };
    enrolment.table = Some(admitted.table.clone());
    Ok(Verdict::Captured(Arc::new(Plan {
        columns: map.columns.into_iter().zip(slots).map(planned).collect(),
        table: admitted.table,
    })))
}

/// The form of a column, given its character set and, for MariaDB's own types, its form in today's catalog.
pub fn refine(
    column: &MappedColumn<'_>,
    charset: Option<Arc<Charset>>,
    hint: Option<&Form>,
) -> Option<Form> {
    let labels = || {
        column
            .labels
            .iter()
            .map(|label| {
                charset
                    .as_deref()
                    .unwrap_or(&Charset::Utf8)
                    .decode(label)
                    .map(String::from)
            })
            .collect::<Option<_>>()
    };
    Some(match (&column.form, &charset, hint) {
        (Form::Enum(_), ..) => Form::Enum(labels()?),
        (Form::Set(_), ..) => Form::Set(labels()?),
        (Form::Bytes { .. }, Some(charset), Some(Form::JsonText(_))) => {
            Form::JsonText(charset.clone())
        }
        (Form::Bytes { .. }, Some(charset), _) => Form::Text(charset.clone()),
        (Form::Bytes { least: 16 }, None, Some(own @ (Form::Uuid | Form::Inet6)))
        | (Form::Bytes { least: 4 }, None, Some(own @ Form::Inet4)) => own.clone(),
        (form, ..) => form.clone(),
    })
}
