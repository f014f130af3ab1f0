//! The `insert` transform: adds columns of constants, or of facts about the event.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    Column, Effect, Event, Json, Operation, Parts, Plan, Result, Table, Transform, Value,
};

use crate::calendar;
use crate::pairs::Pairs;
use crate::settings::require_unused_name;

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
pub struct Insert {
    columns: Vec<NewColumn>,
}

struct NewColumn {
    name: String,
    kind: &'static str,
    content: Content,
}

enum Content {
    Constant(Json),
    Topic,
    Operation,
    Timestamp,
    Position,
}

impl Settings {
    /// Returns the columns to add, in the order in which the row gets them.
    fn into_columns(self, table: &Table) -> Vec<NewColumn> {
        let mut columns = Vec::new();
        let mut add = |name, kind, content| {
            columns.push(NewColumn {
                name,
                kind,
                content,
            })
        };
        for (name, constant) in self.values.0 {
            add(name, constant.kind, Content::Constant(constant.json));
        }
        if let Some(name) = self.topic {
            let content = match &table.topic {
                Some(topic) => Content::Constant(Json::new(topic)),
                None => Content::Topic,
            };
            add(name, "text", content);
        }
        if let Some(name) = self.table {
            add(name, "text", Content::Constant(Json::new(&table.name)));
        }
        if let Some(name) = self.operation {
            add(name, "text", Content::Operation);
        }
        if let Some(name) = self.timestamp {
            add(name, "timestamptz(6)", Content::Timestamp);
        }
        if let Some(name) = self.position {
            add(name, "text", Content::Position);
        }
        columns
    }
}

impl Transform for Insert {
    const NAME: &str = "insert";
    const DESCRIPTION: &str =
        "Adds columns: constants, or the event's topic, table, operation, time or position";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let table = plan.table();
        let columns = settings.into_columns(table);
        for (index, new) in columns.iter().enumerate() {
            let name = &new.name;
            require_unused_name(table, name)?;
            if columns[..index].iter().any(|earlier| earlier.name == *name) {
                return Err(format!("column `{name}` is named twice").into());
            }
            match new.content {
                Content::Topic => plan.read_parts(Parts::TOPIC),
                Content::Position => plan.read_parts(Parts::METADATA),
                _ => {}
            }
            let mut column = Column::new(name, new.kind);
            column.nullable = matches!(new.content, Content::Position);
            plan.write(column, Effect::new());
        }
        if columns.is_empty() {
            return Err(
                "give `values`, `topic`, `table`, `operation`, `timestamp` or `position`".into(),
            );
        }
        Ok(Self { columns })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        let operation = match event.operation() {
            Operation::Insert => "INSERT",
            Operation::Update => "UPDATE",
            Operation::Delete => "DELETE",
            Operation::Read => "READ",
            Operation::Truncate => return Ok(()),
        };
        for NewColumn { name, content, .. } in &self.columns {
            match content {
                Content::Constant(value) => event.set(name, value),
                Content::Topic => event.set(name, event.topic().ok_or("the event has no topic")?),
                Content::Operation => event.set(name, operation),
                Content::Timestamp => {
                    let mut text = String::new();
                    calendar::write(calendar::INSTANT, calendar::time_of(event)?, &mut text);
                    event.set(name, text.as_str());
                }
                Content::Position => event.set(name, position_of(event)),
            }
        }
        Ok(())
    }
}

/// Returns the source position from the event's metadata. A snapshot's row has none.
fn position_of<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    for (name, value) in event.metadata()?.members().ok()? {
        if name.text().is_ok_and(|name| name == "position") {
            return Some(value);
        }
    }
    None
}
