//! `on_absent = "reselect"`: reads from the table the large values that updates have left out.
//!
//! The value that is read is the row's present one, so it may be newer than its event. The change
//! that made it so follows in the stream, and the key ends at its row. It must never be *older*,
//! which nothing would put right, so the reading waits until queries see the event's transaction.

mod reading;

use std::sync::Arc;

use weir_database::Key;
use weir_model::{Batch, Result};

pub use self::reading::complete;
use super::pgoutput::{Relation, Tuple};
use crate::catalog::{PublicationEntry, TableDefinition};
use crate::cells::{Cell, Cells};
use crate::cursor::Malformed;
use crate::layout::Layout;
use crate::visibility::Commit;

/// What it takes to complete the events of one version of one table.
pub struct Reselection {
    relation: Relation,
    layout: Layout,
    /// For each cell of a row, the place of its column in `relation`.
    places: Vec<usize>,
    rules: ReselectionRules,
}

#[derive(Clone, Default)]
pub struct ReselectionRules {
    /// The table's entry in the publication. No value is read from a row that its filter leaves out.
    pub entry: Option<PublicationEntry>,
    /// Whether the pipeline goes on without the values if it may not read the table.
    pub may_go_without: bool,
}

/// An event that lacks values.
pub struct AbsentValues {
    reselection: Arc<Reselection>,
    /// Its index among the batch's events of its table.
    event: usize,
    cells: Vec<usize>,
    /// The row's key after the update. There is none if it has a null, which finds no row.
    key: Option<Key>,
    commit: Commit,
}

impl Reselection {
    pub fn new(relation: Relation, layout: Layout, rules: ReselectionRules) -> Self {
        Self {
            places: layout.places().collect(),
            relation,
            layout,
            rules,
        }
    }

    /// Returns what the table's last event in the batch lacks. It was made of these tuples.
    pub fn absent_values(
        self: &Arc<Self>,
        batch: &mut Batch,
        old: Option<Tuple<'_>>,
        new: Tuple<'_>,
        commit: Commit,
    ) -> Result<Option<AbsentValues>> {
        let table = &self.layout.table;
        let found = batch.amend(table, |changes| {
            let row = changes.events.last()?.data?;
            let mut cells: Vec<_> = (0..table.columns.len()).collect();
            cells.retain(|&cell| changes.rows.get(row, cell).is_none());
            (!cells.is_empty()).then(|| (changes.events.len() - 1, cells))
        });
        let Some((event, cells)) = found else {
            return Ok(None);
        };
        let mut key = Vec::new();
        for &cell in &table.key {
            let place = self.places[cell];
            key.push(match (cell_at(new, place)?, old) {
                (Cell::Unchanged, Some(old)) => text_of(cell_at(old, place)?),
                (value, _) => text_of(value),
            });
        }
        Ok(Some(AbsentValues {
            reselection: self.clone(),
            event,
            cells,
            key: key.into_iter().collect(),
            commit,
        }))
    }

    /// Returns what has become of a cell's column. A name alone could mean another column by now,
    /// so all columns before it must be the old ones too.
    fn fate(&self, cell: usize, present: &TableDefinition) -> ColumnFate {
        let place = self.places[cell];
        let old = &self.relation.columns[place];
        let mut older_before = self.relation.columns[..place].iter();
        for column in present.columns.iter().filter(|column| !column.is_generated) {
            if column.name == old.name && column.type_oid == old.type_oid {
                return ColumnFate::Same;
            }
            if !older_before.any(|earlier| earlier.name == column.name) {
                break;
            }
        }
        let was_there = |name: &str| self.relation.columns.iter().any(|old| old.name == name);
        let mut columns = present.columns.iter();
        let has_new_name = columns.any(|column| !column.is_generated && !was_there(&column.name));
        if present.column(&old.name).is_none() && !has_new_name {
            ColumnFate::Dropped
        } else {
            ColumnFate::Unknown
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ColumnFate {
    Same,
    Dropped,
    /// It may have been renamed, replaced or given another type.
    Unknown,
}

fn cell_at(mut tuple: Tuple<'_>, place: usize) -> Result<Cell<'_>, Malformed> {
    for _ in 0..place {
        tuple.next_cell()?;
    }
    tuple.next_cell()
}

fn text_of(cell: Cell<'_>) -> Option<String> {
    match cell {
        Cell::Text(text) => Some(text.to_owned()),
        Cell::Bytes(bytes) => String::from_utf8(bytes.to_vec()).ok(),
        Cell::Null | Cell::Unchanged | Cell::NotUtf8 => None,
    }
}
