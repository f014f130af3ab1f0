//! Pushes and pulls bundles in the layout of the CNCF's Wasm OCI artifact.
//!
//! The bundle is the one `application/wasm` layer of an image. Its signature travels as an
//! annotation of the image's manifest, which is not the bundle's own [`Manifest`].

use reqwest::Method;
use serde_json::{Value, json};
use weir_model::{Error, Result};
use weir_sandbox::Limits;

use super::http::Request;
use super::image::{IMAGE_MEDIA_TYPE, ImageManifest, annotation};
use super::login::saved_credential;
use super::reference::Reference;
use super::session::{FindCredential, Session};
use crate::artifact::Artifact;
use crate::digest::Digest;
use crate::keys::Signature;
use crate::manifest::Manifest;

const CONFIG_MEDIA_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_MEDIA_TYPE: &str = "application/wasm";
const UPLOAD_CONTENT_TYPE: &str = "application/octet-stream";
const MAX_IMAGE_MANIFEST_BYTES: u64 = 4 << 20;

/// A bundle from a registry. Its digests have been checked, and its signature has not.
pub struct PulledBundle {
    pub artifact: Artifact,
    /// The digest of the image's manifest, which is what a reference pins.
    pub digest: Digest,
}

/// A client for one reference. Its calls block, so they must not be made from async code.
pub struct Registry<'a> {
    reference: &'a Reference,
    session: Session,
}

impl<'a> Registry<'a> {
    pub fn connect(reference: &'a Reference) -> Result<Self> {
        Self::connect_with(reference, saved_credential)
    }

    pub(super) fn connect_with(
        reference: &'a Reference,
        find_credential: FindCredential,
    ) -> Result<Self> {
        let session = Session::open(reference, find_credential)?;
        Ok(Self { reference, session })
    }

    /// Pushes a bundle, and returns the digest that pins it.
    ///
    /// The same bundle and signature always give the same digest. Users have pinned such digests,
    /// so the JSON below must keep its members and their order.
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
        let config = self.push_blob(CONFIG_MEDIA_TYPE, config.to_string().as_bytes())?;
        let mut layer = self.push_blob(LAYER_MEDIA_TYPE, &bundle.bytes)?;
        layer["annotations"] = json!({annotation::TITLE: manifest.file_name()});

        let mut annotations = json!({
            annotation::DESCRIPTION: manifest.description,
            annotation::LICENSES: manifest.license,
            annotation::VERSION: manifest.version,
        });
        if let Some(signature) = &bundle.signature {
            annotations[annotation::SIGNATURE] = Signature::parse(signature)?.to_string().into();
        }
        let image = json!({
            "schemaVersion": 2,
            "mediaType": IMAGE_MEDIA_TYPE,
            "config": config,
            "layers": [layer],
            "annotations": annotations,
        });
        let image = image.to_string().into_bytes();
        let url = self.session.url(&format!("manifests/{tag}"))?;
        let request = Request::with_body(Method::PUT, url, IMAGE_MEDIA_TYPE, &image);
        self.session.send(&request)?;
        Ok(Digest::of(&image))
    }

    /// Uploads a blob in one piece, and returns its descriptor.
    fn push_blob(&mut self, media_type: &str, bytes: &[u8]) -> Result<Value> {
        let uploads = self.session.url("blobs/uploads/")?;
        let begin = Request::with_body(Method::POST, uploads, UPLOAD_CONTENT_TYPE, &[]);
        let Some(mut url) = self.session.send(&begin)?.location() else {
            return Err(Error::fatal("the registry did not say where to upload to"));
        };
        let digest = Digest::of(bytes);
        url.query_pairs_mut()
            .append_pair("digest", &digest.to_string());
        let upload = Request::with_body(Method::PUT, url, UPLOAD_CONTENT_TYPE, bytes);
        self.session.send(&upload)?;
        Ok(json!({"mediaType": media_type, "digest": digest, "size": bytes.len()}))
    }

    /// Pulls the bundle that the reference names. One that is too large is refused unread.
    pub fn pull(&mut self, limits: &Limits) -> Result<PulledBundle> {
        // A tag comes before a digest, so that a tag which has moved from its pin is noticed.
        let path = match (&self.reference.tag, self.reference.digest) {
            (Some(tag), _) => format!("manifests/{tag}"),
            (None, Some(digest)) => format!("manifests/{digest}"),
            (None, None) => "manifests/latest".to_owned(),
        };
        let image_bytes = self.download(&path, MAX_IMAGE_MANIFEST_BYTES)?;
        let image_digest = Digest::of(&image_bytes);
        let image: ImageManifest = serde_json::from_slice(&image_bytes).map_err(|_| not_wasm())?;
        let [layer] = image.layers.as_slice() else {
            return Err(not_wasm());
        };
        self.check_pin(image_digest, layer.digest)?;
        if layer.media_type != LAYER_MEDIA_TYPE {
            return Err(not_wasm());
        }
        limits.admit_component(layer.size)?;

        let artifact = Artifact {
            bytes: self.pull_blob(layer.digest, limits)?,
            signature: image.signature().map(str::to_owned),
        };
        Ok(PulledBundle {
            artifact,
            digest: image_digest,
        })
    }

    /// Checks the reference's digest, which may be that of the image or of the bundle's own file.
    fn check_pin(&self, image_digest: Digest, layer_digest: Digest) -> Result<()> {
        let Some(pinned) = self.reference.digest else {
            return Ok(());
        };
        if pinned == image_digest || pinned == layer_digest {
            return Ok(());
        }
        let Some(tag) = &self.reference.tag else {
            return Err(digest_mismatch("a manifest"));
        };
        let cause =
            format!("tag {tag} has moved: it names {image_digest}, not the pinned {pinned}");
        Err(Error::usage(cause).remedy(
            "vet the new bundle and pin its digest, or leave the tag out to run the pinned one",
        ))
    }

    pub(super) fn pull_blob(&mut self, digest: Digest, limits: &Limits) -> Result<Vec<u8>> {
        let bytes = self.download(&format!("blobs/{digest}"), limits.component.as_u64())?;
        limits.admit_component(bytes.len() as u64)?;
        if Digest::of(&bytes) != digest {
            return Err(digest_mismatch("a file"));
        }
        Ok(bytes)
    }

    fn download(&mut self, path: &str, limit: u64) -> Result<Vec<u8>> {
        let request = Request::get(self.session.url(path)?);
        self.session.send(&request)?.read_up_to(limit)
    }
}

fn not_wasm() -> Error {
    Error::usage("it is not a WebAssembly artifact with one layer").remedy("push a bundle there")
}

fn digest_mismatch(what: &str) -> Error {
    Error::fatal(format!(
        "the registry gave {what} that does not match its digest"
    ))
    .remedy("it is damaged or has been tampered with; push the bundle again")
}
