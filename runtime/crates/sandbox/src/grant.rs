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

    /// Returns its name in a step's `allow`.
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

/// A step's `grant` and `allow`.
#[derive(Clone, Debug, Default)]
pub enum Grant {
    /// The step has no `grant`, and may see and do everything.
    #[default]
    WholeEvent,
    Only {
        columns: Vec<ColumnName>,
        allow: Vec<Allow>,
        /// The columns that a bundle asks for at most. A column must be in both lists.
        asked: Option<Vec<ColumnName>>,
    },
}

impl Grant {
    /// Returns whether the step may see and change a column.
    pub fn covers(&self, table: &str, column: &str) -> bool {
        let Self::Only { columns, asked, .. } = self else {
            return true;
        };
        let is_in = |names: &[ColumnName]| names.iter().any(|name| name.matches(table, column));
        is_in(columns) && asked.as_deref().is_none_or(is_in)
    }

    pub fn allows(&self, what: Allow) -> bool {
        match self {
            Self::WholeEvent => true,
            Self::Only { allow, .. } => allow.contains(&what),
        }
    }
}
