//! One row of a statement's answer, in the server's text form, from either client.

use mysql_async::Value;
use weir_model::Result;

use super::error::protocol_violation;
use crate::bytes::Reader;

/// Stands in place of a cell's length for NULL.
const NULL_MARKER: u8 = 0xfb;

/// A row whose cells are read from left to right.
pub enum TextRow<'a> {
    /// The cells that are left of a row that `mysql_async` has parsed.
    Parsed(std::slice::Iter<'a, Option<Value>>),
    /// What is left of the row's packet.
    Packet(Reader<'a>),
}

impl<'a> TextRow<'a> {
    /// Returns the next cell's bytes, or `None` if it is NULL. Fails if no cell is left.
    #[inline]
    pub fn next_cell(&mut self) -> Result<Option<&'a [u8]>> {
        match self {
            Self::Parsed(cells) => match cells.next() {
                Some(Some(Value::Bytes(bytes))) => Ok(Some(bytes)),
                Some(Some(Value::NULL)) => Ok(None),
                _ => Err(protocol_violation()),
            },
            Self::Packet(packet) if packet.rest().first() == Some(&NULL_MARKER) => {
                packet.byte();
                Ok(None)
            }
            Self::Packet(packet) => match packet.packed_bytes() {
                Some(bytes) => Ok(Some(bytes)),
                None => Err(protocol_violation()),
            },
        }
    }

    pub fn has_more_cells(&self) -> bool {
        match self {
            Self::Parsed(cells) => cells.len() > 0,
            Self::Packet(packet) => !packet.is_empty(),
        }
    }

    /// Returns the cells that are left as text, with NULL as empty text.
    pub fn into_texts(mut self) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        while self.has_more_cells() {
            let bytes = self.next_cell()?.unwrap_or_default();
            texts.push(String::from_utf8_lossy(bytes).into_owned());
        }
        Ok(texts)
    }
}
