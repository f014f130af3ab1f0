//! A database whose application migrates it under a running pipeline.

mod rails;
mod remedies;
mod suite;
