//! Keeps compiled code on disk, keyed by content and engine.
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
const EXTENSION: &str = "cwasm";
const OWNER_ONLY: u32 = 0o700;
const WRITABLE_BY_GROUP_OR_OTHERS: u32 = 0o022;

pub struct CodeCache {
    folder: PathBuf,
}

impl CodeCache {
    pub fn open(folder: &Path) -> io::Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(OWNER_ONLY)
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

    /// Returns the code for the file that has this digest, which `compile` makes if there is none.
    pub fn get_or_compile(
        &self,
        engine: &Engine,
        digest: &str,
        compile: impl FnOnce() -> Result<Component>,
    ) -> Result<Component> {
        let path = self.path(engine, digest);
        if let Some(component) = load(engine, &path) {
            return Ok(component);
        }
        let component = compile()?;
        if let Err(error) = self.store(&path, &component) {
            tracing::warn!(
                "cannot save compiled code in {}: {error}",
                self.folder.display()
            );
        }
        Ok(component)
    }

    fn path(&self, engine: &Engine, digest: &str) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let engine_hash = hasher.finish();
        self.folder
            .join(format!("{digest}-{engine_hash:016x}.{EXTENSION}"))
    }

    fn store(&self, path: &Path, component: &Component) -> io::Result<()> {
        let code = component.serialize().map_err(io::Error::other)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&code)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        self.remove_unused()
    }

    fn remove_unused(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let path = entry.path();
            let is_code = path.extension().is_some_and(|ending| ending == EXTENSION);
            if is_code && time_since_use(&entry).is_some_and(|time| time > KEEP_UNUSED) {
                // Another process may have removed it first.
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }
}

fn time_since_use(entry: &fs::DirEntry) -> Option<Duration> {
    let last_used = entry.metadata().ok()?.modified().ok()?;
    last_used.elapsed().ok()
}

fn load(engine: &Engine, path: &Path) -> Option<Component> {
    let file = File::open(path).ok()?;
    if !is_ours_alone(&file.metadata().ok()?) {
        return None;
    }
    // The time of modification stands for the time of last use.
    file.set_modified(SystemTime::now()).ok();
    // SAFETY: only this user can write the file and its folder, and Weir puts nothing there but the
    // output of `Component::serialize`, whole, by a rename. It never changes a file in place.
    unsafe { Component::deserialize_file(engine, path) }.ok()
}

fn is_ours_alone(file: &Metadata) -> bool {
    let is_ours = file.uid() == rustix::process::geteuid().as_raw();
    is_ours && file.mode() & WRITABLE_BY_GROUP_OR_OTHERS == 0
}
