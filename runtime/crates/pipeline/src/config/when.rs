//! `when = { ... }`.

use regex::RegexBuilder;
use weir_model::{Operation, Result};

use super::node::Node;
use super::source::glob;
use super::step::column_name;
use crate::predicate::{Comparison, Literal, Predicate, Test};

const KEYS: &[&str] = &[
    "table",
    "topic",
    "operation",
    "header",
    "tombstone",
    "not",
    "all",
    "any",
    "column",
    "equals",
    "in",
    "matches",
    "less_than",
    "at_most",
    "greater_than",
    "at_least",
    "is_null",
    "exists",
    "changed",
];
/// The keys after `column` are tests on it.
const FIRST_TEST: usize = 9;

/// All keys of one table must hold.
pub fn read(node: &Node) -> Result<Predicate> {
    let section = node.section(KEYS)?;
    let operation =
        |node: &Node| node.choice(&Operation::ALL.map(|operation| (operation.as_str(), operation)));
    let mut all = Vec::new();
    all.extend(
        section
            .read("table", |node| some(node, glob))?
            .map(Predicate::Table),
    );
    all.extend(
        section
            .read("topic", |node| some(node, glob))?
            .map(Predicate::Topic),
    );
    all.extend(
        section
            .read("operation", |node| some(node, operation))?
            .map(Predicate::Operation),
    );
    all.extend(
        section
            .read("header", |node| some(node, glob))?
            .map(Predicate::Header),
    );
    all.extend(
        section
            .read("tombstone", Node::flag)?
            .map(Predicate::Tombstone),
    );
    all.extend(
        section
            .read("not", read)?
            .map(|inner| Predicate::Not(Box::new(inner))),
    );
    all.extend(
        section
            .read("all", |node| some(node, read))?
            .map(Predicate::All),
    );
    all.extend(
        section
            .read("any", |node| some(node, read))?
            .map(Predicate::Any),
    );

    let mut tests = KEYS[FIRST_TEST..]
        .iter()
        .filter_map(|&key| Some((key, section.get(key)?)))
        .peekable();
    match (section.get("column"), tests.peek()) {
        (Some(column), None) => {
            return Err(column.error(format_args!(
                "needs a test beside it: {}",
                KEYS[FIRST_TEST..].join(", ")
            )));
        }
        (None, Some((_, test))) => return Err(test.error("needs `column` beside it")),
        (Some(column), Some(_)) => {
            for (key, node) in tests {
                all.push(Predicate::Column(column_name(column)?, test(key, node)?));
            }
        }
        (None, None) if all.is_empty() => return Err(node.error("tests nothing")),
        (None, None) => {}
    }
    Ok(Predicate::All(all))
}

fn some<T>(node: &Node, read: impl Fn(&Node) -> Result<T>) -> Result<Vec<T>> {
    Some(node.each(read)?)
        .filter(|items| !items.is_empty())
        .ok_or_else(|| node.error("must not be empty"))
}

fn test(key: &str, node: &Node) -> Result<Test> {
    let literal = |node: &Node| {
        node.text()
            .map(|text| Literal::new(text, !matches!(node.value, super::node::Value::Text(_))))
    };
    let compare = |comparison| Ok(Test::Compares(comparison, literal(node)?));
    match key {
        "equals" => Ok(Test::In(vec![literal(node)?])),
        "in" => some(node, literal).map(Test::In),
        "matches" => {
            let pattern = node.text()?;
            // Checked alone first, so that the pattern cannot close the group that anchors it.
            let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(1 << 20).build();
            let whole = build(&pattern).and_then(|_| build(&format!("^(?:{pattern})$")));
            whole
                .map(Test::Matches)
                .map_err(|error| node.error(format_args!("is not a regular expression: {error}")))
        }
        "less_than" => compare(Comparison::LessThan),
        "at_most" => compare(Comparison::AtMost),
        "greater_than" => compare(Comparison::GreaterThan),
        "at_least" => compare(Comparison::AtLeast),
        "is_null" => node.flag().map(Test::IsNull),
        "exists" => node.flag().map(Test::Exists),
        _ => node.flag().map(Test::Changed),
    }
}
