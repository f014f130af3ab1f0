//! Events in bulk. A value is a span of JSON text in a buffer that only grows, so handing a column
//! over, patching it and writing an envelope are all copies of spans.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{Event, Mark, Operation, Origin, Parts, Payload, Table};

/// A batch is full at this many bytes or events: enough to spread the cost of a call into a guest,
/// and little enough to stay in a core's cache.
const FULL_BYTES: usize = 256 << 10;
const FULL_EVENTS: u32 = 1024;

/// Where a value stands in its [`Rows`]. JSON text is never empty, so an empty span means absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    start: usize,
    end: usize,
}

impl Span {
    pub const ABSENT: Self = Self { start: 0, end: 0 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowId(u32);

/// Rows of equal width. A source's columns take the first slots, and steps add more.
#[derive(Clone, Debug)]
pub struct Rows {
    text: String,
    cells: Vec<Span>,
    width: usize,
    count: u32,
}

impl Rows {
    pub fn new(width: usize) -> Self {
        Self {
            text: String::new(),
            cells: Vec::new(),
            width,
            count: 0,
        }
    }

    /// Adds a row in which every column is absent.
    #[inline]
    pub fn add(&mut self) -> RowId {
        self.cells
            .resize(self.cells.len() + self.width, Span::ABSENT);
        self.count += 1;
        RowId(self.count - 1)
    }

    /// Adds a row with the same values, which can then be changed apart.
    pub fn duplicate(&mut self, row: RowId) -> RowId {
        let start = self.index(row, 0);
        self.cells.extend_from_within(start..start + self.width);
        self.count += 1;
        RowId(self.count - 1)
    }

    /// Sets a value to the compact JSON that `write` appends.
    #[inline]
    pub fn write<T>(&mut self, row: RowId, slot: usize, write: impl FnOnce(&mut String) -> T) -> T {
        let start = self.text.len();
        let result = write(&mut self.text);
        self.set_span(
            row,
            slot,
            Span {
                start,
                end: self.text.len(),
            },
        );
        result
    }

    /// Sets a value to compact JSON.
    #[inline]
    pub fn set(&mut self, row: RowId, slot: usize, json: &str) {
        self.write(row, slot, |text| text.push_str(json));
    }

    #[inline]
    pub fn get(&self, row: RowId, slot: usize) -> Option<&str> {
        self.text(self.span(row, slot))
    }

    /// The value in the first of `rows` that has one.
    #[inline]
    pub fn first(&self, rows: [Option<RowId>; 2], slot: usize) -> Option<&str> {
        rows.into_iter()
            .flatten()
            .find_map(|row| self.get(row, slot))
    }

    #[inline]
    pub fn span(&self, row: RowId, slot: usize) -> Span {
        self.cells[self.index(row, slot)]
    }

    #[inline]
    pub fn set_span(&mut self, row: RowId, slot: usize, span: Span) {
        let index = self.index(row, slot);
        self.cells[index] = span;
    }

    /// A span's text, which stays readable after its cell is overwritten.
    #[inline]
    pub fn text(&self, span: Span) -> Option<&str> {
        (span.start != span.end).then(|| &self.text[span.start..span.end])
    }

    /// Makes room for at least `width` slots in every row.
    pub fn widen(&mut self, width: usize) {
        if width <= self.width {
            return;
        }
        let mut cells = Vec::with_capacity(self.count as usize * width);
        for row in 0..self.count as usize {
            cells.extend_from_slice(&self.cells[row * self.width..][..self.width]);
            cells.resize((row + 1) * width, Span::ABSENT);
        }
        (self.cells, self.width) = (cells, width);
    }

    /// The memory in use.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.cells.len() * size_of::<Span>()
    }

    #[inline]
    fn index(&self, row: RowId, slot: usize) -> usize {
        debug_assert!(slot < self.width.max(1));
        row.0 as usize * self.width + slot
    }
}

/// A batch's events of one table with one schema, in order.
#[derive(Clone, Debug)]
pub struct Changes {
    pub table: Arc<Table>,
    pub rows: Rows,
    pub events: Vec<Event>,
}

/// Events in source order, grouped by table, and the progress that publishing them all makes.
#[derive(Debug, Default)]
pub struct Batch {
    pub changes: Vec<Changes>,
    /// Applied to the checkpoint, in order, once this batch and all before it are acknowledged.
    pub marks: Vec<Mark>,
    /// Indexes into `changes` by the address of the table, which `changes` keeps alive.
    by_table: HashMap<usize, usize>,
    last: usize,
    len: u32,
    bytes: usize,
}

impl Batch {
    /// Adds an event. `decode` writes its rows and returns them as `(data, old)`.
    #[inline]
    pub fn push<E>(
        &mut self,
        table: &Arc<Table>,
        operation: Operation,
        timestamp: i64,
        origin: Origin,
        decode: impl FnOnce(&mut Rows) -> Result<(Option<RowId>, Option<RowId>), E>,
    ) -> Result<(), E> {
        if !self
            .changes
            .get(self.last)
            .is_some_and(|changes| Arc::ptr_eq(&changes.table, table))
        {
            self.switch_to(table);
        }
        let changes = &mut self.changes[self.last];
        let before = changes.rows.bytes();
        let (data, old) = decode(&mut changes.rows)?;
        changes.events.push(Event {
            ordinal: self.len,
            operation,
            timestamp,
            data,
            old,
            origin,
            parts: None,
        });
        self.bytes += changes.rows.bytes() - before + size_of::<Event>();
        self.len += 1;
        Ok(())
    }

    /// For the event that was added last.
    pub fn set_parts(&mut self, parts: Parts) {
        if let Some(event) = self.changes[self.last]
            .events
            .last_mut()
            .filter(|_| parts != Parts::default())
        {
            let payloads = [&parts.key, &parts.body]
                .into_iter()
                .flatten()
                .filter_map(Payload::bytes);
            let headers = parts
                .headers
                .iter()
                .map(|header| header.name.len() + header.value.as_ref().map_or(0, Vec::len));
            self.bytes +=
                size_of::<Parts>() + payloads.map(<[u8]>::len).chain(headers).sum::<usize>();
            event.parts = Some(parts.into());
        }
    }

    fn switch_to(&mut self, table: &Arc<Table>) {
        self.last = *self
            .by_table
            .entry(Arc::as_ptr(table).addr())
            .or_insert_with(|| {
                let rows = Rows::new(table.columns.len());
                self.changes.push(Changes {
                    table: table.clone(),
                    rows,
                    events: Vec::new(),
                });
                self.changes.len() - 1
            });
    }

    /// The number of events.
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// Whether there is neither an event nor a mark.
    pub fn is_empty(&self) -> bool {
        self.len == 0 && self.marks.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES || self.len >= FULL_EVENTS
    }

    /// The memory that the events use.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Column;

    #[test]
    fn widening_keeps_values_and_adds_absent_slots() {
        let mut rows = Rows::new(2);
        let (first, second) = (rows.add(), rows.add());
        rows.set(first, 1, "1");
        rows.set(second, 0, "null");
        rows.widen(3);
        let copy = rows.duplicate(second);
        rows.set(copy, 2, "2");
        let values = |row| [0, 1, 2].map(|slot| rows.get(row, slot));
        assert_eq!(values(first), [None, Some("1"), None]);
        assert_eq!(values(second), [Some("null"), None, None]);
        assert_eq!(values(copy), [Some("null"), None, Some("2")]);
    }

    #[test]
    fn interleaved_tables_are_grouped_and_keep_their_place() {
        let table = |name: &str| {
            Arc::new(Table {
                name: name.into(),
                columns: vec![Column::untyped("id")],
                key: vec![0],
                ..Table::default()
            })
        };
        let tables = [table("a"), table("b")];
        let mut batch = Batch::default();
        for index in [0, 1, 1, 0] {
            batch
                .push::<()>(
                    &tables[index],
                    Operation::Truncate,
                    0,
                    Origin::Snapshot,
                    |_| Ok((None, None)),
                )
                .unwrap();
        }
        let ordinals = |index: usize| {
            batch.changes[index]
                .events
                .iter()
                .map(|e| e.ordinal)
                .collect::<Vec<_>>()
        };
        assert_eq!((ordinals(0), ordinals(1)), (vec![0, 3], vec![1, 2]));
    }
}
