//! Where to find what `scripts/setup.sh` installs and what `make guests` builds.

use std::env;
use std::path::{Path, PathBuf};

/// The real path of `name` in the cache folder, which `scripts/setup.sh PART` installs.
#[track_caller]
pub fn installed(name: &str, part: &str) -> PathBuf {
    let path = cache().join(name);
    match path.canonicalize() {
        Ok(path) => path,
        Err(error) => panic!("{}: {error}; run `scripts/setup.sh {part}`", path.display()),
    }
}

/// The root of the repository.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("this package is inside the workspace")
}

/// The path of an example guest, such as `guest("mask")`.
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

pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

pub(crate) fn cache() -> PathBuf {
    variable("WEIR_CACHE").unwrap_or_else(|| {
        let caches = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        caches.expect("set WEIR_CACHE or HOME").join("weir")
    })
}
