//! One run of a pipeline: from a checkpoint until a stop or a failure.
//!
//! ```text
//! source ─▶ feed ─▶ transform threads ─▶ publisher ─▶ target's session
//!   ▲                                        │              │ receipts
//!   │                                        ▼              ▼
//!   └─── saved ─── committer ◀──────────── ledger (in the flow)
//! ```
//!
//! | Part | Job |
//! |---|---|
//! | `threads` | Take batches from the feed, and run them through the chain side by side |
//! | `switch` | Gives each batch its chain, and lets a reload change that between two batches |
//! | `publisher` | Sends each batch to the target in its turn, and enters it in the ledger |
//! | `flow` | What the threads, the target and the supervisor share: turns, ledger, guard, halt |
//! | `ledger` | Turns acknowledgements into an unbroken prefix of progress |
//! | `committer` | Makes that progress durable, after acknowledgement or together with the data |
//! | `health` | Says whether the run makes progress |
//! | `shutdown` | Says when a run that is to stop has waited long enough |
//! | `supervisor` | Consults the last three whenever something has happened |
//! | `driver` | Starts the source and the threads, and does the supervisor's waiting |
//!
//! Only `driver` and `threads` wait or start anything. The rest is driven by calls, which is how
//! the seeded simulation runs that very code through crashes.

mod committer;
mod delay;
mod driver;
mod flow;
mod health;
mod ledger;
mod options;
mod publisher;
mod shutdown;
#[cfg(test)]
mod simulation;
mod supervisor;
mod switch;
mod threads;

pub use self::driver::{LiveRun, OpenSession, Run, RunParts};
pub use self::options::{RunOptions, Stop};
