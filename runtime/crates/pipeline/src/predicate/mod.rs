//! `when`: which events a step applies to.
//!
//! A test is true, false or, where its column is absent, unknown. `not`, `all` and `any` follow
//! Kleene's logic, so that nothing is concluded from a column that the source did not capture.

mod number;
mod value;

use std::sync::Arc;

use weir_model::{Event, Field, Operation, Payload, RowId, Rows, Shape};
use weir_names::{ColumnName, Glob};

pub use self::value::{Comparison, Literal, Test};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    False,
    Unknown,
    True,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl std::ops::Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::False => Self::True,
            Self::Unknown => Self::Unknown,
            Self::True => Self::False,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Predicate {
    Table(Vec<Glob>),
    Topic(Vec<Glob>),
    Operation(Vec<Operation>),
    Header(Vec<Glob>),
    Tombstone(bool),
    Column(ColumnName, Test),
    Not(Box<Predicate>),
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
}

/// A predicate for one table, with all that the table alone decides worked out.
#[derive(Debug)]
pub enum Condition {
    Settled(bool),
    Topic(Vec<Glob>, Arc<str>),
    Operation(Vec<Operation>),
    Header(Vec<Glob>),
    Tombstone,
    Column(Vec<Arc<Field>>, Vec<Glob>, Test),
    Not(Box<Condition>),
    All(Vec<Condition>),
}

impl Predicate {
    fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Not(inner) => inner.leaves(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::leaves).collect(),
            leaf => vec![leaf],
        }
    }

    pub fn table_names(&self) -> impl Iterator<Item = &Glob> {
        self.leaves().into_iter().flat_map(|leaf| {
            if let Self::Table(globs) = leaf {
                &globs[..]
            } else {
                &[]
            }
        })
    }

    pub fn column_names(&self) -> impl Iterator<Item = &ColumnName> {
        self.leaves().into_iter().filter_map(|leaf| {
            if let Self::Column(name, _) = leaf {
                Some(name)
            } else {
                None
            }
        })
    }

    pub fn bind(&self, shape: &Shape) -> Condition {
        match self {
            Self::Table(globs) => Condition::Settled(any_matches(globs, &shape.table.name)),
            Self::Topic(globs) if shape.topic_varies => {
                Condition::Topic(globs.clone(), shape.topic.clone())
            }
            Self::Topic(globs) => Condition::Settled(any_matches(globs, &shape.topic)),
            Self::Operation(operations) => Condition::Operation(operations.clone()),
            Self::Header(globs) => Condition::Header(globs.clone()),
            Self::Tombstone(true) => Condition::Tombstone,
            Self::Tombstone(false) => Condition::Tombstone.negated(),
            Self::Column(name, test) => {
                let fields: Vec<_> = shape
                    .fields
                    .iter()
                    .filter(|field| name.matches(&shape.table.name, field.name()))
                    .cloned()
                    .collect();
                match test {
                    Test::Exists(wanted) if fields.is_empty() && shape.complete => {
                        Condition::Settled(!wanted)
                    }
                    _ => Condition::Column(fields, name.path().to_vec(), test.clone()),
                }
            }
            Self::Not(inner) => inner.bind(shape).negated(),
            Self::All(parts) => Condition::all(parts.iter().map(|part| part.bind(shape))),
            Self::Any(parts) => {
                Condition::all(parts.iter().map(|part| part.bind(shape).negated())).negated()
            }
        }
    }
}

impl Condition {
    fn negated(self) -> Self {
        match self {
            Self::Settled(holds) => Self::Settled(!holds),
            Self::Not(inner) => *inner,
            other => Self::Not(Box::new(other)),
        }
    }

    fn all(parts: impl Iterator<Item = Self>) -> Self {
        let open: Vec<_> = parts
            .filter(|part| !matches!(part, Self::Settled(true)))
            .collect();
        match open.iter().any(|part| matches!(part, Self::Settled(false))) {
            true => Self::Settled(false),
            false if open.is_empty() => Self::Settled(true),
            false => Self::All(open),
        }
    }

    /// The columns that it tests.
    pub fn fields(&self) -> Vec<&Arc<Field>> {
        match self {
            Self::Column(fields, ..) => fields.iter().collect(),
            Self::Not(inner) => inner.fields(),
            Self::All(parts) => parts.iter().flat_map(Self::fields).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether it is true of the event's row. So a filter keeps what it cannot judge.
    pub fn holds(&self, rows: &Rows, event: &Event) -> bool {
        let [first, second] = event.identifying_rows();
        self.truth(rows, event, first.or(second)) == Truth::True
    }

    /// Whether it is anything but false on either image, which is when a privacy step runs.
    pub fn may_hold(&self, rows: &Rows, event: &Event) -> bool {
        let may_hold = |row| self.truth(rows, event, row) != Truth::False;
        may_hold(event.data.or(event.old))
            || (event.data.is_some() && event.old.is_some() && may_hold(event.old))
    }

    fn truth(&self, rows: &Rows, event: &Event, row: Option<RowId>) -> Truth {
        let parts = event.parts.as_deref();
        match self {
            Self::Settled(holds) => (*holds).into(),
            Self::Topic(globs, usual) => any_matches(
                globs,
                parts
                    .and_then(|parts| parts.topic.as_deref())
                    .unwrap_or(usual),
            )
            .into(),
            Self::Operation(operations) => operations.contains(&event.operation).into(),
            Self::Header(globs) => parts
                .is_some_and(|parts| {
                    parts
                        .headers
                        .iter()
                        .any(|header| any_matches(globs, &header.name))
                })
                .into(),
            Self::Tombstone => parts
                .is_some_and(|parts| parts.body == Some(Payload::Null))
                .into(),
            Self::Column(fields, path, test) => {
                let judge = |field: Option<&Arc<Field>>| {
                    let value = |row: Option<RowId>| rows.get(row?, field?.slot);
                    test.judge(
                        event.operation,
                        path,
                        value(row),
                        [value(event.data), value(event.old)],
                    )
                };
                fields
                    .iter()
                    .map(|field| judge(Some(field)))
                    .max()
                    .unwrap_or_else(|| judge(None))
            }
            Self::Not(inner) => !inner.truth(rows, event, row),
            Self::All(parts) => parts
                .iter()
                .map(|part| part.truth(rows, event, row))
                .min()
                .unwrap_or(Truth::True),
        }
    }
}

fn any_matches(globs: &[Glob], name: &str) -> bool {
    globs.iter().any(|glob| glob.matches(name))
}
