//! Where to find what `scripts/setup.sh` installs and what `make guests` builds.

use std::env;
use std::path::{Path, PathBuf};

/// Returns the real path of `name` in the cache folder, which `scripts/setup.sh PART` installs.
#[track_caller]
pub fn installed(name: &str, part: &str) -> PathBuf {
    let path = cache().join(name);
    match path.canonicalize() {
        Ok(path) => path,
        Err(error) => panic!("{}: {error}; run `scripts/setup.sh {part}`", path.display()),
    }
}

/// Returns the root of the repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("this package is inside the workspace")
}

/// Returns the path of an example guest, such as `guest("mask")`.
#[track_caller]
pub fn guest(name: &str) -> String {
    let path = checkout().join(format!("target/guests/{name}.wasm"));
    assert!(
        path.exists(),
        "{} is missing; run `make guests`",
        path.display()
    );
    path.display().to_string()
}

/// Returns an environment variable's value, unless it is unset or empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the path in an environment variable, unless it is unset or empty.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// Returns the folder in which `scripts/setup.sh` installs.
pub(crate) fn cache() -> PathBuf {
    if let Some(cache) = path_variable("WEIR_CACHE") {
        return cache;
    }
    if let Some(caches) = path_variable("XDG_CACHE_HOME") {
        return caches.join("weir");
    }
    let home = path_variable("HOME").expect("set WEIR_CACHE or HOME");
    home.join(".cache/weir")
}
