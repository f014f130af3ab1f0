//! The fault suite at full length.

use std::time::Duration;

use weir_tests::faults::{self, Fault, MysqlSource, Plan, PostgresSource};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Source {
    Postgres,
    /// With GTIDs
    Mysql,
    MysqlNoGtids,
    Mariadb,
}

#[derive(clap::Args)]
pub struct Options {
    /// The database that the pipeline reads
    #[arg(long, default_value = "postgres")]
    source: Source,
    /// Only 20 to 30 faults, still of every kind
    #[arg(long)]
    short: bool,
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
    let seed = options.seed.unwrap_or_else(faults::seed);
    let mut plan = if options.short {
        Plan::short(seed)
    } else {
        Plan::full(seed)
    };
    if options.source != Source::Postgres {
        let times_each = if options.short { 4 } else { 10 };
        plan = plan.for_mysql(times_each);
    }
    if let Some(seconds) = options.outage {
        plan.outage = Duration::from_secs(seconds);
    }
    if !options.only.is_empty() {
        plan.keep_only(&options.only);
    }
    let report = match options.source {
        Source::Postgres => faults::run(PostgresSource::start(), &plan),
        Source::Mysql => faults::run(MysqlSource::with_gtids(), &plan),
        Source::MysqlNoGtids => faults::run(MysqlSource::without_gtids(), &plan),
        Source::Mariadb => faults::run(MysqlSource::mariadb(), &plan),
    };
    println!("\n{report}");
}
