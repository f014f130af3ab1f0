//! `[trust]`: the keys and digests that vouch for a transform.

use std::fmt;

use weir_model::{Error, Result};

use crate::{Artifact, Digest, PublicKey, Signature};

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
    /// Parses nothing in the artifact, so an untrusted one reaches no parser or compiler.
    pub fn admit(&self, artifact: &Artifact) -> Result<TrustReason<'_>> {
        let digest = Digest::of(&artifact.bytes);
        if self.digests.contains(&digest) {
            return Ok(TrustReason::Digest);
        }
        let vetted =
            format!("if you have vetted this very file, add {digest} to `digests` in [trust]");
        if self.keys.is_empty() {
            return Err(Error::usage("its digest is not among the trusted ones").remedy(vetted));
        }
        let Some(signature) = &artifact.signature else {
            return Err(Error::usage("it has no signature").remedy(format!(
                "keep the .sig file of `runtime bundle sign` beside it; or, {vetted}"
            )));
        };
        let signature = Signature::parse(signature)?;
        let signer = self
            .keys
            .iter()
            .find(|key| key.verifies(&artifact.bytes, &signature));
        signer.map(TrustReason::Key).ok_or_else(|| {
            let keys: Vec<_> = self.keys.iter().map(ToString::to_string).collect();
            Error::usage(format!("its signature does not match: tried {}", keys.join(", "))).remedy(
                "the file has changed since it was signed, or another key signed it; get it from its author again",
            )
        })
    }
}
