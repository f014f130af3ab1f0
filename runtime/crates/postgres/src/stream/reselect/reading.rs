//! Reads the rows whose events lack values, and completes those events.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio_postgres::SimpleQueryRow;
use weir_connector::Feed;
use weir_model::{Batch, Changes, Error, LaterValues, Repair, Result};

use super::{AbsentValues, ColumnFate, Reselection};
use crate::catalog::{TableDefinition, Types};
use crate::connection::{QueryConnection, sqlstate};
use crate::cursor::Malformed;
use crate::layout::Layout;
use crate::table_query::TableQuery;
use crate::visibility::View;

const FIRST_VISIBILITY_POLL: Duration = Duration::from_millis(1);
const SLOWEST_VISIBILITY_POLL: Duration = Duration::from_millis(100);
/// A longer wait holds up the stream enough to show in the log and in the pipeline's health.
const REPORTED_WAIT: Duration = Duration::from_secs(2);

/// Fills in the absent values of the batch's events. If it fails, the batch must not be sent.
pub async fn complete(
    catalog: &Mutex<QueryConnection>,
    feed: &Feed,
    absent: &[AbsentValues],
    batch: &mut Batch,
) -> Result<()> {
    let mut left: Vec<_> = absent.iter().collect();
    while let Some(first) = left.first() {
        let reselection = first.reselection.clone();
        let is_of_table = |event: &mut &AbsentValues| Arc::ptr_eq(&event.reselection, &reselection);
        let events: Vec<_> = left.extract_if(.., is_of_table).collect();
        let table = &reselection.layout.table;
        let completing = async {
            wait_until_visible(catalog, &events).await?;
            complete_table(&mut *catalog.lock().await, &reselection, &events, batch).await
        };
        let completed = reporting_long_wait(feed, &table.name, completing).await;
        completed
            .map_err(|error| error.within(format_args!("cannot reselect from {}", table.name)))?;
        batch.amend(table, |changes| excuse_what_is_left(changes, &events));
    }
    Ok(())
}

async fn reporting_long_wait<T>(feed: &Feed, table: &str, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    if let Ok(done) = tokio::time::timeout(REPORTED_WAIT, &mut work).await {
        return done;
    }
    let trouble = format!(
        "the stream waits to reselect from {table}: another session may have it locked, or its \
         last commit is not yet visible"
    );
    tracing::warn!("{trouble}");
    feed.status().lock().trouble = Some(trouble);
    let done = work.await;
    feed.status().recovered();
    done
}

async fn wait_until_visible(
    catalog: &Mutex<QueryConnection>,
    events: &[&AbsentValues],
) -> Result<()> {
    let mut pause = FIRST_VISIBILITY_POLL;
    loop {
        let view = View::read(&mut *catalog.lock().await).await?;
        if events.iter().all(|event| view.sees(&event.commit)) {
            return Ok(());
        }
        tokio::time::sleep(pause).await;
        pause = SLOWEST_VISIBILITY_POLL.min(pause * 2);
    }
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
    let mut report = |cause: &str| {
        let repair = Repair::of_missing_rows(cause);
        batch.marks.push(repair.mark(&table.name));
    };
    let mut readable = Vec::new();
    for cell in 0..table.columns.len() {
        match reselection.fate(cell, &present) {
            ColumnFate::Same => readable.push(cell),
            ColumnFate::Dropped => {}
            ColumnFate::Unknown => {
                report("its columns were altered before some large values could be reselected");
            }
        }
    }
    if !table.key.iter().all(|cell| readable.contains(cell)) {
        return Ok(());
    }

    let mut query = key_query(catalog, &present, layout).await?;
    if let Some(entry) = &reselection.rules.entry
        && let Some(filter) = entry.row_filter(catalog).await?
    {
        query.restrict(&filter);
    }
    let key_names: Vec<_> = table.key_names().collect();
    let name_of = |&cell: &usize| table.columns[cell].name.as_str();
    let names: Vec<_> = readable.iter().map(name_of).collect();
    let mut statements = Vec::new();
    for (label, event) in events.iter().enumerate() {
        if let Some(key) = &event.key {
            statements.push(query.one_row(label, &names, &key_names, key));
        }
    }

    // The first statement shows a lack of rights before any row has come.
    let opening = format!("{};", query.no_rows(&names));
    let mut rows = match query.start(catalog, &opening, &statements.join("; ")).await {
        Ok(rows) => rows,
        Err(failure) if failure.is_altered() => {
            return Err(Error::environment("the table has just been altered"));
        }
        Err(failure) if !failure.0.is(sqlstate::INSUFFICIENT_PRIVILEGE) => {
            return Err(failure.0.into());
        }
        Err(_) if reselection.rules.may_go_without => {
            report("large values could not be reselected, since the user may not read it");
            return Ok(());
        }
        Err(failure) => {
            return Err(failure.0.error.remedy(
                "let the user read all of its rows, as `runtime check` says, or set on_absent = \
                 \"omit\" for it",
            ));
        }
    };
    while let Some(found) = rows.next().await? {
        let label: Option<usize> = found.get(0).and_then(|label| label.parse().ok());
        let absent = label.and_then(|label| events.get(label)).ok_or(Malformed)?;
        batch.amend(table, |changes| {
            fill(changes, absent, layout, &readable, &found)
        })?;
    }
    Ok(())
}

/// Completes one event from the row that was found, which has a label and the `readable` cells.
fn fill(
    changes: &mut Changes,
    absent: &AbsentValues,
    layout: &Layout,
    readable: &[usize],
    found: &SimpleQueryRow,
) -> Result<()> {
    let rows = &mut changes.rows;
    let present = rows.add();
    for (column, &cell) in (1..).zip(readable) {
        let text = found.try_get(column).map_err(|_| Malformed)?;
        layout.write_cell(rows, present, cell, text)?;
    }
    let event = &mut changes.events[absent.event];
    let row = event.data.ok_or(Malformed)?;
    for &cell in &absent.cells {
        rows.set_span(row, cell, rows.span(present, cell));
    }
    let mut outdated: Vec<_> = (0..layout.table.columns.len()).collect();
    outdated.retain(|&cell| rows.get(row, cell) != rows.get(present, cell));
    if !outdated.is_empty() {
        event.parts_mut().later_values = Some(LaterValues {
            reselected: absent.cells.clone(),
            outdated,
        });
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
