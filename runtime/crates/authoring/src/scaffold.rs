//! Writes new projects, and the SDK that they build against, from files inside the binary.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use weir_model::{Error, Result};
use weir_sandbox::WIT;

use crate::project::{NAME_RULE, is_name};
use crate::{Language, Project};

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// Makes the folder, whose last part is the transform's name.
pub fn create(folder: &Path, language: Language) -> Result<Project> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    if !is_name(&name) {
        return Err(Error::usage(format!("the name `{name}` {NAME_RULE}")));
    }
    if folder.exists() && fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_some())
    {
        return Err(Error::usage(format!("{} already exists", folder.display()))
            .remedy("choose another name"));
    }
    let is_other_source = |file: &Path| {
        [Language::JavaScript, Language::TypeScript]
            .iter()
            .any(|other| *other != language && file == other.source())
    };
    for (file, text) in under("template").chain(under(&format!("{}/template", language.sdk()))) {
        if !is_other_source(&file) {
            let text = text
                .replace("my-transform", &name)
                .replace("my-language", language.name());
            write(
                &folder.join(file),
                &text.replace("my-source", language.source()),
            )?;
        }
    }
    write_sdk(folder, language)?;
    Project::open(folder)
}

/// Makes `.weir` hold this binary's SDK. What is already right is left alone, so that builds stay warm.
pub(crate) fn write_sdk(project: &Path, language: Language) -> Result<()> {
    let mut files: BTreeMap<_, _> = under(&format!("{}/sdk", language.sdk())).collect();
    if language == Language::Rust {
        for folder in ["src", "names/src"] {
            files.extend(
                under(&format!("rust/{folder}"))
                    .map(|(file, text)| (Path::new(folder).join(file), text)),
            );
        }
        files.insert("wit/transform.wit".into(), WIT);
    }
    let sdk = project.join(".weir/sdk");
    files
        .iter()
        .try_for_each(|(file, text)| write(&sdk.join(file), text))?;
    let mut present = Vec::new();
    list_files(&sdk, &|name| name == "__pycache__", &mut present)
        .map_err(|error| unwritable(&sdk, &error))?;
    for stale in present.iter().filter(|path| {
        path.strip_prefix(&sdk)
            .is_ok_and(|file| !files.contains_key(file))
    }) {
        fs::remove_file(stale).map_err(|error| unwritable(stale, &error))?;
    }
    write(&project.join(".weir/wit/transform.wit"), WIT)
}

/// All files below a folder, but for what has a skipped name. Links are not followed.
pub(crate) fn list_files(
    folder: &Path,
    skip: &dyn Fn(&str) -> bool,
    files: &mut Vec<PathBuf>,
) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            _ if skip(&entry.file_name().to_string_lossy()) => {}
            true => list_files(&entry.path(), skip, files)?,
            false => files.push(entry.path()),
        }
    }
    Ok(())
}

/// A file that tools would act on in this repository is kept under another name.
fn under(folder: &str) -> impl Iterator<Item = (PathBuf, &'static str)> {
    FILES.iter().filter_map(move |(name, text)| {
        let name = name.strip_prefix(folder)?.strip_prefix('/')?;
        Some((
            name.trim_end_matches(".in").replace("dot-", ".").into(),
            *text,
        ))
    })
}

fn write(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == text.as_bytes()) {
        return Ok(());
    }
    let written = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, text));
    written.map_err(|error| unwritable(path, &error))
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::fatal(format!("cannot write {}: {error}", path.display()))
}
