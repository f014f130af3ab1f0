//! What the operator lets a step see and do.

use weir_names::ColumnName;

/// Something besides its granted columns that a step may touch or do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allow {
    Key,
    Topic,
    Partition,
    Headers,
    Metadata,
    Body,
    Discard,
    Split,
}

impl Allow {
    pub const ALL: [Self; 8] = [
        Self::Key,
        Self::Topic,
        Self::Partition,
        Self::Headers,
        Self::Metadata,
        Self::Body,
        Self::Discard,
        Self::Split,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Topic => "topic",
            Self::Partition => "partition",
            Self::Headers => "headers",
            Self::Metadata => "metadata",
            Self::Body => "body",
            Self::Discard => "discard",
            Self::Split => "split",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub enum Grant {
    #[default]
    WholeEvent,
    Only {
        columns: Vec<ColumnName>,
        allow: Vec<Allow>,
        /// The most that a bundle asks for. A column must be in both lists.
        asked: Option<Vec<ColumnName>>,
    },
}

impl Grant {
    pub fn covers(&self, table: &str, column: &str) -> bool {
        match self {
            Self::WholeEvent => true,
            Self::Only { columns, asked, .. } => std::iter::once(columns)
                .chain(asked)
                .all(|names| names.iter().any(|name| name.matches(table, column))),
        }
    }

    pub fn allows(&self, what: Allow) -> bool {
        match self {
            Self::WholeEvent => true,
            Self::Only { allow, .. } => allow.contains(&what),
        }
    }
}
