//! Running programs in turn on one load.

use weir_tests::{Database, Kafka, Process, unique_name};

use super::measure::{self, Measurement};
use super::orders::{self, Envelope, Load};
use super::source::Source;
use super::weir::{self, Variant};
use super::{debezium, recvlogical};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Weir(Variant),
    Debezium,
    PgRecvlogical,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Drains the log from before the rows were written.
    Stream,
    Snapshot,
}

/// One run of one program.
pub struct Trial<'a> {
    /// Of its pipeline, slot and publication, and the prefix of its topic.
    pub name: String,
    pub mode: Mode,
    pub load: &'a Load,
    pub source: &'a Source,
    pub kafka: &'a Kafka,
}

/// A program that has taken its place in the log, and will publish to its trial's topic.
pub struct Launch {
    pub start: Box<dyn FnMut() -> Process>,
    pub envelope: Envelope,
}

/// A run that can start once the rows are written.
pub type Prepared<'a> = Box<dyn FnOnce() -> Measurement + 'a>;

impl<'a> Trial<'a> {
    pub fn new(mode: Mode, load: &'a Load, source: &'a Source, kafka: &'a Kafka) -> Self {
        let trial = Self {
            name: unique_name("shop"),
            mode,
            load,
            source,
            kafka,
        };
        kafka.create_topic(&trial.topic(), 1, &[]);
        trial
    }

    pub fn topic(&self) -> String {
        format!("{}.orders", self.name)
    }

    pub fn is_stream(&self) -> bool {
        self.mode == Mode::Stream
    }

    /// A publication and a slot, for a program that does not make its own before the rows are written.
    pub fn create_slot(&self, database: &Database) {
        database.execute(&format!(
            "CREATE PUBLICATION {} FOR TABLE public.orders",
            self.name
        ));
        database.execute(&format!(
            "SELECT pg_create_logical_replication_slot('{}', 'pgoutput')",
            self.name
        ));
    }

    /// The run lasts until every row is in the topic. The program is then stopped, and all rows are checked.
    fn prepare(self, program: Program) -> Prepared<'a> {
        let Launch {
            mut start,
            envelope,
        } = match program {
            Program::Weir(variant) => weir::prepare(&self, variant),
            Program::Debezium => debezium::prepare(&self),
            Program::PgRecvlogical => return recvlogical::prepare(self),
        };
        Box::new(move || {
            let reader = self.kafka.reader(&self.topic());
            let (measurement, process) =
                measure::until_counted(self.load.rows, &mut start, || reader.end_offsets());
            process.terminate();
            orders::verify(reader, self.load, envelope, self.is_stream());
            self.kafka.delete_topic(&self.topic());
            measurement
        })
    }
}

/// Writes the load, and returns each entrant's runs.
pub fn race(
    kafka: &Kafka,
    source: &Source,
    load: &Load,
    entrants: &[(Program, Mode)],
    runs: usize,
) -> Vec<Vec<Measurement>> {
    let prepare =
        |at: usize| Trial::new(entrants[at].1, load, source, kafka).prepare(entrants[at].0);
    // Each round starts one program further on, so that none always follows the same other.
    let order = (0..runs)
        .flat_map(|round| round..round + entrants.len())
        .map(|turn| turn % entrants.len());
    let prepared: Vec<_> = order.map(|at| (at, prepare(at))).collect();
    source.write(load);
    let mut results: Vec<_> = entrants.iter().map(|_| Vec::new()).collect();
    for (at, run) in prepared {
        let measurement = run();
        eprintln!("  {:?}: {measurement}", entrants[at]);
        results[at].push(measurement);
    }
    results
}
