//! Reads files within a size limit, and writes them so that they survive a crash.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use weir_model::{Error, Result};

/// The mode of any new file, which the umask then narrows. A temporary file's own is 0o600.
const USUAL_FILE_MODE: u32 = 0o666;

/// Reads at most `limit + 1` bytes, so that the caller can tell a file that is too large.
pub(crate) fn read_up_to(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Replaces a file in one step, so that neither a crash nor a watching pipeline sees half of it.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    write_and_rename(path, bytes).map_err(|error| cannot_write(path, &error))
}

fn write_and_rename(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    };
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(USUAL_FILE_MODE))
        .tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    // The rename is durable only once the folder is.
    File::open(folder)?.sync_all()
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::fatal(format!("cannot write {}: {error}", path.display()))
}
