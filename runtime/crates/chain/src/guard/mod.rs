//! Keeps private data in.
//!
//! The sandbox holds each step to its grant and its plan. The guard looks at the chain as a whole,
//! at three moments:
//!
//! - When a table is bound, its [`Lineage`] follows each source column through the steps. It
//!   refuses a chain that cannot work, and gives a [`TableSummary`] of one that can.
//! - After the last step, the [`Tripwire`] searches each event for protected values.
//! - Before a batch is published, the [`Guard`] holds the summaries of its tables against what the
//!   chain did earlier, in this run and in those before it.

mod history;
mod lineage;
mod needle;
mod provenance;
mod summary;
mod tripwire;

pub use history::{Guard, check_no_lookalike_is_exposed};
pub use lineage::{Lineage, LineageStep, MovingColumns};
pub use summary::TableSummary;
pub use tripwire::Tripwire;
