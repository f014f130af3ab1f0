//! End-to-end tests on real servers, in one binary so that they share those servers. Run them with `make test`.

mod faults;
mod harness;
mod postgres;
mod main_job;
mod mysql_harness;
mod source;
