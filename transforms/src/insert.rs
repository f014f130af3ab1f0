use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{Column, Effect, Event, Json, Operation, Parts, Plan, Result, Transform};

use crate::calendar;
use crate::settings::{Pairs, require_free};

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// Constant columns, as { name = VALUE }: text, numbers or booleans.
    #[serde(default)]
    values: Pairs,
    /// A name for a column that holds the topic, as earlier steps left it.
    topic: Option<String>,
    /// A name for a column that holds the table's name.
    table: Option<String>,
    /// A name for a column that holds INSERT, UPDATE, DELETE or READ.
    operation: Option<String>,
    /// A name for a column that holds the commit time.
    timestamp: Option<String>,
    /// A name for a column that holds the source position, or null in a snapshot.
    position: Option<String>,
}

/// The `insert` transform.
pub struct Insert(Vec<(String, Content)>);

enum Content {
    Constant(Json),
    Topic,
    Operation,
    Timestamp,
    Position,
}

impl Transform for Insert {
    const NAME: &str = "insert";
    const DESCRIPTION: &str =
        "Adds columns: constants, or the event's topic, table, operation, time or position";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let table = plan.table();
        let constants = settings.values.0.into_iter();
        let constants =
            constants.map(|(name, value)| (Some(name), value.kind, Content::Constant(value.json)));
        let topic = table
            .topic
            .as_ref()
            .map_or(Content::Topic, |topic| Content::Constant(Json::new(topic)));
        let facts = [
            (settings.topic, "text", topic),
            (
                settings.table,
                "text",
                Content::Constant(Json::new(&table.name)),
            ),
            (settings.operation, "text", Content::Operation),
            (settings.timestamp, "timestamptz(6)", Content::Timestamp),
            (settings.position, "text", Content::Position),
        ];
        let mut columns: Vec<(String, Content)> = Vec::new();
        for (name, kind, content) in constants.chain(facts) {
            let Some(name) = name else { continue };
            require_free(table, &name)?;
            if columns.iter().any(|(earlier, _)| *earlier == name) {
                return Err(format!("column `{name}` is named twice").into());
            }
            match content {
                Content::Topic => plan.read_parts(Parts::TOPIC),
                Content::Position => plan.read_parts(Parts::METADATA),
                _ => {}
            }
            let nullable = matches!(content, Content::Position);
            plan.write(
                Column {
                    nullable,
                    ..Column::new(&name, kind)
                },
                Effect::new(),
            );
            columns.push((name, content));
        }
        if columns.is_empty() {
            return Err(
                "give `values`, `topic`, `table`, `operation`, `timestamp` or `position`".into(),
            );
        }
        Ok(Self(columns))
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        let operation = match event.operation() {
            Operation::Insert => "INSERT",
            Operation::Update => "UPDATE",
            Operation::Delete => "DELETE",
            Operation::Read => "READ",
            Operation::Truncate => return Ok(()),
        };
        for (name, content) in &self.0 {
            match content {
                Content::Constant(value) => event.set(name, value),
                Content::Topic => event.set(name, event.topic().ok_or("the event has no topic")?),
                Content::Operation => event.set(name, operation),
                Content::Timestamp => {
                    let mut text = String::new();
                    calendar::write(calendar::INSTANT, calendar::time_of(event)?, &mut text)?;
                    event.set(name, text.as_str());
                }
                Content::Position => {
                    let mut members = event
                        .metadata()
                        .and_then(|metadata| metadata.members().ok())
                        .into_iter()
                        .flatten();
                    let position = members
                        .find(|(member, _)| member.text().is_ok_and(|text| text == "position"));
                    event.set(name, position.map(|(_, value)| value));
                }
            }
        }
        Ok(())
    }
}
