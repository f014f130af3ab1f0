//! Where `runtime read` finds a topic.

use std::sync::Arc;

use weir_config::{Keys, Node, Secrets, Value};
use weir_formats::{Registry, RegistrySetting};
use weir_model::{Error, Result};

use super::source::{RangeKeys, TopicSettings, after_scheme};
use super::target::KafkaSettings;
use crate::client::Connection;
use crate::consumer::{ConsumerSettings, OffsetSpec};

/// Unlike a pipeline, a person should not be kept waiting.
const RETRIES: usize = 2;
/// It takes the place of a pipeline's name in the client's id.
const CLIENT_NAME: &str = "read";

pub struct ReadSettings {
    /// It selects no topic yet.
    pub consumer: ConsumerSettings,
    pub registry: Option<Arc<Registry>>,
}

impl ReadSettings {
    /// Reads a pipeline's document for the brokers of `[kafka]`, or else those of a `kafka://`
    /// source, which may have the `source_keys`. It resolves only the secrets that it needs.
    pub fn read(root: &Node, source_keys: &Keys, secrets: &Secrets) -> Result<Self> {
        let mut target = root.get("kafka").cloned();
        let range = match &mut target {
            Some(target) => take_range_keys(target),
            None => Node::empty_table("kafka", root.place.clone()),
        };
        let registry = find_registry(root, secrets)?;

        let connection = match target {
            Some(mut target) if target.get("bootstrap").is_some() => {
                secrets.resolve(&mut target)?;
                KafkaSettings::read(&target, CLIENT_NAME)?
                    .producer
                    .connection
            }
            _ => source_connection(root, source_keys, secrets)?,
        };
        let mut consumer = ConsumerSettings::new(connection);
        consumer.end = Some(OffsetSpec::Latest);
        consumer.retries = Some(RETRIES);
        range.read::<RangeKeys>()?.apply_to(&mut consumer);
        Ok(Self { consumer, registry })
    }
}

/// Moves the keys for the range to a table of their own. An `--opt` that names no section has put
/// them into `[kafka]`.
fn take_range_keys(target: &mut Node) -> Node {
    let mut range = Node::empty_table(&target.key, target.place.clone());
    if let Value::Table(entries) = &mut target.value {
        let keys = Keys::of::<RangeKeys>();
        let taken = entries.extract_if(.., |entry| keys.contains(&entry.key));
        range.value = Value::Table(taken.collect());
    }
    range
}

fn find_registry(root: &Node, secrets: &Secrets) -> Result<Option<Arc<Registry>>> {
    for section in ["output", "source"] {
        if let Some(registry) = root.get(section).and_then(|node| node.get("registry")) {
            let mut registry = registry.clone();
            secrets.resolve(&mut registry)?;
            return Ok(Some(registry.read::<RegistrySetting>()?.0));
        }
    }
    Ok(None)
}

fn source_connection(root: &Node, keys: &Keys, secrets: &Secrets) -> Result<Connection> {
    let Some(source) = root.get("source").filter(|source| has_kafka_url(source)) else {
        let error = Error::usage("no brokers are given");
        return Err(error.remedy("give --kafka HOST:PORT, or --pipeline FILE"));
    };
    let mut source = source.clone();
    secrets.resolve(&mut source)?;
    source.check_keys(keys)?;
    Ok(TopicSettings::read(&source, CLIENT_NAME)?
        .consumer
        .connection)
}

fn has_kafka_url(source: &Node) -> bool {
    let url = source.get("url").and_then(|url| url.text().ok());
    url.is_some_and(|url| after_scheme(&url).is_some())
}
