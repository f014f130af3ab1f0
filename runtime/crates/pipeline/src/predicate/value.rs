//! Tests on a column's value.

use std::cmp::Ordering;

use regex::Regex;
use weir_model::{Operation, json};
use weir_names::Glob;

use super::Truth;
use super::number::Number;
use crate::inside;

#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    LessThan,
    AtMost,
    GreaterThan,
    AtLeast,
}

/// A value from the pipeline file.
#[derive(Clone, Debug)]
pub struct Literal {
    text: String,
    number: Option<Number>,
    unquoted: bool,
}

impl Literal {
    pub fn new(text: String, unquoted: bool) -> Self {
        Self {
            number: Number::parse(&text),
            text,
            unquoted,
        }
    }

    /// How a value compares with this one: as numbers if either is written as one, since large
    /// numbers travel as strings, and otherwise as text.
    fn order_of(&self, value: &str) -> Option<Ordering> {
        let text = json::unquoted(value);
        match &self.number {
            Some(number) if self.unquoted || !value.starts_with('"') => {
                Some(Number::parse(&text)?.compare(number))
            }
            _ => Some((*text).cmp(&self.text)),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Test {
    In(Vec<Literal>),
    Matches(Regex),
    Compares(Comparison, Literal),
    IsNull(bool),
    Exists(bool),
    Changed(bool),
}

impl Test {
    /// Judges the column's `value` in one image; `images` has its new and old value.
    pub(super) fn judge(
        &self,
        operation: Operation,
        path: &[Glob],
        value: Option<&str>,
        images: [Option<&str>; 2],
    ) -> Truth {
        let as_wanted = |wanted: bool, truth: Truth| if wanted { truth } else { !truth };
        match (self, value) {
            (Self::Changed(wanted), _) => as_wanted(*wanted, changed(operation, path, images)),
            // Only a whole row shows that a column does not exist.
            (Self::Exists(wanted), None)
                if matches!(operation, Operation::Insert | Operation::Read) =>
            {
                (!wanted).into()
            }
            (_, None) => Truth::Unknown,
            (Self::Exists(wanted), Some(value)) => {
                as_wanted(*wanted, any(value, path, |_| Truth::True))
            }
            (Self::IsNull(wanted), Some(value)) => {
                as_wanted(!wanted, any(value, path, |value| (value != "null").into()))
            }
            (_, Some(value)) => any(value, path, |value| {
                if value == "null" {
                    Truth::False
                } else {
                    self.on_value(value)
                }
            }),
        }
    }

    fn on_value(&self, value: &str) -> Truth {
        match self {
            Self::In(literals) => literals
                .iter()
                .any(|literal| literal.order_of(value) == Some(Ordering::Equal))
                .into(),
            Self::Matches(pattern) => pattern.is_match(&json::unquoted(value)).into(),
            Self::Compares(comparison, literal) => {
                literal.order_of(value).map_or(Truth::Unknown, |order| {
                    Truth::from(match comparison {
                        Comparison::LessThan => order.is_lt(),
                        Comparison::AtMost => order.is_le(),
                        Comparison::GreaterThan => order.is_gt(),
                        Comparison::AtLeast => order.is_ge(),
                    })
                })
            }
            Self::IsNull(_) | Self::Exists(_) | Self::Changed(_) => Truth::Unknown,
        }
    }
}

/// Whether the test holds for any value at the path.
fn any(value: &str, path: &[Glob], test: impl Fn(&str) -> Truth) -> Truth {
    let mut truth = Truth::False;
    let readable = inside::visit(value, path, &mut |value| truth = truth.max(test(value)));
    if readable {
        truth
    } else {
        truth.max(Truth::Unknown)
    }
}

/// A row that comes or goes changes all of its columns.
fn changed(operation: Operation, path: &[Glob], images: [Option<&str>; 2]) -> Truth {
    let at_path = |value: Option<&str>| {
        let mut found = Vec::new();
        inside::visit(value?, path, &mut |value| found.push(value.to_owned())).then_some(found)
    };
    match (operation, images.map(at_path)) {
        (Operation::Update, [Some(new), Some(old)]) => (new != old).into(),
        (Operation::Update, _) => Truth::Unknown,
        _ => Truth::True,
    }
}
