//! The conformance guest: every SDK has the same three transforms, and passes the same cases with them.

use weir_sdk::{
    Event, Header, Json, NoSettings, Null, Operation, Parts, Payload, Plan, Result, Transform,
    Value,
};

struct Rows;

impl Transform for Rows {
    const NAME: &str = "rows";
    const DESCRIPTION: &str = "Does what the column `do` says";
    type Settings = NoSettings;

    fn bind(_: NoSettings, plan: &mut Plan) -> Result<Self> {
        plan.read_all();
        plan.write_any();
        plan.may_discard();
        plan.may_split();
        Ok(Self)
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        match event.get("do").map(Value::text).transpose()?.as_deref() {
            Some("nested") => change(event, "doc", |doc| {
                let members = doc
                    .members()?
                    .map(|(name, value)| Ok((name.text()?, Json::new(value))));
                let seen = Ok(("seen".into(), Json::new(true)));
                Ok(Json::object(
                    members.chain([seen]).collect::<Result<Vec<_>>>()?,
                ))
            })?,
            Some("add") => event.set("added", "\u{1f600}\"\n"),
            Some("copy") => event
                .get("doc")
                .into_iter()
                .for_each(|doc| event.set("copy", doc)),
            Some("remove") => event.remove("note"),
            Some("null") => change(event, "note", |_| Ok(Json::new(Null)))?,
            Some("count") => change(event, "n", |n| {
                Json::parse(&(n.number::<i128>()? + 1).to_string())
            })?,
            Some("time") => event.set("micros", event.timestamp_micros().to_string()),
            Some("discard") => event.discard(),
            Some("split") => event.split(
                event.get("items").ok_or("no items")?.items()?,
                |item, piece| {
                    piece.set("item", item);
                    piece.remove("items");
                    Ok(())
                },
            )?,
            Some("fail") => {
                event.set("added", 1);
                return Err("told to fail".into());
            }
            Some("crash") => panic!("told to crash"),
            _ => {}
        }
        Ok(())
    }
}

fn change(event: &mut Event, column: &str, change: impl Fn(Value) -> Result<Json>) -> Result<()> {
    for (image, row) in event.images() {
        if let Some(value) = row.get(column).filter(|value| !value.is_null()) {
            event.set_in(image, column, change(value)?);
        }
    }
    Ok(())
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Suffix {
    suffix: String,
}

impl Transform for Suffix {
    const NAME: &str = "parts";
    const DESCRIPTION: &str = "Sets the topic, the partition and headers";
    type Settings = Self;

    fn bind(settings: Self, plan: &mut Plan) -> Result<Self> {
        if settings.suffix.is_empty() {
            return Err("suffix is empty".into());
        }
        plan.read_parts(Parts::TOPIC | Parts::KEY | Parts::HEADERS);
        plan.write_parts(Parts::TOPIC | Parts::PARTITION | Parts::HEADERS);
        Ok(settings)
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.set_topic(format!(
            "{}{}",
            event.topic().unwrap_or_default(),
            self.suffix
        ));
        event.set_partition(0);
        let operation = match event.operation() {
            Operation::Insert => "insert",
            Operation::Update => "update",
            Operation::Delete => "delete",
            Operation::Read => "read",
            Operation::Truncate => "truncate",
        };
        let key = if let Some(Payload::Json(key)) = event.key() {
            key.as_str()
        } else {
            "null"
        };
        let headers = [
            ("operation", Some(operation)),
            ("key", Some(key)),
            ("none", None),
        ];
        event
            .headers_mut()
            .extend(headers.map(|(name, value)| Header {
                name: name.into(),
                value: value.map(Into::into),
            }));
        Ok(())
    }
}

struct Body;

impl Transform for Body {
    const NAME: &str = "body";
    const DESCRIPTION: &str = "Sends the column `doc` in place of the envelope";
    type Settings = NoSettings;

    fn bind(_: NoSettings, plan: &mut Plan) -> Result<Self> {
        plan.read_column("doc");
        plan.write_parts(Parts::BODY);
        Ok(Self)
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        let doc = event.get("doc").filter(|doc| !doc.is_null());
        event.set_body(doc.map_or(Payload::Null, |doc| Payload::Json(doc.json().into())));
        Ok(())
    }
}

weir_sdk::export!(Rows, Suffix, Body);
