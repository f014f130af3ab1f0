//! JSON as Kafka Connect's JsonConverter writes it: the payload, and the schema that can stand beside it.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value as Json, json};

use crate::typed::{Kind, MAX_DEPTH, Meaning, Null, Schema, Value};

const TYPES: [(&str, Kind); 9] = [
    ("boolean", Kind::Boolean),
    ("int8", Kind::Int(8)),
    ("int16", Kind::Int(16)),
    ("int32", Kind::Int(32)),
    ("int64", Kind::Int(64)),
    ("float", Kind::Float32),
    ("double", Kind::Float64),
    ("string", Kind::String),
    ("bytes", Kind::Bytes),
];

pub fn write_payload(out: &mut String, schema: &Schema, value: &Value<'_>) {
    match (value, &schema.kind) {
        (Value::Boolean(flag), _) => out.push_str(if *flag { "true" } else { "false" }),
        (Value::Int(number), _) => out.push_str(itoa::Buffer::new().format(*number)),
        (Value::Float(number), kind) => write_float(out, *number, kind),
        (Value::Text(text), _) => write_string(out, text),
        (Value::Bytes(bytes), _) => {
            out.push('"');
            STANDARD.encode_string(bytes, out);
            out.push('"');
        }
        (Value::Json(text), _) => out.push_str(text),
        (Value::List(values), Kind::Array(items)) => {
            out.push('[');
            for (index, value) in values.iter().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                write_payload(out, items, value);
            }
            out.push(']');
        }
        (Value::List(values), Kind::Struct(members)) => {
            out.push('{');
            for (index, ((name, schema), value)) in members.iter().zip(values).enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                write_string(out, name);
                out.push(':');
                write_payload(out, schema, value);
            }
            out.push('}');
        }
        // Weir's own schemas have no maps or unions.
        _ => out.push_str("null"),
    }
}

pub fn write_float(out: &mut String, number: f64, kind: &Kind) {
    let _ = match number {
        _ if number.is_nan() => out.write_str("\"NaN\""),
        f64::INFINITY => out.write_str("\"Infinity\""),
        f64::NEG_INFINITY => out.write_str("\"-Infinity\""),
        _ if *kind == Kind::Float32 && (number as f32).is_finite() => {
            write!(out, "{:?}", number as f32)
        }
        _ => write!(out, "{number:?}"),
    };
}

/// With Jackson's escapes, since a key's bytes choose its partition: capital hex digits, and surrogate pairs.
pub fn write_string(out: &mut String, text: &str) {
    if !text
        .bytes()
        .fold(false, |any, byte| any | !(0x20..0xf0).contains(&byte))
    {
        return weir_model::json::write_string(out, text);
    }
    out.push('"');
    for character in text.chars() {
        match "\"\\\n\r\t\u{8}\u{c}".find(character) {
            Some(index) => out.extend(['\\', char::from(b"\"\\nrtbf"[index])]),
            None if (' '..='\u{ffff}').contains(&character) => out.push(character),
            None => character
                .encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| _ = write!(out, "\\u{unit:04X}")),
        }
    }
    out.push('"');
}

/// With its members in the converter's order, for the same reason.
pub fn schema_json(schema: &Schema) -> Json {
    let field = |(name, schema): &(String, Schema)| {
        let mut json = schema_json(schema);
        json["field"] = name.as_str().into();
        json
    };
    let mut json = match &schema.kind {
        Kind::Array(items) => json!({"type": "array", "items": schema_json(items)}),
        Kind::Struct(members) => {
            json!({"type": "struct", "fields": Json::from_iter(members.iter().map(field))})
        }
        kind => {
            json!({"type": TYPES.iter().find(|(_, known)| known == kind).map_or("string", |(name, _)| name)})
        }
    };
    json["optional"] = schema.is_optional().into();
    for (key, value) in attributes(schema) {
        json[key] = value;
    }
    json
}

/// What a schema says besides its type.
pub fn attributes(schema: &Schema) -> impl Iterator<Item = (&'static str, Json)> {
    let parameters = Map::from_iter(
        schema
            .parameters
            .iter()
            .map(|(name, value)| ((*name).into(), value.as_str().into())),
    );
    let all = [
        ("name", schema.name.as_deref().map(Json::from)),
        ("version", schema.version.map(Json::from)),
        ("doc", schema.doc.map(Json::from)),
        (
            "parameters",
            (!parameters.is_empty()).then_some(parameters.into()),
        ),
        (
            "default",
            schema
                .default
                .as_ref()
                .and_then(|default| default.parse().ok()),
        ),
    ];
    all.into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
}

/// What it does not know is `Any`.
pub fn read_schema(json: &Json, depth: usize) -> Schema {
    let field = |field: &Json| {
        (
            field["field"].as_str().unwrap_or_default().to_owned(),
            read_schema(field, depth + 1),
        )
    };
    let kind = match json["type"]
        .as_str()
        .filter(|_| depth < MAX_DEPTH)
        .unwrap_or_default()
    {
        "array" => Kind::Array(read_schema(&json["items"], depth + 1).into()),
        "struct" => Kind::Struct(
            json["fields"]
                .as_array()
                .into_iter()
                .flatten()
                .map(field)
                .collect(),
        ),
        other => TYPES
            .into_iter()
            .find(|(name, _)| *name == other)
            .map(|(_, kind)| kind)
            .unwrap_or_default(),
    };
    let null = if json["optional"] == true {
        Null::First
    } else {
        Null::Never
    };
    with_name(
        Schema {
            null,
            ..Schema::of(kind)
        },
        &json["name"],
        &json["parameters"],
    )
}

pub fn with_name(schema: Schema, name: &Json, parameters: &Json) -> Schema {
    let number = |name: &str| parameters[name].as_str()?.parse::<u32>().ok();
    let Some(name) = name.as_str() else {
        return schema;
    };
    let schema = schema.meaning(Meaning::of_name(name, number("scale")));
    number("connect.decimal.precision")
        .into_iter()
        .fold(schema, |schema, digits| {
            schema.parameter("precision", digits)
        })
}
