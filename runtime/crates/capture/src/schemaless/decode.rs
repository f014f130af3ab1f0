//! Turns a line, or a change that has been read, into an event.

use std::collections::HashSet;
use std::sync::Arc;

use weir_formats::{Change, Columns, Misfit, read_change, read_row};
use weir_model::{Batch, Column, Error, Operation, Origin, Result, RowId, Rows, json, time};

use super::schemas::Schemas;
use crate::SourceSettings;

const FORMS: &str = "each line must be one JSON object: {\"operation\":\"INSERT\",\"table\":\"t\",\"key\":{\"id\":1},\
    \"data\":{\"id\":1}}, a Debezium envelope, or a bare row with --table NAME --key COLUMN";

/// What is known about a change from outside it.
pub struct Context<'a> {
    pub table: &'a str,
    pub topic: Option<&'a Arc<str>>,
    /// Where it came with a schema.
    pub columns: Option<&'a Arc<[Column]>>,
    /// Whether those are all of the table's.
    pub complete: bool,
    pub origin: &'a Origin,
}

pub struct Decoder {
    settings: SourceSettings,
    schemas: Schemas,
    /// For lines that have no time, in place of the present one, and for all lines their columns.
    script: (Option<i64>, Option<Arc<[Column]>>),
}

impl Decoder {
    pub fn new(settings: SourceSettings) -> Self {
        Self {
            settings,
            schemas: Schemas::default(),
            script: (None, None),
        }
    }

    pub fn scripted(settings: SourceSettings, columns: Vec<Column>, timestamp: i64) -> Self {
        Self {
            script: (
                Some(timestamp),
                (!columns.is_empty()).then(|| columns.into()),
            ),
            ..Self::new(settings)
        }
    }

    pub fn decode(&mut self, line: &str, origin: &Origin, batch: &mut Batch) -> Result<()> {
        // A dump of a Debezium topic has `null` for the tombstone after each delete.
        if line.is_empty() || line == "null" {
            return Ok(());
        }
        let malformed = |cause: String| Error::fatal(cause).remedy(FORMS);
        let only_table = match self.settings.tables.as_slice() {
            [only] => only.literal(),
            _ => None,
        };
        let mut change = match read_change(line).map_err(malformed)? {
            Some(change) => change,
            None if only_table.is_some() && !self.settings.key.is_empty() => {
                read_row(line).map_err(malformed)?
            }
            None => {
                return Err(malformed(
                    "the line has no `operation` with `data`, and no `op` with `after`".into(),
                ));
            }
        };
        let table = change.table.take().or_else(|| only_table.map(Into::into));
        let table = table.ok_or_else(|| malformed("the line names no `table`".into()))?;
        let is_keyless =
            change.key.as_ref().is_none_or(Vec::is_empty) && self.settings.key.is_empty();
        if is_keyless && change.operation != Operation::Truncate && self.selects(&table) {
            return Err(Error::fatal("the line has no `key`")
                .remedy("add \"key\": {\"id\": 1}, or name the key with --key COLUMN"));
        }
        let (timestamp, columns) = self.script.clone();
        change.timestamp = change.timestamp.or(timestamp);
        let context = Context {
            table: &table,
            topic: None,
            columns: columns.as_ref(),
            complete: true,
            origin,
        };
        self.push(change, &context, batch)
            .map(drop)
            .map_err(|misfit| match misfit {
                Misfit::Value(cause) => Error::fatal(cause),
                Misfit::Schema(error) => error,
            })
    }

    fn selects(&self, table: &str) -> bool {
        self.settings.tables.is_empty()
            || self.settings.tables.iter().any(|glob| glob.matches(table))
    }

    /// False if its table stays out.
    pub fn push(
        &mut self,
        mut change: Change<'_>,
        context: &Context<'_>,
        batch: &mut Batch,
    ) -> Result<bool, Misfit> {
        if !self.selects(context.table) {
            return Ok(false);
        }
        let given = change.key.take().unwrap_or_default();
        let key: Vec<&str> = match given.is_empty() {
            true => self.settings.key.iter().map(String::as_str).collect(),
            false => given.iter().map(|(name, _)| &**name).collect(),
        };
        let key = if change.operation == Operation::Truncate {
            Vec::new()
        } else {
            key
        };
        complete_key(&mut change, &key, &given)?;

        let (data, old) = (names(&change.data)?, names(&change.old)?);
        let images = if data.is_empty() {
            [&old[..], &data[..]]
        } else {
            [&data[..], &old[..]]
        };
        let version = self
            .schemas
            .find(context, &key, images, &self.settings.admission)?;
        let Some(admitted) = &version.admitted else {
            return Ok(false);
        };
        let write = |rows: &mut Rows, columns: &Columns<'_>| -> RowId {
            let (row, mut next) = (rows.add(), 0);
            for (name, value) in columns {
                let mut indexes = (next..version.names.len()).chain(0..next);
                let Some(index) = indexes.find(|&index| version.names[index] == *name) else {
                    continue;
                };
                if let Some(slot) = admitted.slots[index] {
                    rows.write(row, slot, |out| json::write_compact(out, value));
                }
                next = index + 1;
            }
            row
        };
        batch.push::<Error>(
            &admitted.table,
            change.operation,
            change.timestamp.unwrap_or_else(time::now),
            context.origin.clone(),
            |rows| {
                Ok((
                    change.data.as_ref().map(|data| write(rows, data)),
                    change.old.as_ref().map(|old| write(rows, old)),
                ))
            },
        )?;
        Ok(true)
    }
}

/// Makes sure that the row has its key columns, since a message's key is always made from the row.
fn complete_key<'a>(
    change: &mut Change<'a>,
    key: &[&str],
    given: &Columns<'a>,
) -> Result<(), Misfit> {
    if change.operation == Operation::Truncate {
        (change.data, change.old) = (None, None);
        return Ok(());
    }
    let has_data = change.data.as_ref().is_some_and(|data| !data.is_empty());
    if change.operation == Operation::Delete && !has_data {
        change.data = None;
    }
    let row = match change.operation {
        Operation::Delete if change.old.is_some() || !has_data => {
            change.old.get_or_insert_default()
        }
        _ => change.data.get_or_insert_default(),
    };
    for name in key {
        let value =
            |columns: &Columns<'a>| columns.iter().find(|(known, _)| known == name).cloned();
        match (value(row), value(given)) {
            (None, None) => return Err(Misfit::Value(format!("the row has no key column {name}"))),
            (None, Some(column)) => row.push(column),
            (Some((_, a)), Some((_, b)))
                if a != b
                    && json::compact(a) != json::compact(b)
                    && json::unquoted(a) != json::unquoted(b) =>
            {
                return Err(Misfit::Value(format!(
                    "column {name} differs between `key` and the row"
                )));
            }
            (Some(_), _) => {}
        }
    }
    Ok(())
}

fn names<'a>(columns: &'a Option<Columns<'_>>) -> Result<Vec<&'a str>, Misfit> {
    let names: Vec<&str> = columns.iter().flatten().map(|(name, _)| &**name).collect();
    let mut seen = HashSet::with_capacity(names.len());
    match names.iter().find(|&&name| !seen.insert(name)) {
        Some(twice) => Err(Misfit::Value(format!(
            "the row has column {twice} twice; keep one of them"
        ))),
        None => Ok(names),
    }
}
