//! The digest that checkpoints hold in place of a text, and as their checksum.

use sha2::{Digest, Sha256};

const DIGEST_BYTES: usize = 16;

/// Returns the first half of the SHA-256 of `bytes`, in hex. Stored checkpoints depend on it.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..DIGEST_BYTES])
}
