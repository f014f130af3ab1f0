//! Builds a project with its language's own tools, and makes one component of what they write.

mod languages;
mod tool;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use weir_bundle::{Artifact, write_whole};
use weir_model::{Error, Result};
use weir_sandbox::componentize;

use crate::artifact::generous_limits;
use crate::project::{CASES_FOLDER, PROJECT_FILE, Project};
use crate::scaffold::write_sdk;
use crate::walk::list_files;

/// A change to a file or folder with one of these names, or endings, needs no new build.
const NON_SOURCE_NAMES: [&str; 5] = [
    "target",
    "node_modules",
    "__pycache__",
    CASES_FOLDER,
    PROJECT_FILE,
];
const NON_SOURCE_ENDINGS: [&str; 5] = [".wasm", ".sig", ".key", ".pub", ".md"];

impl Project {
    /// Builds the component, at `output` or else the project's own path, and returns that path.
    pub fn build(&self, output: Option<&Path>) -> Result<PathBuf> {
        let Some(language) = self.language else {
            let cause = format!("the project {} names no `language`", self.name);
            return Err(Error::usage(cause).remedy(
                "set it in weir.toml; or build a module yourself, \
                 and give that file to `runtime transform build`",
            ));
        };
        let folder = self
            .folder
            .canonicalize()
            .map_err(|error| Error::fatal(format!("cannot find the project: {error}")))?;
        write_sdk(&folder, language)?;
        let built = languages::compile(language, &folder)?;
        let output = output.unwrap_or(&self.component);
        wrap_module(&built, output)?;
        Ok(output.to_owned())
    }

    /// Builds unless the component is newer than every source file in the project.
    pub(crate) fn build_if_stale(&self) -> Result<()> {
        if self.language.is_some() && !self.is_up_to_date() {
            self.build(None)?;
        }
        Ok(())
    }

    fn is_up_to_date(&self) -> bool {
        let Some(built_at) = modified_at(&self.component) else {
            return false;
        };
        let Ok(sources) = list_files(&self.folder, is_non_source) else {
            return false;
        };
        let mut change_times = sources.iter().filter_map(|file| modified_at(file));
        change_times.all(|changed_at| changed_at < built_at)
    }
}

fn is_non_source(name: &str) -> bool {
    name.starts_with('.')
        || NON_SOURCE_NAMES.contains(&name)
        || NON_SOURCE_ENDINGS
            .iter()
            .any(|ending| name.ends_with(ending))
}

fn modified_at(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// Writes a core module, or a component, as a component.
pub fn wrap_module(module: &Path, output: &Path) -> Result<()> {
    let wasm = Artifact::read(module, &generous_limits())?.bytes;
    let component = componentize(&wasm).map_err(|error| error.within(module.display()))?;
    write_whole(output, &component)
}
