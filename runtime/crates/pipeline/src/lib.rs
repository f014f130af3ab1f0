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
mod rehearsal;
#[cfg(test)]
mod released;
mod reload;
mod run;
mod stored;

pub use chain::standard_transforms;
pub use check::Report;
pub use checkpoint::REPLACED;
pub use config::{
    Config, Flags, Hosting, MetricsConfig, Reading, Secrets, document, node, read_allow,
    read_grant, read_limits,
};
pub use metrics::{Figures, Monitor, OPEN_METRICS};
pub use pipeline::{Host, Pipeline};
pub use rehearsal::{Outcome, Rehearsal};
pub use reload::{Reloader, request_reload};
pub use run::{RunOptions, Stop};
