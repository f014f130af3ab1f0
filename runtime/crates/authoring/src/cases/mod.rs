//! Runs test cases, for `runtime transform test` and `runtime bundle pack`.
//!
//! A case gives input lines and the output that they should make. `file` and `case` read cases,
//! `run` puts one through the real chain, `lines` and `record` compare the output, and `suite` does
//! all that for a project, a folder or a bundle.

mod case;
mod file;
mod lines;
mod record;
mod run;
mod suite;

pub use self::suite::{OnMismatch, Suite, Tally};
