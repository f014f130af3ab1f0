//! The inbox in the state folder: `NAME.requests`, which exists only while a request waits.
//!
//! The pipeline and any number of commands change it. Each does so under a lock on the folder, and
//! replaces the file in one step, so reading it needs no lock.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use weir_model::{Error, Result};

use super::command::Request;
use super::inbox::{Inbox, InboxKind, add_request, remove_through};
use crate::checkpoint::{create_private_file, make_folder};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    requests: Vec<Request>,
}

#[derive(Clone)]
pub struct RequestFile {
    folder: PathBuf,
    pub path: PathBuf,
}

impl RequestFile {
    pub fn new(state_dir: &Path, pipeline: &str) -> Self {
        Self {
            folder: state_dir.to_owned(),
            path: state_dir.join(format!("{pipeline}.requests")),
        }
    }

    /// Adds a request durably. It blocks.
    pub fn add(&self, request: Request) -> Result<()> {
        make_folder(&self.folder).map_err(|error| self.cannot_write(&error))?;
        let folder = self.lock_folder()?;
        let mut requests = self.requests()?;
        add_request(&mut requests, request)?;
        self.write(&folder, requests)
    }

    /// Removes the file, and returns whether there was one.
    pub fn remove(&self) -> Result<bool> {
        if !self.path.exists() {
            return Ok(false);
        }
        self.write(&self.lock_folder()?, Vec::new())?;
        Ok(true)
    }

    fn lock_folder(&self) -> Result<File> {
        let locked = File::open(&self.folder).and_then(|folder| folder.lock().map(|()| folder));
        locked.map_err(|error| self.cannot_write(&error))
    }

    fn write(&self, locked_folder: &File, requests: Vec<Request>) -> Result<()> {
        let changed = if requests.is_empty() {
            fs::remove_file(&self.path)
        } else {
            self.replace(locked_folder, requests)
        };
        let durable = changed.and_then(|()| locked_folder.sync_all());
        durable.map_err(|error| self.cannot_write(&error))
    }

    fn replace(&self, folder: &File, requests: Vec<Request>) -> io::Result<()> {
        let contents = Contents {
            version: FORMAT_VERSION,
            requests,
        };
        let draft_path = self.path.with_extension("requests-new");
        // A draft that a crash has left may be another user's.
        let _ = fs::remove_file(&draft_path);
        let mut draft = create_private_file(&draft_path)?;
        if rustix::process::geteuid().is_root() {
            // After `sudo runtime snapshot`, the pipeline's own user must be able to read it.
            let lock = fs::metadata(self.path.with_extension("lock"));
            let owner = lock.or_else(|_| folder.metadata())?;
            fchown(&draft, Some(owner.uid()), None)?;
        }
        draft.write_all(&serde_json::to_vec(&contents)?)?;
        draft.sync_all()?;
        fs::rename(draft_path, &self.path)
    }

    fn cannot_write(&self, error: &io::Error) -> Error {
        Error::fatal(format!("cannot write {}: {error}", self.path.display()))
            .remedy("run the command as the pipeline's user, and see that the disk has room")
    }
}

impl Inbox for RequestFile {
    fn kind(&self) -> InboxKind {
        InboxKind::StateFolder
    }

    fn requests(&self) -> Result<Vec<Request>> {
        let path = self.path.display();
        let bytes = match fs::read(&self.path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            Err(error) => return Err(Error::fatal(format!("cannot read {path}: {error}"))),
        };
        match serde_json::from_slice::<Contents>(&bytes) {
            Ok(contents) if contents.version == FORMAT_VERSION => Ok(contents.requests),
            // serde's own message could quote a condition.
            _ => Err(
                Error::fatal(format!("{path} is damaged, or from a newer Weir"))
                    .remedy("delete it, and ask again for the snapshots that were waiting"),
            ),
        }
    }

    fn release(&self, last_taken: &str) -> Result<()> {
        let folder = self.lock_folder()?;
        let mut requests = self.requests()?;
        if remove_through(&mut requests, last_taken) {
            self.write(&folder, requests)?;
        }
        Ok(())
    }
}
