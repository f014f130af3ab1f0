//! Debezium on a standalone Kafka Connect worker.

use weir_tests::{Jvm, Port, Workdir, installed, java};

use super::orders::Envelope;
use super::{Prepared, Trial};

/// As in Kafka's `connect-standalone.sh`.
const DEFAULT_HEAP: Jvm = Jvm::Production { initial_heap: "256M", max_heap: "2G" };

pub fn prepare(trial: Trial<'_>) -> Prepared<'_> {
    let Trial { name, database, kafka, .. } = &trial;
    let (snapshot_mode, operation) = if trial.load.is_stream() { ("no_data", "c") } else { ("initial", "r") };
    if trial.load.is_stream() {
        trial.create_slot();
    }

    let folder = Workdir::new("connect");
    let rest = Port::reserve();
    let worker = format!(
        "{}bootstrap.servers={}\nlisteners=http://{rest}\nplugin.path={}\n",
        include_str!("worker.properties"),
        kafka.bootstrap(),
        installed("debezium", "debezium").display(),
    );
    let connector = format!(
        "{}name={name}\ntopic.prefix={name}\nslot.name={name}\npublication.name={name}\n\
         database.port={}\ndatabase.dbname={}\nsnapshot.mode={snapshot_mode}\n",
        include_str!("connector.properties"),
        database.port(),
        database.name(),
    );
    let mut command = java(&folder, DEFAULT_HEAP, "org.apache.kafka.connect.cli.ConnectStandalone");
    command.arg(folder.write("worker.properties", worker)).arg(folder.write("connector.properties", connector));

    let envelope = Envelope { row_field: "after", operation_field: "op", operation };
    Box::new(move || {
        let _reserved = rest;
        trial.publish(&envelope, || folder.spawn("Kafka Connect", &mut command))
    })
}
