//! The manifest of an OCI image, as far as Weir uses it.

use serde::Deserialize;
use serde_json::Value;

use crate::digest::Digest;

pub const IMAGE_MEDIA_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// The names of annotations.
pub mod annotation {
    pub const DESCRIPTION: &str = "org.opencontainers.image.description";
    pub const LICENSES: &str = "org.opencontainers.image.licenses";
    pub const TITLE: &str = "org.opencontainers.image.title";
    pub const VERSION: &str = "org.opencontainers.image.version";
    pub const SIGNATURE: &str = "weir.signature";
}

#[derive(Deserialize)]
pub struct ImageManifest {
    pub layers: Vec<Layer>,
    #[serde(default)]
    annotations: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Layer {
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
}

impl ImageManifest {
    pub fn signature(&self) -> Option<&str> {
        self.annotations[annotation::SIGNATURE].as_str()
    }
}
