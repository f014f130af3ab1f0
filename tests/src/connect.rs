//! A standalone Kafka Connect worker with Debezium's connectors.

use std::process::Command;

use crate::{Jvm, Kafka, Port, Workdir, installed, java};

const WORKER: &str = "
key.converter=org.apache.kafka.connect.json.JsonConverter
key.converter.schemas.enable=false
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
offset.storage.file.filename=offsets
plugin.discovery=service_load
";

/// Writes `worker.properties`, with `more` at its end, and returns the worker's command. Add each
/// connector's file to the command, and spawn it in `folder`.
pub fn connect_worker(
    folder: &Workdir,
    jvm: Jvm,
    kafka: &Kafka,
    rest: &Port,
    more: &str,
) -> Command {
    let brokers = kafka.bootstrap();
    let plugins = installed("debezium", "debezium");
    let own = format!(
        "bootstrap.servers={brokers}\nlisteners=http://{rest}\nplugin.path={}\n",
        plugins.display()
    );
    let mut command = java(
        folder,
        jvm,
        "org.apache.kafka.connect.cli.ConnectStandalone",
    );
    command.arg(folder.write("worker.properties", format!("{WORKER}{own}{more}")));
    command
}
