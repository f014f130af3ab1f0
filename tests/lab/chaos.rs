//! The fault suite at full length.

use std::time::Duration;

use weir_tests::faults::{self, Fault, Plan, PostgresSource};

#[derive(clap::Args)]
pub struct Options {
    /// Repeats an earlier run's faults; by default $WEIR_SEED, or a new one
    #[arg(long)]
    seed: Option<u64>,
    /// Strikes with these kinds of fault only
    #[arg(long, value_name = "FAULT", value_delimiter = ',')]
    only: Vec<Fault>,
    /// How long all brokers stay down in an outage
    #[arg(long, value_name = "SECONDS")]
    outage: Option<u64>,
}

pub fn run(options: &Options) {
    let mut plan = Plan::full(options.seed.unwrap_or_else(faults::seed));
    plan.outage = options.outage.map_or(plan.outage, Duration::from_secs);
    if !options.only.is_empty() {
        plan.keep_only(&options.only);
    }
    println!("\n{}", faults::run(PostgresSource::start(), &plan));
}
