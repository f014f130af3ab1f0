//! Decodes row events straight into a batch.

use std::borrow::Cow;
use std::sync::Arc;

use weir_model::{Images, Operation, RowId, Rows, Span, Table};

use super::event::event_type;
use super::table_map::{Storage, TABLE_ID_BYTES};
use crate::bytes::{Reader, bit, inflate};
use crate::values::{ColumnType, diff, has_unreadable_value};

/// A partial update sets this option on a row in which some JSON values are lists of edits.
const OPTION_PARTIAL_JSON: usize = 1;
/// A value of a `COMPRESSED` column starts with this if it was too short to be worth compressing.
const NOT_COMPRESSED: u8 = 0;

/// How to decode the rows that follow one table map.
#[derive(Debug)]
pub struct RowPlan {
    /// The schema of the events, which has only the admitted columns.
    pub table: Arc<Table>,
    /// There is one of these for each column in the log.
    pub columns: Vec<PlannedColumn>,
}

#[derive(Debug)]
pub struct PlannedColumn {
    pub storage: Storage,
    pub column_type: ColumnType,
    pub is_compressed: bool,
    /// The column's index in the plan's table, or `None` if it stays out.
    pub cell: Option<usize>,
}

/// Returns what an event of this type does to its rows, or `None` if it is no row event.
#[inline]
pub fn operation(event_type: u8) -> Option<Operation> {
    use event_type::*;
    match event_type {
        WRITE_ROWS_V1 | WRITE_ROWS_V2 | WRITE_ROWS_COMPRESSED_V1 | WRITE_ROWS_COMPRESSED_V2 => {
            Some(Operation::Insert)
        }
        UPDATE_ROWS_V1
        | UPDATE_ROWS_V2
        | UPDATE_ROWS_COMPRESSED_V1
        | UPDATE_ROWS_COMPRESSED_V2
        | PARTIAL_UPDATE_ROWS => Some(Operation::Update),
        DELETE_ROWS_V1 | DELETE_ROWS_V2 | DELETE_ROWS_COMPRESSED_V1 | DELETE_ROWS_COMPRESSED_V2 => {
            Some(Operation::Delete)
        }
        _ => None,
    }
}

/// Returns whether a row event is of version 2, which has extra data before its rows.
fn has_extra_data(event_type: u8) -> bool {
    use event_type::*;
    matches!(
        event_type,
        WRITE_ROWS_V2..=DELETE_ROWS_V2
            | WRITE_ROWS_COMPRESSED_V2..=DELETE_ROWS_COMPRESSED_V2
            | PARTIAL_UPDATE_ROWS
    )
}

fn has_compressed_rows(event_type: u8) -> bool {
    use event_type::*;
    matches!(
        event_type,
        WRITE_ROWS_COMPRESSED_V1..=DELETE_ROWS_COMPRESSED_V2
    )
}

/// Why a row cannot be decoded.
#[derive(Clone, Copy, Debug)]
pub enum RowError {
    /// The bytes are not laid out as the table map says. The rest of the event is lost too.
    Layout,
    /// The value for this cell is not one of its type. The next row can still be had.
    Value { cell: usize },
}

impl RowError {
    /// Returns a sentence about the table, which quotes no value.
    pub fn describe(self, table: &Table) -> String {
        let name = &table.name;
        match self {
            Self::Layout => format!("{name} has a row that does not fit its table map"),
            Self::Value { cell } => {
                format!("{name} {}", has_unreadable_value(&table.columns[cell]))
            }
        }
    }
}

/// Which columns an image of a row has. With `binlog_row_image=MINIMAL` it has only some.
#[derive(Clone, Copy)]
struct PresentColumns<'a> {
    bitmap: &'a [u8],
    count: usize,
}

impl<'a> PresentColumns<'a> {
    fn read(body: &mut Reader<'a>, column_count: usize) -> Option<Self> {
        let bitmap = body.take(column_count.div_ceil(8))?;
        let count = (0..column_count)
            .filter(|&index| bit(bitmap, index))
            .count();
        Some(Self { bitmap, count })
    }
}

/// A row event, whose rows are decoded one after the other.
pub struct RowEvent<'a> {
    pub operation: Operation,
    plan: &'a RowPlan,
    /// Whether an after image can hold edits of a JSON value in place of the value.
    is_partial: bool,
    /// The columns of each row's only image, or of an update's before image.
    first_image: PresentColumns<'a>,
    /// The columns of an update's after image.
    after_image: PresentColumns<'a>,
    rows: Cow<'a, [u8]>,
    /// Where in `rows` the next one starts.
    next_start: usize,
}

impl<'a> RowEvent<'a> {
    /// Reads the event up to its rows. Returns `None` if it does not fit the plan.
    pub fn parse(event_type: u8, body: &'a [u8], plan: &'a RowPlan) -> Option<Self> {
        let operation = operation(event_type)?;
        let mut body = Reader::new(body);
        let _table_id = body.take(TABLE_ID_BYTES)?;
        let _flags = body.take(2)?;
        if has_extra_data(event_type) {
            // The length counts its own two bytes.
            let length = body.size(2)?.checked_sub(2)?;
            body.take(length)?;
        }
        let column_count = body.packed()?;
        if column_count != plan.columns.len() {
            return None;
        }
        let first_image = PresentColumns::read(&mut body, column_count)?;
        let after_image = match operation {
            Operation::Update => PresentColumns::read(&mut body, column_count)?,
            _ => first_image,
        };
        let rows = if has_compressed_rows(event_type) {
            Cow::Owned(inflate(body.rest())?)
        } else {
            Cow::Borrowed(body.rest())
        };
        Some(Self {
            operation,
            plan,
            is_partial: event_type == event_type::PARTIAL_UPDATE_ROWS,
            first_image,
            after_image,
            rows,
            next_start: 0,
        })
    }

    pub fn has_more_rows(&self) -> bool {
        self.next_start < self.rows.len()
    }

    /// Decodes the next row into `rows`.
    #[inline]
    pub fn decode_next(
        &mut self,
        rows: &mut Rows,
        scratch: &mut String,
    ) -> Result<Images, RowError> {
        // Unless the row turns out to fit, nothing after it can be found.
        let start = std::mem::replace(&mut self.next_start, self.rows.len());
        let mut decoder = RowDecoder {
            plan: self.plan,
            bytes: Reader::new(&self.rows[start..]),
            rows,
            scratch,
            unreadable_cell: None,
        };
        let images = self.decode_images(&mut decoder).ok_or(RowError::Layout)?;
        let end = self.rows.len() - decoder.bytes.rest().len();
        // A row of no bytes would be followed by itself for ever.
        if end == start {
            return Err(RowError::Layout);
        }
        self.next_start = end;
        match decoder.unreadable_cell {
            Some(cell) => Err(RowError::Value { cell }),
            None => Ok(images),
        }
    }

    #[inline]
    fn decode_images(&self, decoder: &mut RowDecoder<'_>) -> Option<Images> {
        let first = decoder.image(self.first_image, None)?;
        let data = match self.operation {
            Operation::Delete => decoder.rows.duplicate(first),
            Operation::Update => {
                let edits = if self.is_partial {
                    decoder.json_edits(first)?
                } else {
                    JsonEdits::none(first)
                };
                let after = decoder.image(self.after_image, Some(edits))?;
                decoder.complete_key(after, first);
                after
            }
            _ => return Some(Images::of_row(first)),
        };
        Some(Images {
            data: Some(data),
            old: Some(first),
        })
    }
}

/// Which values of an after image are edits of a JSON value in the before image.
#[derive(Clone, Copy)]
struct JsonEdits<'a> {
    /// This has a bit for each JSON column of the table.
    bitmap: &'a [u8],
    before: RowId,
}

impl JsonEdits<'_> {
    fn none(before: RowId) -> Self {
        Self {
            bitmap: &[],
            before,
        }
    }
}

/// Decodes the images of one row. Its methods return `None` if the bytes end too soon.
struct RowDecoder<'a> {
    plan: &'a RowPlan,
    bytes: Reader<'a>,
    rows: &'a mut Rows,
    scratch: &'a mut String,
    /// The cell of a value that could not be written. Decoding goes on, to find the row's end.
    unreadable_cell: Option<usize>,
}

impl<'a> RowDecoder<'a> {
    /// Reads what a partial update has between a row's two images.
    fn json_edits(&mut self, before: RowId) -> Option<JsonEdits<'a>> {
        if self.bytes.packed()? & OPTION_PARTIAL_JSON == 0 {
            return Some(JsonEdits::none(before));
        }
        let columns = self.plan.columns.iter();
        let json_columns = columns.filter(|column| column.is_json()).count();
        let bitmap = self.bytes.take(json_columns.div_ceil(8))?;
        Some(JsonEdits { bitmap, before })
    }

    /// Decodes one image: a bitmap of the present columns that are NULL, and the other values.
    #[inline]
    fn image(
        &mut self,
        present: PresentColumns<'_>,
        edits: Option<JsonEdits<'_>>,
    ) -> Option<RowId> {
        let nulls = self.bytes.take(present.count.div_ceil(8))?;
        let row = self.rows.add();
        // Both counts include the column at hand.
        let mut present_so_far = 0;
        let mut json_so_far = 0;
        for (index, column) in self.plan.columns.iter().enumerate() {
            json_so_far += usize::from(column.is_json());
            if !bit(present.bitmap, index) {
                continue;
            }
            present_so_far += 1;
            if bit(nulls, present_so_far - 1) {
                if let Some(cell) = column.cell {
                    self.rows.set(row, cell, "null");
                }
                continue;
            }
            let stored = match column.storage {
                Storage::Fixed(length) => self.bytes.take(length)?,
                Storage::Prefixed(length_bytes) => self.bytes.prefixed(length_bytes)?,
            };
            let Some(cell) = column.cell else {
                continue;
            };
            let written = match edits {
                Some(edits) if column.is_json() && bit(edits.bitmap, json_so_far - 1) => {
                    self.write_edited(row, cell, edits.before, stored)
                }
                _ => self.write_value(row, cell, column, stored),
            };
            if written.is_none() {
                self.unreadable_cell = Some(cell);
            }
        }
        Some(row)
    }

    /// Sets a cell to a stored value. Returns `None` if the value is unreadable.
    #[inline]
    fn write_value(
        &mut self,
        row: RowId,
        cell: usize,
        column: &PlannedColumn,
        stored: &[u8],
    ) -> Option<()> {
        let stored = column.inflated(stored)?;
        self.rows.write(row, cell, |out| {
            column.column_type.write_stored(out, &stored, self.scratch)
        })
    }

    /// Sets a cell to the old document with edits. Returns `None` if they do not fit it.
    fn write_edited(&mut self, row: RowId, cell: usize, before: RowId, edits: &[u8]) -> Option<()> {
        // Without the old document the new one is not known, so it stays absent.
        if let Some(old) = self.rows.get(before, cell) {
            let new = diff::apply(old, edits)?;
            self.rows.set(row, cell, &new);
        }
        Some(())
    }

    /// Copies the key's columns that a minimal after image leaves out because they did not change.
    #[inline]
    fn complete_key(&mut self, after: RowId, before: RowId) {
        for &cell in &self.plan.table.key {
            if self.rows.span(after, cell) == Span::ABSENT {
                let unchanged = self.rows.span(before, cell);
                self.rows.set_span(after, cell, unchanged);
            }
        }
    }
}

impl PlannedColumn {
    #[inline]
    fn is_json(&self) -> bool {
        matches!(self.column_type, ColumnType::Json)
    }

    #[inline]
    fn inflated<'a>(&self, stored: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        if !self.is_compressed {
            return Some(stored.into());
        }
        match stored {
            [] => Some(stored.into()),
            [NOT_COMPRESSED, plain @ ..] => Some(plain.into()),
            _ => inflate(stored).map(Cow::Owned),
        }
    }
}
