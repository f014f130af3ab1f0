//! `/offsets`: a database pipeline's checkpoint, or the group's offsets of one that reads topics.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::runtime::Handle;
use weir_kafka::{Admin, Offsets};
use weir_pipeline::Config;

use super::{editing, views};
use crate::Server;
use crate::board::State;
use crate::connector::{self, Connector, Target};
use crate::http::Answer;

/// Longer than a task takes to stop.
const STOPPING_TIME: Duration = Duration::from_secs(30);

fn config(server: &Server, connector: &Connector, task: u32) -> Result<Config, Answer> {
    connector::configure(&server.settings, &connector.name, &connector.config, task)
        .map_err(|refusals| editing::invalid(&refusals))
}

pub fn get(server: &Server, connector: &Connector) -> Result<Value, Answer> {
    let config = config(server, connector, 0)?;
    let offsets = match &config.source.topics {
        Some(topics) => {
            let entry = |((topic, partition), offset): ((std::sync::Arc<str>, i32), i64)| json!({"partition": {"kafka_topic": &*topic, "kafka_partition": partition}, "offset": {"kafka_offset": offset}});
            Admin::new(&topics.consumer.connection)?
                .offsets(&topics.group, &topics.consumer)?
                .into_iter()
                .map(entry)
                .collect()
        }
        None => Vec::from_iter(
            config
                .position()?
                .map(|offset| json!({"partition": {"pipeline": config.name}, "offset": offset})),
        ),
    };
    Ok(json!({"offsets": offsets}))
}

fn wait_until_stopped(server: &Server, connector: &Connector) -> Result<(), Answer> {
    let began = Instant::now();
    while connector.target == Target::Stopped && began.elapsed() < STOPPING_TIME {
        if views::reports(server, connector)
            .iter()
            .all(|report| report.state == State::Stopped)
        {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Err(Answer::error(
        400,
        "Connectors must be in the STOPPED state before their offsets can be modified",
    ))
}

pub fn alter(server: &Server, connector: &Connector, body: &Value) -> Result<Value, Answer> {
    let malformed = || Answer::error(400, "Give `offsets` as GET shows them; DELETE resets them");
    let entries = body["offsets"]
        .as_array()
        .filter(|entries| !entries.is_empty())
        .ok_or_else(malformed)?;
    wait_until_stopped(server, connector)?;
    let config = config(server, connector, 0)?;
    match (&config.source.topics, &entries[..]) {
        (Some(topics), _) => {
            let entry = |entry: &Value| {
                let (place, offset) = (
                    &entry["partition"],
                    entry["offset"]["kafka_offset"]
                        .as_i64()
                        .filter(|offset| *offset >= 0)?,
                );
                let topic = place["kafka_topic"].as_str().filter(|topic| {
                    topics.consumer.selection.has(topic)
                        && weir_model::topic::fault(topic).is_none()
                })?;
                Some((
                    (
                        topic.into(),
                        place["kafka_partition"].as_u64()?.try_into().ok()?,
                    ),
                    offset,
                ))
            };
            let offsets: Offsets = entries
                .iter()
                .map(entry)
                .collect::<Option<_>>()
                .ok_or_else(malformed)?;
            Admin::new(&topics.consumer.connection)?.set_offsets(&topics.group, &offsets)?;
        }
        (None, [only]) => config.set_position(&only["offset"])?,
        (None, _) => return Err(malformed()),
    }
    Ok(json!({"message": "The offsets for this connector have been altered successfully"}))
}

/// As `runtime remove`.
pub fn reset(server: &Server, connector: &Connector) -> Result<Value, Answer> {
    wait_until_stopped(server, connector)?;
    if let Some(topics) = &config(server, connector, 0)?.source.topics {
        Admin::new(&topics.consumer.connection)?.delete_group(&topics.group)?;
    }
    for task in 0..connector.tasks.len() as u32 {
        Handle::current().block_on(config(server, connector, task)?.remove())?;
    }
    Ok(json!({"message": "The offsets for this connector have been reset successfully"}))
}
