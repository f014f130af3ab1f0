//! `runtime demo`: a real pipeline, to the Kafka client library's in-process broker.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use weir_model::{Error, Result};
use weir_pipeline::{Config, Flags, Host, Pipeline, RunOptions, Stop};

use crate::commands::Context;

const CHANGES: &str = include_str!("demo.jsonl");
const TOPIC: &str = "public.orders";
const STEPS: [(&str, &[&str]); 2] = [
    ("mask", &["columns=email", "with=email"]),
    ("drop", &["columns=card"]),
];

pub fn run(context: &Context) -> Result<()> {
    let broker = MockCluster::new(1).map_err(failed)?;
    broker.create_topic(TOPIC, 1, 1).map_err(failed)?;
    let folder = tempfile::tempdir().map_err(failed)?;
    let path = |name| Some(folder.path().join(name).display().to_string());
    std::fs::write(folder.path().join("changes.jsonl"), CHANGES).map_err(failed)?;

    let steps = STEPS
        .map(|(name, settings)| format!("--transform {name} --set {}", settings.join(" --set ")))
        .join(" ");
    context.print(&format!(
        "Changes going in:\n\n{CHANGES}\nThrough the sandbox, as with: runtime run {steps}\n\n"
    ))?;
    let flags = Flags {
        name: Some("demo".into()),
        source: path("changes.jsonl"),
        state_dir: path("state"),
        kafka: Some(broker.bootstrap_servers()),
        transforms: STEPS
            .map(|(name, settings)| {
                (
                    name.into(),
                    settings.iter().map(|&setting| setting.into()).collect(),
                )
            })
            .into(),
        ..Flags::default()
    };
    let pipeline = Pipeline::new(
        Config::load(&flags, &context.secrets)?,
        &Host::new(context.reactor.clone(), false),
    )?;
    context
        .reactor
        .block_on(pipeline.run(RunOptions::default(), &Stop::default()))?;

    let mut settings = ClientConfig::new();
    settings
        .set("bootstrap.servers", broker.bootstrap_servers())
        .set("group.id", "demo")
        .set("enable.auto.commit", "false");
    let consumer: BaseConsumer = settings.create().map_err(failed)?;
    let mut partitions = TopicPartitionList::new();
    partitions
        .add_partition_offset(TOPIC, 0, Offset::Beginning)
        .map_err(failed)?;
    consumer.assign(&partitions).map_err(failed)?;
    context.print(&format!(
        "\nRecords read back from topic {TOPIC}, as key and value:\n\n"
    ))?;
    for _ in CHANGES.lines() {
        let message = consumer
            .poll(Duration::from_secs(10))
            .ok_or_else(|| failed("a record did not arrive"))?
            .map_err(failed)?;
        let [key, value] = [message.key(), message.payload()]
            .map(|bytes| String::from_utf8_lossy(bytes.unwrap_or_default()));
        context.print(&format!("{key} {value}\n"))?;
    }
    Ok(())
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::fatal(format!("the demo failed: {error}"))
}
