//! The statements that read a table by ranges of its key, and the rows that they return.
//!
//! These statements have no bound parameters, because a prepared statement's rows come in a binary
//! form, and values are read from the server's text. So a range's bounds are written into the SQL,
//! each as a number that has been checked, as hex, or as a quoted literal.

use std::sync::Arc;

use weir_database::SnapshotPlan;
use weir_model::{Batch, Error, Images, KeyRange, Operation, Origin, Result, Table};

use super::condition::enclosed;
use crate::catalog::{ColumnDefinition, TableDefinition, UniqueIndex, is_plain_name};
use crate::connection::{TextRow, protocol_violation};
use crate::sql::{identifier, literal};
use crate::survey::SelectedTable;
use crate::values::{ColumnType, has_unreadable_value};

/// How many bytes of a digest stand for the order of a table's keys.
const KEY_ORDER_DIGEST_BYTES: usize = 8;

/// A key, or the start of one, as the checkpoint holds it: each column's printed bytes, in hex.
pub type Bound = Vec<String>;

/// Which end of a range a bound is.
#[derive(Clone, Copy)]
enum RangeEnd {
    /// The range has the keys above the bound.
    After,
    /// The range has the keys up to and including the bound.
    Through,
}

/// How to read one table.
pub struct TableQuery {
    pub definition: TableDefinition,
    /// The schema of the events, which has only the admitted columns.
    table: Arc<Table>,
    /// The type of each of those columns.
    column_types: Vec<ColumnType>,
    /// The index that gives the rows in key order, if one does.
    order: Option<UniqueIndex>,
    key_order: String,
    /// The operator's condition on the rows, which has been checked.
    condition: Option<String>,
    pub estimated_rows: u64,
}

impl SnapshotPlan for TableQuery {
    fn table(&self) -> &Arc<Table> {
        &self.table
    }

    fn key_order(&self) -> Option<&str> {
        self.order.is_some().then_some(&self.key_order)
    }
}

impl TableQuery {
    pub fn new(selected: &SelectedTable, condition: Option<&str>, estimated_rows: u64) -> Self {
        let mut column_types = Vec::new();
        for (column, cell) in selected
            .definition
            .columns
            .iter()
            .zip(&selected.admitted.cells)
        {
            if cell.is_some()
                && let Some(column_type) = &column.column_type
            {
                column_types.push(column_type.clone());
            }
        }
        let mut query = Self {
            definition: selected.definition.clone(),
            table: selected.admitted.table.clone(),
            column_types,
            order: selected.key.index.clone().filter(|index| index.is_ordered),
            key_order: String::new(),
            condition: condition.map(enclosed),
            estimated_rows,
        };
        query.key_order = query.digest_key_order();
        query
    }

    pub fn has_condition(&self) -> bool {
        self.condition.is_some()
    }

    /// Returns the key's columns, or none if its index cannot give the rows in order. Such a table
    /// is read as one range, which starts over if it is interrupted.
    pub fn ordering_columns(
        &self,
    ) -> impl DoubleEndedIterator<Item = &ColumnDefinition> + ExactSizeIterator {
        let key = self.order.as_ref().map_or(&[][..], |index| &index.columns);
        key.iter().map(|&index| &self.definition.columns[index])
    }

    /// Returns a fingerprint of how the table's keys compare, for the checkpoint. It is a digest
    /// because the labels of an `ENUM` are values.
    fn digest_key_order(&self) -> String {
        let mut parts = Vec::new();
        for column in self.ordering_columns() {
            let ColumnDefinition {
                name,
                declared_type,
                collation,
                ..
            } = column;
            parts.push(format!("{name} {declared_type} {collation}"));
        }
        let digest = openssl::sha::sha256(parts.join(",").as_bytes());
        hex::encode(&digest[..KEY_ORDER_DIGEST_BYTES])
    }

    /// Returns the statement for a range's rows. Each has the admitted columns, for
    /// [`Self::push_row`], and then its key, for [`read_bound`].
    pub fn select_rows(&self, range: &KeyRange, limit: Option<u64>) -> Result<String> {
        let mut expressions = Vec::new();
        for (column, column_type) in self.table.columns.iter().zip(&self.column_types) {
            expressions.push(column_type.select_expression(&identifier(&column.name)));
        }
        expressions.extend(self.ordering_columns().map(bound_expression));
        let mut conditions = vec![
            self.bound_condition(RangeEnd::After, range.after.as_deref())?,
            self.bound_condition(RangeEnd::Through, range.through.as_deref())?,
        ];
        conditions.extend(self.condition.clone());
        let select = self.select(&expressions, &conditions.join(" AND "), "ASC");
        Ok(match limit {
            Some(limit) => format!("{select} LIMIT {limit}"),
            None => select,
        })
    }

    /// Returns the statement for the keys above a bound, each for [`read_bound`].
    pub fn select_keys_after(&self, after: Option<&[String]>) -> Result<String> {
        let expressions: Vec<String> = self.ordering_columns().map(bound_expression).collect();
        let condition = self.bound_condition(RangeEnd::After, after)?;
        Ok(self.select(&expressions, &condition, "ASC"))
    }

    /// Returns the statement for the greatest key, for [`read_bound`].
    pub fn select_last_key(&self) -> String {
        let expressions: Vec<String> = self.ordering_columns().map(bound_expression).collect();
        format!("{} LIMIT 1", self.select(&expressions, "TRUE", "DESC"))
    }

    fn select(&self, expressions: &[String], condition: &str, direction: &str) -> String {
        let table = self.definition.name.quoted();
        let mut select = format!("SELECT {} FROM {table}", expressions.join(", "));
        // Another index could be invisible, and a condition may have a better one.
        if self.order.as_ref().is_some_and(|index| index.is_primary) && !self.has_condition() {
            select += " FORCE INDEX (PRIMARY)";
        }
        select += &format!(" WHERE {condition}");
        let mut order = Vec::new();
        for column in self.ordering_columns() {
            order.push(format!("{} {direction}", identifier(&column.name)));
        }
        if !order.is_empty() {
            select += &format!(" ORDER BY {}", order.join(", "));
        }
        select
    }

    /// Returns the condition for one end of a range.
    ///
    /// The server uses no index for `(a, b) > (1, 2)`, so that is spelled out, from the last column
    /// outwards: `(a > 1 OR a = 1 AND b > 2)`.
    fn bound_condition(&self, end: RangeEnd, bound: Option<&[String]>) -> Result<String> {
        let strictly = match end {
            RangeEnd::After => ">",
            RangeEnd::Through => "<",
        };
        let in_last_column = match end {
            RangeEnd::After => ">",
            RangeEnd::Through => "<=",
        };
        let mut condition = None;
        for (column, value) in self.ordering_columns().zip(bound.unwrap_or_default()).rev() {
            let name = identifier(&column.name);
            let Some(value) = bound_literal(column, value) else {
                return Err(Error::fatal("a snapshot's cursor is malformed"));
            };
            condition = Some(match condition {
                None => format!("{name} {in_last_column} {value}"),
                Some(rest) => format!("({name} {strictly} {value} OR {name} = {value} AND {rest})"),
            });
        }
        Ok(condition.unwrap_or_else(|| "TRUE".into()))
    }

    /// Adds a READ event to the batch, from the admitted columns at the start of `cells`.
    #[inline]
    pub fn push_row(&self, batch: &mut Batch, cells: &mut TextRow<'_>, time: i64) -> Result<()> {
        batch.push(
            &self.table,
            Operation::Read,
            time,
            Origin::Snapshot,
            |rows| {
                let row = rows.add();
                for (cell, column_type) in self.column_types.iter().enumerate() {
                    let Some(printed) = cells.next_cell()? else {
                        rows.set(row, cell, "null");
                        continue;
                    };
                    let written =
                        rows.write(row, cell, |out| column_type.write_printed(out, printed));
                    if written.is_none() {
                        return Err(self.unreadable_value(cell));
                    }
                }
                Ok(Images::of_row(row))
            },
        )
    }

    fn unreadable_value(&self, cell: usize) -> Error {
        let problem = has_unreadable_value(&self.table.columns[cell]);
        Error::fatal(format!("a row {problem}"))
            .remedy("mend the value, or leave the column out with [source.columns]")
    }
}

/// Reads the cells that are left of a row as a bound.
pub fn read_bound(mut row: TextRow<'_>) -> Result<Bound> {
    let mut bound = Vec::new();
    while row.has_more_cells() {
        let printed = row.next_cell()?.ok_or_else(protocol_violation)?;
        bound.push(hex::encode(printed));
    }
    Ok(bound)
}

/// Returns what to select for a key's column, so that [`bound_literal`] can name the same value.
fn bound_expression(column: &ColumnDefinition) -> String {
    let name = identifier(&column.name);
    // These sort by their numbers, but would compare with a label as text.
    if column.is_enum_or_set() {
        return format!("CAST({name} AS UNSIGNED)");
    }
    match &column.column_type {
        Some(numeric @ (ColumnType::Float | ColumnType::Double | ColumnType::Bit { .. })) => {
            numeric.select_expression(&name)
        }
        _ => name,
    }
}

/// Returns one column of a bound as SQL, or `None` if it is no value of that column.
fn bound_literal(column: &ColumnDefinition, hex_value: &str) -> Option<String> {
    let bytes = hex::decode(hex_value).ok()?;
    if column.is_enum_or_set() {
        return checked_number(bytes);
    }
    match column.column_type.as_ref()? {
        ColumnType::Integer { .. }
        | ColumnType::Year
        | ColumnType::Bit { .. }
        | ColumnType::Decimal { .. } => checked_number(bytes),
        // Without an exponent the server would read the digits as a decimal.
        ColumnType::Float | ColumnType::Double => {
            let number: f64 = checked_number(bytes)?.parse().ok()?;
            Some(format!("{number:e}"))
        }
        ColumnType::Text(_) | ColumnType::JsonText(_) if is_plain_name(&column.charset_name) => {
            let charset = &column.charset_name;
            let collation = identifier(&column.collation);
            Some(format!("_{charset} X'{hex_value}' COLLATE {collation}"))
        }
        ColumnType::Bytes { .. } => Some(format!("X'{hex_value}'")),
        _ => Some(literal(str::from_utf8(&bytes).ok()?)),
    }
}

/// Returns the bytes as text, with every digit, if they are nothing but a number.
fn checked_number(bytes: Vec<u8>) -> Option<String> {
    let text = String::from_utf8(bytes).ok()?;
    let number: f64 = text.parse().ok()?;
    number.is_finite().then_some(text)
}
