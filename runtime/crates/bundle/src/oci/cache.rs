//! Keeps what a pipeline's registry references have resolved to, beside its checkpoint.
//!
//! A reference is resolved once. From then on the pipeline runs those bytes, wherever the tag
//! moves, and needs no registry.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use weir_model::{Error, Result};
use weir_sandbox::Limits;

use super::reference::Reference;
use super::registry::{PulledBundle, Registry};
use crate::artifact::Artifact;
use crate::digest::Digest;
use crate::file::{cannot_write, read_up_to, write_whole};

const RECORD_VERSION: u32 = 1;
const MAX_RECORD_BYTES: u64 = 8 << 20;
/// A record's file is named by this many hexadecimal digits of its reference's digest.
const RECORD_NAME_DIGITS: usize = 32;
const OWNER_ONLY: u32 = 0o700;

/// What one reference has resolved to. This is a stored format.
#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    reference: String,
    /// The digest of the image's manifest.
    digest: Digest,
    /// The digest of the bundle's file, which is kept under that name.
    file: Digest,
    signature: Option<String>,
}

/// The folder that holds one pipeline's pulled bundles.
#[derive(Clone, Debug)]
pub struct BundleCache {
    folder: PathBuf,
}

impl BundleCache {
    pub fn new(state_dir: &Path, pipeline: &str) -> Self {
        Self {
            folder: state_dir.join(format!("{pipeline}.bundles")),
        }
    }

    /// Returns what the reference has resolved to before, or else what it names in the registry.
    /// This writes nothing.
    pub fn fetch(&self, reference: &Reference, limits: &Limits) -> Result<PulledBundle> {
        let Some(record) = self.read_record(reference)? else {
            return Registry::connect(reference)?.pull(limits);
        };
        let bytes = match self.read_file(record.file, limits.component.as_u64()) {
            Some(bytes) => bytes,
            None => Registry::connect(reference)?.pull_blob(record.file, limits)?,
        };
        Ok(PulledBundle {
            artifact: Artifact {
                bytes,
                signature: record.signature,
            },
            digest: record.digest,
        })
    }

    /// Stores a bundle as what the reference resolves to. The record is written last, so that it
    /// never names a file that is not there.
    pub fn keep(&self, reference: &Reference, pulled: &PulledBundle) -> Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(OWNER_ONLY)
            .create(&self.folder)
            .map_err(|error| cannot_write(&self.folder, &error))?;
        let bytes = &pulled.artifact.bytes;
        let file = Digest::of(bytes);
        if self.read_file(file, bytes.len() as u64).is_none() {
            write_whole(&self.file_path(file), bytes)?;
        }
        if self.read_record(reference)?.is_some() {
            return Ok(());
        }
        tracing::info!(
            "{reference} is {}, and stays so for this pipeline",
            pulled.digest
        );
        let record = Record {
            version: RECORD_VERSION,
            reference: reference.to_string(),
            digest: pulled.digest,
            file,
            signature: pulled.artifact.signature.clone(),
        };
        let path = self.record_path(reference);
        let json =
            serde_json::to_vec(&record).map_err(|error| cannot_write(&path, &error.into()))?;
        write_whole(&path, &json)
    }

    /// Deletes the cache, and returns its folder if there was one.
    pub fn remove(&self) -> Result<Option<&Path>> {
        match fs::remove_dir_all(&self.folder) {
            Ok(()) => Ok(Some(&self.folder)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::fatal(format!(
                "cannot remove {}: {error}",
                self.folder.display()
            ))),
        }
    }

    /// Returns the file that has this digest, unless it is missing or damaged.
    fn read_file(&self, digest: Digest, limit: u64) -> Option<Vec<u8>> {
        let bytes = read_up_to(&self.file_path(digest), limit).ok()?;
        (Digest::of(&bytes) == digest).then_some(bytes)
    }

    fn read_record(&self, reference: &Reference) -> Result<Option<Record>> {
        let path = self.record_path(reference);
        let shown = path.display();
        let bytes = match read_up_to(&path, MAX_RECORD_BYTES) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(Error::fatal(format!("cannot read {shown}: {error}"))),
        };
        match serde_json::from_slice::<Record>(&bytes) {
            Ok(record) if record.version == RECORD_VERSION => Ok(Some(record)),
            _ => {
                let cause = format!("the record {shown} is damaged, or from a newer Weir");
                Err(Error::fatal(cause).remedy("delete it to resolve the reference again"))
            }
        }
    }

    fn record_path(&self, reference: &Reference) -> PathBuf {
        let digits = Digest::of(reference.to_string().as_bytes()).hex();
        self.folder
            .join(format!("{}.json", &digits[..RECORD_NAME_DIGITS]))
    }

    fn file_path(&self, digest: Digest) -> PathBuf {
        self.folder.join(format!("{}.wasm", digest.hex()))
    }
}
