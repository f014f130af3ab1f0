//! The keys of `[source]` for Kafka topics.

use regex::Regex;
use weir_capture::{RecordFormat, TopicSettings};
use weir_kafka::{ConsumerSettings, Place};
use weir_model::{Result, Secret};

use super::kafka::{address, connection, topic_name};
use super::node::{Node, Section, Value};
use super::output::registry;

const SCHEME: &str = "kafka://";

pub fn is_meant_by(url: &str) -> bool {
    url.get(..SCHEME.len())
        .is_some_and(|scheme| scheme.eq_ignore_ascii_case(SCHEME))
}

/// The URL is `kafka://HOST:PORT,...[/TOPIC,...]`.
pub fn read(section: Section<'_>, url: &Node, pipeline: &str) -> Result<TopicSettings> {
    let text = url.text()?;
    let rest = &text.trim()[SCHEME.len()..];
    let (brokers, topics) = rest.split_once('/').unwrap_or((rest, ""));
    let part = |text: &str| Node {
        value: Value::Text(text.into()),
        ..url.clone()
    };
    let mut consumer =
        ConsumerSettings::new(connection(section, part(brokers).each(address)?, pipeline)?);
    consumer.selection.topics = if topics.is_empty() {
        Vec::new()
    } else {
        part(topics).each(topic_name)?
    };
    consumer
        .selection
        .topics
        .extend(section.list("topics", topic_name)?);
    consumer.selection.pattern = section.read("topic_pattern", |node| {
        Regex::new(&format!("^(?:{})$", node.text()?))
            .map_err(|_| node.error("must be a regular expression"))
    })?;
    if consumer.selection.topics.is_empty() && consumer.selection.pattern.is_none() {
        return Err(url
            .error("names no topic")
            .remedy("write kafka://HOST:PORT/TOPIC, or set `topics` or `topic_pattern`"));
    }
    read_range(section, &mut consumer)?;
    for entry in section
        .read("client", Node::dotted_entries)?
        .unwrap_or_default()
    {
        consumer
            .pass_through(&entry.key, Secret::new(entry.text()?))
            .map_err(|error| error.within(&entry.place))?;
    }
    let formats = [
        ("auto", RecordFormat::Auto),
        ("envelope", RecordFormat::Envelope),
        ("row", RecordFormat::Row),
        ("bytes", RecordFormat::Bytes),
    ];
    Ok(TopicSettings {
        consumer,
        group: section
            .read("group_id", Node::text)?
            .unwrap_or_else(|| format!("weir-{pipeline}")),
        format: section
            .read("format", |node| node.choice(&formats))?
            .unwrap_or_default(),
        registry: section.read("registry", registry)?,
        verbatim: false,
    })
}

pub const RANGE_KEYS: [&str; 4] = ["starting_offset", "ending_offset", "timeout", "retries"];

pub fn read_range(section: Section<'_>, consumer: &mut ConsumerSettings) -> Result<()> {
    let place = |node: &Node| node.text()?.parse::<Place>().map_err(|why| node.error(why));
    section.update("starting_offset", &mut consumer.start, place)?;
    section.update("ending_offset", &mut consumer.end, |node| {
        place(node).map(Some)
    })?;
    section.update("timeout", &mut consumer.timeout, |node| {
        let timeout =
            Some(node.duration()?).filter(|timeout| (1..=3_600_000).contains(&timeout.as_millis()));
        timeout.ok_or_else(|| node.error("must be from 1ms to 1h"))
    })?;
    section.update("retries", &mut consumer.retries, |node| {
        node.count(0..=1_000_000).map(Some)
    })
}
