//! How the values that the server sends for a table become a row of a batch.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_model::{Column, Error, Result, RowId, Rows, Table};

use super::catalog::{Described, Identity};
use super::message::{Malformed, Value, Values};
use super::types::Types;
use super::values::Codec;
use crate::Admission;

/// A column as the server sends it.
pub struct Sent<'a> {
    pub name: &'a str,
    pub type_oid: u32,
    pub modifier: i32,
}

#[derive(Clone, Debug)]
struct Field {
    slot: usize,
    codec: Codec,
    in_before_image: bool,
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub table: Arc<Table>,
    /// Whether every update has the whole of the old row.
    pub full_before_image: bool,
    /// One for each column that is sent; `None` if it stays out.
    fields: Vec<Option<Field>>,
}

/// Makes layouts, and hands out the same table for as long as its schema stays the same.
pub struct Layouts {
    admission: Admission,
    latest: Mutex<HashMap<String, Arc<Table>>>,
}

impl Layouts {
    pub fn new(admission: Admission) -> Self {
        Self {
            admission,
            latest: Mutex::default(),
        }
    }

    /// The layout of a table as the catalog has it. `listed` is a publication's column list.
    pub fn of_catalog(
        &self,
        described: &Described,
        listed: Option<&[u16]>,
        types: &Types,
    ) -> Result<Option<Layout>> {
        let columns = described
            .columns
            .iter()
            .filter(|column| listed.is_none_or(|list| list.contains(&column.number)));
        let sent = columns
            .map(|c| Sent {
                name: &c.name,
                type_oid: c.type_oid,
                modifier: c.modifier,
            })
            .collect();
        let identity = Identity::shared(described.parts.iter().map(|part| &part.identity));
        self.build(described, sent, &described.key_names(), &identity, types)
    }

    /// `None` if the whole table stays out.
    pub fn build(
        &self,
        described: &Described,
        sent: Vec<Sent<'_>>,
        key: &[String],
        identity: &Identity,
        types: &Types,
    ) -> Result<Option<Layout>> {
        let mut table = Table {
            name: described.name(),
            complete: true,
            ..Table::default()
        };
        let mut codecs = Vec::new();
        for Sent {
            name,
            type_oid,
            modifier,
        } in sent
        {
            let known = described.column(name);
            // Before PostgreSQL 18 the stream cannot have generated columns, so no event has them.
            if known.is_some_and(|known| known.generated) {
                codecs.push(None);
                continue;
            }
            let (codec, kind) = types.resolve(type_oid, modifier);
            let nullable =
                !key.iter().any(|key| key == name) && known.is_none_or(|known| known.nullable);
            codecs.push(Some((table.columns.len(), codec)));
            table.columns.push(Column {
                name: name.to_owned(),
                kind,
                native: types.native(type_oid, modifier),
                nullable,
                in_before_image: identity.has(name),
            });
        }
        table.key = key.iter().filter_map(|name| table.position(name)).collect();
        let Some(admitted) = self.admission.admit(table)? else {
            return Ok(None);
        };
        let table = self.share(admitted.table);
        let field = |(index, codec): (usize, Codec)| {
            let slot = admitted.slots[index]?;
            Some(Field {
                slot,
                codec,
                in_before_image: table.columns[slot].in_before_image,
            })
        };
        let fields = codecs
            .into_iter()
            .map(|codec| codec.and_then(field))
            .collect();
        Ok(Some(Layout {
            table,
            full_before_image: identity.0.is_none(),
            fields,
        }))
    }

    fn share(&self, table: Arc<Table>) -> Arc<Table> {
        let mut latest = self.latest.lock();
        let known = latest
            .entry(table.name.clone())
            .or_insert_with(|| table.clone());
        if *known != table {
            *known = table;
        }
        known.clone()
    }
}

/// Which of an event's rows is being read.
#[derive(Clone, Copy)]
pub enum Image {
    /// Outside the replica identity the server sends nulls that stand for nothing.
    Old,
    /// A value that an update left unchanged, and so unlogged, is taken from the old row if it is there.
    New { old: Option<RowId> },
}

impl Layout {
    /// The layout for a query that selects just the table's columns.
    #[must_use]
    pub fn selected(mut self) -> Self {
        self.fields.retain(Option::is_some);
        self
    }

    #[inline]
    pub fn read<'a>(
        &self,
        mut values: impl Values<'a>,
        image: Image,
        rows: &mut Rows,
        scratch: &mut String,
    ) -> Result<RowId> {
        if values.width() != self.fields.len() {
            return Err(Malformed.into());
        }
        let row = rows.add();
        for field in &self.fields {
            let (value, Some(field)) = (values.next_value()?, field) else {
                continue;
            };
            match (value, image) {
                (_, Image::Old) if !field.in_before_image => {}
                (Value::Text(text), _) => {
                    let write = |out: &mut String| {
                        field.codec.write(out, str::from_utf8(text).ok()?, scratch)
                    };
                    rows.write(row, field.slot, write)
                        .ok_or_else(|| self.unreadable(field.slot))?;
                }
                (Value::Null, _) => rows.set(row, field.slot, "null"),
                (Value::Unchanged, Image::New { old: Some(old) }) => {
                    rows.set_span(row, field.slot, rows.span(old, field.slot));
                }
                (Value::Unchanged, _) => {}
            }
        }
        Ok(row)
    }

    /// Whether `old` tells anything. Under a partial identity the server also sends an old row
    /// that has not changed, when one of its values is stored out of line.
    #[inline]
    pub fn is_telling(&self, old: RowId, new: RowId, rows: &Rows) -> bool {
        let differs = |field: &Field| {
            field.in_before_image && rows.get(old, field.slot) != rows.get(new, field.slot)
        };
        self.full_before_image || self.fields.iter().flatten().any(differs)
    }

    #[cold]
    fn unreadable(&self, slot: usize) -> Error {
        let Column { name, kind, .. } = &self.table.columns[slot];
        Error::fatal(format!(
            "column {name} of {} has a value that cannot be read as {kind}",
            self.table.name
        ))
        .remedy("leave the column out with [source.columns]")
    }
}
