//! The PostgreSQL source, through the `runtime` binary and its standard output.

mod access;
mod failover;
mod partitions;
mod publications;
mod rig;
mod rows;
mod schema;
mod slots;
mod snapshots;
mod tls;
mod trials;
mod types;
mod values;
