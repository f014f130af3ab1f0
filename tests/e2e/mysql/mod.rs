//! The MySQL and MariaDB source, through the `runtime` binary and its standard output.

mod access;
mod clients;
mod failover;
mod harness;
mod log;
mod rig;
mod rows;
mod schema;
mod snapshots;
mod tls;
mod transactions;
mod types;
mod values;
