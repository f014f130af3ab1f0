//! A pipeline: its configuration, its chain of steps, the guard on what leaves, the error policies
//! and the checkpoint.

mod chain;
mod check;
mod checkpoint;
mod config;
mod explain;
mod guard;
mod inside;
mod metrics;
mod pipeline;
mod predicate;
mod run;

pub use chain::standard_transforms;
pub use check::Report;
pub use config::{Config, Flags, MetricsConfig, Secrets};
pub use metrics::Monitor;
pub use pipeline::{Host, Pipeline};
pub use run::{RunOptions, Stop};
