//! Types for the settings that many sections have: counts, sizes, times, paths and names.

use std::borrow::Cow;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use weir_model::{Result, topic};
use weir_names::Glob;

use crate::located::{FromNode, deserialize_from_node};
use crate::node::Node;
use crate::setting;

const LONGEST_TIME_SPAN: Duration = Duration::from_secs(7 * 24 * 3600);

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count<const MIN: usize, const MAX: usize>(pub usize);

impl<const MIN: usize, const MAX: usize> FromNode for Count<MIN, MAX> {
    fn from_node(node: &Node) -> Result<Self> {
        match node.text().unwrap_or_default().trim().parse() {
            Ok(count) if (MIN..=MAX).contains(&count) => Ok(Self(count)),
            _ => Err(node.error(format_args!("must be a whole number from {MIN} to {MAX}"))),
        }
    }
}

impl<'de, const MIN: usize, const MAX: usize> Deserialize<'de> for Count<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_from_node(deserializer)
    }
}

impl<const MIN: usize, const MAX: usize> JsonSchema for Count<MIN, MAX> {
    fn schema_name() -> Cow<'static, str> {
        format!("Count from {MIN} to {MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer", "minimum": MIN, "maximum": MAX})
    }
}

/// A number of bytes, with or without a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub ByteSize);

impl FromNode for Size {
    fn from_node(node: &Node) -> Result<Self> {
        match node.text().unwrap_or_default().trim().parse() {
            Ok(size) => Ok(Self(size)),
            Err(_) => Err(node.error("must be a size, such as 500000, \"500kB\" or \"64MiB\"")),
        }
    }
}

setting!(Size);

/// A time with its unit, above zero and up to seven days.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeSpan(pub Duration);

impl FromNode for TimeSpan {
    fn from_node(node: &Node) -> Result<Self> {
        let text = node.text().unwrap_or_default().to_lowercase();
        match humantime::parse_duration(&text) {
            Ok(time) if !time.is_zero() && time.as_secs() <= LONGEST_TIME_SPAN.as_secs() => {
                Ok(Self(time))
            }
            _ => Err(node.error(
                "must be a time of up to 7 days, with its unit, such as \"500ms\" or \"2s\"",
            )),
        }
    }
}

setting!(TimeSpan);

/// A path, which is relative to the file or the folder in which it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilePath(pub PathBuf);

impl FromNode for FilePath {
    fn from_node(node: &Node) -> Result<Self> {
        Ok(Self(node.place.path(&node.text()?)))
    }
}

setting!(FilePath);

/// A name in which `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamePattern(pub Glob);

impl NamePattern {
    pub fn globs(patterns: &[Self]) -> Vec<Glob> {
        patterns.iter().map(|pattern| pattern.0.clone()).collect()
    }
}

impl FromNode for NamePattern {
    fn from_node(node: &Node) -> Result<Self> {
        Ok(Self(Glob::new(&node.text()?)))
    }
}

setting!(NamePattern);

/// A legal name for a topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicName(pub String);

impl FromNode for TopicName {
    fn from_node(node: &Node) -> Result<Self> {
        let name = node.text()?;
        match topic::fault(&name) {
            Some(fault) => Err(node.error(fault)),
            None => Ok(Self(name)),
        }
    }
}

setting!(TopicName);

/// The text of a certificate or key. It may be secret, so it cannot be printed.
#[derive(Clone)]
pub struct Pem(pub String);

impl FromNode for Pem {
    fn from_node(node: &Node) -> Result<Self> {
        let text = node.text()?;
        if !text.contains("-----BEGIN ") {
            let error = node.error("must be PEM text");
            return Err(error.remedy("to read it from a file, write ${file:PATH}"));
        }
        Ok(Self(text))
    }
}

setting!(Pem);

/// An address to listen on. Its error gives `USUAL_PORT` as an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String")]
pub struct ListenAddress<const USUAL_PORT: u16>(pub SocketAddr);

impl<const USUAL_PORT: u16> FromNode for ListenAddress<USUAL_PORT> {
    fn from_node(node: &Node) -> Result<Self> {
        let mut addresses = node.text()?.to_socket_addrs().into_iter().flatten();
        match addresses.next() {
            Some(address) => Ok(Self(address)),
            None => Err(node.error(format_args!(
                "must be an address and port, such as \"127.0.0.1:{USUAL_PORT}\""
            ))),
        }
    }
}

impl<'de, const USUAL_PORT: u16> Deserialize<'de> for ListenAddress<USUAL_PORT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_from_node(deserializer)
    }
}
