//! Finished messages, ready for a target.

use std::ops::Range;
use std::sync::Arc;

use crate::{Header, Operation, Table};

/// A key or value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Encoded {
    /// Offsets into [`Records::text`].
    Json(Range<usize>),
    Bytes(Vec<u8>),
    Null,
}

/// One message, as it is kept in its [`Records`].
#[derive(Clone, Debug)]
pub struct RecordSpans {
    /// That of the event it was made from.
    pub ordinal: u32,
    /// An index into [`Records::topics`].
    pub topic: usize,
    /// An index into [`Records::tables`].
    pub table: usize,
    pub operation: Operation,
    pub partition: Option<u32>,
    pub key: Encoded,
    pub value: Encoded,
    /// `None` for a record with none of the standard headers.
    pub content_type: Option<&'static str>,
    /// Those after the standard three.
    pub headers: Vec<Header>,
}

/// The messages made from one batch.
#[derive(Debug, Default)]
pub struct Records {
    pub text: String,
    pub topics: Vec<Arc<str>>,
    pub tables: Vec<Arc<Table>>,
    pub spans: Vec<RecordSpans>,
}

impl Records {
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        self.spans.iter().map(|spans| self.view(spans))
    }

    #[inline]
    pub fn view<'a>(&'a self, spans: &'a RecordSpans) -> Record<'a> {
        let bytes = |encoded: &'a Encoded| match encoded {
            Encoded::Json(range) => Some(&self.text.as_bytes()[range.clone()]),
            Encoded::Bytes(bytes) => Some(bytes.as_slice()),
            Encoded::Null => None,
        };
        Record {
            topic: &self.topics[spans.topic],
            table: &self.tables[spans.table].name,
            key: bytes(&spans.key),
            value: bytes(&spans.value),
            spans,
        }
    }

    /// Keeps a target from preparing topics whose records have been taken out.
    pub fn forget_unused_topics(&mut self) {
        let all = std::mem::take(&mut self.topics);
        let mut kept = vec![None; all.len()];
        for spans in &mut self.spans {
            spans.topic = *kept[spans.topic].get_or_insert_with(|| {
                self.topics.push(all[spans.topic].clone());
                self.topics.len() - 1
            });
        }
    }

    /// Empties the records and keeps the memory, unless one huge row has blown it up.
    pub fn clear(&mut self) {
        self.text.clear();
        self.text.shrink_to(4 << 20);
        self.topics.clear();
        self.tables.clear();
        self.spans.clear();
    }
}

/// One message.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub topic: &'a str,
    pub table: &'a str,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub spans: &'a RecordSpans,
}

impl<'a> Record<'a> {
    /// The standard headers, less any that a step has set itself, and then the steps' own.
    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = (&'a str, Option<&'a [u8]>)> + use<'a> {
        let own = &self.spans.headers;
        let (table, operation) = (self.table, self.spans.operation.as_str());
        let standard = self.spans.content_type.map(|kind| {
            [
                ("cdc-table", table),
                ("cdc-operation", operation),
                ("content-type", kind),
            ]
        });
        standard
            .into_iter()
            .flatten()
            .filter(move |(name, _)| own.iter().all(|header| header.name != *name))
            .map(|(name, value)| (name, Some(value.as_bytes())))
            .chain(
                own.iter()
                    .map(|header| (header.name.as_str(), header.value.as_deref())),
            )
    }

    /// Key, value, header names and header values, in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        let len = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        len(self.key)
            + len(self.value)
            + self
                .headers()
                .map(|(name, value)| name.len() + len(value))
                .sum::<usize>()
    }
}
