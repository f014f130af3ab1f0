//! A worker on its own: one file for each connector, beside its checkpoint.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use weir_import::pipeline_name;
use weir_model::{Error, Result};

use super::Store;
use crate::board::{Report, TaskId};
use crate::connector::Connector;
use crate::state::Shared;

const EXTENSION: &str = "connector";

pub struct Folder {
    path: PathBuf,
    shared: Arc<Shared>,
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path, shared: Arc<Shared>) -> Result<Self> {
        let unusable = |error: io::Error| {
            Error::fatal(format!(
                "cannot use the state folder {}: {error}",
                path.display()
            ))
        };
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .map_err(unusable)?;
        let lock = File::create(path.join("serve.worker-lock")).map_err(unusable)?;
        lock.try_lock().map_err(|_| {
            Error::fatal(format!("another worker is using {}", path.display()))
                .remedy("give this one another --state-dir")
        })?;
        for entry in fs::read_dir(path).map_err(unusable)? {
            let file = entry.map_err(unusable)?.path();
            if file
                .extension()
                .is_some_and(|extension| extension == EXTENSION)
            {
                let connector = Connector::parse(&fs::read(&file).map_err(unusable)?)
                    .map_err(|error| error.within(file.display()))?;
                shared.apply(&connector.name.clone(), Some(connector));
            }
        }
        Ok(Self {
            path: path.into(),
            shared,
            _lock: lock,
        })
    }
}

impl Store for Folder {
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn put(&self, name: &str, connector: Option<Connector>) -> Result<()> {
        let file = self
            .path
            .join(format!("{}.{EXTENSION}", pipeline_name(name)));
        let write = || -> io::Result<()> {
            match &connector {
                Some(connector) => {
                    // Only its owner can read it.
                    let mut draft = tempfile::NamedTempFile::new_in(&self.path)?;
                    draft.write_all(&serde_json::to_vec(connector)?)?;
                    draft.as_file().sync_all()?;
                    draft.persist(&file)?;
                }
                None => fs::remove_file(&file)?,
            }
            File::open(&self.path)?.sync_all()
        };
        write().map_err(|error| {
            Error::environment(format!("cannot write {}: {error}", file.display()))
        })?;
        self.shared.apply(name, connector);
        Ok(())
    }

    fn report(&self, reports: Vec<(TaskId, Option<Report>)>) -> Result<()> {
        reports
            .into_iter()
            .for_each(|(id, report)| self.shared.board.lock().post(id, report, true));
        Ok(())
    }

    fn close(&self) {}
}
