//! The checkpoint in a local file.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use weir_model::{Error, Result};

use super::{Checkpoint, Store};
use crate::guard::digest;

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    version: u32,
    /// Of `state`, byte for byte: a changed digit in a position would skip changes in silence.
    checksum: String,
    #[serde(borrow)]
    state: &'a RawValue,
}

pub struct CheckpointFile {
    folder: PathBuf,
    path: PathBuf,
    /// Held for as long as this process may write. It ends with the process, however that ends.
    _lock: Option<File>,
}

impl CheckpointFile {
    /// For reading only, also while the pipeline runs.
    pub fn peek(folder: &Path, pipeline: &str) -> Self {
        Self {
            folder: folder.to_owned(),
            path: folder.join(format!("{pipeline}.checkpoint")),
            _lock: None,
        }
    }

    pub fn lock(folder: &Path, pipeline: &str) -> Result<Self> {
        let unusable = |error: io::Error| {
            Error::fatal(format!(
                "cannot use the state folder {}: {error}",
                folder.display()
            ))
            .remedy("give a writable one with --state-dir")
        };
        let is_new = !folder.is_dir();
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .map_err(unusable)?;
        if is_new {
            sync_folder(&folder.join("..")).map_err(unusable)?;
        }
        let lock = create(&folder.join(format!("{pipeline}.lock"))).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { _lock: Some(lock), ..Self::peek(folder, pipeline) }),
            Err(TryLockError::Error(error)) => Err(unusable(error)),
            Err(TryLockError::WouldBlock) => Err(Error::fatal(format!(
                "pipeline {pipeline} is already running: another process has locked its checkpoint in {}",
                folder.display()
            ))
            .remedy("stop that process, or give this pipeline another --name")),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Once it is in a topic, a run without that topic must neither use this one nor start over.
    pub fn mark_moved(&self) -> Result<()> {
        let moved = fs::rename(&self.path, self.moved()).and_then(|()| sync_folder(&self.folder));
        moved.map_err(|error| {
            Error::environment(format!("cannot rename {}: {error}", self.path.display()))
        })
    }

    fn moved(&self) -> PathBuf {
        self.path.with_extension("checkpoint-moved")
    }

    fn draft(&self) -> PathBuf {
        self.path.with_extension("checkpoint-new")
    }

    fn damaged(&self, why: &str) -> Error {
        Error::fatal(format!("the checkpoint {} is damaged: {why}", self.path.display()))
            .remedy("move it away and start with --opt source.adopt_slot=true, which goes on from a PostgreSQL slot; other sources start over")
    }
}

impl Store for CheckpointFile {
    /// The lock file stays, since a process that has opened it could otherwise lock it in vain.
    fn remove(&self) -> Result<String> {
        for path in [self.draft(), self.moved(), self.path.clone()]
            .iter()
            .filter(|path| path.symlink_metadata().is_ok())
        {
            fs::remove_file(path).map_err(|error| {
                Error::fatal(format!("cannot remove {}: {error}", path.display()))
            })?;
        }
        Ok(self.path.display().to_string())
    }

    fn load(&self) -> Result<Option<Checkpoint>> {
        let mut bytes = Vec::new();
        match File::open(&self.path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound && self.moved().exists() => {
                return Err(Error::fatal(format!(
                    "the checkpoint {} has moved to a topic",
                    self.path.display()
                ))
                .remedy(format!(
                    "set positions_topic in [kafka] as before; to start over, delete {}",
                    self.moved().display()
                )));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => {
                return Err(Error::fatal(format!(
                    "cannot read the checkpoint {}: {error}",
                    self.path.display()
                )));
            }
            Ok(_) => {}
        }

        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_slice(&bytes)
            .map_err(|_| self.damaged("it is not whole JSON with a version"))?;
        if version > VERSION {
            let cause = format!(
                "the checkpoint {} has format {version}, and this Weir reads up to {VERSION}",
                self.path.display()
            );
            return Err(Error::fatal(cause).remedy("run the newer Weir that wrote it"));
        }
        let stored = serde_json::from_slice(&bytes)
            .ok()
            .filter(|stored: &Stored<'_>| {
                stored.version == VERSION
                    && stored.checksum == digest(stored.state.get().as_bytes())
            });
        let stored = stored.ok_or_else(|| self.damaged("it does not match its checksum"))?;
        serde_json::from_str(stored.state.get())
            .map(Some)
            .map_err(|_| self.damaged("its state cannot be read"))
    }

    fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        let write = || -> io::Result<()> {
            let state = serde_json::value::to_raw_value(checkpoint)?;
            let stored = Stored {
                version: VERSION,
                checksum: digest(state.get().as_bytes()),
                state: &state,
            };
            let mut file = create(&self.draft())?;
            file.write_all((serde_json::to_string(&stored)? + "\n").as_bytes())?;
            file.sync_all()?;
            fs::rename(self.draft(), &self.path)?;
            sync_folder(&self.folder)
        };
        write().map_err(|error| {
            Error::environment(format!(
                "cannot save the checkpoint {}: {error}",
                self.path.display()
            ))
            .remedy(
                "make room on that disk; the last saved checkpoint is intact, and nothing is lost",
            )
        })
    }
}

fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

#[cfg(test)]
mod tests {
    use weir_model::{KeyRange, Lsn, Position, Snapshot, TableProgress};

    use super::*;

    fn random_checkpoint(random: &mut fastrand::Rng) -> Checkpoint {
        let mut checkpoint = Checkpoint {
            target: "Kafka cluster \"é\"\n".into(),
            ..Checkpoint::default()
        };
        checkpoint.source.position = Some(Position::Postgres {
            lsn: Lsn(random.u64(..)),
            skip: random.u64(..),
        });
        for table in 0..random.usize(..3) {
            let range = KeyRange {
                after: Some(vec![random.char(..).into()]),
                through: None,
            };
            let snapshot = random
                .choice([
                    Snapshot::Wanted,
                    Snapshot::Done,
                    Snapshot::Partly([(table as u32, range)].into()),
                ])
                .unwrap();
            checkpoint.source.tables.insert(
                format!("t{table}"),
                TableProgress {
                    identity: "7".into(),
                    snapshot,
                },
            );
        }
        checkpoint
    }

    #[test]
    fn a_checkpoint_reads_back_as_saved_and_any_damage_is_refused() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
        let file = CheckpointFile::lock(folder.path(), "p").unwrap();
        assert_eq!(file.load().unwrap(), None);
        for _ in 0..20 {
            let checkpoint = random_checkpoint(&mut random);
            file.save(&checkpoint).unwrap();
            assert_eq!(file.load().unwrap(), Some(checkpoint));
            let whole = fs::read(file.path()).unwrap();
            for _ in 0..50 {
                let (mut bytes, at) = (whole.clone(), random.usize(..whole.len() - 1));
                match random.bool() {
                    true => bytes.truncate(at),
                    false => bytes[at] ^= 1 << random.u8(..8),
                }
                fs::write(file.path(), &bytes).unwrap();
                assert!(file.load().is_err(), "{}", String::from_utf8_lossy(&bytes));
            }
        }
    }

    #[test]
    fn a_newer_format_is_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        let file = CheckpointFile::peek(folder.path(), "p");
        fs::write(file.path(), r#"{"version":2,"anything":[]}"#).unwrap();
        assert!(file.load().unwrap_err().cause.contains("has format 2"));
    }

    #[test]
    fn only_one_holder_has_a_pipelines_lock() {
        let folder = tempfile::tempdir().unwrap();
        let first = CheckpointFile::lock(folder.path(), "p").unwrap();
        assert!(
            CheckpointFile::lock(folder.path(), "p")
                .is_err_and(|error| error.cause.contains("already running"))
        );
        assert!(CheckpointFile::lock(folder.path(), "other").is_ok());
        drop(first);
        assert!(CheckpointFile::lock(folder.path(), "p").is_ok());
    }
}
