//! `schema_change_topic`: says what columns a table has, before the first record that has them.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use weir_model::{
    Error, Event, Header, Mark, Payload, Progress, RecordSpans, Records, Result, Shape, Table, time,
};
use weir_publish::SizeLimit;

use super::encode::{table_key, write_payload};
use crate::guard::digest;

const FACT: &str = "announced ";

pub struct Announcement {
    pub topic: Arc<str>,
    table: Arc<Table>,
    value: Value,
    digest: String,
}

impl Announcement {
    pub fn new(topic: &str, shape: &Shape) -> Self {
        let columns = shape.fields.iter().map(|field| &field.column);
        let columns = columns.map(
            |column| json!({"name": column.name, "kind": column.kind, "nullable": column.nullable}),
        );
        let key = Value::from_iter(shape.key.iter().map(|field| field.name()));
        let value = json!({"table": shape.table.name, "timestamp": null, "key": key, "columns": Value::from_iter(columns)});
        Self {
            digest: digest(format!("{topic} {value}").as_bytes()),
            topic: topic.into(),
            table: shape.table.clone(),
            value,
        }
    }
}

/// What was last said about each table. It enters the checkpoint as a mark, so only once it is acknowledged.
pub struct Announced(HashMap<String, String>);

impl Announced {
    pub fn new(progress: &Progress) -> Self {
        let facts = progress
            .facts
            .iter()
            .filter(|(name, _)| name.starts_with(FACT));
        Self(
            facts
                .map(|(name, digest)| (name.clone(), digest.clone()))
                .collect(),
        )
    }

    /// Adds the record before those of `first`, unless it would be no news.
    pub fn add(
        &mut self,
        news: &Announcement,
        first: &Event,
        records: &mut Records,
        limit: SizeLimit,
    ) -> Result<Option<Mark>> {
        let fact = format!("{FACT}{}", news.table.name);
        if self.0.get(&fact) == Some(&news.digest) {
            return Ok(None);
        }
        let (mut value, mut timestamp) = (news.value.clone(), String::new());
        time::write(&mut timestamp, first.timestamp);
        value["timestamp"] = timestamp.into();
        records.topics.push(news.topic.clone());
        records.tables.push(news.table.clone());
        let spans = RecordSpans {
            ordinal: first.ordinal,
            topic: records.topics.len() - 1,
            table: records.tables.len() - 1,
            operation: weir_model::Operation::Insert,
            partition: None,
            key: write_payload(
                &mut records.text,
                &Payload::Json(table_key(&news.table.name)),
            ),
            value: write_payload(&mut records.text, &Payload::Json(value.to_string())),
            content_type: None,
            headers: vec![Header {
                name: "content-type".into(),
                value: Some(b"application/json".into()),
            }],
        };
        if !limit.admits(records.view(&spans).size()) {
            return Err(Error::fatal(format!(
                "the list of the columns of {} is over the size limit",
                news.table.name
            ))
            .remedy("raise max_message_bytes, or do without schema_change_topic"));
        }
        records.spans.insert(
            records
                .spans
                .partition_point(|record| record.ordinal < first.ordinal),
            spans,
        );
        self.0.insert(fact.clone(), news.digest.clone());
        Ok(Some(Mark::Fact(fact, Some(news.digest.clone()))))
    }
}
