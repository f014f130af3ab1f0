//! What a transform's author does: make a [`Project`], build it, run its cases and pack it.
//!
//! This is the code behind `runtime transform` and `runtime bundle pack`. No pipeline needs it.

mod artifact;
mod cases;
mod inspect;
mod language;
mod pack;
mod project;
mod scaffold;
mod subject;
mod toolchain;
mod walk;

pub use artifact::{generous_limits, is_wasm_file, open_artifact};
pub use cases::{OnMismatch, Suite, Tally};
pub use inspect::{describe, inspect};
pub use language::Language;
pub use pack::PackedBundle;
pub use project::Project;
pub use scaffold::create;
pub use toolchain::wrap_module;
