//! The lines of a case's `output`, and how they are compared.
//!
//! Numbers keep their digits, so 1.10 is not 1.1, and columns keep their order. Spaces and the way a
//! string is escaped do not count.

use similar::{ChangeTag, TextDiff};
use weir_model::{Error, Result, json};
use weir_pipeline::Outcome;

/// Every record has these, so a case leaves them out.
const USUAL_HEADERS: [&str; 3] = ["cdc-table", "cdc-operation", "content-type"];
const USUAL_FIELDS: [&str; 2] = ["table", "timestamp"];
const RECORD_ORDER: [&str; 5] = ["topic", "partition", "key", "headers", "value"];
/// What lies deeper is compared as it is written.
const MAX_DEPTH: usize = 64;

#[derive(Clone, PartialEq, Eq)]
pub enum Line {
    Record(String),
    /// These two are expected by any part of their text.
    Failure(String),
    Stop(String),
}

impl Line {
    pub fn parse_all(output: &str) -> Result<Vec<Self>> {
        let lines = output
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let parse = |(line, number): (&str, usize)| {
            json::members(line, |_, _| ())
                .map_err(|why| Error::usage(format!("output line {number} is {why}")))?;
            Ok(match members(line).as_slice() {
                [(name, text)] if name == "failure" => Self::Failure(json::unquoted(text).into()),
                [(name, text)] if name == "stop" => Self::Stop(json::unquoted(text).into()),
                _ => Self::Record(record(line)),
            })
        };
        lines.zip(1..).map(parse).collect()
    }

    pub fn of(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Record(line) => Self::Record(record(line)),
            Outcome::Failure(note) => {
                // Without its line's number, so that an input line can be added above it.
                let cause = note
                    .split_once(" at line ")
                    .and_then(|(_, rest)| rest.split_once(": "));
                Self::Failure(cause.map_or(&**note, |(_, cause)| cause).into())
            }
            Outcome::Stop(error) => Self::Stop(error.cause.clone()),
        }
    }

    fn is_met_by(&self, actual: &Self) -> bool {
        match (self, actual) {
            (Self::Failure(part), Self::Failure(text)) | (Self::Stop(part), Self::Stop(text)) => {
                text.contains(part)
            }
            _ => self == actual,
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::Record(text) => text.clone(),
            Self::Failure(text) => format!("{{\"failure\":{}}}", json::quoted(text)),
            Self::Stop(text) => format!("{{\"stop\":{}}}", json::quoted(text)),
        }
    }
}

/// `actual`, with the author's own words for each failure and stop that was expected.
pub fn in_words_of(expected: &[Line], actual: &[Line]) -> Vec<Line> {
    let word = |(index, line): (usize, &Line)| {
        expected
            .get(index)
            .into_iter()
            .chain(expected)
            .find(|wanted| wanted.is_met_by(line))
            .unwrap_or(line)
            .clone()
    };
    actual.iter().enumerate().map(word).collect()
}

pub fn diff(expected: &[Line], actual: &[Line]) -> String {
    let [expected, actual] =
        [expected, actual].map(|lines| lines.iter().map(Line::text).collect::<Vec<_>>());
    let [old, new] = [&expected, &actual].map(|lines| {
        lines
            .iter()
            .map(|line| format!("{line}\n"))
            .collect::<String>()
    });
    let mut text = String::new();
    for change in TextDiff::from_lines(&old, &new).iter_all_changes() {
        let sign = match change.tag() {
            ChangeTag::Equal => ' ',
            ChangeTag::Delete => '-',
            ChangeTag::Insert => '+',
        };
        text += &format!("{sign} {}", change.value());
    }
    let first = expected
        .iter()
        .zip(&actual)
        .zip(1..)
        .find(|((old, new), _)| old != new);
    let pointer = first.and_then(|((old, new), number)| Some((number, difference(old, new, "")?)));
    text + &pointer
        .map(|(number, what)| format!("line {number}, {what}\n"))
        .unwrap_or_default()
}

/// The innermost member in which two objects first differ.
fn difference(old: &str, new: &str, path: &str) -> Option<String> {
    let (old_members, new_members) = (members(old), members(new));
    let names = |members: &[(String, &str)]| {
        members
            .iter()
            .map(|(name, _)| name.clone())
            .collect::<Vec<_>>()
    };
    if old_members.is_empty()
        || names(&old_members) != names(&new_members)
        || path.matches('.').count() > MAX_DEPTH
    {
        return path
            .get(1..)
            .map(|path| format!("{path}: expected {old}, got {new}"));
    }
    let ((name, old), (_, new)) = old_members
        .iter()
        .zip(&new_members)
        .find(|(old, new)| old != new)?;
    difference(old, new, &format!("{path}.{name}"))
}

fn record(line: &str) -> String {
    let mut parts = members(line);
    parts.sort_by_key(|(name, _)| RECORD_ORDER.iter().position(|known| known == name));
    let without = |value: &str, usual: &[&str]| {
        let kept = members(value)
            .into_iter()
            .filter(|(name, _)| !usual.contains(&name.as_str()));
        object(kept.map(|(name, value)| (name, canonical(value, 0))))
    };
    let is_envelope = |value: &str| {
        let fields = members(value);
        ["operation", "table", "timestamp"]
            .iter()
            .all(|wanted| fields.iter().any(|(name, _)| name == wanted))
    };
    let parts = parts.into_iter().map(|(name, value)| match name.as_str() {
        "headers" => (name, without(value, &USUAL_HEADERS)),
        "value" if is_envelope(value) => (name, without(value, &USUAL_FIELDS)),
        _ => (name, canonical(value, 0)),
    });
    object(parts.filter(|(name, value)| name != "headers" || value != "{}"))
}

fn canonical(value: &str, depth: usize) -> String {
    match value.as_bytes().first() {
        _ if depth == MAX_DEPTH => json::compact(value).unwrap_or_default(),
        Some(b'{') => object(
            members(value)
                .into_iter()
                .map(|(name, value)| (name, canonical(value, depth + 1))),
        ),
        Some(b'[') => {
            let items = json::elements(value)
                .into_iter()
                .flatten()
                .map(|item| canonical(item, depth + 1));
            format!("[{}]", items.collect::<Vec<_>>().join(","))
        }
        Some(b'"') => json::quoted(&json::unquoted(value)),
        _ => value.into(),
    }
}

/// None, unless it is an object.
fn members(object: &str) -> Vec<(String, &str)> {
    let mut members = Vec::new();
    let _ = json::members(object, |name, value| {
        members.push((name.into_owned(), value))
    });
    members
}

fn object(members: impl Iterator<Item = (String, String)>) -> String {
    let members: Vec<_> = members
        .map(|(name, value)| format!("{}:{value}", json::quoted(&name)))
        .collect();
    format!("{{{}}}", members.join(","))
}
