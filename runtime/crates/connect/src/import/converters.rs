//! The converters of keys and values, which become the encodings in `[output]`.

use super::document::{Document, Section};
use super::registry::{self, Side};
use super::settings::Settings;

#[derive(Clone, Copy)]
enum Converter {
    Json,
    String,
    Bytes,
    Avro,
}

const CLASSES: [(&str, Converter); 6] = [
    (
        "org.apache.kafka.connect.json.JsonConverter",
        Converter::Json,
    ),
    (
        "org.apache.kafka.connect.storage.StringConverter",
        Converter::String,
    ),
    (
        "org.apache.kafka.connect.converters.ByteArrayConverter",
        Converter::Bytes,
    ),
    (
        "io.debezium.converters.BinaryDataConverter",
        Converter::Bytes,
    ),
    (
        "io.debezium.converters.ByteArrayConverter",
        Converter::Bytes,
    ),
    ("io.confluent.connect.avro.AvroConverter", Converter::Avro),
];

pub fn import(settings: &mut Settings, document: &mut Document) {
    for side in [Side::Key, Side::Value] {
        let converter = side.converter();
        if !settings.has(converter) {
            inherit_from_worker(settings, converter);
        }
        let encoding = match settings.choice(converter, &CLASSES) {
            Some(Converter::Json) | None => json_encoding(settings, side),
            Some(Converter::String) => "string",
            Some(Converter::Bytes) => "bytes",
            Some(Converter::Avro) => {
                registry::import(settings, document, side);
                "avro"
            }
        };
        let key = format!("{}_encoding", side.name());
        document.set(Section::Output, &key, encoding);
        // Only the JSON converter heeds this, but it is often left beside the others.
        settings.take(&format!("{converter}.schemas.enable"));
    }
}

/// A connector that names no converter gets the worker's, with all of its settings.
fn inherit_from_worker(settings: &mut Settings, converter: &str) {
    for ignored in settings.keys_under(converter) {
        settings.take(&ignored);
        settings.note(
            &ignored,
            format!("left out: Connect ignores it unless the connector sets {converter}"),
        );
    }
    settings.inherit_under(converter);
    if !settings.has(converter) {
        settings.note(
            converter,
            "not given, so taken to be JSON with schemas; --worker FILE gives the worker's",
        );
    }
}

fn json_encoding(settings: &mut Settings, side: Side) -> &'static str {
    let converter = side.converter();
    settings.allow_only(&format!("{converter}.decimal.format"), "base64");
    let replaces_nulls = settings.flag(&format!("{converter}.replace.null.with.default"));
    if replaces_nulls.unwrap_or(true) && side == Side::Value {
        settings.note(
            converter,
            "a null stays null, where Connect would write the column's default",
        );
    }
    let has_schemas = settings.flag(&format!("{converter}.schemas.enable"));
    if has_schemas.unwrap_or(true) {
        "json-with-schema"
    } else {
        "json"
    }
}
