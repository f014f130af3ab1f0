//! The WebAssembly host.
//!
//! A [`Sandbox`] compiles a [`Guest`]. A [`Step`] is one of a guest's transforms with its settings,
//! grant and limits, running on one thread. Binding it to a table gives a [`BoundStep`], which says what
//! the step does there; the step is held to that for every event.

mod abi;
mod binding;
mod cache;
mod engine;
mod grant;
mod guest;
mod handover;
mod instance;
mod limits;
mod output;
mod patch;
mod settings;
mod step;
mod wrap;

pub use abi::{INTERFACE, WIT};
pub use binding::{BoundStep, ColumnWrite, Effect};
pub use engine::Sandbox;
pub use grant::{Allow, Grant};
pub use guest::{Guest, TransformDescription, pick_transform};
pub use limits::Limits;
pub use output::printable;
pub use settings::{check_schema, check_settings};
pub use step::{ApplyOptions, FailedEvent, Step, StepSettings};
pub use wrap::componentize;

// For `weir-pipeline`, until the chain has a crate of its own.
pub use {ApplyOptions as Run, BoundStep as Bound, TransformDescription as Description};
