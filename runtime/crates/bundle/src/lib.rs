//! Packs, signs, verifies and fetches the files that transforms travel in.
//!
//! An [`Artifact`] is a file's bytes with their detached signature. A bundle is an artifact whose
//! component carries a [`Manifest`]. [`Trust`] decides whether an artifact may be opened, and looks
//! at nothing but its bytes and signature to do so. A [`Registry`] stores bundles, and a
//! [`BundleCache`] keeps those that a pipeline has pulled.

mod artifact;
mod digest;
mod file;
mod keys;
mod manifest;
mod oci;
mod section;
mod trust;

pub use artifact::{Artifact, signature_path};
pub use digest::Digest;
pub use file::write_whole;
pub use keys::{PrivateKey, PublicKey, Signature};
pub use manifest::{CaseFile, Ceilings, Manifest, Offer};
pub use oci::{BundleCache, PulledBundle, Reference, Registry};
pub use trust::{Trust, TrustReason};
