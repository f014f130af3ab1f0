//! Event failures: those that would recur on a replay, and what the policy makes of them.
//!
//! What is said about one names its table, position, column and cause. It shows the row's key only
//! where none of that is hidden or protected, and no other value at all.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use weir_formats::Envelope;
use weir_model::{
    Changes, Error, Event, Header, Operation, Origin, Payload, RecordSpans, Records, Rows, Shape,
    time,
};

use super::blueprint::Blueprint;
use super::encode::{table_key, write_payload};
use super::table::TableChain;
use crate::config::{OnFailure, OnKeyChange, OnOversize, Policy};

const MAX_SHOWN_KEY_BYTES: usize = 500;

#[derive(Clone, Debug)]
pub enum Kind {
    Step(String),
    Tripwire,
    Key,
    /// A topic's record cannot be read, or a value does not fit its encoding.
    Format,
    Oversize,
    KeyChange,
    Truncate,
    /// No fault of the event's, so that no policy may drop it.
    Fatal(Error),
}

impl Kind {
    /// For metrics and dead letters.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Step(_) => "transform",
            Self::Tripwire => "protect",
            Self::Key => "key",
            Self::Format => "format",
            Self::Oversize => "oversize",
            Self::KeyChange => "key-change",
            Self::Truncate => "truncate",
            Self::Fatal(_) => "pipeline",
        }
    }

    pub fn action(&self, policy: &Policy) -> OnFailure {
        match self {
            Self::Step(_) | Self::Tripwire | Self::Key | Self::Format => policy.on_failure,
            Self::Oversize if policy.on_oversize == OnOversize::DeadLetter => OnFailure::DeadLetter,
            Self::Oversize | Self::KeyChange | Self::Truncate | Self::Fatal(_) => OnFailure::Stop,
        }
    }

    fn remedy(&self, policy: &Policy) -> &'static str {
        match self {
            Self::Step(_) | Self::Key | Self::Fatal(_) => {
                "mend the step, or set on_failure in [errors] to \"skip\" or \"dead-letter\""
            }
            Self::Format => {
                "mend the cause, or set on_failure in [errors] to \"skip\" or \"dead-letter\""
            }
            Self::Tripwire => {
                "hide it there too (`redact` finds it in free text), or set on_failure in [errors]"
            }
            Self::Oversize => {
                "drop or truncate the large column with a step, or set on_oversize in [errors] to \"omit-columns\" or \"dead-letter\""
            }
            Self::KeyChange if policy.on_key_change == OnKeyChange::Split => {
                "drop that column with a step for one run, then use --resnapshot; whole before images (REPLICA IDENTITY FULL) prevent this"
            }
            Self::KeyChange => {
                "set on_key_change = \"split\" in [errors] to publish a DELETE and an INSERT"
            }
            Self::Truncate => "set on_truncate in [errors] to \"skip\" or \"emit\"",
        }
    }
}

#[derive(Debug)]
pub struct Failure {
    pub event: Event,
    pub kind: Kind,
    pub cause: String,
}

impl Failure {
    pub fn new(event: Event, kind: Kind, cause: String) -> Self {
        Self { event, kind, cause }
    }

    fn showable_key(&self, chain: &TableChain, rows: &Rows) -> Option<String> {
        let mut key = String::new();
        let shape = Shape {
            table_in_key: false,
            ..chain.input.clone()
        };
        let may_show = !chain.summary.private_key
            && self.event.operation != Operation::Truncate
            && !shape.key.is_empty()
            && shape.write_key(&mut key, rows, &self.event).is_ok()
            && key.len() <= MAX_SHOWN_KEY_BYTES
            && !chain.tripwire.is_tripped_by(rows, &self.event, &key);
        may_show.then_some(key)
    }

    pub fn describe(&self, chain: &TableChain, rows: &Rows) -> String {
        let key = self
            .showable_key(chain, rows)
            .map(|key| format!(" {key}"))
            .unwrap_or_default();
        let place = if self.event.origin == Origin::Snapshot {
            "in"
        } else {
            "at"
        };
        format!(
            "{} of {}{key} {place} {}: {}",
            self.event.operation.as_str(),
            chain.input.table.name,
            self.event.origin,
            self.cause
        )
    }

    pub fn into_error(self, chain: &TableChain, rows: &Rows) -> Error {
        match self.kind {
            Kind::Fatal(error) => error,
            _ => Error::fatal(self.describe(chain, rows)).remedy(format!(
                "{}; a new start resumes at this event",
                self.kind.remedy(&chain.policy)
            )),
        }
    }

    /// Adds this failure's dead letter. `entered` has the events as they entered, where the policy wants them.
    pub fn add_dead_letter(
        &self,
        blueprint: &Blueprint,
        chain: &TableChain,
        rows: &Rows,
        entered: Option<&Changes>,
        records: &mut Records,
    ) -> Result<(), Error> {
        let (table, topic) = (
            &chain.input.table.name,
            chain
                .policy
                .dead_letter_topic
                .as_deref()
                .unwrap_or_default(),
        );
        blueprint.claims.claim(topic, table, false)?;
        let step = if let Kind::Step(name) = &self.kind {
            Some(name.as_str())
        } else {
            None
        };
        let mut timestamp = String::new();
        time::write(&mut timestamp, self.event.timestamp);
        let mut value = json!({
            "operation": self.event.operation.as_str(),
            "table": table,
            "timestamp": timestamp,
            "failure": self.kind.name(),
            "step": step,
            "cause": self.cause,
        })
        .to_string();
        value.pop();
        value += &format!(",\"source\":{}", self.event.origin.metadata());

        let header = |name: &str, value: &str| Header {
            name: format!("__connect.errors.{name}"),
            value: Some(value.into()),
        };
        let headers = vec![
            header("topic", &chain.output().topic),
            header("connector.name", &blueprint.pipeline),
            header("task.id", "0"),
            header(
                "stage",
                if step.is_some() {
                    "TRANSFORMATION"
                } else {
                    "KAFKA_PRODUCE"
                },
            ),
            header("class.name", step.unwrap_or("weir")),
            header("exception.class.name", self.kind.name()),
            header("exception.message", &self.cause),
        ];
        let key = match self.showable_key(chain, rows) {
            Some(key) => format!("{},{}", table_key(table).trim_end_matches('}'), &key[1..]),
            None => table_key(table),
        };
        let original = entered.and_then(|entered| {
            let event = entered
                .events
                .iter()
                .find(|event| event.ordinal == self.event.ordinal)?;
            let mut text = ",\"original\":".to_owned();
            match event
                .parts
                .as_ref()
                .and_then(|parts| parts.body.as_ref()?.bytes())
            {
                Some(bytes) => text += &json!({"base64": STANDARD.encode(bytes)}).to_string(),
                None => {
                    Envelope::new(table).write(&mut text, &chain.input.fields, &entered.rows, event)
                }
            }
            Some(text)
        });

        records.topics.push(topic.into());
        let endings = original
            .iter()
            .map(String::as_str)
            .chain([if original.is_some() {
                ",\"originalOmitted\":true"
            } else {
                ""
            }]);
        for ending in endings {
            let spans = RecordSpans {
                ordinal: self.event.ordinal,
                topic: records.topics.len() - 1,
                table: records.tables.len() - 1,
                operation: self.event.operation,
                // One partition is enough for a TRUNCATE that was not published.
                partition: (self.event.operation == Operation::Truncate).then_some(0),
                key: write_payload(&mut records.text, &Payload::Json(key.clone())),
                value: write_payload(
                    &mut records.text,
                    &Payload::Json(format!("{value}{ending}}}")),
                ),
                content_type: Some("application/json"),
                headers: headers.clone(),
            };
            if blueprint.size_limit.admits(records.view(&spans).size()) {
                records.spans.push(spans);
                return Ok(());
            }
        }
        Err(Error::fatal(format!(
            "a dead letter is over the size limit, for {}",
            self.describe(chain, rows)
        ))
        .remedy("raise max_message_bytes"))
    }
}
