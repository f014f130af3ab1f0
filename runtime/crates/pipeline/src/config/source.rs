//! `[source]`.

use weir_capture::{Admission, OnUnlisted, SnapshotMode, SourceSettings};
use weir_model::{Result, Secret};
use weir_names::Glob;

use super::node::{Node, same_name};
use super::topics;

const KEYS: &[&str] = &[
    "url",
    "tables",
    "key",
    "columns",
    "on_unlisted",
    "snapshot_mode",
    "snapshot_readers",
    "slot",
    "publication",
    "adopt_slot",
    "failover",
    "server_id",
    "pass_over",
    "stall_timeout",
];

const TOPIC_KEYS: &[&str] = &[
    "url",
    "tables",
    "key",
    "columns",
    "on_unlisted",
    "topics",
    "topic_pattern",
    "group_id",
    "starting_offset",
    "ending_offset",
    "timeout",
    "retries",
    "format",
    "registry",
    "client",
    "security_protocol",
    "sasl_mechanism",
    "sasl_username",
    "sasl_password",
    "ssl_ca_pem",
    "ssl_endpoint_identification",
    "ssl_certificate_pem",
    "ssl_key_pem",
    "ssl_key_password",
];

pub fn read(node: Option<&Node>, pipeline: &str) -> Result<SourceSettings> {
    let mut settings = SourceSettings::new(pipeline, "-");
    let Some(node) = node else {
        return Ok(settings);
    };
    let url = node
        .entries()?
        .iter()
        .find(|entry| same_name(&entry.key, "url"));
    let brokers = url.filter(|url| url.text().is_ok_and(|url| topics::is_meant_by(url.trim())));
    let section = node.section(if brokers.is_some() { TOPIC_KEYS } else { KEYS })?;
    settings.topics = brokers
        .map(|url| topics::read(section, url, pipeline))
        .transpose()?;
    if let Some(url) = section.get("url") {
        (settings.url, settings.base) = (Secret::new(url.text()?.trim()), url.place.path(""));
    }
    settings.tables = section.list("tables", glob)?;
    settings.key = section.list("key", Node::text)?;
    let on_unlisted = section.read("on_unlisted", |node| {
        node.choice(&[("omit", OnUnlisted::Omit), ("stop", OnUnlisted::Stop)])
    })?;
    match (
        section.read("columns", Node::dotted_entries)?,
        section.get("on_unlisted"),
    ) {
        (Some(tables), _) => {
            let lists = tables
                .iter()
                .map(|table| Ok((Glob::new(&table.key), table.each(glob)?)))
                .collect::<Result<_>>()?;
            settings.admission = Admission::listed(lists, on_unlisted.unwrap_or_default());
        }
        (None, Some(idle)) => return Err(idle.error("has no effect without [source.columns]")),
        (None, None) => {}
    }
    if brokers.is_some() {
        return Ok(settings);
    }
    section.update("snapshot_mode", &mut settings.snapshot_mode, snapshot_mode)?;
    section.update("snapshot_readers", &mut settings.snapshot_readers, |node| {
        node.count(1..=64)
    })?;
    settings.slot = section.read("slot", Node::text)?;
    settings.publication = section.read("publication", Node::text)?;
    section.update("adopt_slot", &mut settings.adopt_slot, Node::flag)?;
    section.update("failover", &mut settings.failover, Node::flag)?;
    section.update("stall_timeout", &mut settings.stall_timeout, Node::duration)?;
    settings.server_id = section
        .read("server_id", |node| node.count(1..=u32::MAX as usize))?
        .map(|id| id as u32);
    settings.pass_over = section.list("pass_over", Node::text)?;
    Ok(settings)
}

pub fn glob(node: &Node) -> Result<Glob> {
    node.text().map(|text| Glob::new(&text))
}

pub fn snapshot_mode(node: &Node) -> Result<SnapshotMode> {
    node.choice(&[
        ("initial", SnapshotMode::Initial),
        ("never", SnapshotMode::Never),
    ])
}
