//! Tests on a column's value.

use std::cmp::Ordering;

use regex::Regex;
use weir_model::{Operation, json};
use weir_names::Glob;

use super::number::Number;
use super::truth::Truth;
use crate::json_path;

/// A column's JSON in one event. Each value is `None` where the column is absent.
#[derive(Clone, Copy, Default)]
pub(super) struct ColumnValues<'a> {
    /// The value in the image that is being tested, which is one of the other two.
    pub tested: Option<&'a str>,
    pub new: Option<&'a str>,
    pub old: Option<&'a str>,
}

/// What `when` asks of a column. A `bool` is the answer that it wants.
#[derive(Clone, Debug)]
pub enum ColumnTest {
    Value(ValueTest),
    IsNull(bool),
    Exists(bool),
    Changed(bool),
}

impl ColumnTest {
    /// Tests what stands at `path` inside the column's value.
    pub(super) fn judge(
        &self,
        operation: Operation,
        path: &[Glob],
        values: ColumnValues<'_>,
    ) -> Truth {
        // Only a whole row shows that a column does not exist.
        let has_whole_row = matches!(operation, Operation::Insert | Operation::Read);
        match (self, values.tested) {
            (Self::Changed(wanted), _) => has_changed(operation, path, values).is(*wanted),
            (Self::Exists(wanted), None) if has_whole_row => Truth::False.is(*wanted),
            (_, None) => Truth::Unknown,
            (Self::Exists(wanted), Some(value)) => {
                holds_for_any(value, path, |_| Truth::True).is(*wanted)
            }
            (Self::IsNull(wanted), Some(value)) => {
                let has_value = holds_for_any(value, path, |found| Truth::from(found != "null"));
                (!has_value).is(*wanted)
            }
            (Self::Value(test), Some(value)) => {
                holds_for_any(value, path, |found| test.judge(found))
            }
        }
    }
}

/// Returns whether the test holds for any value at the path.
fn holds_for_any(value: &str, path: &[Glob], test: impl Fn(&str) -> Truth) -> Truth {
    let mut truth = Truth::False;
    let is_readable = json_path::visit(value, path, &mut |found| truth = truth.or(test(found)));
    if is_readable {
        truth
    } else {
        truth.or(Truth::Unknown)
    }
}

fn has_changed(operation: Operation, path: &[Glob], values: ColumnValues<'_>) -> Truth {
    // A row that comes or goes changes all of its columns.
    if operation != Operation::Update {
        return Truth::True;
    }
    match (values_at(values.new, path), values_at(values.old, path)) {
        (Some(new), Some(old)) => Truth::from(new != old),
        _ => Truth::Unknown,
    }
}

/// Returns all that stands at the path, unless the column is absent or cannot be looked into.
fn values_at(value: Option<&str>, path: &[Glob]) -> Option<Vec<String>> {
    let mut values = Vec::new();
    let is_readable = json_path::visit(value?, path, &mut |found| values.push(found.to_owned()));
    is_readable.then_some(values)
}

/// A test that no null passes.
#[derive(Clone, Debug)]
pub enum ValueTest {
    In(Vec<Literal>),
    Matches(Regex),
    Compares(Comparison, Literal),
}

impl ValueTest {
    fn judge(&self, value: &str) -> Truth {
        if value == "null" {
            return Truth::False;
        }
        match self {
            Self::In(literals) => {
                let is_equal = |literal: &Literal| literal.order_of(value) == Some(Ordering::Equal);
                Truth::from(literals.iter().any(is_equal))
            }
            Self::Matches(regex) => Truth::from(regex.is_match(&json::unquoted(value))),
            Self::Compares(comparison, literal) => match literal.order_of(value) {
                Some(order) => Truth::from(comparison.accepts(order)),
                None => Truth::Unknown,
            },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    LessThan,
    AtMost,
    GreaterThan,
    AtLeast,
}

impl Comparison {
    fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::LessThan => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::GreaterThan => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }
}

/// A value from the pipeline file.
#[derive(Clone, Debug)]
pub struct Literal {
    text: String,
    /// The text as a number, if it is one.
    number: Option<Number>,
    is_quoted: bool,
}

impl Literal {
    /// Returns a literal that was written as a string.
    pub fn quoted(text: String) -> Self {
        Self {
            number: Number::parse(&text),
            text,
            is_quoted: true,
        }
    }

    /// Returns a literal that was written as a number or a boolean.
    pub fn unquoted(text: String) -> Self {
        Self {
            is_quoted: false,
            ..Self::quoted(text)
        }
    }

    /// Returns how a JSON value compares with this one, or `None` if it is no number and must be.
    ///
    /// They compare as numbers if either is written as one, since large numbers travel as strings.
    /// Otherwise they compare as text.
    fn order_of(&self, value: &str) -> Option<Ordering> {
        let text = json::unquoted(value);
        let are_both_strings = self.is_quoted && value.starts_with('"');
        match &self.number {
            Some(number) if !are_both_strings => Some(Number::parse(&text)?.compare(number)),
            _ => Some((*text).cmp(&self.text)),
        }
    }
}
