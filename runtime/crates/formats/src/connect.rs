//! JSON as Kafka Connect's JsonConverter writes it: the payload, and the schema that can stand
//! beside it.
//!
//! A key's bytes choose its partition, so escapes and the order of members are the converter's own.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value as Json, json};

use crate::typed::{
    DataType, Datum, LogicalType, MAX_DEPTH, Member, PRECISION_PARAMETER, Schema, write_float,
};

/// Connect's primitive types, by name.
const PRIMITIVES: [(&str, DataType); 9] = [
    ("boolean", DataType::Boolean),
    ("int8", DataType::Int(8)),
    ("int16", DataType::Int(16)),
    ("int32", DataType::Int(32)),
    ("int64", DataType::Int(64)),
    ("float", DataType::Float32),
    ("double", DataType::Float64),
    ("string", DataType::String),
    ("bytes", DataType::Bytes),
];
/// In UTF-8, a character beyond U+FFFF starts with this byte or a higher one.
const FOUR_BYTE_START: u8 = 0xf0;

/// Appends a datum as JSON.
pub fn write_payload(out: &mut String, schema: &Schema, datum: &Datum<'_>) {
    match (datum, &schema.data_type) {
        (Datum::Boolean(flag), _) => out.push_str(if *flag { "true" } else { "false" }),
        (Datum::Int(number), _) => out.push_str(itoa::Buffer::new().format(*number)),
        (Datum::Float(number), data_type) => write_float(out, *number, data_type),
        (Datum::Text(text), _) => write_string(out, text),
        (Datum::Bytes(bytes), _) => {
            out.push('"');
            STANDARD.encode_string(bytes, out);
            out.push('"');
        }
        (Datum::Json(text), _) => out.push_str(text),
        (Datum::List(values), DataType::Array(items)) => {
            out.push('[');
            for (index, value) in values.iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_payload(out, items, value);
            }
            out.push(']');
        }
        (Datum::List(values), DataType::Struct(members)) => {
            out.push('{');
            for (index, (member, value)) in members.iter().zip(values).enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_string(out, &member.name);
                out.push(':');
                write_payload(out, &member.schema, value);
            }
            out.push('}');
        }
        // Weir's own schemas have no maps or unions, so this is a null.
        _ => out.push_str("null"),
    }
}

/// Appends a JSON string with Jackson's escapes: capital hex digits, and surrogate pairs.
pub fn write_string(out: &mut String, text: &str) {
    // This loop has no early exit, so that the compiler can vectorise it.
    let mut may_differ_from_weir = false;
    for byte in text.bytes() {
        may_differ_from_weir |= !(b' '..FOUR_BYTE_START).contains(&byte);
    }
    if !may_differ_from_weir {
        weir_model::json::write_string(out, text);
        return;
    }
    out.push('"');
    for character in text.chars() {
        match character {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            ' '..='\u{ffff}' => out.push(character),
            _ => {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    // Writing to a string cannot fail.
                    let _ = write!(out, "\\u{unit:04X}");
                }
            }
        }
    }
    out.push('"');
}

/// Returns the JSON that declares a schema.
pub fn schema_json(schema: &Schema) -> Json {
    let mut json = match &schema.data_type {
        DataType::Array(items) => json!({"type": "array", "items": schema_json(items)}),
        DataType::Struct(members) => {
            let fields: Vec<Json> = members.iter().map(field_json).collect();
            json!({"type": "struct", "fields": fields})
        }
        primitive => json!({"type": primitive_name(primitive)}),
    };
    json["optional"] = schema.is_optional().into();
    for (key, value) in attributes(schema) {
        json[key] = value;
    }
    json
}

fn field_json(member: &Member) -> Json {
    let mut json = schema_json(&member.schema);
    json["field"] = member.name.as_str().into();
    json
}

fn primitive_name(data_type: &DataType) -> &'static str {
    let primitive = PRIMITIVES.iter().find(|(_, known)| known == data_type);
    primitive.map_or("string", |(name, _)| name)
}

/// Returns what a schema says besides its type.
pub fn attributes(schema: &Schema) -> Map<String, Json> {
    let mut attributes = Map::new();
    if let Some(name) = &schema.name {
        attributes.insert("name".into(), name.as_str().into());
    }
    if let Some(version) = schema.version {
        attributes.insert("version".into(), version.into());
    }
    if let Some(doc) = schema.doc {
        attributes.insert("doc".into(), doc.into());
    }
    if !schema.parameters.is_empty() {
        let mut parameters = Map::new();
        for parameter in &schema.parameters {
            parameters.insert(parameter.name.into(), parameter.value.as_str().into());
        }
        attributes.insert("parameters".into(), parameters.into());
    }
    if let Some(default) = &schema.default
        && let Ok(default) = default.parse()
    {
        attributes.insert("default".into(), default);
    }
    attributes
}

/// Reads the JSON that declares a schema. A type that is unknown, or too deep, becomes `Any`.
pub fn read_schema(json: &Json) -> Schema {
    read_schema_at(json, 0)
}

fn read_schema_at(json: &Json, depth: usize) -> Schema {
    let data_type = match json["type"].as_str().unwrap_or_default() {
        _ if depth >= MAX_DEPTH => DataType::Any,
        "array" => DataType::Array(Box::new(read_schema_at(&json["items"], depth + 1))),
        "struct" => {
            let mut members = Vec::new();
            for field in json["fields"].as_array().into_iter().flatten() {
                let name = field["field"].as_str().unwrap_or_default();
                members.push(Member::new(name, read_schema_at(field, depth + 1)));
            }
            DataType::Struct(members)
        }
        name => {
            let primitive = PRIMITIVES.into_iter().find(|(known, _)| *known == name);
            primitive.map_or(DataType::Any, |(_, data_type)| data_type)
        }
    };
    let mut schema = Schema::of(data_type);
    if json["optional"] == true {
        schema = schema.optional();
    }
    with_named_type(schema, &json["name"], &json["parameters"])
}

/// Gives a schema the logical type that its name and parameters in Connect stand for.
pub fn with_named_type(schema: Schema, name: &Json, parameters: &Json) -> Schema {
    let Some(name) = name.as_str() else {
        return schema;
    };
    let number = |parameter: &str| parameters[parameter].as_str()?.parse::<u32>().ok();
    let schema = schema.with_logical_type(LogicalType::of_name(name, number("scale")));
    match number(PRECISION_PARAMETER) {
        Some(precision) => schema.with_precision(precision),
        None => schema,
    }
}
