//! A row as the server sends it, whether in the stream or in the answer to a query.

use tokio_postgres::SimpleQueryRow;

use crate::cursor::Malformed;

/// One value of a row, borrowed from its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    Null,
    /// The value is stored out of line and this update did not touch it, so the log lacks it.
    Unchanged,
    /// The text that PostgreSQL prints for the value.
    Text(&'a str),
    /// The text, not yet checked to be UTF-8. That is left undone for a column that stays out.
    Bytes(&'a [u8]),
    /// The text is known not to be UTF-8.
    NotUtf8,
}

/// The cells of a row, in the order of its columns.
pub trait Cells<'a> {
    fn count(&self) -> usize;
    fn next_cell(&mut self) -> Result<Cell<'a>, Malformed>;
}

/// The cells of a row that a query has returned.
pub struct QueryCells<'a> {
    row: &'a SimpleQueryRow,
    next_index: usize,
}

impl<'a> QueryCells<'a> {
    #[inline]
    pub fn new(row: &'a SimpleQueryRow) -> Self {
        Self { row, next_index: 0 }
    }
}

impl<'a> Cells<'a> for QueryCells<'a> {
    #[inline]
    fn count(&self) -> usize {
        self.row.len()
    }

    #[inline]
    fn next_cell(&mut self) -> Result<Cell<'a>, Malformed> {
        let cell = match self.row.try_get(self.next_index) {
            Ok(Some(text)) => Cell::Text(text),
            Ok(None) => Cell::Null,
            Err(_) => Cell::NotUtf8,
        };
        self.next_index += 1;
        Ok(cell)
    }
}

/// Returns the texts of some columns of a query's row, with empty text for a null.
pub fn texts_at(
    row: &SimpleQueryRow,
    columns: impl IntoIterator<Item = usize>,
) -> Result<Vec<String>, Malformed> {
    let mut texts = Vec::new();
    for column in columns {
        let text = row.try_get(column).map_err(|_| Malformed)?;
        texts.push(text.unwrap_or_default().to_owned());
    }
    Ok(texts)
}
