//! A table's schema at one moment.

use std::sync::Arc;

use crate::Kind;

/// The most columns that a table may have, counting those that steps add.
pub const MAX_COLUMNS: usize = 8192;

/// What a column's kind leaves out about its type in the source, and Debezium's format shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Native {
    #[default]
    Plain,
    Tiny,
    Year,
    Money,
    Jsonb,
    Xml,
    Bits(u32),
    Point,
    Geometry,
}

impl Native {
    /// Returns what still holds once a step has written other values of the same kind.
    #[must_use]
    pub fn rewritten(self) -> Self {
        if matches!(self, Self::Bits(_) | Self::Point | Self::Geometry) {
            Self::Plain
        } else {
            self
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub native: Native,
    pub nullable: bool,
    /// Whether the source logs the column's old value when a row is updated or deleted.
    pub in_before_image: bool,
}

impl Column {
    /// Returns a column about which nothing is known but its name.
    pub fn untyped(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            kind: Kind::Any,
            native: Native::Plain,
            nullable: true,
            in_before_image: true,
        }
    }
}

/// All events with this schema share one `Table`. A source makes a new one when the schema changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Table {
    /// The name by which the table is selected, such as `public.orders`.
    pub name: String,
    pub columns: Vec<Column>,
    /// Indexes into `columns`, in key order.
    pub key: Vec<usize>,
    /// Whether these are all of the table's columns. They may not be if the source has no schema.
    pub complete: bool,
    /// The topic that it was read from, after which its output is named.
    pub topic: Option<Arc<str>>,
}

impl Table {
    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns
            .iter()
            .position(|candidate| candidate.name == column)
    }

    pub fn key_names(&self) -> impl Iterator<Item = &str> {
        self.key
            .iter()
            .map(|&index| self.columns[index].name.as_str())
    }
}
