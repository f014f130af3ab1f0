//! What a pipeline's registry references have resolved to, kept beside its checkpoint.
//!
//! A reference is resolved once. From then on the pipeline runs those bytes, wherever the tag moves,
//! and needs no registry.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use weir_model::{Error, Result};
use weir_sandbox::Limits;

use super::{PulledBundle, Reference, Registry};
use crate::artifact::{read_up_to, unwritable};
use crate::{Artifact, Digest, write_whole};

const VERSION: u32 = 1;
const MAX_RECORD_BYTES: u64 = 8 << 20;

/// A stored format.
#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    reference: String,
    digest: Digest,
    file: Digest,
    signature: Option<String>,
}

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

    /// What the reference has resolved to before, or else what it names now. Writes nothing.
    pub fn fetch(&self, reference: &Reference, limits: &Limits) -> Result<PulledBundle> {
        let Some(Record {
            digest,
            file,
            signature,
            ..
        }) = self.record(reference)?
        else {
            return Registry::connect(reference)?.pull(limits);
        };
        let bytes = match self.kept(file, limits.component.as_u64()) {
            Some(bytes) => bytes,
            None => Registry::connect(reference)?.blob(file, limits)?,
        };
        Ok(PulledBundle {
            artifact: Artifact { bytes, signature },
            digest,
        })
    }

    /// The record comes last, so that it never names a file that is not there.
    pub fn keep(&self, reference: &Reference, pulled: &PulledBundle) -> Result<()> {
        let Artifact { bytes, signature } = &pulled.artifact;
        let (file, folder) = (Digest::of(bytes), &self.folder);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .map_err(|error| unwritable(folder, &error))?;
        if self.kept(file, bytes.len() as u64).is_none() {
            write_whole(&self.file_path(file), bytes)?;
        }
        if self.record(reference)?.is_some() {
            return Ok(());
        }
        tracing::info!(
            "{reference} is {}, and stays so for this pipeline",
            pulled.digest
        );
        let (digest, signature) = (pulled.digest, signature.clone());
        let record = Record {
            version: VERSION,
            reference: reference.to_string(),
            digest,
            file,
            signature,
        };
        write_whole(
            &self.record_path(reference),
            &serde_json::to_vec(&record).unwrap_or_default(),
        )
    }

    /// Returns the folder, if there was one.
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

    fn kept(&self, file: Digest, most: u64) -> Option<Vec<u8>> {
        read_up_to(&self.file_path(file), most)
            .ok()
            .filter(|bytes| Digest::of(bytes) == file)
    }

    fn record(&self, reference: &Reference) -> Result<Option<Record>> {
        let path = self.record_path(reference);
        let bytes = match read_up_to(&path, MAX_RECORD_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| {
                Error::fatal(format!("cannot read {}: {error}", path.display()))
            })?,
        };
        let record = serde_json::from_slice(&bytes)
            .ok()
            .filter(|record: &Record| record.version == VERSION);
        record.map(Some).ok_or_else(|| {
            Error::fatal(format!(
                "the record {} is damaged, or from a newer Weir",
                path.display()
            ))
            .remedy("delete it to resolve the reference again")
        })
    }

    fn record_path(&self, reference: &Reference) -> PathBuf {
        self.folder.join(format!(
            "{}.json",
            &Digest::of(reference.to_string().as_bytes()).hex()[..32]
        ))
    }

    fn file_path(&self, file: Digest) -> PathBuf {
        self.folder.join(format!("{}.wasm", file.hex()))
    }
}
