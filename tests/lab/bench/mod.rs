//! The benchmark; docs/benchmark.md gives its method.

mod debezium;
mod guests;
mod latency;
mod measure;
mod orders;
mod recvlogical;
mod report;
mod source;
mod trial;
mod weir;

use std::path::PathBuf;

use clap::{Args, ValueEnum, value_parser};
use weir_tests::{Jvm, Kafka};

use self::measure::Measurement;
use self::orders::Load;
use self::report::{Limit, Spread, Table};
use self::source::Source;
use self::trial::{Mode, Program, race};
use self::weir::Variant;

const WEIR: Program = Program::Weir(Variant::Usual);

#[derive(Args)]
pub struct Options {
    /// Rows in the usual load, from which the others' sizes follow
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(10_000..))]
    rows: u64,
    /// Measured runs of each program
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..=10))]
    runs: u8,
    /// Only these parts
    #[arg(long, value_delimiter = ',')]
    parts: Vec<Part>,
    /// Leave out Debezium
    #[arg(long)]
    no_debezium: bool,
    /// Also write a chart, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Postgres,
    Mysql,
    Latency,
    /// Other chains, formats and deliveries
    Settings,
    /// Other transactions, tables and rows
    Shapes,
    /// Ten times the rows, in one transaction
    Size,
    /// What a step costs, in each language
    Guests,
}

struct Bench<'a> {
    options: &'a Options,
    kafka: Kafka,
    table: Table,
    chart: Vec<(&'static str, [f64; 2])>,
}

/// A measure's name, and how it is read from a run.
type Measure = (&'static str, fn(&Measurement) -> Option<f64>);

const RATE: Measure = ("rows/s", |run| Some(run.whole.rows_per_second()));
const WARM_RATE: Measure = ("rows/s", |run| Some(run.warm?.rows_per_second()));
const CPU: Measure = ("CPU, µs a row", |run| Some(run.whole.cpu_micros_per_row()));
const WARM_CPU: Measure = ("CPU, µs a row", |run| Some(run.warm?.cpu_micros_per_row()));
const MEMORY: Measure = ("peak memory, MB", |run| Some(run.peak_megabytes));
const FIRST: Measure = ("first record, s", |run| {
    Some(run.first_record?.as_secs_f64())
});

fn figures(runs: &[Measurement], measure: Measure) -> Vec<f64> {
    runs.iter().filter_map(measure.1).collect()
}

pub fn run(options: &Options) {
    if cfg!(debug_assertions) {
        eprintln!(
            "This is a debug build, so Weir's figures mean nothing. `make bench` makes a release build."
        );
    }
    let kafka = Kafka::builder().jvm(Jvm::Production {
        initial_heap: "1G",
        max_heap: "1G",
    });
    let kafka = kafka.property("log.segment.delete.delay.ms", "0").start();
    let mut bench = Bench {
        options,
        kafka,
        table: Table::default(),
        chart: Vec::new(),
    };
    eprintln!("Warming up the broker and the code cache");
    bench.on_postgres(&Load::usual(options.rows / 4), &[(WEIR, Mode::Snapshot)], 3);
    for part in Part::value_variants()
        .iter()
        .filter(|part| options.parts.is_empty() || options.parts.contains(part))
    {
        match part {
            Part::Postgres => bench.beside_debezium(
                Source::postgres,
                ["PostgreSQL stream", "PostgreSQL snapshot"],
            ),
            Part::Mysql => bench.beside_debezium(Source::mysql, ["MySQL stream", "MySQL snapshot"]),
            Part::Latency => bench.latency(),
            Part::Settings => bench.settings(),
            Part::Shapes => bench.shapes(),
            Part::Size => bench.size(),
            Part::Guests => {
                bench.table.heading("Steps");
                guests::measure(&mut bench.table, options.runs.into());
            }
        }
    }
}

/// A part that fails must not cost the results of those before it.
impl Drop for Bench<'_> {
    fn drop(&mut self) {
        println!("\n{}", self.table);
        if let Some(Err(error)) = self
            .options
            .chart
            .as_ref()
            .map(|file| std::fs::write(file, report::chart(&self.chart)))
        {
            eprintln!("cannot write the chart: {error}");
        }
    }
}

impl Bench<'_> {
    fn on_postgres(
        &self,
        load: &Load,
        entrants: &[(Program, Mode)],
        runs: u8,
    ) -> Vec<Vec<Measurement>> {
        race(
            &self.kafka,
            &Source::postgres(load),
            load,
            entrants,
            runs.into(),
        )
    }

    fn compare(
        &mut self,
        what: &str,
        measure: Measure,
        ours: &[Measurement],
        peer: &str,
        theirs: &[Measurement],
        limit: Limit,
    ) {
        self.table.compare(
            &format!("{what}, {}", measure.0),
            &figures(ours, measure),
            peer,
            &figures(theirs, measure),
            limit,
        );
    }

    fn beside_debezium(&mut self, start: fn(&Load) -> Source, titles: [&'static str; 2]) {
        let load = Load::usual(self.options.rows);
        let source = start(&load);
        let is_postgres = matches!(source, Source::Postgres { .. });
        self.table.heading(&source.version());
        let mut entrants = vec![(WEIR, Mode::Stream), (WEIR, Mode::Snapshot)];
        entrants.extend(
            [(Program::PgRecvlogical, Mode::Stream), (WEIR, Mode::Stream)]
                .into_iter()
                .filter(|_| is_postgres),
        );
        entrants.extend(
            [Mode::Stream, Mode::Snapshot]
                .map(|mode| (Program::Debezium, mode))
                .into_iter()
                .filter(|_| !self.options.no_debezium),
        );
        let results = race(
            &self.kafka,
            &source,
            &load,
            &entrants,
            self.options.runs.into(),
        );
        if is_postgres {
            self.compare(
                "Stream",
                RATE,
                &results[0],
                "`pg_recvlogical`",
                &results[2],
                Limit::AtLeast(0.9),
            );
            self.compare(
                "Stream",
                RATE,
                &results[0],
                "Weir again",
                &results[3],
                Limit::None,
            );
        }
        let stream = (
            "Stream",
            Mode::Stream,
            if is_postgres {
                Limit::None
            } else {
                Limit::AtLeast(3.0)
            },
            6.0,
        );
        let snapshot = ("Snapshot", Mode::Snapshot, Limit::AtLeast(3.5), 5.0);
        for ((what, mode, rate, cpu), (ours, title)) in [stream, snapshot]
            .into_iter()
            .zip(results.iter().zip(titles))
        {
            let theirs = entrants
                .iter()
                .position(|entrant| *entrant == (Program::Debezium, mode))
                .map_or(&[][..], |at| &results[at]);
            self.compare(what, RATE, ours, "Debezium", theirs, Limit::None);
            for (whole, warm, limit) in [
                (RATE, WARM_RATE, rate),
                (CPU, WARM_CPU, Limit::AtMost(1.0 / cpu)),
            ] {
                self.table.compare(
                    &format!("{what}, {}", whole.0),
                    &figures(ours, whole),
                    "Debezium, warm",
                    &figures(theirs, warm),
                    limit,
                );
            }
            self.compare(what, MEMORY, ours, "Debezium", theirs, Limit::AtMost(0.125));
            self.compare(what, FIRST, ours, "Debezium", theirs, Limit::AtMost(0.05));
            let median = |runs, measure| {
                Spread::of(&figures(runs, measure)).map_or(0.0, |spread| spread.median)
            };
            self.chart
                .push((title, [median(ours, RATE), median(theirs, WARM_RATE)]));
        }
    }

    fn latency(&mut self) {
        self.table.heading("PostgreSQL at 2,000 rows/s");
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..self.options.runs {
            ours.push(latency::p99(&self.kafka, |trial| {
                weir::prepare(trial, Variant::Usual)
            }));
            theirs.extend(
                (!self.options.no_debezium).then(|| latency::p99(&self.kafka, debezium::prepare)),
            );
        }
        self.table.compare(
            "Commit to consumer, p99, ms",
            &ours,
            "Debezium",
            &theirs,
            Limit::AtMost(0.5),
        );
    }

    /// Time and memory must grow no faster than the work.
    fn tenfold(&mut self, what: &str, large: &[Measurement], peer: &str, small: &[Measurement]) {
        self.compare(what, RATE, large, peer, small, Limit::AtLeast(0.1));
        self.compare(what, MEMORY, large, peer, small, Limit::AtMost(10.0));
    }

    fn settings(&mut self) {
        self.table.heading("Other settings, on a PostgreSQL stream");
        let variants = [
            ("", Variant::Usual),
            ("30 steps", Variant::Steps(30)),
            ("10 steps", Variant::Steps(10)),
            ("`protect`", Variant::Protect),
            ("Debezium's format", Variant::DebeziumFormat),
            ("Avro", Variant::Avro),
            ("Exactly-once", Variant::ExactlyOnce),
        ];
        let entrants = variants.map(|(_, variant)| (Program::Weir(variant), Mode::Stream));
        let results = self.on_postgres(
            &Load::usual(self.options.rows / 4),
            &entrants,
            self.options.runs,
        );
        self.tenfold(variants[1].0, &results[1], "3 steps", &results[0]);
        for ((what, _), runs) in variants.iter().zip(&results).skip(2) {
            self.compare(what, RATE, runs, "Weir as usual", &results[0], Limit::None);
        }
    }

    fn shapes(&mut self) {
        self.table.heading("Other loads, on a PostgreSQL stream");
        let usual = Load::usual(self.options.rows / 4);
        let [plain, single, updates, large, wide, hundred, thousand] = [
            usual,
            Load {
                transaction_rows: 1,
                tables: 20,
                rows: usual.rows / 5,
                ..usual
            },
            Load {
                is_of_updates: true,
                ..usual
            },
            Load {
                note_repeats: 1_000,
                rows: usual.rows / 100,
                ..usual
            },
            Load {
                more_columns: 90,
                ..usual
            },
            Load {
                tables: 100,
                ..usual
            },
            Load {
                tables: 1_000,
                ..usual
            },
        ]
        .map(|load| {
            self.on_postgres(&load, &[(WEIR, Mode::Stream)], self.options.runs)
                .remove(0)
        });
        for (what, runs) in [
            ("One-row transactions, 20 tables", single),
            ("Updates with before images", updates),
            ("100 kB rows", large),
        ] {
            self.compare(what, RATE, &runs, "Weir as usual", &plain, Limit::None);
        }
        self.tenfold("100 columns", &wide, "10 columns", &plain);
        self.tenfold("1,000 tables", &thousand, "100 tables", &hundred);
    }

    fn size(&mut self) {
        self.table
            .heading("Ten times the rows, on PostgreSQL, one run");
        let [small, large] = [1, 10].map(|times| {
            let rows = self.options.rows * times;
            self.on_postgres(
                &Load {
                    transaction_rows: rows,
                    ..Load::usual(rows)
                },
                &[(WEIR, Mode::Stream), (WEIR, Mode::Snapshot)],
                1,
            )
        });
        for (what, (large, small)) in ["One transaction", "Snapshot"]
            .iter()
            .zip(large.iter().zip(&small))
        {
            self.compare(what, CPU, large, "A tenth", small, Limit::None);
            self.compare(what, RATE, large, "A tenth", small, Limit::AtLeast(0.9));
            self.compare(what, MEMORY, large, "A tenth", small, Limit::AtMost(1.1));
        }
    }
}
