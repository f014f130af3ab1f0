//! `[trust]`.

use std::path::PathBuf;

use weir_bundle::{PublicKey, Trust};
use weir_model::Result;

use super::node::{Node, Value};

#[derive(Clone)]
pub struct TrustConfig {
    pub trust: Trust,
    /// Whether the transforms that are part of this binary may run.
    pub standard: bool,
    pub key_files: Vec<PathBuf>,
}

pub fn read(node: &Node) -> Result<TrustConfig> {
    let section = node.section(&["keys", "digests", "standard"])?;
    let (mut keys, mut key_files) = (Vec::new(), Vec::new());
    for key in section.get("keys").map(Node::items).unwrap_or_default() {
        let read = match &key.value {
            Value::Text(pem) if pem.contains("-----BEGIN") => {
                PublicKey::parse(pem, format!("key {}", keys.len() + 1))
            }
            _ => PublicKey::read(key_files.push_mut(key.place.path(&key.text()?))),
        };
        keys.push(read.map_err(|error| error.within(&key.place))?);
    }
    let digests = section.list("digests", |node| {
        node.text()?.trim().parse().map_err(|why| node.error(why))
    })?;
    let standard = section.read("standard", Node::flag)?.unwrap_or(true);
    Ok(TrustConfig {
        trust: Trust { keys, digests },
        standard,
        key_files,
    })
}
