//! A transform's file, read once, so that what is verified is what is compiled.

use std::borrow::Cow;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use weir_model::{Error, Result};
use weir_sandbox::Limits;

use crate::{Manifest, section};

const MAX_SIGNATURE_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Artifact {
    pub bytes: Vec<u8>,
    /// As it was found. It is read only where there is a key to check it with.
    pub signature: Option<String>,
}

/// Where a file's detached signature is kept.
pub fn signature_path(file: &Path) -> PathBuf {
    file.with_added_extension("sig")
}

impl Artifact {
    pub fn read(path: &Path, limits: &Limits) -> Result<Self> {
        let bytes = read_up_to(path, limits.component.as_u64()).map_err(|error| {
            Error::usage(format!(
                "cannot read the transform {}: {error}",
                path.display()
            ))
            .remedy("give the path of a built .wasm component, or the name of a standard transform")
        })?;
        limits
            .admit_component(bytes.len() as u64)
            .map_err(|error| error.within(path.display()))?;
        let path = signature_path(path);
        let signature = match read_up_to(&path, MAX_SIGNATURE_BYTES) {
            Ok(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => {
                return Err(Error::usage(format!(
                    "cannot read the signature {}: {error}",
                    path.display()
                )));
            }
        };
        Ok(Self { bytes, signature })
    }

    /// A signature that is there from an earlier file goes, since it would not match.
    pub fn write(&self, path: &Path) -> Result<()> {
        write_whole(path, &self.bytes)?;
        match &self.signature {
            Some(signature) => write_whole(&signature_path(path), signature.as_bytes()),
            None => match std::fs::remove_file(signature_path(path)) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    Err(unwritable(&signature_path(path), &error))
                }
                _ => Ok(()),
            },
        }
    }

    /// The code to compile and, for a bundle, its manifest.
    pub fn open(&self) -> Result<(Cow<'_, [u8]>, Option<Manifest>)> {
        let (code, manifest) = section::detach(&self.bytes)?;
        Ok((code, manifest.map(Manifest::parse).transpose()?))
    }

    /// The same component and manifest always give the same bytes.
    pub fn bundle(component: &[u8], manifest: &Manifest) -> Result<Self> {
        let bytes = section::attach(&section::detach(component)?.0, &manifest.to_bytes()?);
        Ok(Self {
            bytes,
            signature: None,
        })
    }
}

/// Reads one byte more than `most`, if there is one, so that the caller can tell.
pub(crate) fn read_up_to(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Replaces a file in one step, so that neither a crash nor a watching pipeline sees half of it.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let write = || -> io::Result<()> {
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(|error| unwritable(path, &error))
}

pub(crate) fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::fatal(format!("cannot write {}: {error}", path.display()))
}
