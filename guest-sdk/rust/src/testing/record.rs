use crate::json::Entries;
use crate::{Error, Header, Json, Operation, Payload, Result, Shape, Value};

/// A whole event, as it goes into a step or comes out. Rows are compact JSON objects.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub operation: Operation,
    pub timestamp_micros: i64,
    pub data: Option<String>,
    pub old_data: Option<String>,
    pub key: Option<Payload>,
    /// `None` means the table's topic.
    pub topic: Option<String>,
    pub partition: Option<u32>,
    pub headers: Vec<Header>,
    pub metadata: Option<String>,
    pub body: Option<Payload>,
}

impl Record {
    /// An event with these images and nothing else, at the start of 1970.
    pub fn new(operation: Operation, data: Option<&str>, old_data: Option<&str>) -> Self {
        Self {
            operation,
            timestamp_micros: 0,
            data: data.map(str::to_owned),
            old_data: old_data.map(str::to_owned),
            key: None,
            topic: None,
            partition: None,
            headers: Vec::new(),
            metadata: None,
            body: None,
        }
    }

    /// An inserted row.
    pub fn insert(data: &str) -> Self {
        Self::new(Operation::Insert, Some(data), None)
    }

    /// An update with a before image.
    pub fn update(data: &str, old_data: &str) -> Self {
        Self::new(Operation::Update, Some(data), Some(old_data))
    }

    /// A delete as PostgreSQL gives it: empty `data`, and a before image.
    pub fn delete(old_data: &str) -> Self {
        Self::new(Operation::Delete, Some("{}"), Some(old_data))
    }

    /// The same event on this topic.
    pub fn with_topic(self, topic: &str) -> Self {
        Self {
            topic: Some(topic.to_owned()),
            ..self
        }
    }
}

/// A row's names and values.
pub(super) type Columns = Vec<(String, Json)>;

pub(super) fn columns(row: &str) -> Result<Columns> {
    let object = Value::parse(row)
        .ok()
        .filter(|value| value.shape() == Shape::Object);
    let object = object.ok_or_else(|| Error::new("a row is not a JSON object"))?;
    let column = |entry: crate::json::Entry| {
        Ok((
            entry.name.text()?.into_owned(),
            Json::new(object.child(entry.json)),
        ))
    };
    Entries::new(object.json).map(column).collect()
}

pub(super) fn object(row: Columns) -> String {
    Json::object(row).into_string()
}
