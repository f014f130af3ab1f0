//! Lists the files below a folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Returns all files below a folder, less the files and folders that have a skipped name. Links
/// are not followed.
pub fn list_files(folder: &Path, is_skipped: fn(&str) -> bool) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if is_skipped(&entry.file_name().to_string_lossy()) {
            continue;
        }
        if entry.file_type()?.is_dir() {
            files.extend(list_files(&entry.path(), is_skipped)?);
        } else {
            files.push(entry.path());
        }
    }
    Ok(files)
}
