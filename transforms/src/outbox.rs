use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{
    ColumnName, Event, Json, Operation, Parts, Payload, Plan, Result, Shape, Transform, Value,
};

use crate::binary;
use crate::header::{self, Copies};
use crate::place::{Place, text_bytes};
use crate::route::template::Template;
use crate::settings::Pairs;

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
        let mut place = |name: Option<ColumnName>, setting: &str, default: &str| -> Result<Place> {
            let place = Place::new(name.map_or_else(|| default.parse(), Ok)?, plan)?;
            if plan.table().complete && place.column().is_none() {
                let remedy =
                    format!("set `{setting}`, or limit the step to the outbox table with `when`");
                return Err(format!(
                    "the table has no column `{}`; {remedy}",
                    place.name.as_str()
                )
                .into());
            }
            Ok(place)
        };
        let (id, key) = (
            place(settings.id, "id", "id")?,
            place(settings.key, "key", "aggregateid")?,
        );
        let payload = place(settings.payload, "payload", "payload")?;
        let topic = Template::new(settings.topic.as_deref().unwrap_or(DEFAULT_TOPIC), plan)?;
        match topic.constant() {
            Some(topic) => plan.set_topic(topic),
            None => plan.write_parts(Parts::TOPIC),
        }
        plan.read_parts(Parts::HEADERS | Parts::BODY);
        plan.write_parts(Parts::KEY | Parts::HEADERS | Parts::BODY);
        plan.may_discard();
        plan.append_only();
        let Settings {
            headers,
            tombstone_on_empty,
            discard_updates,
            ..
        } = settings;
        Ok(Self {
            id,
            key,
            payload,
            topic,
            headers: Copies::new(&headers, plan)?,
            tombstone_on_empty,
            discard_updates,
        })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        match event.operation() {
            Operation::Insert | Operation::Read if event.body() != Some(&Payload::Null) => {}
            Operation::Update if !self.discard_updates => {
                return Err(
                    "an outbox row was updated; set discard_updates = true if that is expected"
                        .into(),
                );
            }
            _ => {
                event.discard();
                return Ok(());
            }
        }
        if self.topic.constant().is_none() {
            event.set_topic(self.topic.render(event)?);
        }
        event.set_key(
            self.key
                .require(event, text_bytes)?
                .map_or(Payload::Null, Payload::Bytes),
        );
        event.set_body(self.payload.require(event, |value| self.body(value))?);
        let id = self.id.require(event, text_bytes)?;
        header::set(event, "id", id);
        self.headers.apply(event)
    }
}

impl Outbox {
    /// Text and bytes are a message that the application has already encoded.
    fn body(&self, value: Value) -> Result<Payload> {
        Ok(match (value.shape(), value.kind()) {
            _ if self.tombstone_on_empty && matches!(value.json(), "null" | "\"\"") => {
                Payload::Null
            }
            (Shape::String, "bytes") => Payload::Bytes(binary::decode(value)?),
            (Shape::String, "text" | "any") => match value.text()?.into_owned() {
                text if text.trim_ascii_start().starts_with(['{', '['])
                    && Value::parse(&text).is_ok() =>
                {
                    Payload::Json(text)
                }
                text => Payload::Bytes(text.into_bytes()),
            },
            _ => Payload::Json(Json::new(value).into_string()),
        })
    }
}
