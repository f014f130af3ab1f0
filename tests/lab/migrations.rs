//! The migration suite at full length.

use std::path::PathBuf;

use weir_tests::faults;
use weir_tests::migrations::{self, Engine, Operation, Plan};

#[derive(clap::Args)]
pub struct Options {
    /// The database that the pipeline reads
    #[arg(long, default_value = "postgres")]
    database: Engine,
    /// Repeats an earlier run's settings and operations; by default $WEIR_SEED, or a new one
    #[arg(long)]
    seed: Option<u64>,
    /// How many operations to carry out
    #[arg(long, default_value_t = 2_000)]
    operations: usize,
    /// Leaves out these kinds of operation
    #[arg(long, value_name = "OPERATION", value_delimiter = ',')]
    without: Vec<Operation>,
    /// Writes every statement, command and line of Weir's log to this file
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
}

pub fn run(options: Options) {
    let plan = Plan {
        engine: options.database,
        seed: options.seed.unwrap_or_else(faults::seed),
        operations: options.operations,
        without: options.without,
        journal_file: options.journal,
    };
    println!("\n{}", migrations::run(&plan));
}
