//! Opens a component or bundle that is named on the command line, and not by a pipeline's step.

use std::path::Path;

use bytesize::ByteSize;
use weir_bundle::{Artifact, Reference, Registry};
use weir_model::Result;
use weir_sandbox::Limits;

/// Reads a file, or pulls an `oci://` reference.
pub fn open_artifact(place: &str) -> Result<Artifact> {
    let limits = generous_limits();
    if !Reference::is_meant_by(place) {
        return Artifact::read(Path::new(place), &limits);
    }
    let reference = place.parse()?;
    let pulled = Registry::connect(&reference)?.pull(&limits)?;
    Ok(pulled.artifact)
}

/// Returns the limits for a guest that no step has set limits for.
pub fn generous_limits() -> Limits {
    Limits {
        component: ByteSize::gib(1),
        memory: ByteSize::gib(1),
        ..Limits::default()
    }
}

/// Returns whether a path ends in `.wasm`.
pub fn is_wasm_file(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("wasm"))
}
