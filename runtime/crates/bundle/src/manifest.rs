//! What a bundle says about itself.
//!
//! This is a stored format: a change to these types needs a new `FORMAT`.

use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use weir_model::{Error, Result};
use weir_sandbox::{Allow, Grant, Limits, printable};

const FORMAT: u32 = 1;
const MAX_BYTES: usize = 16 << 20;

/// A bundle's name and version, the transforms that it offers, and its test cases.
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
    /// The JSON Schema of its settings.
    pub settings: serde_json::Value,
    pub grant: Vec<String>,
    pub allow: Vec<String>,
    pub limits: Ceilings,
}

/// A file of test cases, with its path in the project.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CaseFile {
    pub file: String,
    pub text: String,
}

/// The highest limits that a transform asks for: all but that on the file's own size. Sizes are in
/// bytes.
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

/// A manifest as it is stored, with the version of its format first.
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
        check_size(bytes)?;
        // The format is read alone first, since the rest of a newer manifest may not parse.
        let header: Stored<()> = serde_json::from_slice(bytes).map_err(malformed)?;
        let format = header.format;
        if format != FORMAT {
            return Err(Error::usage(format!(
                "this bundle has format {format}, and this Weir reads format {FORMAT}"
            ))
            .remedy("run a newer Weir"));
        }
        serde_json::from_slice(bytes).map_err(malformed)
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let stored = Stored {
            format: FORMAT,
            manifest: self,
        };
        let bytes = serde_json::to_vec(&stored)
            .map_err(|error| Error::fatal(format!("cannot write the manifest: {error}")))?;
        check_size(&bytes)?;
        Ok(bytes)
    }

    /// Returns `NAME-VERSION.wasm`, with nothing in it that could leave a folder.
    pub fn file_name(&self) -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
        format!("{}-{}.wasm", self.name, self.version).replace(|c| !is_plain(c), "_")
    }

    /// Returns the named transform, or the only one.
    pub fn offer(&self, name: Option<&str>) -> Result<&Offer> {
        weir_sandbox::pick_transform(&self.transforms, |offer| &offer.name, name)
    }
}

fn check_size(manifest: &[u8]) -> Result<()> {
    if manifest.len() > MAX_BYTES {
        let cause = format!("the manifest is larger than {} MiB", MAX_BYTES >> 20);
        return Err(Error::usage(cause).remedy("pack fewer or smaller cases"));
    }
    Ok(())
}

impl Offer {
    /// Returns what both the operator's grant and the manifest allow.
    pub fn narrow(&self, grant: &Grant) -> Result<Grant> {
        let Grant::Only { columns, allow, .. } = grant else {
            return Err(self.needs_grant());
        };
        let mut asked_columns = Vec::new();
        for name in &self.grant {
            let column = name
                .parse()
                .map_err(|_| Error::usage("this bundle's manifest has a malformed column name"))?;
            asked_columns.push(column);
        }
        let mut allowed_by_both = allow.clone();
        allowed_by_both.retain(|&allow| self.asks_for(allow));
        Ok(Grant::Only {
            columns: columns.clone(),
            allow: allowed_by_both,
            asked: Some(asked_columns),
        })
    }

    fn asks_for(&self, allow: Allow) -> bool {
        self.allow.iter().any(|name| name == allow.as_str())
    }

    fn needs_grant(&self) -> Error {
        let list = |names: &[String]| printable(&serde_json::Value::from(names).to_string());
        Error::usage("a step that uses a bundle needs `grant`").remedy(format!(
            "say what you trust it with; it asks for at most grant = {} and allow = {}",
            list(&self.grant),
            list(&self.allow)
        ))
    }
}

impl Ceilings {
    /// Returns the step's limits, each lowered to its ceiling.
    pub fn narrow(&self, limits: Limits) -> Limits {
        Limits {
            memory: limits.memory.min(ByteSize(self.memory)),
            time: limits.time.min(Duration::from_millis(self.time_ms)),
            stack: limits.stack.min(ByteSize(self.stack)),
            handles: limits.handles.min(self.handles),
            log: limits.log.min(ByteSize(self.log)),
            events: limits.events.min(self.events),
            output: limits.output.min(ByteSize(self.output)),
            component: limits.component,
        }
    }
}

impl From<Limits> for Ceilings {
    fn from(limits: Limits) -> Self {
        Self {
            memory: limits.memory.as_u64(),
            time_ms: u64::try_from(limits.time.as_millis()).unwrap_or(u64::MAX),
            stack: limits.stack.as_u64(),
            handles: limits.handles,
            log: limits.log.as_u64(),
            events: limits.events,
            output: limits.output.as_u64(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST_FORMAT: &str = concat!(
        r#"{"format":1,"name":"geo","version":"1.2.0","description":"d","license":"MIT","#,
        r#""transforms":[{"name":"geo","description":"","settings":{"type":"object"},"#,
        r#""grant":["post*"],"allow":["topic"],"#,
        r#""limits":{"memory":1048576,"time_ms":5000,"stack":65536,"#,
        r#""handles":9,"log":0,"events":1,"output":2048}}],"#,
        r#""cases":[{"file":"a.toml","text":""}]}"#,
    );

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
