//! What a bundle says about itself. This is a stored format: a change here is a change of `format`.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_model::{Error, Result};
use weir_sandbox::{Allow, Grant, Limits, printable};

const FORMAT: u32 = 1;
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    pub license: String,
    pub transforms: Vec<Offer>,
    pub cases: Vec<CaseFile>,
}

/// One transform, with the most that it asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub settings: serde_json::Value,
    pub grant: Vec<String>,
    pub allow: Vec<String>,
    pub limits: Ceilings,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CaseFile {
    pub file: String,
    pub text: String,
}

/// A step's limits, less that on the file's own size. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ceilings {
    pub memory: u64,
    pub time_ms: u64,
    pub stack: u64,
    pub handles: usize,
    pub log: u64,
    pub events: usize,
    pub output: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    #[serde(flatten)]
    manifest: T,
}

impl Manifest {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let malformed = |error: serde_json::Error| {
            Error::usage(format!(
                "this bundle's manifest is malformed: {}",
                printable(&error.to_string())
            ))
            .remedy("pack it again")
        };
        admit(bytes)?;
        let Stored {
            format,
            manifest: (),
        } = serde_json::from_slice(bytes).map_err(malformed)?;
        if format != FORMAT {
            return Err(Error::usage(format!(
                "this bundle has format {format}, and this Weir reads format {FORMAT}"
            ))
            .remedy("run a newer Weir"));
        }
        serde_json::from_slice(bytes).map_err(malformed)
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let bytes = serde_json::to_vec(&Stored {
            format: FORMAT,
            manifest: self,
        })
        .map_err(|error| Error::fatal(format!("cannot write the manifest: {error}")))?;
        admit(&bytes).map(|()| bytes)
    }

    /// `NAME-VERSION.wasm`, with nothing in it that could leave a folder.
    pub fn file_name(&self) -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
        format!("{}-{}.wasm", self.name, self.version).replace(|c| !is_plain(c), "_")
    }

    /// The named transform, or the only one.
    pub fn offer(&self, name: Option<&str>) -> Result<&Offer> {
        weir_sandbox::pick_transform(&self.transforms, |offer| &offer.name, name)
    }
}

fn admit(manifest: &[u8]) -> Result<()> {
    match manifest.len() > MAX_BYTES {
        true => Err(Error::usage(format!(
            "the manifest is larger than {} MiB",
            MAX_BYTES >> 20
        ))
        .remedy("pack fewer or smaller cases")),
        false => Ok(()),
    }
}

impl Offer {
    /// What both the operator and the manifest allow.
    pub fn narrow(&self, grant: &Grant) -> Result<Grant> {
        let Grant::Only { columns, allow, .. } = grant else {
            let list = |names: &[String]| printable(&serde_json::Value::from(names).to_string());
            return Err(
                Error::usage("a step that uses a bundle needs `grant`").remedy(format!(
                    "say what you trust it with; it asks for at most grant = {} and allow = {}",
                    list(&self.grant),
                    list(&self.allow)
                )),
            );
        };
        let asked = self
            .grant
            .iter()
            .map(|name| name.parse())
            .collect::<Result<_, _>>();
        let asked = asked
            .map_err(|_| Error::usage("this bundle's manifest has a malformed column name"))?;
        let is_asked = |allow: &&Allow| self.allow.iter().any(|name| name == allow.as_str());
        Ok(Grant::Only {
            columns: columns.clone(),
            allow: allow.iter().filter(is_asked).copied().collect(),
            asked: Some(asked),
        })
    }
}

impl Ceilings {
    /// The lower of each pair.
    pub fn narrow(&self, mut limits: Limits) -> Limits {
        for (size, most) in [
            (&mut limits.memory, self.memory),
            (&mut limits.stack, self.stack),
            (&mut limits.log, self.log),
            (&mut limits.output, self.output),
        ] {
            size.0 = size.0.min(most);
        }
        Limits {
            time: limits.time.min(Duration::from_millis(self.time_ms)),
            handles: limits.handles.min(self.handles),
            events: limits.events.min(self.events),
            ..limits
        }
    }
}

impl From<Limits> for Ceilings {
    fn from(limits: Limits) -> Self {
        Self {
            memory: limits.memory.0,
            time_ms: u64::try_from(limits.time.as_millis()).unwrap_or(u64::MAX),
            stack: limits.stack.0,
            handles: limits.handles,
            log: limits.log.0,
            events: limits.events,
            output: limits.output.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST_FORMAT: &str = r#"{"format":1,"name":"geo","version":"1.2.0","description":"d","license":"MIT","transforms":[{"name":"geo","description":"","settings":{"type":"object"},"grant":["post*"],"allow":["topic"],"limits":{"memory":1048576,"time_ms":5000,"stack":65536,"handles":9,"log":0,"events":1,"output":2048}}],"cases":[{"file":"a.toml","text":""}]}"#;

    #[test]
    fn the_first_format_reads_and_is_written_byte_for_byte() {
        assert_eq!(
            Manifest::parse(FIRST_FORMAT.as_bytes())
                .unwrap()
                .to_bytes()
                .unwrap(),
            FIRST_FORMAT.as_bytes()
        );
    }

    #[test]
    fn a_newer_format_is_refused_by_name() {
        assert!(
            Manifest::parse(br#"{"format":2,"name":[]}"#)
                .unwrap_err()
                .cause
                .contains("has format 2")
        );
    }

    #[test]
    fn a_step_gets_no_more_than_both_sides_allow() {
        let manifest = Manifest::parse(FIRST_FORMAT.as_bytes()).unwrap();
        let offer = manifest.offer(None).unwrap();
        let columns = vec!["*code".parse().unwrap()];
        let grant = offer
            .narrow(&Grant::Only {
                columns,
                allow: vec![Allow::Key],
                asked: None,
            })
            .unwrap();
        assert_eq!(
            ["postcode", "barcode", "postbox"].map(|column| grant.covers("t", column)),
            [true, false, false]
        );
        assert!(!grant.allows(Allow::Key) && !grant.allows(Allow::Topic));
        let limits = offer.limits.narrow(Limits::default());
        assert_eq!(
            (limits.memory.0, limits.time),
            (1 << 20, Limits::default().time)
        );
    }
}
