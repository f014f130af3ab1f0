//! Which of a machine's files and variables a pipeline may read.

use std::path::{Path, PathBuf};

use weir_model::{Error, Result};
use weir_names::Glob;

/// By default, all.
#[derive(Clone, Debug, Default)]
pub struct Access(Option<(Vec<PathBuf>, Vec<Glob>)>);

impl Access {
    /// Each path is a file, or a folder with all that is in it.
    pub fn only(paths: Vec<PathBuf>, variables: Vec<Glob>) -> Self {
        Self(Some((paths, variables)))
    }

    pub fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    /// Links are followed first. The error is the same whether or not the file exists.
    pub fn check_file(&self, path: &Path) -> Result<()> {
        let Some((allowed, _)) = &self.0 else {
            return Ok(());
        };
        let is_inside = |real: PathBuf| {
            allowed
                .iter()
                .filter_map(|root| root.canonicalize().ok())
                .any(|root| real.starts_with(root))
        };
        match path.canonicalize().is_ok_and(is_inside) {
            true => Ok(()),
            false => Err(Error::usage(format!("{} is not among the files that this worker allows", path.display()))
                .remedy("check that it exists, and list it or its folder under `files` in the worker's [serve]")),
        }
    }

    pub fn check_variable(&self, name: &str) -> Result<()> {
        match self
            .0
            .as_ref()
            .is_none_or(|(_, allowed)| allowed.iter().any(|glob| glob.matches(name)))
        {
            true => Ok(()),
            false => Err(Error::usage(format!(
                "{name} is not among the variables that this worker allows"
            ))
            .remedy("list it under `variables` in the worker's [serve]")),
        }
    }
}
