//! `[output]`, and the schema registry's settings.

use std::sync::Arc;

use weir_formats::{
    BinaryMode, DecimalMode, Deletes, Encoding, Format, Output, Registry, RegistrySettings,
    Schemas, SubjectStrategy, TimeMode, Values,
};
use weir_model::Result;

use super::kafka::{pem, secret, topic_name};
use super::node::Node;

const KEYS: &[&str] = &[
    "registry",
    "key_encoding",
    "value_encoding",
    "format",
    "tombstones",
    "deletes",
    "values",
    "decimal_mode",
    "time_mode",
    "binary_mode",
    "placeholder",
    "server_name",
    "add_fields",
    "add_headers",
    "subject_strategy",
    "schema_change_topic",
];
/// All but those that could call for a registry.
pub const OFFLINE_KEYS: &[&str] = KEYS.split_at(3).1;
const REGISTRY_KEYS: &[&str] = &[
    "url",
    "username",
    "password",
    "token",
    "ssl_ca_pem",
    "ssl_certificate_pem",
    "ssl_key_pem",
    "schemas",
];

const ENCODINGS: [(&str, Encoding); 6] = [
    ("json", Encoding::Json),
    ("json-with-schema", Encoding::JsonWithSchema),
    ("string", Encoding::String),
    ("bytes", Encoding::Bytes),
    ("avro", Encoding::Avro),
    ("protobuf", Encoding::Protobuf),
];
const TIME_MODES: [(&str, TimeMode); 8] = [
    ("text", TimeMode::Text),
    ("logical", TimeMode::Logical),
    ("adaptive", TimeMode::Adaptive),
    (
        "adaptive-time-microseconds",
        TimeMode::AdaptiveTimeMicroseconds,
    ),
    ("connect", TimeMode::Connect),
    ("isostring", TimeMode::IsoString),
    ("microseconds", TimeMode::Microseconds),
    ("nanoseconds", TimeMode::Nanoseconds),
];

/// `[output]` itself, which alone may name the registry.
pub fn read(node: Option<&Node>, server_name: String) -> Result<Output> {
    let mut output = Output {
        server_name,
        ..Output::default()
    };
    let Some(node) = node else { return Ok(output) };
    output.registry = node.section(KEYS)?.read("registry", registry)?;
    lay(output, node, KEYS)
}

/// With the `output` of a `[[table]]` laid over it.
pub fn with(output: Output, node: &Node) -> Result<Output> {
    lay(output, node, &KEYS[1..])
}

fn lay(mut output: Output, node: &Node, keys: &'static [&'static str]) -> Result<Output> {
    let section = node.section(keys)?;
    let formats = [
        ("weir", Format::Weir),
        ("debezium", Format::Debezium),
        ("row", Format::Row),
    ];
    let deletes = [
        ("tombstone", Deletes::Tombstone),
        ("flag", Deletes::Flag),
        ("drop", Deletes::Drop),
    ];
    let values = [("weir", Values::Weir), ("debezium", Values::Debezium)];
    let decimals = [
        ("precise", DecimalMode::Precise),
        ("double", DecimalMode::Double),
        ("string", DecimalMode::String),
    ];
    let binaries = [
        ("bytes", BinaryMode::Bytes),
        ("base64", BinaryMode::Base64),
        ("hex", BinaryMode::Hex),
    ];
    let subjects = [
        ("topic", SubjectStrategy::Topic),
        ("record", SubjectStrategy::Record),
        ("topic-record", SubjectStrategy::TopicRecord),
    ];
    section.update("format", &mut output.format, |node| node.choice(&formats))?;
    section.update("tombstones", &mut output.tombstones, |node| {
        node.flag().map(Some)
    })?;
    section.update("deletes", &mut output.deletes, |node| node.choice(&deletes))?;
    section.update("values", &mut output.values, |node| {
        node.choice(&values).map(Some)
    })?;
    section.update("key_encoding", &mut output.key_encoding, |node| {
        node.choice(&ENCODINGS)
    })?;
    section.update("value_encoding", &mut output.value_encoding, |node| {
        node.choice(&ENCODINGS)
    })?;
    section.update("decimal_mode", &mut output.decimal_mode, |node| {
        node.choice(&decimals).map(Some)
    })?;
    section.update("time_mode", &mut output.time_mode, |node| {
        node.choice(&TIME_MODES).map(Some)
    })?;
    section.update("binary_mode", &mut output.binary_mode, |node| {
        node.choice(&binaries)
    })?;
    section.update("placeholder", &mut output.placeholder, |node| {
        node.text().map(Some)
    })?;
    section.update("server_name", &mut output.server_name, Node::text)?;
    section.update("add_fields", &mut output.add_fields, |node| {
        node.each(Node::text)
    })?;
    section.update("add_headers", &mut output.add_headers, |node| {
        node.each(Node::text)
    })?;
    section.update("subject_strategy", &mut output.subject_strategy, |node| {
        node.choice(&subjects)
    })?;
    section.update(
        "schema_change_topic",
        &mut output.schema_change_topic,
        |node| topic_name(node).map(Some),
    )?;

    let encodings = [output.key_encoding, output.value_encoding];
    let is_typed =
        output.follows_debezium() || encodings.iter().any(|encoding| encoding.has_schema());
    let is_row = output.format == Format::Row;
    for (keys, has_effect, needs) in [
        (
            &["deletes", "values", "add_fields"][..],
            is_row,
            "format = \"row\"",
        ),
        (
            &["placeholder"],
            output.follows_debezium(),
            "Debezium's format or values",
        ),
        (
            &["decimal_mode", "time_mode", "binary_mode"],
            is_typed,
            "Debezium's values, or an encoding with a schema",
        ),
    ] {
        if let Some(idle) = keys
            .iter()
            .find_map(|key| section.get(key))
            .filter(|_| !has_effect)
        {
            return Err(idle.error(format_args!("has no effect without {needs}")));
        }
    }
    if !is_row {
        (output.values, output.add_fields) = (None, Vec::new());
    }
    match output.registry.as_ref().map(|registry| registry.schemas) {
        None if encodings.iter().any(|encoding| encoding.needs_registry()) => Err(node
            .error("has an encoding that needs a schema registry")
            .remedy("set `url` in [output.registry]")),
        Some(Schemas::Latest) if encodings.contains(&Encoding::Protobuf) => Err(node
            .error("cannot have Protobuf with schemas = \"latest\"")
            .remedy("use \"look-up\", or Avro")),
        _ => Ok(output),
    }
}

/// A table, or just its `url`.
pub fn registry(node: &Node) -> Result<Arc<Registry>> {
    let address = |node: &Node| {
        let url = node.text()?;
        let rest = ["http://", "https://"]
            .iter()
            .find_map(|scheme| url.strip_prefix(scheme));
        match rest.is_some_and(|rest| !rest.is_empty() && !rest.contains(['@', '?', '#', ' '])) {
            true => Ok(url),
            false => Err(node.error(
                "must be an http:// or https:// address, with `username` and `password` apart",
            )),
        }
    };
    let mut settings = RegistrySettings::default();
    if node.entries().is_err() {
        settings.urls = node.each(address)?;
        return Registry::new(settings).map(Arc::new);
    }
    let section = node.section(REGISTRY_KEYS)?;
    let pair = |first, second| {
        section
            .get(first)
            .or(section.get(second))
            .map(|_| (section.require(first), section.require(second)))
    };
    settings.urls = section.require("url")?.each(address)?;
    settings.basic = pair("username", "password")
        .map(|(user, password)| Result::<_>::Ok((user?.text()?, secret(password?)?)))
        .transpose()?;
    settings.token = section.read("token", secret)?;
    settings.ca_pem = section.read("ssl_ca_pem", pem)?;
    let identity = pair("ssl_certificate_pem", "ssl_key_pem");
    settings.identity = identity
        .map(|(certificate, key)| Result::<_>::Ok((pem(certificate?)?, secret(key?)?)))
        .transpose()?;
    let modes = [
        ("register", Schemas::Register),
        ("look-up", Schemas::LookUp),
        ("latest", Schemas::Latest),
    ];
    section.update("schemas", &mut settings.schemas, |node| node.choice(&modes))?;
    Registry::new(settings)
        .map(Arc::new)
        .map_err(|error| error.within(&node.place))
}
