//! Writes new projects, and the SDK that they build against, from files inside the binary.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use weir_model::{Error, Result};
use weir_sandbox::WIT;

use crate::language::Language;
use crate::project::{NAME_RULE, Project, is_project_name};
use crate::walk::list_files;

struct EmbeddedFile {
    /// The file's path within `guest-sdk`.
    path: &'static str,
    text: &'static str,
}

/// The build script writes this list.
const EMBEDDED: &[EmbeddedFile] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// The text of each file, by its path within some folder.
type Files = BTreeMap<PathBuf, &'static str>;

/// Makes a project in a new or empty folder, whose name is the transform's.
pub fn create(folder: &Path, language: Language) -> Result<Project> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    if !is_project_name(&name) {
        return Err(Error::usage(format!("the name `{name}` {NAME_RULE}")));
    }
    if folder.exists() && !is_empty_folder(folder) {
        let cause = format!("{} already exists", folder.display());
        return Err(Error::usage(cause).remedy("choose another name"));
    }
    for (file, template) in template_files(language) {
        let text = template
            .replace("my-transform", &name)
            .replace("my-language", language.name())
            .replace("my-source", language.source());
        write_if_changed(&folder.join(file), &text)?;
    }
    write_sdk(folder, language)?;
    Project::open(folder)
}

fn is_empty_folder(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none())
}

fn template_files(language: Language) -> Files {
    let mut files = embedded_under("template");
    files.extend(embedded_under(&format!(
        "{}/template",
        language.sdk_folder()
    )));
    // These two languages share a template, which has a source file for each.
    for other in [Language::JavaScript, Language::TypeScript] {
        if other != language {
            files.remove(Path::new(other.source()));
        }
    }
    files
}

/// Makes the project's `.weir` folder hold this binary's SDK, and no files of another's.
pub fn write_sdk(project: &Path, language: Language) -> Result<()> {
    let sdk = project.join(".weir/sdk");
    let files = sdk_files(language);
    for (file, text) in &files {
        write_if_changed(&sdk.join(file), text)?;
    }
    let present = list_files(&sdk, |name| name == "__pycache__");
    for path in present.map_err(|error| cannot_write(&sdk, &error))? {
        if let Ok(file) = path.strip_prefix(&sdk)
            && !files.contains_key(file)
        {
            fs::remove_file(&path).map_err(|error| cannot_write(&path, &error))?;
        }
    }
    write_if_changed(&project.join(".weir/wit/transform.wit"), WIT)
}

fn sdk_files(language: Language) -> Files {
    let mut files = embedded_under(&format!("{}/sdk", language.sdk_folder()));
    if language == Language::Rust {
        for folder in ["src", "names/src"] {
            for (file, text) in embedded_under(&format!("rust/{folder}")) {
                files.insert(Path::new(folder).join(file), text);
            }
        }
        files.insert("wit/transform.wit".into(), WIT);
    }
    files
}

/// Returns the embedded files below a folder, under the names that they have in a project.
///
/// A file that tools would act on in Weir's own repository is kept there under another name:
/// `Cargo.toml.in` for `Cargo.toml`, and `dot-gitignore` for `.gitignore`.
fn embedded_under(folder: &str) -> Files {
    let prefix = format!("{folder}/");
    let mut files = Files::new();
    for file in EMBEDDED {
        if let Some(stored_name) = file.path.strip_prefix(&prefix) {
            let name = stored_name.trim_end_matches(".in").replace("dot-", ".");
            files.insert(name.into(), file.text);
        }
    }
    files
}

/// Leaves alone a file that is already right, so that build tools find nothing to do again.
fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == text.as_bytes()) {
        return Ok(());
    }
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(|error| cannot_write(path, &error))?;
    }
    fs::write(path, text).map_err(|error| cannot_write(path, &error))
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::fatal(format!("cannot write {}: {error}", path.display()))
}
