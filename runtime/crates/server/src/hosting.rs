//! What a worker gives to the pipelines that come through its API, and what it holds them to.

use std::path::PathBuf;

use bytesize::ByteSize;
use weir_kafka::ProducerSettings;
use weir_model::{Error, Result};

use super::node::{Node, Value, same_name};
use super::{Code, Config, Secrets, kafka, trust};
use crate::checkpoint::Positions;

const KEYS: &[&str] = &[
    "protect",
    "workers",
    "source",
    "transform",
    "kafka",
    "output",
    "errors",
    "table",
];

pub struct Hosting {
    /// Says who this worker is.
    pub owner: String,
    pub state_dir: PathBuf,
    /// The worker's own sections, with their secrets resolved.
    pub kafka: Node,
    pub trust: Option<Node>,
    /// The keys of `[kafka]` that a pipeline may set.
    pub overrides: Vec<String>,
    /// Limited to what the worker allows.
    pub secrets: Secrets,
    pub max_workers: usize,
    pub max_memory: ByteSize,
    /// In a cluster.
    pub positions_topic: Option<String>,
}

impl Hosting {
    /// The worker's own, which also shows that its sections are sound.
    pub fn producer(&self) -> Result<ProducerSettings> {
        self.trust.as_ref().map(trust::read).transpose()?;
        let own = kafka::read(Some(&self.kafka), "worker")?.kafka;
        own.ok_or_else(|| Error::usage("a worker needs brokers").remedy("give --kafka HOST:PORT"))
    }

    pub fn config(&self, name: &str, task: u32, mut root: Node) -> Result<Config> {
        let top = root.section(KEYS)?;
        top.require("source")?;
        let has_workers = top.get("workers").is_some();
        self.secrets.resolve(&mut root)?;
        refuse_client_files(&root)?;
        let (kafka, is_elsewhere) = self.merged_kafka(root.entry_mut("kafka").map(|own| &*own))?;
        root.retain(
            &KEYS
                .iter()
                .copied()
                .filter(|key| *key != "kafka")
                .collect::<Vec<_>>(),
        );
        let named = Node {
            key: "name".into(),
            value: Value::Text(name.into()),
            place: root.place.clone(),
        };
        if let Value::Table(entries) = &mut root.value {
            entries.extend([named, kafka].into_iter().chain(self.trust.clone()));
        }
        let mut config = Config::read(&root, None)?;
        (config.state_dir, config.task, config.is_hosted) = (self.state_dir.clone(), task, true);
        config.workers = if has_workers { config.workers } else { 1 };
        config.source.access = self.secrets.access.clone();
        self.check_steps(&config)?;
        let exactly_once = config
            .target
            .positions
            .as_ref()
            .is_some_and(|positions| positions.exactly_once);
        if let Some(topic) = self.positions_topic.clone() {
            if exactly_once && is_elsewhere {
                return Err(Error::usage(
                    "exactly-once delivery needs the cluster that holds the positions, so not `bootstrap`",
                ));
            }
            let producer = config
                .target
                .kafka
                .clone()
                .filter(|_| exactly_once)
                .map_or_else(|| self.producer(), Ok)?;
            config.target.positions = Some(Positions {
                producer,
                topic,
                exactly_once,
                owner: self.owner.clone(),
                has_folder: false,
            });
        }
        Ok(config)
    }

    /// Also says whether the pipeline has brokers of its own.
    fn merged_kafka(&self, own: Option<&Node>) -> Result<(Node, bool)> {
        let own = own
            .map(|own| own.section(kafka::KEYS).and_then(|_| own.entries()))
            .transpose()?
            .unwrap_or_default();
        let is_allowed = |entry: &&Node| {
            !same_name(&entry.key, "positions_topic")
                && self
                    .overrides
                    .iter()
                    .any(|key| key == "*" || same_name(key, &entry.key))
        };
        if let Some(refused) = own.iter().find(|entry| !is_allowed(entry)) {
            return Err(refused
                .error("is the worker's to set")
                .remedy("list it under `overrides` in the worker's [serve]"));
        }
        let sets = |key: &str| own.iter().any(|entry| same_name(&entry.key, key));
        let is_inherited = |entry: &&Node| {
            let is_naming = same_name(&entry.key, "topic") || same_name(&entry.key, "topic_prefix");
            // The worker's credentials go to no other cluster.
            !sets(&entry.key)
                && !sets("bootstrap")
                && !(is_naming && (sets("topic") || sets("topic_prefix")))
        };
        let entries = self
            .kafka
            .entries()?
            .iter()
            .filter(is_inherited)
            .chain(own)
            .cloned()
            .collect();
        Ok((
            Node {
                value: Value::Table(entries),
                ..self.kafka.clone()
            },
            sets("bootstrap"),
        ))
    }

    fn check_steps(&self, config: &Config) -> Result<()> {
        for step in &config.steps {
            if !step.code.is_standard() && config.trust.is_none() {
                return Err(
                    Error::usage("this worker runs only the standard transforms")
                        .within(&step.place)
                        .remedy("sign it as a bundle, and list the key in the worker's [trust]"),
                );
            }
            if let Code::File(path) = &step.code {
                self.secrets
                    .access
                    .check_file(path)
                    .map_err(|error| error.within(&step.place))?;
            }
        }
        let memory: u64 = config
            .steps
            .iter()
            .map(|step| step.limits.memory.as_u64())
            .sum();
        let most = (self.max_workers, self.max_memory);
        match (
            config.workers > most.0,
            memory * config.workers as u64 > most.1.as_u64(),
        ) {
            (true, _) => Err(Error::usage(format!(
                "workers: this worker allows a pipeline at most {}",
                most.0
            ))),
            (_, true) => Err(Error::usage(format!(
                "the steps' memory limits, times `workers`, are over this worker's max_memory of {}",
                most.1
            ))),
            _ => Ok(()),
        }
    }
}

/// Some of librdkafka's own settings name files.
fn refuse_client_files(root: &Node) -> Result<()> {
    let sections = root.entries()?.iter().filter(|section| {
        ["source", "kafka"]
            .iter()
            .any(|name| same_name(name, &section.key))
    });
    let clients = sections
        .flat_map(|section| section.entries().unwrap_or_default())
        .filter(|entry| same_name(&entry.key, "client"));
    for client in clients {
        if let Some(entry) = client
            .dotted_entries()?
            .iter()
            .find(|entry| entry.key.to_lowercase().contains("location"))
        {
            return Err(entry.error("names a file, which a pipeline from the API may not"));
        }
    }
    Ok(())
}
