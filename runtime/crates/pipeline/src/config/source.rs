//! `[source]`.

use weir_capture::{Admission, OnUnlisted, SnapshotMode, SourceSettings};
use weir_model::{Result, Secret};
use weir_names::Glob;

use super::node::Node;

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

pub fn read(node: Option<&Node>, pipeline: &str) -> Result<SourceSettings> {
    let mut settings = SourceSettings::new(pipeline, "-");
    let Some(node) = node else {
        return Ok(settings);
    };
    let section = node.section(KEYS)?;
    if let Some(url) = section.get("url") {
        (settings.url, settings.base) = (Secret::new(url.text()?.trim()), url.place.path(""));
    }
    settings.tables = section.list("tables", glob)?;
    settings.key = section.list("key", Node::text)?;
    let on_unlisted =
        section.read("on_unlisted", |node| node.choice(&[("omit", OnUnlisted::Omit), ("stop", OnUnlisted::Stop)]))?;
    match (section.read("columns", Node::dotted_entries)?, section.get("on_unlisted")) {
        (Some(tables), _) => {
            let lists =
                tables.iter().map(|table| Ok((Glob::new(&table.key), table.each(glob)?))).collect::<Result<_>>()?;
            settings.admission = Admission::listed(lists, on_unlisted.unwrap_or_default());
        }
        (None, Some(idle)) => return Err(idle.error("has no effect without [source.columns]")),
        (None, None) => {}
    }
    section.update("snapshot_mode", &mut settings.snapshot_mode, snapshot_mode)?;
    section.update("snapshot_readers", &mut settings.snapshot_readers, |node| node.count(1..=64))?;
    settings.slot = section.read("slot", Node::text)?;
    settings.publication = section.read("publication", Node::text)?;
    section.update("adopt_slot", &mut settings.adopt_slot, Node::flag)?;
    section.update("failover", &mut settings.failover, Node::flag)?;
    section.update("stall_timeout", &mut settings.stall_timeout, Node::duration)?;
    settings.server_id = section.read("server_id", |node| node.count(1..=u32::MAX as usize))?.map(|id| id as u32);
    settings.pass_over = section.list("pass_over", Node::text)?;
    Ok(settings)
}

pub fn glob(node: &Node) -> Result<Glob> {
    node.text().map(|text| Glob::new(&text))
}

pub fn snapshot_mode(node: &Node) -> Result<SnapshotMode> {
    node.choice(&[("initial", SnapshotMode::Initial), ("never", SnapshotMode::Never)])
}
