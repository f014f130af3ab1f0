//! What a transform's author does: make a [`Project`], build it, run its cases and pack it.

mod cases;
mod inspect;
mod language;
mod pack;
mod project;
mod scaffold;
mod toolchain;

pub use cases::{Suite, Tally};
pub use inspect::{describe, inspect, open, roomy};
pub use language::Language;
pub use project::Project;
pub use scaffold::create;
pub use toolchain::wrap_module;
