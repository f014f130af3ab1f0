//! Single settings that have a syntax or limits of their own.

use std::time::Duration;

use regex::Regex;
use weir_config::{FromNode, Node, Size, TimeSpan, setting};
use weir_model::{Result, Secret};

use crate::consumer::OffsetSpec;

const MIN_WINDOW_BYTES: u64 = 1 << 20;
const MAX_WINDOW_BYTES: u64 = 1 << 30;
const HOUR: Duration = Duration::from_secs(3600);

/// A broker's `host:port`.
pub struct BrokerAddress(pub String);

impl FromNode for BrokerAddress {
    fn from_node(node: &Node) -> Result<Self> {
        let text = node.text()?;
        if let Some((host, port)) = text.rsplit_once(':')
            && !host.is_empty()
            && !host.contains(['/', '@', ' '])
            && port.parse::<u16>().is_ok_and(|port| port > 0)
        {
            return Ok(Self(text));
        }
        Err(node.error("must list brokers as HOST:PORT, such as broker-1:9092"))
    }
}

setting!(BrokerAddress);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum RequiredAcks {
    #[default]
    All,
    One,
}

impl FromNode for RequiredAcks {
    fn from_node(node: &Node) -> Result<Self> {
        match node.text()?.to_ascii_lowercase().as_str() {
            "all" | "-1" => Ok(Self::All),
            "1" => Ok(Self::One),
            "0" => {
                Err(node
                    .error("cannot be 0, since nothing would ever show that a change has arrived"))
            }
            _ => Err(node.error("must be \"all\" or 1")),
        }
    }
}

setting!(RequiredAcks);

pub struct CheckpointDelay(pub Duration);

impl FromNode for CheckpointDelay {
    fn from_node(node: &Node) -> Result<Self> {
        let TimeSpan(delay) = TimeSpan::from_node(node)?;
        if delay.as_secs() > HOUR.as_secs() {
            return Err(node.error("must be at most 1h"));
        }
        Ok(Self(delay))
    }
}

setting!(CheckpointDelay);

pub struct WindowBytes(pub usize);

impl FromNode for WindowBytes {
    fn from_node(node: &Node) -> Result<Self> {
        let bytes = Size::from_node(node)?.0.as_u64();
        if !(MIN_WINDOW_BYTES..=MAX_WINDOW_BYTES).contains(&bytes) {
            return Err(node.error("must be from 1MiB to 1GiB"));
        }
        Ok(Self(bytes as usize))
    }
}

setting!(WindowBytes);

pub struct RequestTimeout(pub Duration);

impl FromNode for RequestTimeout {
    fn from_node(node: &Node) -> Result<Self> {
        let TimeSpan(timeout) = TimeSpan::from_node(node)?;
        if !(1..=HOUR.as_millis()).contains(&timeout.as_millis()) {
            return Err(node.error("must be from 1ms to 1h"));
        }
        Ok(Self(timeout))
    }
}

setting!(RequestTimeout);

/// A regular expression that must match a whole name.
pub struct TopicPattern(pub Regex);

impl FromNode for TopicPattern {
    fn from_node(node: &Node) -> Result<Self> {
        match Regex::new(&format!("^(?:{})$", node.text()?)) {
            Ok(pattern) => Ok(Self(pattern)),
            Err(_) => Err(node.error("must be a regular expression")),
        }
    }
}

setting!(TopicPattern);

impl FromNode for OffsetSpec {
    fn from_node(node: &Node) -> Result<Self> {
        node.text()?.parse().map_err(|why| node.error(why))
    }
}

setting!(OffsetSpec);

/// Hands each name and value of a `client` table to `pass_through`.
pub fn read_client_table(
    table: &Node,
    mut pass_through: impl FnMut(&str, Secret) -> Result<()>,
) -> Result<()> {
    for entry in table.dotted_entries()? {
        let value = Secret::new(entry.text()?);
        pass_through(&entry.key, value).map_err(|error| entry.place.locate(error))?;
    }
    Ok(())
}
