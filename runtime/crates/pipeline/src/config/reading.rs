//! Where `runtime read` finds a topic.

use std::sync::Arc;

use weir_formats::Registry;
use weir_kafka::{ConsumerSettings, Place};
use weir_model::{Error, Result};

use super::node::{Node, Value, same_name};
use super::{Flags, Secrets, document, kafka, output, topics};

/// Unlike a pipeline, a person should not be kept waiting.
const RETRIES: usize = 2;

pub struct Reading {
    pub consumer: ConsumerSettings,
    pub registry: Option<Arc<Registry>>,
}

impl Reading {
    /// From `[kafka]`, or else from a `kafka://` source. No other secret of the pipeline is needed.
    pub fn load(flags: &Flags, secrets: &Secrets) -> Result<Self> {
        let mut root = document::read(flags)?;
        root.section(super::KEYS)?;
        let mut part = |name| root.entry_mut(name).cloned();
        let (mut target, mut source) = (part("kafka"), part("source"));
        let mut registry = [part("output"), source.clone()]
            .into_iter()
            .flatten()
            .find_map(|mut node| node.entry_mut("registry").cloned());
        // A bare --opt lands in [kafka].
        let mut range = Node {
            value: Value::Table(Vec::new()),
            ..root.clone()
        };
        if let (
            Some(Node {
                value: Value::Table(entries),
                ..
            }),
            Value::Table(own),
        ) = (&mut target, &mut range.value)
        {
            own.extend(entries.extract_if(.., |entry| {
                topics::RANGE_KEYS
                    .iter()
                    .any(|key| same_name(key, &entry.key))
            }));
        }
        registry
            .iter_mut()
            .try_for_each(|node| secrets.resolve(node))?;
        let has_brokers = target
            .as_mut()
            .is_some_and(|target| target.entry_mut("bootstrap").is_some());
        let is_topics = source
            .as_mut()
            .and_then(|source| source.entry_mut("url")?.text().ok())
            .is_some_and(|url| topics::is_meant_by(&url));
        let connection = match (target.filter(|_| has_brokers), source.filter(|_| is_topics)) {
            (Some(mut target), _) => secrets
                .resolve(&mut target)
                .and_then(|()| kafka::read(Some(&target), "read"))?
                .kafka
                .map(|kafka| kafka.connection),
            (None, Some(mut source)) => {
                secrets.resolve(&mut source)?;
                super::source::read(Some(&source), "read")?
                    .topics
                    .map(|topics| topics.consumer.connection)
            }
            (None, None) => None,
        };
        let connection = connection.ok_or_else(|| {
            Error::usage("no brokers are given")
                .remedy("give --kafka HOST:PORT, or --pipeline FILE")
        })?;
        let mut consumer = ConsumerSettings::new(connection);
        (consumer.end, consumer.retries) = (Some(Place::Latest), Some(RETRIES));
        topics::read_range(range.section(&topics::RANGE_KEYS)?, &mut consumer)?;
        Ok(Self {
            consumer,
            registry: registry.as_ref().map(output::registry).transpose()?,
        })
    }
}
