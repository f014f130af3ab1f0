//! A connector's record, and the pipeline that its configuration describes.

use std::path::Path;

use serde::{Deserialize, Serialize};
use weir_import::{Properties, Refusals, pipeline_name};
use weir_model::{Error, Result};
use weir_pipeline::node::Node;
use weir_pipeline::{Config, document};

use crate::settings::Settings;

/// The `connector.class` of a configuration in Weir's own keys.
pub const CLASS: &str = "weir";
pub const VERSION: u32 = 1;
const MAX_TASKS: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Target {
    Running,
    Paused,
    Stopped,
}

/// A stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Connector {
    pub version: u32,
    pub name: String,
    pub config: Properties,
    pub target: Target,
    pub tasks: Vec<Task>,
    /// Changes when the list of topics is to be forgotten.
    pub topics_epoch: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    /// Whoever holds it runs the task.
    pub slot: u32,
    /// Changes when the task is to start again.
    pub epoch: u32,
}

impl Connector {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
        if json["version"]
            .as_u64()
            .is_some_and(|version| version > VERSION.into())
        {
            return Err(Error::fatal("a connector's record has a newer format")
                .remedy("run the Weir that wrote it"));
        }
        serde_json::from_value(json).map_err(|_| Error::fatal("a connector's record is damaged"))
    }
}

pub fn is_own(config: &Properties) -> bool {
    config
        .get("connector.class")
        .is_none_or(|class| class.eq_ignore_ascii_case(CLASS))
}

/// Each refusal names its key where that is known.
pub fn configure(
    settings: &Settings,
    name: &str,
    config: &Properties,
    task: u32,
) -> Result<Config, Refusals> {
    let refusal = |error: Error| {
        let why = error
            .remedy
            .iter()
            .fold(error.cause, |cause, remedy| format!("{cause}; {remedy}"));
        let key = config
            .keys()
            .find(|key| why.starts_with(&format!("{key}: ")));
        vec![(key.cloned().unwrap_or_default(), why)]
    };
    let root = match is_own(config) {
        true => {
            let own = config.iter().filter(|(key, _)| {
                !["name", "connector.class", "tasks.max"].contains(&key.as_str())
            });
            document::from_entries(own.map(|(key, value)| (key.as_str(), value.as_str())))
                .map_err(refusal)?
        }
        false => imported(settings, config)?.map_err(refusal)?,
    };
    settings
        .hosting
        .config(&pipeline_name(name), task, root)
        .map_err(refusal)
}

fn imported(settings: &Settings, config: &Properties) -> Result<Result<Node>, Refusals> {
    let text = weir_import::import(config.clone(), settings.converters.clone(), false)?;
    Ok(
        document::parse(Path::new("the imported configuration"), &text).map(|mut root| {
            root.retain(&["source", "kafka", "output", "errors", "transform"]);
            if let Some(kafka) = root
                .entry_mut("kafka")
                .filter(|_| !config.contains_key("producer.override.bootstrap.servers"))
            {
                kafka.remove("bootstrap");
            }
            root
        }),
    )
}

/// A database is one task.
pub fn task_count(config: &Properties, pipeline: &Config) -> Result<u32, Refusals> {
    let most = config.get("tasks.max").map_or(Some(1), |most| {
        most.trim().parse().ok().filter(|most| *most > 0)
    });
    let most: u32 = most.ok_or_else(|| {
        vec![(
            "tasks.max".into(),
            "tasks.max must be a number from 1".into(),
        )]
    })?;
    Ok(if pipeline.source.topics.is_some() {
        most.min(MAX_TASKS)
    } else {
        1
    })
}
