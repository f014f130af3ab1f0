//! Which of a machine's files and environment variables a pipeline may read.

use std::path::{Path, PathBuf};

use weir_model::{Error, Result};
use weir_names::Glob;

#[derive(Clone, Debug, Default)]
pub enum Access {
    /// The pipeline is the operator's own.
    #[default]
    All,
    /// The pipeline came through a worker's API.
    Only {
        /// Each is a file, or a folder with all that is in it.
        paths: Vec<PathBuf>,
        variables: Vec<Glob>,
    },
}

impl Access {
    pub fn is_limited(&self) -> bool {
        matches!(self, Self::Only { .. })
    }

    /// Fails unless the file may be read, once links have been followed. The error is the same
    /// whether or not the file exists.
    pub fn check_file(&self, path: &Path) -> Result<()> {
        let Self::Only { paths, .. } = self else {
            return Ok(());
        };
        if let Ok(real_path) = path.canonicalize() {
            let mut roots = paths.iter().filter_map(|root| root.canonicalize().ok());
            if roots.any(|root| real_path.starts_with(root)) {
                return Ok(());
            }
        }
        let cause = format!(
            "{} is not among the files that this worker allows",
            path.display()
        );
        Err(Error::usage(cause).remedy(
            "check that it exists, and list it or its folder under `files` in the worker's [serve]",
        ))
    }

    /// Fails unless the environment variable may be read.
    pub fn check_variable(&self, name: &str) -> Result<()> {
        let Self::Only { variables, .. } = self else {
            return Ok(());
        };
        if variables.iter().any(|glob| glob.matches(name)) {
            return Ok(());
        }
        Err(Error::usage(format!(
            "{name} is not among the variables that this worker allows"
        ))
        .remedy("list it under `variables` in the worker's [serve]"))
    }
}
