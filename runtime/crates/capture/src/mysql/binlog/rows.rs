//! Row events, decoded straight into a batch.

use std::borrow::Cow;
use std::sync::Arc;

use weir_model::{Operation, RowId, Rows, Span, Table};

use super::table_map::Storage;
use crate::mysql::bytes::{Reader, bit, inflate};
use crate::mysql::values::{Form, diff};

const PARTIAL_UPDATE: u8 = 39;

/// How to decode the rows that follow one table map.
#[derive(Debug)]
pub struct Plan {
    pub table: Arc<Table>,
    /// For each column in the log.
    pub columns: Vec<Planned>,
}

#[derive(Debug)]
pub struct Planned {
    pub storage: Storage,
    pub form: Form,
    pub is_compressed: bool,
    /// `None` if the column stays out.
    pub slot: Option<usize>,
}

/// What an event of this type does to its rows, if it has any.
#[inline]
pub fn operation(kind: u8) -> Option<Operation> {
    match kind {
        23 | 30 | 166 | 169 => Some(Operation::Insert),
        24 | 31 | PARTIAL_UPDATE | 167 | 170 => Some(Operation::Update),
        25 | 32 | 168 | 171 => Some(Operation::Delete),
        _ => None,
    }
}

/// Reads one event's rows in turn. An error completes a sentence about the table, and quotes no value.
pub struct RowEvent<'a> {
    pub operation: Operation,
    plan: &'a Plan,
    is_partial: bool,
    /// Which columns the first and the second image of a row have, and how many that is.
    present: [(&'a [u8], usize); 2],
    data: Cow<'a, [u8]>,
    done: usize,
}

impl<'a> RowEvent<'a> {
    pub fn parse(kind: u8, body: &'a [u8], plan: &'a Plan) -> Option<Self> {
        let (operation, mut body) = (operation(kind)?, Reader(body));
        body.take(8)?;
        if matches!(kind, 30..=39 | 169..) {
            let extra = body.size(2)?.checked_sub(2)?;
            body.take(extra)?;
        }
        let width = body.packed().filter(|&width| width == plan.columns.len())?;
        let mut bitmap = || {
            body.take(width.div_ceil(8)).map(|bitmap| {
                (
                    bitmap,
                    (0..width).filter(|&index| bit(bitmap, index)).count(),
                )
            })
        };
        let first = bitmap()?;
        let present = [
            first,
            if operation == Operation::Update {
                bitmap()?
            } else {
                first
            },
        ];
        let data = if kind >= 166 {
            inflate(body.0)?.into()
        } else {
            body.0.into()
        };
        Some(Self {
            operation,
            plan,
            is_partial: kind == PARTIAL_UPDATE,
            present,
            data,
            done: 0,
        })
    }

    pub fn is_done(&self) -> bool {
        self.done == self.data.len()
    }

    /// The next row, as `(data, old)`. A value that cannot be read costs its row, and the next can still be had.
    #[inline]
    pub fn next(
        &mut self,
        rows: &mut Rows,
        scratch: &mut String,
    ) -> Result<(Option<RowId>, Option<RowId>), String> {
        let start = std::mem::replace(&mut self.done, self.data.len());
        let (mut data, mut unread) = (Reader(&self.data[start..]), None);
        let first = self
            .image(&mut data, None, rows, scratch, &mut unread)
            .ok_or_else(cut_short)?;
        let images = match self.operation {
            Operation::Delete => (rows.duplicate(first), Some(first)),
            Operation::Update => {
                let new = self
                    .image(&mut data, Some(first), rows, scratch, &mut unread)
                    .ok_or_else(cut_short)?;
                // A minimal image leaves out a key that has not changed.
                for &slot in &self.plan.table.key {
                    if rows.span(new, slot) == Span::ABSENT {
                        rows.set_span(new, slot, rows.span(first, slot));
                    }
                }
                (new, Some(first))
            }
            _ => (first, None),
        };
        self.done = Some(self.data.len() - data.0.len())
            .filter(|&done| done > start)
            .ok_or_else(cut_short)?;
        match unread {
            Some(slot) => Err(unreadable(&self.plan.table, slot)),
            None => Ok((Some(images.0), images.1)),
        }
    }

    /// `None` if the bytes end too soon. `unread` gets the slot of a value that cannot be read.
    #[inline]
    fn image(
        &self,
        data: &mut Reader<'_>,
        before: Option<RowId>,
        rows: &mut Rows,
        scratch: &mut String,
        unread: &mut Option<usize>,
    ) -> Option<RowId> {
        let (plan, (present, count)) = (self.plan, self.present[usize::from(before.is_some())]);
        // One bit for each JSON column of the table, set where the value is a list of edits.
        let mut edited: &[u8] = &[];
        if self.is_partial && before.is_some() && data.packed()? & 1 == 1 {
            let documents = plan
                .columns
                .iter()
                .filter(|column| column.form == Form::Json)
                .count();
            edited = data.take(documents.div_ceil(8))?;
        }
        let nulls = data.take(count.div_ceil(8))?;
        let (row, mut seen, mut documents) = (rows.add(), 0, 0);
        for (index, column) in plan.columns.iter().enumerate() {
            let is_json = matches!(column.form, Form::Json);
            documents += usize::from(is_json);
            if !bit(present, index) {
                continue;
            }
            seen += 1;
            if bit(nulls, seen - 1) {
                column
                    .slot
                    .into_iter()
                    .for_each(|slot| rows.set(row, slot, "null"));
                continue;
            }
            let stored = match column.storage {
                Storage::Fixed(bytes) => data.take(bytes),
                Storage::Prefixed(prefix) => data.prefixed(prefix),
            }?;
            let Some(slot) = column.slot else { continue };
            let written = if is_json && bit(edited, documents - 1) {
                // Without the old document the new one is not known, so it is absent.
                let Some(old) = before.and_then(|before| rows.get(before, slot)) else {
                    continue;
                };
                diff::apply(old, stored).map(|new| rows.set(row, slot, &new))
            } else {
                column.unpack(stored).and_then(|stored| {
                    rows.write(row, slot, |out| {
                        column.form.write_stored(out, &stored, scratch)
                    })
                })
            };
            if written.is_none() {
                *unread = Some(slot);
            }
        }
        Some(row)
    }
}

impl Planned {
    #[inline]
    fn unpack<'a>(&self, stored: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        match (self.is_compressed, stored) {
            (false, plain) | (true, [0, plain @ ..] | plain @ []) => Some(plain.into()),
            (true, _) => inflate(stored).map(Cow::Owned),
        }
    }
}

pub fn cut_short() -> String {
    "has a row that does not fit its table map".into()
}

pub fn unreadable(table: &Table, slot: usize) -> String {
    let column = &table.columns[slot];
    let why = if column.kind == "text" {
        "has bytes that stand for no Unicode character"
    } else {
        "cannot be decoded"
    };
    format!("has a value in column {} that {why}", column.name)
}
