//! The WebAssembly host, which runs transforms and trusts nothing that they do.
//!
//! A [`Sandbox`] compiles a [`Guest`]. A [`Step`] is one of a guest's transforms with its settings,
//! grant and limits, running on one thread. Binding it to a table asks the guest for a *plan*:
//! which columns and parts of a message it reads and writes. That gives a [`BoundStep`], whose
//! [`Effect`] says what the step does there; the step is held to that for every event.
//!
//! The path of an event is `step`, `handover` (into the guest), `instance` (the call), and then
//! `outcome` and `patch` (what the guest returned).

mod abi;
mod binder;
mod bound;
mod cache;
mod call_size;
mod effect;
mod engine;
mod fault;
mod grant;
mod guest;
mod handover;
mod host;
mod instance;
mod limits;
mod outcome;
mod patch;
mod printable;
mod runner;
mod settings;
mod stdio;
mod step;
mod wrap;

pub use abi::{INTERFACE, WIT};
pub use bound::BoundStep;
pub use effect::{Applies, ColumnWrite, Effect, Rename};
pub use engine::Sandbox;
pub use grant::{Allow, Grant};
pub use guest::{Guest, TransformDescription, pick_transform};
pub use limits::Limits;
pub use printable::printable;
pub use runner::StepSettings;
pub use settings::{check_schema, check_settings};
pub use step::{ApplyOptions, FailedEvent, Step};
pub use wrap::componentize;
