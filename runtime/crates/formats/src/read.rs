//! Reads one change from JSON: Weir's envelope, Debezium's, or a bare row.
//!
//! Errors name members and never quote a value.

use std::borrow::Cow;

use weir_model::{Operation, json, time};

/// Debezium's stand-in for a value that the source did not capture, as text and as base64.
const UNAVAILABLE: [&str; 2] = [
    "\"__debezium_unavailable_value\"",
    "\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\"",
];

/// An object's members in order, each with its value's JSON text.
pub type Columns<'a> = Vec<(Cow<'a, str>, &'a str)>;

#[derive(Debug, PartialEq, Eq)]
pub struct Change<'a> {
    pub operation: Operation,
    pub table: Option<String>,
    pub timestamp: Option<i64>,
    pub key: Option<Columns<'a>>,
    pub data: Option<Columns<'a>>,
    pub old: Option<Columns<'a>>,
}

/// Reads an envelope of either kind. `None` means that the object is neither.
pub fn read_change(text: &str) -> Result<Option<Change<'_>>, String> {
    let outer = Object(object(text, "the line")?);
    let has_rows = outer.get("data").or(outer.get("oldData")).is_some();
    if outer
        .get("operation")
        .is_some_and(|name| has_rows || name.eq_ignore_ascii_case("\"TRUNCATE\""))
    {
        return weir(&outer).map(Some);
    }
    // Connect's JSON converter can wrap a value with its schema.
    let unwrapped = outer.payload();
    let envelope = unwrapped.as_ref().unwrap_or(&outer);
    if envelope.get("op").is_some()
        && ["before", "after", "source"]
            .iter()
            .any(|name| envelope.get(name).is_some())
    {
        let key = outer
            .columns("key")?
            .map(Object)
            .map(|key| key.payload().unwrap_or(key).0);
        return debezium(envelope, key).map(Some);
    }
    Ok(None)
}

/// Reads a bare row as an insert.
pub fn read_row(text: &str) -> Result<Change<'_>, String> {
    let data = Some(object(text, "the line")?);
    Ok(Change {
        operation: Operation::Insert,
        table: None,
        timestamp: None,
        key: None,
        data,
        old: None,
    })
}

fn weir<'a>(envelope: &Object<'a>) -> Result<Change<'a>, String> {
    let operation = envelope
        .text("operation")?
        .and_then(|name| Operation::named(&name));
    let timestamp = envelope.text("timestamp")?.map(|text| {
        time::parse(&text)
            .ok_or("`timestamp` is not an ISO 8601 time such as 2026-10-15T08:30:00+00:00")
    });
    let mut key = envelope.columns("key")?;
    // On a shared topic the key names its table, which is no column.
    key.iter_mut()
        .for_each(|key| key.retain(|(name, _)| name != "__table"));
    Ok(Change {
        operation: operation
            .ok_or("`operation` is not INSERT, UPDATE, DELETE, READ or TRUNCATE")?,
        table: envelope.text("table")?.map(Cow::into_owned),
        timestamp: timestamp.transpose()?,
        key,
        data: envelope.columns("data")?,
        old: envelope.columns("oldData")?,
    })
}

fn debezium<'a>(envelope: &Object<'a>, key: Option<Columns<'a>>) -> Result<Change<'a>, String> {
    let operation = match envelope
        .text("op")?
        .unwrap_or_default()
        .to_ascii_lowercase()
        .as_str()
    {
        "c" => Operation::Insert,
        "u" => Operation::Update,
        "d" => Operation::Delete,
        "r" => Operation::Read,
        "t" => Operation::Truncate,
        _ => return Err("`op` is not c, u, d, r or t".into()),
    };
    let source = Object(envelope.columns("source")?.unwrap_or_default());
    let table = match (
        source.text("schema")?.or(source.text("db")?),
        source.text("table")?,
    ) {
        (Some(schema), Some(table)) => Some(format!("{schema}.{table}")),
        (_, table) => table.map(Cow::into_owned),
    };
    let number = |object: &Object<'_>, name| json::unquoted(object.get(name)?).parse::<i64>().ok();
    let time =
        |object| number(object, "ts_us").or_else(|| number(object, "ts_ms")?.checked_mul(1000));
    let image = |name| -> Result<_, String> {
        let mut columns = envelope.columns(name)?;
        columns
            .iter_mut()
            .for_each(|columns| columns.retain(|(_, value)| !UNAVAILABLE.contains(value)));
        Ok(columns)
    };
    let timestamp = time(&source).or_else(|| time(envelope));
    Ok(Change {
        operation,
        table,
        timestamp,
        key,
        data: image("after")?,
        old: image("before")?,
    })
}

/// An envelope, whose member names match in any letter case and with or without underscores.
struct Object<'a>(Columns<'a>);

impl<'a> Object<'a> {
    /// A member that is there and not null.
    fn get(&self, wanted: &str) -> Option<&'a str> {
        fn letters(name: &str) -> impl Iterator<Item = u8> {
            name.bytes()
                .filter(|&byte| byte != b'_')
                .map(|byte| byte.to_ascii_lowercase())
        }
        let found = self
            .0
            .iter()
            .find(|(name, _)| letters(name).eq(letters(wanted)));
        found
            .map(|&(_, value)| value)
            .filter(|&value| value != "null")
    }

    fn text(&self, name: &str) -> Result<Option<Cow<'a, str>>, String> {
        match self.get(name) {
            Some(value) if !value.starts_with('"') => Err(format!("`{name}` is not a string")),
            value => Ok(value.map(json::unquoted)),
        }
    }

    fn columns(&self, name: &str) -> Result<Option<Columns<'a>>, String> {
        self.get(name)
            .map(|value| object(value, format_args!("`{name}`")))
            .transpose()
    }

    fn payload(&self) -> Option<Self> {
        self.0
            .iter()
            .any(|(name, _)| name == "schema")
            .then(|| self.columns("payload").ok()?.map(Self))?
    }
}

fn object(text: &str, what: impl std::fmt::Display) -> Result<Columns<'_>, String> {
    let mut columns = Columns::new();
    json::members(text, |name, value| columns.push((name, value)))
        .map_err(|error| format!("{what} is {error}"))?;
    Ok(columns)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn columns<'a>(pairs: &[(&'a str, &'a str)]) -> Option<Columns<'a>> {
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
        let expected = Change {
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
        let bare = r#"{"before":null,"after":{"id":1,"body":"__debezium_unavailable_value"},"op":"u","ts_ms":9,
            "source":{"db":"shop","schema":"public","table":"t","ts_ms":5}}"#;
        for line in [
            bare.to_owned(),
            format!(r#"{{"schema":{{}},"payload":{bare}}}"#),
        ] {
            let change = read_change(&line).unwrap().unwrap();
            assert_eq!(
                (change.table.as_deref(), change.timestamp),
                (Some("public.t"), Some(5000))
            );
            assert_eq!((change.data, change.old), (columns(&[("id", "1")]), None));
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
