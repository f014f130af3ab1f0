//! Finds the keys at which to cut a table into ranges of about equal size.

use weir_model::Result;

use super::query::{Bound, TableQuery, read_bound};
use crate::connection::{Connection, QueryError};
use crate::sql::identifier;
use crate::values::ColumnType;

/// Returns ascending keys that cut a table of about `rows` rows into at most `parts` ranges.
pub async fn find_cuts(
    connection: &mut Connection,
    query: &TableQuery,
    rows: u64,
    parts: u64,
) -> Result<Vec<Bound>, QueryError> {
    let Some(first_column) = query.ordering_columns().next() else {
        return Ok(Vec::new());
    };
    if parts <= 1 {
        return Ok(Vec::new());
    }
    if let Some(ColumnType::Integer { .. }) = first_column.column_type {
        let span = IntegerSpan::read(connection, query, &first_column.name).await?;
        if span.is_dense(rows) {
            return Ok(span.even_cuts(parts));
        }
    }
    cut_by_counting(connection, query, rows / parts, parts).await
}

/// The least and the greatest number in a key's first column.
struct IntegerSpan {
    min: i128,
    max: i128,
}

impl IntegerSpan {
    async fn read(
        connection: &mut Connection,
        query: &TableQuery,
        column: &str,
    ) -> Result<Self, QueryError> {
        let column = identifier(column);
        let table = query.definition.name.quoted();
        let sql = format!("SELECT MIN({column}), MAX({column}) FROM {table}");
        let [min, max] = connection.rows(&sql).await?.pop().unwrap_or_default();
        // An empty table has neither.
        Ok(Self {
            min: min.parse().unwrap_or(0),
            max: max.parse().unwrap_or(0),
        })
    }

    /// Returns whether there are about as many numbers as rows. Equal stretches of the numbers then
    /// hold about equally many rows, and the table can be cut without reading it.
    fn is_dense(&self, rows: u64) -> bool {
        let numbers = u64::try_from(self.max - self.min).unwrap_or(u64::MAX);
        numbers >= rows / 2 && numbers < rows.saturating_mul(4)
    }

    fn even_cuts(&self, parts: u64) -> Vec<Bound> {
        let mut cuts = Vec::new();
        for part in 1..parts {
            let cut = self.min + (self.max - self.min) * i128::from(part) / i128::from(parts);
            cuts.push(vec![hex::encode(cut.to_string())]);
        }
        cuts
    }
}

/// Has the server walk along the key's index, and takes a key after every `rows_per_part` rows.
async fn cut_by_counting(
    connection: &mut Connection,
    query: &TableQuery,
    rows_per_part: u64,
    parts: u64,
) -> Result<Vec<Bound>, QueryError> {
    let mut cuts: Vec<Bound> = Vec::new();
    for _ in 1..parts {
        let later_keys = query.select_keys_after(cuts.last().map(Vec::as_slice))?;
        let sql = format!("{later_keys} LIMIT 1 OFFSET {rows_per_part}");
        match first_key(connection, &sql).await? {
            Some(cut) => cuts.push(cut),
            // The table has fewer rows than was estimated.
            None => break,
        }
    }
    Ok(cuts)
}

/// Runs a statement that selects at most one key, and returns that.
pub async fn first_key(
    connection: &mut Connection,
    sql: &str,
) -> Result<Option<Bound>, QueryError> {
    connection.start_select(sql).await?;
    let mut key = None;
    while let Some(row) = connection.next_row().await? {
        key = Some(read_bound(row)?);
    }
    Ok(key)
}
