//! Reads one change from JSON: Weir's envelope, Debezium's, or a bare row.
//!
//! Errors name members and never quote a value.

use std::borrow::Cow;
use std::fmt::Display;

use weir_config::same_name;
use weir_model::{Operation, json, time};

/// Debezium's stand-in for a value that the source did not capture, as text and as base64.
const UNAVAILABLE: [&str; 2] = [
    "\"__debezium_unavailable_value\"",
    "\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\"",
];

/// An object's members in order, each as its name and its value's JSON.
pub type JsonColumns<'a> = Vec<(Cow<'a, str>, &'a str)>;

/// A change as its JSON gives it, before it has been matched to a table.
#[derive(Debug, PartialEq, Eq)]
pub struct ParsedChange<'a> {
    pub operation: Operation,
    pub table: Option<String>,
    /// Microseconds since 1970, in UTC.
    pub timestamp: Option<i64>,
    pub key: Option<JsonColumns<'a>>,
    pub data: Option<JsonColumns<'a>>,
    /// The before image.
    pub old: Option<JsonColumns<'a>>,
}

/// Reads an envelope of either kind. Returns `None` if the object is neither.
pub fn read_change(text: &str) -> Result<Option<ParsedChange<'_>>, String> {
    let outer = JsonEnvelope(parse_object(text, "the line")?);
    if outer.is_weirs() {
        return read_weir(&outer).map(Some);
    }
    let payload = outer.payload();
    let envelope = payload.as_ref().unwrap_or(&outer);
    if !envelope.is_debeziums() {
        return Ok(None);
    }
    let mut change_key = None;
    if let Some(columns) = outer.columns("key")? {
        let key = JsonEnvelope(columns);
        change_key = Some(key.payload().unwrap_or(key).0);
    }
    read_debezium(envelope, change_key).map(Some)
}

/// Reads a bare row as an insert.
pub fn read_row(text: &str) -> Result<ParsedChange<'_>, String> {
    Ok(ParsedChange {
        operation: Operation::Insert,
        table: None,
        timestamp: None,
        key: None,
        data: Some(parse_object(text, "the line")?),
        old: None,
    })
}

fn read_weir<'a>(envelope: &JsonEnvelope<'a>) -> Result<ParsedChange<'a>, String> {
    let operation = envelope.text("operation")?.unwrap_or_default();
    let timestamp = envelope.text("timestamp")?;
    let mut key = envelope.columns("key")?;
    if let Some(key) = &mut key {
        // On a shared topic the key names its table, which is no column.
        key.retain(|(name, _)| name != "__table");
    }
    let Some(operation) = Operation::named(&operation) else {
        return Err("`operation` is not INSERT, UPDATE, DELETE, READ or TRUNCATE".into());
    };
    Ok(ParsedChange {
        operation,
        table: envelope.text("table")?.map(Cow::into_owned),
        timestamp: timestamp.as_deref().map(parse_timestamp).transpose()?,
        key,
        data: envelope.columns("data")?,
        old: envelope.columns("oldData")?,
    })
}

fn parse_timestamp(text: &str) -> Result<i64, &'static str> {
    time::parse(text).ok_or("`timestamp` is not an ISO 8601 time such as 2026-10-15T08:30:00+00:00")
}

fn read_debezium<'a>(
    envelope: &JsonEnvelope<'a>,
    key: Option<JsonColumns<'a>>,
) -> Result<ParsedChange<'a>, String> {
    let op = envelope.text("op")?.unwrap_or_default();
    let operation = match op.to_ascii_lowercase().as_str() {
        "c" => Operation::Insert,
        "u" => Operation::Update,
        "d" => Operation::Delete,
        "r" => Operation::Read,
        "t" => Operation::Truncate,
        _ => return Err("`op` is not c, u, d, r or t".into()),
    };
    let source = JsonEnvelope(envelope.columns("source")?.unwrap_or_default());
    let namespace = source.text("schema")?.or(source.text("db")?);
    let table = match (namespace, source.text("table")?) {
        (Some(namespace), Some(table)) => Some(format!("{namespace}.{table}")),
        (_, table) => table.map(Cow::into_owned),
    };
    Ok(ParsedChange {
        operation,
        table,
        timestamp: source.micros().or_else(|| envelope.micros()),
        key,
        data: envelope.captured_columns("after")?,
        old: envelope.captured_columns("before")?,
    })
}

/// An envelope or a part of one. Its members' names match in any letter case, and with or without
/// underscores.
struct JsonEnvelope<'a>(JsonColumns<'a>);

impl<'a> JsonEnvelope<'a> {
    /// Returns the JSON of a member that is there and not null.
    fn get(&self, wanted: &str) -> Option<&'a str> {
        // A name with any other separator is a column's, and must not make a bare row an envelope.
        let is_wanted = |name: &str| same_name(name, wanted) && !name.contains(['-', '.', ' ']);
        let &(_, value) = self.0.iter().find(|(name, _)| is_wanted(name))?;
        (value != "null").then_some(value)
    }

    fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// A row may well have a column named `operation`, so that alone makes no envelope.
    fn is_weirs(&self) -> bool {
        let Some(operation) = self.get("operation") else {
            return false;
        };
        self.has("data") || self.has("oldData") || operation.eq_ignore_ascii_case("\"TRUNCATE\"")
    }

    fn is_debeziums(&self) -> bool {
        self.has("op") && (self.has("before") || self.has("after") || self.has("source"))
    }

    fn text(&self, name: &str) -> Result<Option<Cow<'a, str>>, String> {
        match self.get(name) {
            Some(value) if !value.starts_with('"') => Err(format!("`{name}` is not a string")),
            value => Ok(value.map(json::unquoted)),
        }
    }

    fn integer(&self, name: &str) -> Option<i64> {
        json::unquoted(self.get(name)?).parse().ok()
    }

    /// Returns the time that Debezium's `ts_us` or `ts_ms` gives, in microseconds.
    fn micros(&self) -> Option<i64> {
        self.integer("ts_us")
            .or_else(|| self.integer("ts_ms")?.checked_mul(1000))
    }

    fn columns(&self, name: &str) -> Result<Option<JsonColumns<'a>>, String> {
        match self.get(name) {
            Some(value) => parse_object(value, format_args!("`{name}`")).map(Some),
            None => Ok(None),
        }
    }

    /// Returns a row without the columns that hold Debezium's placeholder.
    fn captured_columns(&self, name: &str) -> Result<Option<JsonColumns<'a>>, String> {
        let mut columns = self.columns(name)?;
        if let Some(columns) = &mut columns {
            columns.retain(|(_, value)| !UNAVAILABLE.contains(value));
        }
        Ok(columns)
    }

    /// Returns what is inside, if Connect's JSON converter has wrapped it with its schema.
    fn payload(&self) -> Option<Self> {
        if !self.0.iter().any(|(name, _)| name == "schema") {
            return None;
        }
        self.columns("payload").ok()?.map(Self)
    }
}

/// Returns an object's members. `what` names the text in an error.
fn parse_object(text: &str, what: impl Display) -> Result<JsonColumns<'_>, String> {
    let mut columns = JsonColumns::new();
    json::members(text, |name, value| columns.push((name, value)))
        .map_err(|error| format!("{what} is {error}"))?;
    Ok(columns)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn columns<'a>(pairs: &[(&'a str, &'a str)]) -> Option<JsonColumns<'a>> {
        Some(
            pairs
                .iter()
                .map(|&(name, value)| (name.into(), value))
                .collect(),
        )
    }

    #[test]
    fn weirs_envelope_is_read_in_any_letter_case() {
        let line = r#"{"Operation":"update","TABLE":"t","timestamp":"1970-01-01T00:00:01Z",
            "key":{"__table":"t","id":1},"data":{"id":1,"n":1.10},"old_data":{"id":1}}"#;
        let expected = ParsedChange {
            operation: Operation::Update,
            table: Some("t".into()),
            timestamp: Some(1_000_000),
            key: columns(&[("id", "1")]),
            data: columns(&[("id", "1"), ("n", "1.10")]),
            old: columns(&[("id", "1")]),
        };
        assert_eq!(read_change(line), Ok(Some(expected)));
    }

    #[test]
    fn debeziums_envelope_is_read_with_or_without_its_schema_and_loses_its_placeholder() {
        let bare = r#"{"before":null,"after":{"id":1,"body":"__debezium_unavailable_value"},
            "op":"u","ts_ms":9,"source":{"db":"shop","schema":"public","table":"t","ts_ms":5}}"#;
        for line in [
            bare.to_owned(),
            format!(r#"{{"schema":{{}},"payload":{bare}}}"#),
        ] {
            let change = read_change(&line).unwrap().unwrap();
            assert_eq!(change.table.as_deref(), Some("public.t"));
            assert_eq!(change.timestamp, Some(5000));
            assert_eq!(change.data, columns(&[("id", "1")]));
            assert_eq!(change.old, None);
        }
    }

    #[test]
    fn a_row_with_a_column_named_operation_is_no_envelope() {
        assert_eq!(
            read_change(r#"{"id":1,"operation":"appendectomy"}"#),
            Ok(None)
        );
    }

    #[test]
    fn of_separators_only_underscores_are_passed_over_in_a_name() {
        let row = r#"{"operation":"appendectomy","old data":{}}"#;
        assert_eq!(read_change(row), Ok(None));
    }

    #[test]
    fn errors_name_the_member_and_not_its_value() {
        for (line, expected) in [
            (
                r#"{"operation":"secret","data":{}}"#,
                "`operation` is not INSERT",
            ),
            (
                r#"{"operation":"INSERT","data":"secret"}"#,
                "`data` is not a JSON object",
            ),
            (
                r#"{"operation":"INSERT","data":{},"timestamp":"secret"}"#,
                "`timestamp` is not an ISO 8601",
            ),
            (r#"{"op":"secret","after":{}}"#, "`op` is not c, u"),
            ("secret", "the line is not valid JSON"),
        ] {
            let error = read_change(line).unwrap_err();
            assert!(
                error.starts_with(expected) && !error.contains("secret"),
                "{error}"
            );
        }
    }
}
