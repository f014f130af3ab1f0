//! The lines of a case's `output`, and how they are compared.

use similar::{ChangeTag, TextDiff};
use weir_chain::RehearsalOutcome;
use weir_model::{Error, Result, json};

use super::record::{canonical_record, first_difference, members};

/// One thing that a case expects, or that its pipeline has given.
#[derive(Clone, PartialEq, Eq)]
pub enum Line {
    /// A record's JSON, in its canonical form.
    Record(String),
    /// Why an event failed. A case may expect it by any part of the text.
    Failure(String),
    /// Why the pipeline stopped. A case may expect it by any part of the text.
    Stop(String),
}

impl Line {
    /// Parses a case's `output`. Blank lines do not count.
    pub fn parse_all(output: &str) -> Result<Vec<Self>> {
        let mut lines = Vec::new();
        for text in output.lines().map(str::trim) {
            if text.is_empty() {
                continue;
            }
            if let Err(why) = json::members(text, |_, _| ()) {
                let number = lines.len() + 1;
                return Err(Error::usage(format!("output line {number} is {why}")));
            }
            lines.push(Self::of_object(text));
        }
        Ok(lines)
    }

    fn of_object(object: &str) -> Self {
        match members(object).as_slice() {
            [only] if only.name == "failure" => Self::Failure(json::unquoted(only.value).into()),
            [only] if only.name == "stop" => Self::Stop(json::unquoted(only.value).into()),
            _ => Self::Record(canonical_record(object)),
        }
    }

    pub fn of_outcomes(outcomes: &[RehearsalOutcome]) -> Vec<Self> {
        outcomes.iter().map(Self::of_outcome).collect()
    }

    fn of_outcome(outcome: &RehearsalOutcome) -> Self {
        match outcome {
            RehearsalOutcome::Record(line) => Self::Record(canonical_record(line)),
            RehearsalOutcome::Failure(cause) => Self::Failure(cause.clone()),
            RehearsalOutcome::Stop(error) => Self::Stop(error.cause.clone()),
        }
    }

    fn is_met_by(&self, actual: &Self) -> bool {
        match (self, actual) {
            (Self::Failure(part), Self::Failure(text)) => text.contains(part),
            (Self::Stop(part), Self::Stop(text)) => text.contains(part),
            _ => self == actual,
        }
    }

    fn to_json(&self) -> String {
        match self {
            Self::Record(json) => json.clone(),
            Self::Failure(text) => format!("{{\"failure\":{}}}", json::quoted(text)),
            Self::Stop(text) => format!("{{\"stop\":{}}}", json::quoted(text)),
        }
    }
}

/// Returns the lines as a case's `output` has them.
pub fn to_text(lines: &[Line]) -> String {
    lines.iter().map(|line| line.to_json() + "\n").collect()
}

/// Returns `actual`, with the author's own words for each failure and stop that was expected.
pub fn in_words_of(expected: &[Line], actual: &[Line]) -> Vec<Line> {
    let mut worded = Vec::new();
    for (index, line) in actual.iter().enumerate() {
        // The line at the same position comes first, since several may fit.
        let mut candidates = expected.get(index).into_iter().chain(expected);
        let met = candidates.find(|wanted| wanted.is_met_by(line));
        worded.push(met.unwrap_or(line).clone());
    }
    worded
}

/// Returns a diff of the lines, followed by the first member that differs.
pub fn diff(expected: &[Line], actual: &[Line]) -> String {
    let expected_text = to_text(expected);
    let actual_text = to_text(actual);
    let mut text = String::new();
    for change in TextDiff::from_lines(&expected_text, &actual_text).iter_all_changes() {
        let sign = match change.tag() {
            ChangeTag::Equal => ' ',
            ChangeTag::Delete => '-',
            ChangeTag::Insert => '+',
        };
        text += &format!("{sign} {}", change.value());
    }
    let mut pairs = expected.iter().zip(actual);
    if let Some(index) = pairs.position(|(wanted, got)| wanted != got)
        && let Some(what) = first_difference(&expected[index].to_json(), &actual[index].to_json())
    {
        text += &format!("line {}, {what}\n", index + 1);
    }
    text
}
