//! Bundles in OCI registries, in the layout of the CNCF's Wasm OCI artifact: one `application/wasm`
//! layer. The signature travels as an annotation of the registry's manifest.

mod cache;
mod reference;
mod session;

use serde::Deserialize;
use serde_json::{Value, json};
use weir_model::{Error, Result};
use weir_sandbox::Limits;

pub use self::cache::BundleCache;
pub use self::reference::Reference;
use self::session::Session;
use crate::{Artifact, Digest, Manifest, Signature};

const IMAGE_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";
const SIGNATURE: &str = "weir.signature";
const MAX_MANIFEST_BYTES: u64 = 4 << 20;

pub struct PulledBundle {
    pub artifact: Artifact,
    /// Of the registry's manifest, as a reference pins it.
    pub digest: Digest,
}

#[derive(Deserialize)]
struct Image {
    layers: Vec<Layer>,
    #[serde(default)]
    annotations: Value,
}

#[derive(Deserialize)]
struct Layer {
    #[serde(rename = "mediaType")]
    media_type: String,
    digest: Digest,
    size: u64,
}

/// One repository. Its calls block.
pub struct Registry<'a> {
    reference: &'a Reference,
    session: Session,
}

impl<'a> Registry<'a> {
    pub fn connect(reference: &'a Reference) -> Result<Self> {
        Ok(Self {
            session: Session::open(reference)?,
            reference,
        })
    }

    /// Returns the digest that pins what was pushed. The same bundle and signature give the same one.
    pub fn push(
        &mut self,
        bundle: &Artifact,
        manifest: &Manifest,
        imports: &[String],
    ) -> Result<Digest> {
        let (Some(tag), None) = (&self.reference.tag, self.reference.digest) else {
            return Err(Error::usage("a bundle is pushed to a tag, with no digest")
                .remedy(format!("write it as oci://HOST/NAME:{}", manifest.version)));
        };
        let config = json!({
            // The layout wants a time, and the real one would make each push differ.
            "created": "1970-01-01T00:00:00Z",
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [Digest::of(&bundle.bytes)],
            "component": {"exports": [weir_sandbox::INTERFACE], "imports": imports},
        });
        let mut image = json!({
            "schemaVersion": 2,
            "mediaType": IMAGE_MANIFEST,
            "config": self.upload(CONFIG, config.to_string().as_bytes())?,
            "layers": [self.upload(LAYER, &bundle.bytes)?],
            "annotations": {
                "org.opencontainers.image.description": manifest.description,
                "org.opencontainers.image.licenses": manifest.license,
                "org.opencontainers.image.version": manifest.version,
            },
        });
        image["layers"][0]["annotations"] =
            json!({"org.opencontainers.image.title": manifest.file_name()});
        if let Some(signature) = &bundle.signature {
            image["annotations"][SIGNATURE] = Signature::parse(signature)?.to_string().into();
        }
        let image = image.to_string();
        let url = self.session.url(&format!("manifests/{tag}"))?;
        self.session
            .send("PUT", &url, Some((IMAGE_MANIFEST, image.as_bytes())))?
            .expect_success()?;
        Ok(Digest::of(image.as_bytes()))
    }

    /// Returns the blob's descriptor.
    fn upload(&mut self, media_type: &str, bytes: &[u8]) -> Result<Value> {
        let (digest, binary) = (Digest::of(bytes), "application/octet-stream");
        let start = self.session.url("blobs/uploads/")?;
        let mut url = self
            .session
            .send("POST", &start, Some((binary, &[])))?
            .expect_success()?
            .location(&start)?;
        url.query_pairs_mut()
            .append_pair("digest", &digest.to_string());
        self.session
            .send("PUT", &url, Some((binary, bytes)))?
            .expect_success()?;
        Ok(json!({"mediaType": media_type, "digest": digest, "size": bytes.len()}))
    }

    pub fn pull(&mut self, limits: &Limits) -> Result<PulledBundle> {
        let Reference {
            tag,
            digest: pinned,
            ..
        } = self.reference;
        let name = tag
            .clone()
            .or(pinned.map(String::from))
            .unwrap_or_else(|| "latest".into());
        let bytes = self.fetch(&format!("manifests/{name}"), MAX_MANIFEST_BYTES)?;
        let digest = Digest::of(&bytes);
        let not_wasm = || {
            Error::usage("it is not a WebAssembly artifact with one layer")
                .remedy("push a bundle there")
        };
        let image: Image = serde_json::from_slice(&bytes).map_err(|_| not_wasm())?;
        let [layer] = <[Layer; 1]>::try_from(image.layers).map_err(|_| not_wasm())?;
        if let Some(pinned) = pinned.filter(|pinned| ![digest, layer.digest].contains(pinned)) {
            let Some(tag) = tag else {
                return Err(altered("a manifest"));
            };
            return Err(Error::usage(format!(
                "tag {tag} has moved: it names {digest}, not the pinned {pinned}"
            ))
            .remedy(
                "vet the new bundle and pin its digest, or leave the tag out to run the pinned one",
            ));
        }
        if layer.media_type != LAYER {
            return Err(not_wasm());
        }
        limits.admit_component(layer.size)?;
        let signature = image.annotations[SIGNATURE].as_str().map(Into::into);
        Ok(PulledBundle {
            artifact: Artifact {
                bytes: self.blob(layer.digest, limits)?,
                signature,
            },
            digest,
        })
    }

    fn blob(&mut self, digest: Digest, limits: &Limits) -> Result<Vec<u8>> {
        let bytes = self.fetch(&format!("blobs/{digest}"), limits.component.as_u64())?;
        limits.admit_component(bytes.len() as u64)?;
        if Digest::of(&bytes) == digest {
            Ok(bytes)
        } else {
            Err(altered("a file"))
        }
    }

    fn fetch(&mut self, path: &str, most: u64) -> Result<Vec<u8>> {
        let url = self.session.url(path)?;
        self.session
            .send("GET", &url, None)?
            .expect_success()?
            .bytes(most)
    }
}

fn altered(what: &str) -> Error {
    Error::fatal(format!(
        "the registry gave {what} that does not match its digest"
    ))
    .remedy("it is damaged or has been tampered with; push the bundle again")
}
