//! From the pipeline's table patterns to the tables that are captured, with all that is wrong with
//! them.

mod patterns;
mod rules;
mod selected;
mod selector;

pub use selected::{SelectedTable, TableSelection};
pub use selector::Selector;
