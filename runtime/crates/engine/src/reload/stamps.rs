//! Tells that a file has been written, replaced or removed, without reading it.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

#[derive(Clone, PartialEq, Eq)]
pub struct FileStamps(Vec<(PathBuf, Option<Stamp>)>);

#[derive(Clone, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    length: u64,
    modified: Option<SystemTime>,
}

impl FileStamps {
    pub fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut stamps = Vec::new();
        for path in paths {
            let stamp = path.metadata().ok().map(|file| Stamp {
                inode: file.ino(),
                length: file.len(),
                modified: file.modified().ok(),
            });
            stamps.push((path, stamp));
        }
        Self(stamps)
    }

    /// Returns the stamps that the same files have now.
    pub fn renewed(&self) -> Self {
        Self::of(self.0.iter().map(|(path, _)| path.clone()))
    }
}
