//! The configuration of a connector or of a Connect worker, and the files that hold one.

use std::collections::BTreeMap;

use java_properties::PropertiesIter;
use serde_json::Value;
use weir_model::{Error, Result};

/// Connect's settings are flat, and every value is text.
pub type Properties = BTreeMap<String, String>;

/// Reads Java properties, or JSON with or without `name` and `config` around it.
pub fn parse_properties(text: &str) -> Result<Properties> {
    if text.trim_start().starts_with(['{', '[']) {
        parse_json(text)
    } else {
        parse_java(text)
    }
}

fn parse_java(text: &str) -> Result<Properties> {
    // Connect reads ISO 8859-1, but files are saved in UTF-8.
    let mut lines = PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
    let mut properties = Properties::new();
    let read = lines.read_into(|key, value| {
        properties.insert(key, value);
    });
    read.map_err(|error| match error.line_number() {
        Some(line) => Error::usage(format!("not valid properties at line {line}")),
        None => Error::usage("not valid properties"),
    })?;
    Ok(properties)
}

fn parse_json(text: &str) -> Result<Properties> {
    let json: Value = serde_json::from_str(text).map_err(|error| {
        Error::usage(format!(
            "not valid JSON at line {}, column {}",
            error.line(),
            error.column()
        ))
    })?;
    let Value::Object(members) = unwrap_config(json) else {
        return Err(Error::usage(
            "it must be one JSON object, for one connector",
        ));
    };
    let mut properties = Properties::new();
    for (key, value) in members {
        let text = match value {
            Value::Null => continue,
            Value::String(text) => text,
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            Value::Array(_) | Value::Object(_) => {
                let key = key.escape_debug();
                return Err(Error::usage(format!("the value of {key} must be text")));
            }
        };
        properties.insert(key, text);
    }
    Ok(properties)
}

/// Returns the `config` of a body as `POST /connectors` takes it, with the name moved into it.
/// Any other JSON is returned as it is.
fn unwrap_config(mut json: Value) -> Value {
    if !json["config"].is_object() {
        return json;
    }
    let mut config = json["config"].take();
    if let Some(name) = json.get("name") {
        config["name"] = name.clone();
    }
    config
}
