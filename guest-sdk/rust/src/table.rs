use crate::{Column, Table};

impl Column {
    /// A column that may be null.
    pub fn new(name: &str, kind: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind: kind.to_owned(),
            nullable: true,
        }
    }

    /// The same column, never null.
    pub fn required(self) -> Self {
        Self {
            nullable: false,
            ..self
        }
    }
}

impl Table {
    /// The granted column of this name.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// A table with no columns yet, for tests.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            columns: Vec::new(),
            key: Vec::new(),
            complete: true,
            topic: None,
            extra: None,
        }
    }

    /// Adds a column that may be null.
    pub fn with_column(mut self, name: &str, kind: &str) -> Self {
        self.columns.push(Column::new(name, kind));
        self
    }

    /// Adds a column that is part of the key.
    pub fn with_key(mut self, name: &str, kind: &str) -> Self {
        self.columns.push(Column::new(name, kind).required());
        self.key.push(name.to_owned());
        self
    }

    /// Gives all events of the table this topic.
    pub fn with_topic(self, topic: &str) -> Self {
        Self {
            topic: Some(topic.to_owned()),
            ..self
        }
    }
}

/// The kind of an array's elements.
pub(crate) fn element_kind(kind: &str) -> Option<&str> {
    kind.strip_prefix("array<")?.strip_suffix('>')
}
