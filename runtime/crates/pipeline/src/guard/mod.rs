//! Keeps data in. The sandbox holds each step to its grant and plan; these rules look at the chain
//! as a whole, at what it did in earlier runs, and at what finally leaves.

mod lineage;
mod memory;
mod topics;
mod tripwire;

pub use lineage::{Lineage, Stage};
pub use memory::{Memory, Summary, Watch};
pub use topics::TopicClaims;
pub use tripwire::Tripwire;

use sha2::{Digest, Sha256};

/// Tells texts apart without storing them.
pub fn digest(text: &[u8]) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}
