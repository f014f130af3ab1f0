//! The error type that serde sees while it reads nodes.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, Expected, Unexpected};
use weir_model::Error;

use crate::node::Node;

thread_local! {
    /// Serde lets a type report only a message. A whole error, with its place and remedy, waits
    /// here from [`report`] until the `custom` that follows at once.
    static REPORTED: Cell<Option<Error>> = const { Cell::new(None) };
}

/// Returns `error` as the error of whichever deserializer is at work.
pub fn report<E: de::Error>(error: Error) -> E {
    let cause = error.cause.clone();
    REPORTED.set(Some(error));
    let reported = E::custom(cause);
    // Another crate's deserializer will not have taken it.
    REPORTED.take();
    reported
}

#[derive(Debug)]
pub enum Problem {
    /// The end of a sentence about a setting. The node that was being read supplies its start.
    Unplaced(String),
    Placed(Error),
}

impl Problem {
    /// Returns the problem as an error, about `node` unless it has a place already.
    pub fn at(self, node: &Node) -> Error {
        match self {
            Self::Unplaced(problem) => node.error(problem),
            Self::Placed(error) => error,
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Placed(error)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unplaced(problem) => f.write_str(problem),
            Self::Placed(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Problem {}

/// Serde's own wording quotes the value, so each of these has its own.
impl de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        match REPORTED.take() {
            Some(error) => Self::Placed(error),
            None => Self::Unplaced(message.to_string()),
        }
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::Unplaced(format!("must be {expected}"))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::Unplaced(format!("must be {expected}"))
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::Unplaced(format!("must be one of: {}", expected.join(", ")))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::Unplaced(format!("needs `{key}`"))
    }
}
