//! The `outbox` transform: publishes the messages that an application writes to an outbox table.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    ColumnName, Event, Json, Operation, Parts, Payload, Plan, Result, Shape, Transform, Value,
};

use crate::binary;
use crate::header::{self, Copies};
use crate::pairs::Pairs;
use crate::place::{Place, text_bytes};
use crate::route::template::Template;

const DEFAULT_TOPIC: &str = "outbox.event.{aggregatetype}";

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The column whose value is the header `id`.
    #[schemars(extend("default" = "id"))]
    id: Option<ColumnName>,
    /// The column whose value is the message's key.
    #[schemars(extend("default" = "aggregateid"))]
    key: Option<ColumnName>,
    /// The column whose value is the message's value.
    #[schemars(extend("default" = "payload"))]
    payload: Option<ColumnName>,
    /// A template for the topic, as in `route`.
    #[schemars(extend("default" = DEFAULT_TOPIC))]
    topic: Option<String>,
    /// More headers, as { COLUMN = "name" }.
    #[serde(default)]
    headers: Pairs,
    /// Sends a null or empty payload as a tombstone.
    #[serde(default)]
    tombstone_on_empty: bool,
    /// Discards an update, which otherwise fails.
    #[serde(default)]
    discard_updates: bool,
}

/// The `outbox` transform.
pub struct Outbox {
    id: Place,
    key: Place,
    payload: Place,
    topic: Template,
    headers: Copies,
    tombstone_on_empty: bool,
    discard_updates: bool,
}

impl Transform for Outbox {
    const NAME: &str = "outbox";
    const DESCRIPTION: &str =
        "Publishes each row inserted into an outbox table as the message that it describes";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let id = required_place(plan, "id", settings.id, "id")?;
        let key = required_place(plan, "key", settings.key, "aggregateid")?;
        let payload = required_place(plan, "payload", settings.payload, "payload")?;
        let topic = Template::new(settings.topic.as_deref().unwrap_or(DEFAULT_TOPIC), plan)?;
        match topic.constant() {
            Some(topic) => plan.set_topic(topic),
            None => plan.write_parts(Parts::TOPIC),
        }
        plan.read_parts(Parts::HEADERS | Parts::BODY);
        plan.write_parts(Parts::KEY | Parts::HEADERS | Parts::BODY);
        plan.may_discard();
        plan.append_only();
        Ok(Self {
            id,
            key,
            payload,
            topic,
            headers: Copies::new(&settings.headers, plan)?,
            tombstone_on_empty: settings.tombstone_on_empty,
            discard_updates: settings.discard_updates,
        })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        let operation = event.operation();
        if operation == Operation::Update && !self.discard_updates {
            return Err(
                "an outbox row was updated; set discard_updates = true if that is expected".into(),
            );
        }
        let is_new_row = matches!(operation, Operation::Insert | Operation::Read)
            && event.body() != Some(&Payload::Null);
        if !is_new_row {
            event.discard();
            return Ok(());
        }
        if self.topic.constant().is_none() {
            event.set_topic(self.topic.render(event)?);
        }
        let key = self.key.require(event, text_bytes)?;
        event.set_key(key.map_or(Payload::Null, Payload::Bytes));
        let body = self.payload.require(event, |value| self.body(value))?;
        event.set_body(body);
        let id = self.id.require(event, text_bytes)?;
        header::set(event, "id", id);
        self.headers.apply(event)
    }
}

impl Outbox {
    /// Returns the message's value. Text and bytes are one that the application has encoded.
    fn body(&self, value: Value) -> Result<Payload> {
        if self.tombstone_on_empty && matches!(value.json(), "null" | "\"\"") {
            return Ok(Payload::Null);
        }
        let body = match (value.shape(), value.kind()) {
            (Shape::String, "bytes") => Payload::Bytes(binary::decode(value)?),
            (Shape::String, "text" | "any") => {
                let text = value.text()?.into_owned();
                if is_json_document(&text) {
                    Payload::Json(text)
                } else {
                    Payload::Bytes(text.into_bytes())
                }
            }
            _ => Payload::Json(Json::new(value).into_string()),
        };
        Ok(body)
    }
}

/// Asks for the column that `setting` names, or else for `default`. The table must have it.
fn required_place(
    plan: &mut Plan,
    setting: &str,
    given: Option<ColumnName>,
    default: &str,
) -> Result<Place> {
    let name = match given {
        Some(name) => name,
        None => default.parse()?,
    };
    let place = Place::new(name, plan)?;
    if plan.table().complete && place.column().is_none() {
        let name = place.name.as_str();
        let remedy = format!("set `{setting}`, or limit the step to the outbox table with `when`");
        return Err(format!("the table has no column `{name}`; {remedy}").into());
    }
    Ok(place)
}

fn is_json_document(text: &str) -> bool {
    text.trim_ascii_start().starts_with(['{', '[']) && Value::parse(text).is_ok()
}
