//! Schemas as Avro's JSON, with the attributes that Confluent's converter adds.

use std::collections::{HashMap, HashSet};

use serde_json::{Value as Json, json};

use crate::connect;
use crate::typed::{
    Kind, MAX_DEPTH, MICROS, MILLIS, Meaning, NANOS, Null, Schema, full_name, identifier,
};

/// A named type is copied wherever it is used, so a small schema could otherwise grow without bound.
const MAX_NODES: usize = 200_000;
/// Confluent's converter declares this where a decimal has no precision.
const USUAL_PRECISION: u32 = 64;

const LOGICAL: [(&str, Meaning); 10] = [
    ("date", Meaning::Date),
    ("uuid", Meaning::Uuid),
    ("time-millis", Meaning::Time(MILLIS)),
    ("time-micros", Meaning::Time(MICROS)),
    (
        "timestamp-millis",
        Meaning::Timestamp {
            unit: MILLIS,
            zoned: true,
        },
    ),
    (
        "timestamp-micros",
        Meaning::Timestamp {
            unit: MICROS,
            zoned: true,
        },
    ),
    (
        "timestamp-nanos",
        Meaning::Timestamp {
            unit: NANOS,
            zoned: true,
        },
    ),
    (
        "local-timestamp-millis",
        Meaning::Timestamp {
            unit: MILLIS,
            zoned: false,
        },
    ),
    (
        "local-timestamp-micros",
        Meaning::Timestamp {
            unit: MICROS,
            zoned: false,
        },
    ),
    (
        "local-timestamp-nanos",
        Meaning::Timestamp {
            unit: NANOS,
            zoned: false,
        },
    ),
];

pub fn text(schema: &Schema) -> String {
    describe(schema, &mut HashSet::new()).to_string()
}

fn describe(schema: &Schema, defined: &mut HashSet<String>) -> Json {
    let bare = bare(schema, defined);
    match schema.null {
        Null::Never => bare,
        Null::First => json!(["null", bare]),
        Null::Last => json!([bare, "null"]),
    }
}

fn bare(schema: &Schema, defined: &mut HashSet<String>) -> Json {
    let mut json = match &schema.kind {
        Kind::Struct(members) => {
            let name = full_name(schema.name.as_deref().unwrap_or_default());
            if !defined.insert(name.clone()) {
                return name.into();
            }
            let fields = Json::from_iter(
                members
                    .iter()
                    .map(|(name, schema)| field(name, schema, defined)),
            );
            let (namespace, name) = name.rsplit_once('.').unwrap_or(("", &name));
            json!({"type": "record", "name": name, "namespace": namespace, "fields": fields})
        }
        Kind::Array(items) => json!({"type": "array", "items": describe(items, defined)}),
        Kind::Boolean => json!({"type": "boolean"}),
        Kind::Int(64) => json!({"type": "long"}),
        Kind::Int(32) => json!({"type": "int"}),
        Kind::Int(bits) => json!({"type": "int", "connect.type": format!("int{bits}")}),
        Kind::Float32 => json!({"type": "float"}),
        Kind::Float64 => json!({"type": "double"}),
        Kind::Bytes => json!({"type": "bytes"}),
        _ => json!({"type": "string"}),
    };
    for (key, value) in connect::attributes(schema) {
        json[format!("connect.{key}")] = value;
    }
    let is_debeziums = schema
        .name
        .as_ref()
        .is_some_and(|name| name.starts_with("io.debezium."));
    let meaning = match schema.meaning {
        Meaning::Timestamp { unit, .. } if schema.name.is_some() => {
            Meaning::Timestamp { unit, zoned: true }
        }
        meaning => meaning,
    };
    if let Meaning::Decimal { scale } = meaning {
        let precision = schema
            .parameters
            .iter()
            .find(|(name, _)| name.ends_with("precision"));
        let precision = precision
            .and_then(|(_, digits)| digits.parse().ok())
            .unwrap_or(USUAL_PRECISION);
        (json["logicalType"], json["precision"], json["scale"]) =
            ("decimal".into(), precision.into(), scale.into());
    } else if let Some((logical, _)) = LOGICAL
        .iter()
        .find(|(_, known)| *known == meaning && !is_debeziums)
    {
        json["logicalType"] = (*logical).into();
    }
    if json.as_object().is_some_and(|object| object.len() == 1) {
        json["type"].take()
    } else {
        json
    }
}

fn field(name: &str, schema: &Schema, defined: &mut HashSet<String>) -> Json {
    let mut field = json!({"name": identifier(name), "type": describe(schema, defined)});
    let default = if schema.null == Null::First {
        Some("null")
    } else {
        schema.default.as_deref()
    };
    if let Some(default) = default {
        field["default"] = default.parse().unwrap_or_default();
    }
    field
}

pub fn parse(text: &str) -> Result<Schema, String> {
    let json = text.parse().map_err(|_| "it is not JSON")?;
    Parser {
        named: HashMap::new(),
        nodes: 0,
    }
    .schema(&json, "", 0)
}

struct Parser {
    /// Each with its size in nodes, and its depth.
    named: HashMap<String, (Schema, usize)>,
    nodes: usize,
}

impl Parser {
    fn schema(&mut self, json: &Json, namespace: &str, depth: usize) -> Result<Schema, String> {
        self.nodes += 1;
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return Err(format!(
                "it nests more than {MAX_DEPTH} deep, or has more than {MAX_NODES} parts"
            ));
        }
        match json {
            Json::String(name) => self.by_name(name, namespace, depth),
            Json::Array(branches) => {
                let branches = branches
                    .iter()
                    .map(|branch| self.schema(branch, namespace, depth + 1));
                Ok(match branches.collect::<Result<Vec<_>, _>>()?.as_slice() {
                    [null, other] if null.kind == Kind::Null => Schema {
                        null: Null::First,
                        ..other.clone()
                    },
                    [other, null] if null.kind == Kind::Null => Schema {
                        null: Null::Last,
                        ..other.clone()
                    },
                    branches => Schema::of(Kind::Union(branches.to_vec())),
                })
            }
            _ => self
                .object(json, namespace, depth)
                .map(|schema| with_meaning(schema, json)),
        }
    }

    fn by_name(&mut self, name: &str, namespace: &str, depth: usize) -> Result<Schema, String> {
        Ok(Schema::of(match name {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int(32),
            "long" => Kind::Int(64),
            "float" => Kind::Float32,
            "double" => Kind::Float64,
            "string" => Kind::String,
            "bytes" => Kind::Bytes,
            _ => {
                let found = self
                    .named
                    .get(&format!("{namespace}.{name}"))
                    .or_else(|| self.named.get(name));
                let (schema, nodes) = found
                    .filter(|(schema, _)| depth + height(schema) <= MAX_DEPTH)
                    .ok_or_else(|| {
                        format!(
                            "its type {} is recursive, too deep, or defined in another schema",
                            name.escape_debug()
                        )
                    })?;
                self.nodes += nodes;
                return Ok(schema.clone());
            }
        }))
    }

    fn object(&mut self, json: &Json, namespace: &str, depth: usize) -> Result<Schema, String> {
        let (before, name) = (self.nodes, json["name"].as_str().unwrap_or_default());
        let (own, name) = name
            .rsplit_once('.')
            .unwrap_or((json["namespace"].as_str().unwrap_or(namespace), name));
        let list = |key: &str| json[key].as_array().into_iter().flatten();
        let kind = match json["type"].as_str() {
            Some("array") => {
                return Ok(Schema::of(Kind::Array(
                    self.schema(&json["items"], namespace, depth + 1)?.into(),
                )));
            }
            Some("map") => {
                return Ok(Schema::of(Kind::Map(
                    self.schema(&json["values"], namespace, depth + 1)?.into(),
                )));
            }
            Some("enum") => Kind::Enum(
                list("symbols")
                    .filter_map(Json::as_str)
                    .map(Into::into)
                    .collect(),
            ),
            Some("fixed") => Kind::Fixed(
                json["size"]
                    .as_u64()
                    .filter(|size| *size < 1 << 20)
                    .ok_or("a size is wrong")? as usize,
            ),
            Some("record" | "error") => {
                let field = |field: &Json| {
                    let default = field.get("default").map(Json::to_string);
                    let name = field["name"]
                        .as_str()
                        .ok_or("a field has no name")?
                        .to_owned();
                    Ok((
                        name,
                        Schema {
                            default,
                            ..self.schema(&field["type"], own, depth + 1)?
                        },
                    ))
                };
                Kind::Struct(list("fields").map(field).collect::<Result<_, String>>()?)
            }
            _ if json["type"].is_null() => return Err("a part of it has no type".into()),
            _ => return self.schema(&json["type"], namespace, depth + 1),
        };
        self.nodes += list("symbols").count();
        let schema = with_meaning(Schema::of(kind), json);
        let name = format!("{own}.{name}").trim_start_matches('.').to_owned();
        self.named
            .insert(name, (schema.clone(), self.nodes - before));
        Ok(schema)
    }
}

fn height(schema: &Schema) -> usize {
    1 + match &schema.kind {
        Kind::Array(inner) | Kind::Map(inner) => height(inner),
        Kind::Union(branches) => branches.iter().map(height).max().unwrap_or(0),
        _ => schema
            .members()
            .iter()
            .map(|(_, member)| height(member))
            .max()
            .unwrap_or(0),
    }
}

/// A meaning that does not suit the type is ignored, as the specification says.
fn with_meaning(schema: Schema, json: &Json) -> Schema {
    let number = |key: &str| {
        json[key]
            .as_u64()
            .and_then(|number| u32::try_from(number).ok())
    };
    let logical = LOGICAL
        .iter()
        .find(|(name, _)| json["logicalType"] == *name)
        .map(|(_, meaning)| *meaning);
    let meant = match connect::with_name(
        schema.clone(),
        &json["connect.name"],
        &json["connect.parameters"],
    ) {
        _ if json["logicalType"] == "decimal" => {
            let scale = number("scale").unwrap_or(0);
            schema
                .clone()
                .meaning(Meaning::Decimal { scale })
                .parameter("precision", number("precision").unwrap_or(scale))
        }
        named if named.meaning == Meaning::Plain => named.meaning(logical.unwrap_or_default()),
        named => named,
    };
    let suits = match meant.meaning {
        Meaning::Decimal { .. } => matches!(meant.kind, Kind::Bytes | Kind::Fixed(_)),
        Meaning::Date | Meaning::Time(_) | Meaning::Timestamp { .. } => {
            matches!(meant.kind, Kind::Int(_))
        }
        Meaning::VariableDecimal => {
            matches!(meant.members(), [(_, scale), (_, value)] if scale.kind == Kind::Int(32) && value.kind == Kind::Bytes)
        }
        _ => meant.kind == Kind::String,
    };
    if suits { meant } else { schema }
}
