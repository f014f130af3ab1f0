//! `on_absent = "reselect"`: reads from the table the large values that updates have left out.
//!
//! The value that is read is the row's present one, so it may be newer than its event. The change
//! that made it so follows in the stream, and the key ends at its row. It must never be *older*,
//! which nothing would put right, so the reading waits until queries see the event's transaction.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use weir_database::Key;
use weir_model::{Batch, Changes, Error, Repair, Result};

use super::pgoutput::{Relation, Tuple};
use crate::catalog::{TableDefinition, Types};
use crate::cells::{Cell, Cells};
use crate::connection::QueryConnection;
use crate::cursor::Malformed;
use crate::layout::Layout;
use crate::table_query::TableQuery;
use crate::visibility::{Commit, View};

const FIRST_VISIBILITY_POLL: Duration = Duration::from_millis(1);
const SLOWEST_VISIBILITY_POLL: Duration = Duration::from_millis(100);

/// What it takes to complete the events of one version of one table.
pub struct Reselection {
    relation: Relation,
    layout: Layout,
    /// For each cell of a row, the place of its column in `relation`.
    places: Vec<usize>,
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
    pub fn new(relation: Relation, layout: Layout) -> Self {
        Self {
            places: layout.places().collect(),
            relation,
            layout,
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

/// Fills in the absent values of the batch's events. If it fails, the batch must not be sent.
pub async fn complete(
    catalog: &Mutex<QueryConnection>,
    absent: &[AbsentValues],
    batch: &mut Batch,
) -> Result<()> {
    let mut pause = FIRST_VISIBILITY_POLL;
    loop {
        let view = View::read(&mut *catalog.lock().await).await?;
        if absent.iter().all(|event| view.sees(&event.commit)) {
            break;
        }
        tokio::time::sleep(pause).await;
        pause = SLOWEST_VISIBILITY_POLL.min(pause * 2);
    }

    let mut left: Vec<_> = absent.iter().collect();
    while let Some(first) = left.first() {
        let reselection = first.reselection.clone();
        let is_of_table = |event: &mut &AbsentValues| Arc::ptr_eq(&event.reselection, &reselection);
        let events: Vec<_> = left.extract_if(.., is_of_table).collect();
        let catalog = &mut *catalog.lock().await;
        let completed = complete_table(catalog, &reselection, &events, batch).await;
        let table = &reselection.layout.table;
        completed
            .map_err(|error| error.within(format_args!("cannot reselect from {}", table.name)))?;
        batch.amend(table, |changes| excuse_what_is_left(changes, &events));
    }
    Ok(())
}

async fn complete_table(
    catalog: &mut QueryConnection,
    reselection: &Reselection,
    events: &[&AbsentValues],
    batch: &mut Batch,
) -> Result<()> {
    let Some(present) = TableDefinition::read(catalog, reselection.relation.oid).await? else {
        return Ok(());
    };
    let layout = &reselection.layout;
    let table = &layout.table;
    let fate = |&cell: &usize| reselection.fate(cell, &present);
    let has_same_key = table.key.iter().all(|cell| fate(cell) == ColumnFate::Same);
    let mut wanted = events.iter().flat_map(|event| &event.cells);
    if !has_same_key || wanted.any(|cell| fate(cell) == ColumnFate::Unknown) {
        let cause = "its columns were altered before some large values could be reselected";
        batch
            .marks
            .push(Repair::of_missing_rows(cause).mark(&table.name));
    }
    if !has_same_key {
        return Ok(());
    }

    let query = key_query(catalog, &present, layout).await?;
    let key_names: Vec<_> = table.key_names().collect();
    let mut statements = Vec::new();
    let mut readable = Vec::new();
    for (label, event) in events.iter().enumerate() {
        let mut cells = event.cells.clone();
        cells.retain(|cell| fate(cell) == ColumnFate::Same);
        let names: Vec<_> = cells
            .iter()
            .map(|&cell| &*table.columns[cell].name)
            .collect();
        if let Some(key) = &event.key
            && !names.is_empty()
        {
            statements.push(query.one_row(label, &names, &key_names, key));
        }
        readable.push(cells);
    }

    let mut rows = match query.start(catalog, "", &statements.join("; ")).await {
        Ok(rows) => rows,
        Err(failure) if failure.is_altered() => {
            return Err(Error::environment("the table has just been altered"));
        }
        Err(failure) => return Err(failure.0.into()),
    };
    while let Some(found) = rows.next().await? {
        let label: Option<usize> = found.get(0).and_then(|label| label.parse().ok());
        let label = label
            .filter(|&label| label < events.len())
            .ok_or(Malformed)?;
        batch.amend(table, |changes| {
            let row = changes.events[events[label].event].data.ok_or(Malformed)?;
            for (column, &cell) in (1..).zip(&readable[label]) {
                let text = found.try_get(column).map_err(|_| Malformed)?;
                layout.write_cell(&mut changes.rows, row, cell, text)?;
            }
            Ok::<_, Error>(())
        })?;
    }
    Ok(())
}

/// Returns a query that locks the table by its key's columns, since the others may be gone.
async fn key_query(
    catalog: &mut QueryConnection,
    present: &TableDefinition,
    layout: &Layout,
) -> Result<TableQuery> {
    let mut keyed = present.clone();
    let columns = layout
        .table
        .key_names()
        .filter_map(|name| present.column(name));
    keyed.key = columns.map(|column| column.number).collect();
    let mut types = Types::default();
    let key_types = keyed.key_columns().map(|column| column.type_oid).collect();
    types.learn(catalog, key_types).await?;
    Ok(TableQuery::new(&keyed, layout.key_alone(), &types))
}

/// Lets the events that still lack values pass as INSERTs. Their row is gone, so a later event
/// removes or moves it; or their column is; or the table has been reported as needing repair.
fn excuse_what_is_left(changes: &mut Changes, events: &[&AbsentValues]) {
    for absent in events {
        let event = &mut changes.events[absent.event];
        let lacks = |&cell: &usize| changes.rows.first([event.data, None], cell).is_none();
        if absent.cells.iter().any(lacks) {
            event.parts_mut().is_superseded = true;
        }
    }
}
