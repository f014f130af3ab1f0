//! A transform's file, read once, so that what is verified is what is compiled.

use std::borrow::Cow;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use weir_model::{Error, Result};
use weir_sandbox::Limits;

use crate::file::{cannot_write, read_up_to, write_whole};
use crate::manifest::Manifest;
use crate::section;

const MAX_SIGNATURE_BYTES: u64 = 1 << 20;

/// The bytes of a component or bundle, with their detached signature.
#[derive(Clone)]
pub struct Artifact {
    pub bytes: Vec<u8>,
    /// The signature as it was found. It is parsed only where there is a key to check it with.
    pub signature: Option<String>,
}

/// Returns where a file's detached signature is kept.
pub fn signature_path(file: &Path) -> PathBuf {
    file.with_added_extension("sig")
}

impl Artifact {
    /// Reads a file, and its signature if it has one.
    pub fn read(path: &Path, limits: &Limits) -> Result<Self> {
        let bytes = read_up_to(path, limits.component.as_u64()).map_err(|error| {
            let path = path.display();
            Error::usage(format!("cannot read the transform {path}: {error}")).remedy(
                "give the path of a built .wasm component, or the name of a standard transform",
            )
        })?;
        limits
            .admit_component(bytes.len() as u64)
            .map_err(|error| error.within(path.display()))?;
        let signature = read_signature(&signature_path(path))?;
        Ok(Self { bytes, signature })
    }

    /// Writes the file and its signature. An earlier file's signature is removed, since it would
    /// not match.
    pub fn write(&self, path: &Path) -> Result<()> {
        write_whole(path, &self.bytes)?;
        let signature_file = signature_path(path);
        if let Some(signature) = &self.signature {
            return write_whole(&signature_file, signature.as_bytes());
        }
        match std::fs::remove_file(&signature_file) {
            Ok(()) => Ok(()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(cannot_write(&signature_file, &error)),
        }
    }

    /// Returns the code to compile and, for a bundle, its manifest.
    pub fn open(&self) -> Result<(Cow<'_, [u8]>, Option<Manifest>)> {
        let detached = section::detach(&self.bytes)?;
        let manifest = detached.manifest.map(Manifest::parse).transpose()?;
        Ok((detached.code, manifest))
    }

    /// Makes an unsigned bundle, replacing any manifest that the component has. The same component
    /// and manifest always give the same bytes.
    pub fn bundle(component: &[u8], manifest: &Manifest) -> Result<Self> {
        let code = section::detach(component)?.code;
        Ok(Self {
            bytes: section::attach(&code, &manifest.to_bytes()?),
            signature: None,
        })
    }
}

fn read_signature(path: &Path) -> Result<Option<String>> {
    match read_up_to(path, MAX_SIGNATURE_BYTES) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::usage(format!(
            "cannot read the signature {}: {error}",
            path.display()
        ))),
    }
}
