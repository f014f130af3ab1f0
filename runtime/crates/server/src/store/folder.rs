//! The store of a worker on its own: one file for each connector, beside its checkpoint. Reports
//! are kept only in memory.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::NamedTempFile;
use weir_connect::pipeline_name;
use weir_engine::CONNECTOR_EXTENSION;
use weir_model::{Error, Result};

use super::contract::{StatusUpdate, Store};
use crate::board::Arrival;
use crate::record::Connector;
use crate::state::Shared;

const LOCK_FILE: &str = "serve.worker-lock";
/// A record may hold a password.
const OWNER_ONLY: u32 = 0o700;

pub struct FolderStore {
    folder: PathBuf,
    shared: Arc<Shared>,
    /// It keeps other workers out of the folder for as long as it is open.
    _lock: File,
}

impl FolderStore {
    pub fn open(folder: &Path, shared: Arc<Shared>) -> Result<Self> {
        let unusable = |error: io::Error| {
            let folder = folder.display();
            Error::fatal(format!("cannot use the state folder {folder}: {error}"))
        };
        DirBuilder::new()
            .recursive(true)
            .mode(OWNER_ONLY)
            .create(folder)
            .map_err(unusable)?;
        let lock = File::create(folder.join(LOCK_FILE)).map_err(unusable)?;
        lock.try_lock().map_err(|_| {
            Error::fatal(format!("another worker is using {}", folder.display()))
                .remedy("give this one another --state-dir")
        })?;

        for entry in fs::read_dir(folder).map_err(unusable)? {
            let file = entry.map_err(unusable)?.path();
            if file.extension() != Some(CONNECTOR_EXTENSION.as_ref()) {
                continue;
            }
            let bytes = fs::read(&file).map_err(unusable)?;
            let connector =
                Connector::parse(&bytes).map_err(|error| error.within(file.display()))?;
            shared.insert_connector(connector.name.clone(), connector);
        }
        shared.assignments.lock().holds_all = true;
        Ok(Self {
            folder: folder.into(),
            shared,
            _lock: lock,
        })
    }

    fn file_of(&self, connector_name: &str) -> PathBuf {
        let name = pipeline_name(connector_name);
        self.folder.join(format!("{name}.{CONNECTOR_EXTENSION}"))
    }

    /// Replaces the file in one step, so that a crash leaves the old record or the new one.
    fn write_durably(&self, file: &Path, connector: &Connector) -> io::Result<()> {
        // Only its owner can read a temporary file, and it stays so.
        let mut draft = NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&serde_json::to_vec(connector)?)?;
        draft.as_file().sync_all()?;
        draft.persist(file)?;
        File::open(&self.folder)?.sync_all()
    }

    fn remove_durably(&self, file: &Path) -> io::Result<()> {
        fs::remove_file(file)?;
        File::open(&self.folder)?.sync_all()
    }
}

fn cannot_write(file: &Path, error: &io::Error) -> Error {
    Error::environment(format!("cannot write {}: {error}", file.display()))
}

impl Store for FolderStore {
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn put(&self, connector: Connector) -> Result<()> {
        let name = connector.name.clone();
        let file = self.file_of(&name);
        self.write_durably(&file, &connector)
            .map_err(|error| cannot_write(&file, &error))?;
        self.shared.insert_connector(name, connector);
        Ok(())
    }

    fn delete(&self, name: &str) -> Result<()> {
        let file = self.file_of(name);
        self.remove_durably(&file)
            .map_err(|error| cannot_write(&file, &error))?;
        self.shared.remove_connector(name);
        Ok(())
    }

    fn report(&self, updates: Vec<StatusUpdate>) -> Result<()> {
        let mut board = self.shared.board.lock();
        for StatusUpdate { task, report } in updates {
            match report {
                Some(report) => board.post(task, report, Arrival::Live),
                None => board.forget(&task),
            }
        }
        Ok(())
    }

    fn close(&self) {}
}
