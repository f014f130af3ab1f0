//! Decides whether a transform's file may be loaded, by the keys and digests in `[trust]`.

use std::fmt;

use weir_model::{Error, Result};

use crate::artifact::Artifact;
use crate::digest::Digest;
use crate::keys::{PublicKey, Signature};

/// What the operator trusts: files that one of the keys signed, and files with one of the digests.
#[derive(Clone, Default)]
pub struct Trust {
    pub keys: Vec<PublicKey>,
    pub digests: Vec<Digest>,
}

/// Why an artifact is trusted.
pub enum TrustReason<'a> {
    Digest,
    Key(&'a PublicKey),
}

impl fmt::Display for TrustReason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Digest => f.write_str("trusted by its digest"),
            Self::Key(key) => write!(f, "signed by {key}"),
        }
    }
}

impl Trust {
    /// Returns why the artifact is trusted, or refuses it. This parses nothing in the artifact, so
    /// an untrusted one reaches no parser or compiler.
    pub fn admit(&self, artifact: &Artifact) -> Result<TrustReason<'_>> {
        let digest = Digest::of(&artifact.bytes);
        if self.digests.contains(&digest) {
            return Ok(TrustReason::Digest);
        }
        let trust_digest =
            format!("if you have vetted this very file, add {digest} to `digests` in [trust]");
        if self.keys.is_empty() {
            return Err(
                Error::usage("its digest is not among the trusted ones").remedy(trust_digest)
            );
        }
        let Some(signature) = &artifact.signature else {
            return Err(Error::usage("it has no signature").remedy(format!(
                "keep the .sig file of `runtime bundle sign` beside it; or, {trust_digest}"
            )));
        };
        let signature = Signature::parse(signature)?;
        for key in &self.keys {
            if key.verifies(&artifact.bytes, &signature) {
                return Ok(TrustReason::Key(key));
            }
        }
        let tried: Vec<_> = self.keys.iter().map(ToString::to_string).collect();
        let cause = format!("its signature does not match: tried {}", tried.join(", "));
        Err(Error::usage(cause).remedy(
            "the file has changed since it was signed, or another key signed it; \
             get it from its author again",
        ))
    }
}
