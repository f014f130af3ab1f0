//! The benchmark; docs/benchmark.md gives its method.
//!
//! A [`Load`] is work to be done, and a [`Contender`] is a program that does it. A new row of the table is a new case
//! of one or the other.

mod debezium;
mod measure;
mod orders;
mod recvlogical;
mod report;
mod source;
mod weir;

use clap::{Args, ValueEnum, value_parser};
use weir_tests::{Database, Jvm, Kafka, Process, unique_name};

use self::measure::Measurement;
use self::report::Series;
use self::source::Source;

#[derive(Args)]
pub struct Options {
    /// Rows in each load
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1_000..))]
    rows: u64,
    /// Rows written in each transaction
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u64).range(1..))]
    transaction_rows: u64,
    /// Measured runs of each program
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..=20))]
    runs: u8,
    /// Only these loads
    #[arg(long, value_delimiter = ',')]
    loads: Vec<Load>,
    /// Only these programs
    #[arg(long, value_delimiter = ',')]
    programs: Vec<Contender>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Load {
    /// Drain a backlog of inserts from a slot
    PostgresStream,
    /// Read a full table
    PostgresSnapshot,
    /// Drain a backlog of inserts from the binary log
    MysqlStream,
    /// Read a full table
    MysqlSnapshot,
}

impl Load {
    fn title(self) -> &'static str {
        match self {
            Self::PostgresStream => "PostgreSQL stream",
            Self::PostgresSnapshot => "PostgreSQL snapshot",
            Self::MysqlStream => "MySQL stream",
            Self::MysqlSnapshot => "MySQL snapshot",
        }
    }

    fn is_stream(self) -> bool {
        matches!(self, Self::PostgresStream | Self::MysqlStream)
    }

    /// A new server with the empty table.
    fn start_source(self) -> Source {
        match self {
            Self::PostgresStream | Self::PostgresSnapshot => Source::postgres(),
            Self::MysqlStream | Self::MysqlSnapshot => Source::mysql(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Contender {
    Weir,
    Debezium,
    /// The same as `weir`, to show the noise
    WeirAgain,
    PgRecvlogical,
}

/// A run that has taken its place in the log, and can start once the rows are written.
type Prepared<'a> = Box<dyn FnOnce() -> Measurement + 'a>;

impl Contender {
    fn title(self) -> &'static str {
        match self {
            Self::Weir => "Weir",
            Self::Debezium => "Debezium",
            Self::WeirAgain => "Weir, again",
            Self::PgRecvlogical => "`pg_recvlogical`",
        }
    }

    fn takes(self, load: Load) -> bool {
        self != Self::PgRecvlogical || load == Load::PostgresStream
    }

    fn prepare(self, trial: Trial<'_>) -> Prepared<'_> {
        match self {
            Self::Weir | Self::WeirAgain => weir::prepare(trial),
            Self::Debezium => debezium::prepare(trial),
            Self::PgRecvlogical => recvlogical::prepare(trial),
        }
    }
}

/// One run of one program.
struct Trial<'a> {
    /// Of its pipeline, slot and publication, and the prefix of its topic.
    name: String,
    load: Load,
    options: &'a Options,
    source: &'a Source,
    kafka: &'a Kafka,
}

impl Trial<'_> {
    fn topic(&self) -> String {
        format!("{}.orders", self.name)
    }

    /// Measures the program that `start` starts until every row is in the topic, then stops it and checks them all.
    fn publish(&self, envelope: &orders::Envelope, start: impl FnOnce() -> Process) -> Measurement {
        let topic = self.topic();
        let reader = self.kafka.reader(&topic);
        let (measurement, process) = measure::until_counted(self.options.rows, start, || reader.end_offsets());
        process.terminate();
        orders::verify(reader, self.options.rows, envelope);
        self.kafka.delete_topic(&topic);
        measurement
    }

    /// A publication and a slot, for a program that does not make its own before the rows are written.
    fn create_slot(&self, database: &Database) {
        database.execute(&format!("CREATE PUBLICATION {} FOR TABLE public.orders", self.name));
        database.execute(&format!("SELECT pg_create_logical_replication_slot('{}', 'pgoutput')", self.name));
    }
}

pub fn run(options: &Options) {
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so Weir's figures mean nothing. `make bench` makes a release build.");
    }
    let kafka = Kafka::builder()
        .jvm(Jvm::Production { initial_heap: "1G", max_heap: "1G" })
        .property("log.segment.delete.delay.ms", "0")
        .start();

    let (mut results, mut versions) = (Vec::new(), Vec::new());
    for load in chosen(&options.loads) {
        let source = load.start_source();
        versions.push(source.version());
        results.push((load, run_load(load, options, &source, &kafka)));
    }
    versions.dedup();
    println!(
        "{} rows, {} to a transaction; {}; {} cores; runs: {}. Each figure is the median (least to greatest).\n",
        options.rows,
        options.transaction_rows,
        versions.join(", "),
        std::thread::available_parallelism().map_or(1, usize::from),
        options.runs,
    );
    print!("{}", report::table(&results));
}

fn run_load(load: Load, options: &Options, source: &Source, kafka: &Kafka) -> Vec<Series> {
    let mut contenders = chosen(&options.programs);
    contenders.retain(|contender| contender.takes(load));
    let prepare = |contender: Contender| {
        let trial = Trial { name: unique_name("shop"), load, options, source, kafka };
        kafka.create_topic(&trial.topic(), 1, &[]);
        contender.prepare(trial)
    };

    eprintln!("{}: preparing", load.title());
    let warm_up = contenders.first().copied().map(prepare);
    // Each round starts one program further on, so that none always follows the same other.
    let order = (0..usize::from(options.runs)).flat_map(|round| round..round + contenders.len());
    let runs: Vec<_> = order.map(|turn| turn % contenders.len()).map(|at| (at, prepare(contenders[at]))).collect();
    source.write(options.rows, options.transaction_rows);

    if let Some(run) = warm_up {
        eprintln!("{}: warm-up, not counted: {}", load.title(), run());
    }
    let mut series: Vec<_> = contenders.iter().map(|&contender| Series { contender, runs: Vec::new() }).collect();
    for (at, run) in runs {
        let measurement = run();
        eprintln!("{}: {}: {measurement}", load.title(), contenders[at].title());
        series[at].runs.push(measurement);
    }
    series
}

/// The cases named on the command line, or all of them.
fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    T::value_variants().iter().filter(|case| named.is_empty() || named.contains(case)).cloned().collect()
}
