//! Compiled code on disk, keyed by content and engine.
//!
//! What is read from here runs as native code, so the cache is used only if no one but its owner
//! can write to it. Any trouble with it costs a compilation and nothing more.

use std::fs::{self, DirBuilder, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use wasmtime::Engine;
use wasmtime::component::Component;
use weir_model::Result;

const KEEP_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct CodeCache {
    folder: PathBuf,
}

impl CodeCache {
    pub fn open(folder: &Path) -> io::Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        if !is_ours_alone(&fs::metadata(folder)?) {
            return Err(io::Error::other(
                "it belongs to another user, or others can write to it",
            ));
        }
        Ok(Self {
            folder: folder.to_owned(),
        })
    }

    /// `digest` is that of the file which `compile` compiles.
    pub fn get_or(
        &self,
        engine: &Engine,
        digest: &str,
        compile: impl FnOnce() -> Result<Component>,
    ) -> Result<Component> {
        let mut engine_hash = DefaultHasher::new();
        engine
            .precompile_compatibility_hash()
            .hash(&mut engine_hash);
        let path = self
            .folder
            .join(format!("{digest}-{:016x}.cwasm", engine_hash.finish()));
        if let Some(component) = load(engine, &path) {
            return Ok(component);
        }
        let component = compile()?;
        if let Err(error) = component
            .serialize()
            .map_err(io::Error::other)
            .and_then(|code| self.store(&path, &code))
        {
            tracing::warn!(
                "cannot save compiled code in {}: {error}",
                self.folder.display()
            );
        }
        Ok(component)
    }

    fn store(&self, path: &Path, code: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(code)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let unused = entry
                .metadata()
                .and_then(|file| file.modified())
                .ok()
                .and_then(|time| time.elapsed().ok());
            if entry.path().extension().is_some_and(|kind| kind == "cwasm")
                && unused > Some(KEEP_UNUSED)
            {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}

fn load(engine: &Engine, path: &Path) -> Option<Component> {
    let file = File::open(path)
        .ok()
        .filter(|file| file.metadata().is_ok_and(|file| is_ours_alone(&file)))?;
    let _ = file.set_modified(SystemTime::now());
    // SAFETY: only this user can write the file and its folder, and Weir puts nothing there but the
    // output of `Component::serialize`, whole, by a rename. It never changes a file in place.
    unsafe { Component::deserialize_file(engine, path) }.ok()
}

fn is_ours_alone(file: &Metadata) -> bool {
    file.uid() == rustix::process::geteuid().as_raw() && file.mode() & 0o022 == 0
}
