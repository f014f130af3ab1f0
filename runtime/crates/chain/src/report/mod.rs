//! What can be found out about a chain before the first event. `check`, a start and a reload all
//! ask the same questions.

mod column_list;
mod names;
mod review;
mod sample;

pub use column_list::column_list;
