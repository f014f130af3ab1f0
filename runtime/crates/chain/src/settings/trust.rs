//! `[trust]`: whose code may run as a step.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_bundle::{Digest, PublicKey, Trust};
use weir_config::{FromNode, Node, setting};
use weir_model::Result;

/// `[trust]`. Reading it also reads the files of its keys.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct TrustSettings {
    /// The public keys whose signatures are trusted. Each is a file's path, or PEM text.
    keys: Option<TrustedKeys>,
    /// The digests of files that are trusted without a signature.
    digests: Option<Vec<TrustedDigest>>,
    /// Whether the transforms that are part of this binary may run. The default is true.
    standard: Option<bool>,
}

impl TrustSettings {
    /// Returns the keys and digests that a step's code is checked against.
    pub(crate) fn trust(&self) -> Trust {
        let mut trust = Trust::default();
        if let Some(trusted) = &self.keys {
            trust.keys.clone_from(&trusted.keys);
        }
        for TrustedDigest(digest) in self.digests.clone().unwrap_or_default() {
            trust.digests.push(digest);
        }
        trust
    }

    pub(crate) fn allows_standard(&self) -> bool {
        self.standard.unwrap_or(true)
    }

    pub(super) fn key_files(&self) -> &[PathBuf] {
        self.keys.as_ref().map_or(&[], |trusted| &trusted.files)
    }
}

#[derive(Clone, Default)]
struct TrustedKeys {
    keys: Vec<PublicKey>,
    /// The files that some of the keys were read from.
    files: Vec<PathBuf>,
}

impl FromNode for TrustedKeys {
    fn from_node(node: &Node) -> Result<Self> {
        let mut trusted = Self::default();
        for (index, item) in node.items().iter().enumerate() {
            let text = item.text()?;
            let key = if text.contains("-----BEGIN") {
                PublicKey::parse(&text, format!("key {}", index + 1))
            } else {
                let path = item.place.path(&text);
                trusted.files.push(path.clone());
                PublicKey::read(&path)
            };
            let key = key.map_err(|error| error.within(&item.place))?;
            trusted.keys.push(key);
        }
        Ok(trusted)
    }
}

setting!(TrustedKeys, Vec<String>);

#[derive(Clone)]
struct TrustedDigest(Digest);

impl FromNode for TrustedDigest {
    fn from_node(node: &Node) -> Result<Self> {
        match node.text()?.trim().parse() {
            Ok(digest) => Ok(Self(digest)),
            Err(problem) => Err(node.error(problem)),
        }
    }
}

setting!(TrustedDigest);
