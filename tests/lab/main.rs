//! The programs behind `make servers`, `make demo-live` and `make bench`.

mod bench;
mod demo;
mod servers;

use clap::Parser;

/// Weir on throwaway PostgreSQL and Kafka servers.
#[derive(Parser)]
#[command(name = "weir-lab")]
enum Program {
    /// Start the servers, with a sample table, and keep them until Ctrl-C
    Servers,
    /// Change some rows, and read the masked records back from Kafka
    DemoLive,
    /// Measure Weir beside Debezium and pg_recvlogical
    Bench(bench::Options),
}

fn main() {
    match Program::parse() {
        Program::Servers => servers::run(),
        Program::DemoLive => demo::run(),
        Program::Bench(options) => bench::run(&options),
    }
}
