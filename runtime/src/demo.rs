//! `runtime demo`: runs a real pipeline, to the Kafka client library's in-process broker.

use std::path::Path;
use std::time::Duration;

use weir_config::Flags;
use weir_engine::{Config, Pipeline, RunOptions, Stop};
use weir_kafka::{
    ConsumedRecord, ConsumerSettings, MockBroker, OffsetSpec, Polled, Reader, TopicSelection,
};
use weir_model::{Error, Result};

use crate::commands::Context;
use crate::connectors::CONNECTORS;

const CHANGES: &str = include_str!("demo.jsonl");
const TOPIC: &str = "public.orders";
const POLL_TIME: Duration = Duration::from_millis(100);

/// A `--transform`, with the `--set` flags that follow it.
struct DemoStep {
    transform: &'static str,
    settings: &'static [&'static str],
}

const STEPS: [DemoStep; 2] = [
    DemoStep {
        transform: "mask",
        settings: &["columns=email", "with=email"],
    },
    DemoStep {
        transform: "drop",
        settings: &["columns=card"],
    },
];

pub fn run(context: &Context) -> Result<()> {
    let broker = MockBroker::with_topic(TOPIC).map_err(failed)?;
    let folder = tempfile::tempdir().map_err(failed)?;
    context.print(&format!(
        "Changes going in:\n\n{CHANGES}\nThrough the sandbox, as with: {}\n\n",
        command_line()
    ))?;
    publish(context, &broker, folder.path())?;

    context.print(&format!(
        "\nRecords read back from topic {TOPIC}, as key and value:\n\n"
    ))?;
    let lines = read_back(&broker).map_err(|error| failed(error.cause))?;
    if lines.len() < CHANGES.lines().count() {
        return Err(failed("a record did not arrive"));
    }
    context.print(&lines.concat())
}

fn command_line() -> String {
    let mut line = String::from("runtime run");
    for step in &STEPS {
        line += &format!(" --transform {}", step.transform);
        for setting in step.settings {
            line += &format!(" --set {setting}");
        }
    }
    line
}

/// Runs the changes through the steps to the broker. The pipeline's files go into `folder`.
fn publish(context: &Context, broker: &MockBroker, folder: &Path) -> Result<()> {
    let source = folder.join("changes.jsonl");
    std::fs::write(&source, CHANGES).map_err(failed)?;
    let mut flags = Flags {
        name: Some("demo".into()),
        source: Some(source.display().to_string()),
        state_dir: Some(folder.join("state").display().to_string()),
        kafka: Some(broker.address()),
        ..Flags::default()
    };
    for step in &STEPS {
        let settings = step.settings.iter().map(ToString::to_string).collect();
        flags.transforms.push((step.transform.into(), settings));
    }

    let config = Config::load(&flags, &context.secrets, &CONNECTORS)?;
    let shows_guest_output = false;
    let pipeline = Pipeline::new(config, &context.host(shows_guest_output))?;
    let stop = Stop::default();
    context
        .reactor
        .block_on(pipeline.run(RunOptions::default(), &stop))
}

/// Returns a line for each record of the topic.
fn read_back(broker: &MockBroker) -> Result<Vec<String>> {
    let mut settings = ConsumerSettings::new(broker.connection());
    settings.selection = TopicSelection::only(TOPIC);
    settings.end = Some(OffsetSpec::Latest);
    settings.retries = Some(0);
    let mut reader = Reader::open(&settings, None)?;
    let mut lines = Vec::new();
    loop {
        match reader.poll(POLL_TIME, key_and_value)? {
            Polled::Record(line) => lines.push(line),
            Polled::Done => return Ok(lines),
            _ => {}
        }
    }
}

fn key_and_value(record: &ConsumedRecord<'_>) -> String {
    let key = String::from_utf8_lossy(record.key().unwrap_or_default());
    let value = String::from_utf8_lossy(record.value().unwrap_or_default());
    format!("{key} {value}\n")
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::fatal(format!("the demo failed: {error}"))
}
