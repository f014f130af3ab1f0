//! Debezium on a standalone Kafka Connect worker.

use std::fs;
use std::process::Command;

use weir_tests::{Jvm, Port, Workdir, connect_worker};

use super::source::Source;
use super::trial::{Launch, Trial};
use super::verify::Envelope;

/// The heap of Kafka's `connect-standalone.sh`.
const DEFAULT_HEAP: Jvm = Jvm::Production {
    initial_heap: "256M",
    max_heap: "2G",
};

pub fn prepare(trial: &Trial<'_>) -> Launch {
    let folder = Workdir::new("connect");
    let rest = Port::reserve();
    match trial.source {
        Source::Postgres { database, .. } if trial.is_stream() => trial.create_slot(database),
        Source::Postgres { .. } => {}
        Source::Mysql { .. } => {
            // The connector publishes the table's definition here, before any row.
            trial.kafka.create_topic(&trial.name, 1, &[]);
            if trial.is_stream() {
                take_place_in_binlog(trial, &folder, &rest);
            }
        }
    }
    let mut command = worker_command(trial, &folder, &rest, "");
    let start = move || {
        // The closure owns the port, which so stays reserved for as long as the worker may run.
        let _reserved = &rest;
        folder.spawn("Kafka Connect", &mut command)
    };
    Launch {
        start: Box::new(start),
        envelope: Envelope::Debezium,
    }
}

/// A first run, on the empty table, records the schema and an offset.
fn take_place_in_binlog(trial: &Trial<'_>, folder: &Workdir, rest: &Port) {
    let mut worker = folder.spawn(
        "Kafka Connect",
        &mut worker_command(trial, folder, rest, "offset.flush.interval.ms=100\n"),
    );
    worker.wait_until("Debezium to save its offset", || {
        let offsets = fs::read(folder.path().join("offsets")).unwrap_or_default();
        let offsets = String::from_utf8_lossy(&offsets);
        offsets.contains(r#""pos""#) && !offsets.contains(r#""snapshot_completed":false"#)
    });
    worker.terminate();
}

fn worker_command(
    trial: &Trial<'_>,
    folder: &Workdir,
    rest: &Port,
    more_for_worker: &str,
) -> Command {
    let Trial {
        name,
        source,
        kafka,
        ..
    } = trial;
    let for_source = match source {
        Source::Postgres { database, .. } => format!(
            "{}slot.name={name}\npublication.name={name}\ndatabase.port={}\ndatabase.dbname={}\n",
            include_str!("postgres.properties"),
            database.port(),
            database.name(),
        ),
        Source::Mysql { database, .. } => {
            format!(
                "{}database.port={}\n",
                include_str!("mysql.properties"),
                database.port()
            )
        }
    };
    let common = include_str!("connector.properties").replace("SCHEMA", source.schema());
    let snapshot_mode = if trial.is_stream() {
        "no_data"
    } else {
        "initial"
    };
    let connector = format!(
        "{common}{for_source}name={name}\ntopic.prefix={name}\nsnapshot.mode={snapshot_mode}\n"
    );
    let worker = format!("producer.batch.size=524288\nproducer.linger.ms=5\n{more_for_worker}");
    let mut command = connect_worker(folder, DEFAULT_HEAP, kafka, rest, &worker);
    command.arg(folder.write("connector.properties", connector));
    command
}
