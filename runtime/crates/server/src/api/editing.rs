//! Requests that change a connector's record. Each checks all that it can before it writes.

use std::collections::BTreeSet;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use weir_import::{Properties, Refusals, pipeline_name};
use weir_pipeline::Pipeline;

use super::{Outcome, find, views};
use crate::connector::{self, Connector, Target, Task, VERSION};
use crate::http::Answer;
use crate::{Server, masking};

const MAX_NAME_BYTES: usize = 250;
const MAX_CONNECTORS: usize = 1_000;

/// A null stands for a key that is not there.
pub fn properties(json: &Value) -> Result<Properties, Answer> {
    let members = json
        .as_object()
        .ok_or_else(|| Answer::error(400, "A connector's configuration must be a JSON object"))?;
    let text = |(key, value): (&String, &Value)| match value {
        Value::String(text) => Ok((key.clone(), text.clone())),
        Value::Array(_) | Value::Object(_) => Err(Answer::error(
            400,
            format!("The value of {key} must be a string"),
        )),
        other => Ok((key.clone(), other.to_string())),
    };
    members
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(text)
        .collect()
}

pub fn create(server: &Server, body: &Value) -> Outcome {
    let target = match body["initial_state"].as_str().map(str::to_uppercase) {
        Some(state) => serde_json::from_value(state.into())
            .map_err(|_| Answer::error(400, "initial_state must be RUNNING, PAUSED or STOPPED"))?,
        None => Target::Running,
    };
    save(
        server,
        body["name"].as_str().unwrap_or_default().trim(),
        properties(&body["config"])?,
        Some(target),
    )
}

pub fn replace(server: &Server, name: &str, body: &Value) -> Outcome {
    save(server, name, properties(body)?, None)
}

pub fn patch(server: &Server, connector: &Connector, body: &Value) -> Outcome {
    let (mut config, changes) = (connector.config.clone(), properties(body)?);
    config.retain(|key, _| body.get(key).is_none());
    config.extend(changes);
    save(server, &connector.name, config, None)
}

/// Loads the pipeline without reaching its servers. Returns the number of its tasks.
pub fn try_out(
    server: &Server,
    name: &str,
    config: &Properties,
) -> Result<(std::sync::Arc<Pipeline>, u32), Refusals> {
    let pipeline = connector::configure(&server.settings, name, config, 0)?;
    let count = connector::task_count(config, &pipeline)?;
    Ok((
        Pipeline::new(pipeline, &server.host)
            .map_err(|error| vec![(String::new(), error.to_string())])?,
        count,
    ))
}

/// With `must_be_new`, the state that it starts in.
fn save(
    server: &Server,
    name: &str,
    mut config: Properties,
    must_be_new: Option<Target>,
) -> Outcome {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(Answer::error(
            400,
            format!(
                "A connector needs a name of up to {MAX_NAME_BYTES} bytes, with no control characters"
            ),
        ));
    }
    if config.entry("name".into()).or_insert_with(|| name.into()) != name {
        return Err(Answer::error(
            400,
            "The name in the configuration does not match the connector's",
        ));
    }
    let stored = find(server, name).ok();
    let exists = || Answer::error(409, format!("Connector {name} already exists"));
    if stored.is_some() && must_be_new.is_some() {
        return Err(exists());
    }
    masking::unmask(&mut config, stored.as_ref().map(|stored| &stored.config))
        .map_err(|why| Answer::error(400, why))?;
    let (_, count) = try_out(server, name, &config).map_err(|refusals| invalid(&refusals))?;

    let _editing = server.editing.lock();
    server.store.sync()?;
    let all = server.shared.connectors.lock().clone();
    let stored = all.get(name);
    let is_twin = |other: &String| other != name && pipeline_name(other) == pipeline_name(name);
    if (stored.is_some() && must_be_new.is_some()) || all.keys().any(is_twin) {
        return Err(exists());
    }
    if stored.is_none() && all.len() >= MAX_CONNECTORS {
        return Err(Answer::error(
            400,
            format!("There can be at most {MAX_CONNECTORS} connectors"),
        ));
    }
    let taken: BTreeSet<_> = all
        .values()
        .flat_map(|other| &other.tasks)
        .map(|task| task.slot)
        .collect();
    let own = stored
        .iter()
        .flat_map(|stored| &stored.tasks)
        .map(|task| task.slot);
    let slots = own
        .chain((0..).filter(|slot| !taken.contains(slot)))
        .take(count as usize);
    let unchanged = stored
        .as_ref()
        .filter(|stored| stored.config == config)
        .map(|stored| stored.tasks.clone());
    let connector = Connector {
        version: VERSION,
        name: name.into(),
        target: must_be_new
            .or(stored.as_ref().map(|stored| stored.target))
            .unwrap_or(Target::Running),
        tasks: unchanged.unwrap_or_else(|| {
            slots
                .map(|slot| Task {
                    slot,
                    epoch: fastrand::u32(..),
                })
                .collect()
        }),
        topics_epoch: stored
            .as_ref()
            .map_or_else(|| fastrand::u32(..), |stored| stored.topics_epoch),
        config,
    };
    let info = views::info(&connector);
    server.store.put(name, Some(connector))?;
    tracing::info!(
        "connector {name} is {}",
        if stored.is_some() {
            "updated"
        } else {
            "created"
        }
    );
    Ok(match stored {
        Some(_) => Answer::json(200, &info),
        None => Answer::json(201, &info).with(
            "location",
            format!(
                "/connectors/{}",
                utf8_percent_encode(name, NON_ALPHANUMERIC)
            ),
        ),
    })
}

pub fn invalid(refusals: &Refusals) -> Answer {
    let line = |(key, why): &(String, String)| {
        if why.starts_with(key) {
            format!("\n{why}")
        } else {
            format!("\n{key}: {why}")
        }
    };
    let list: String = refusals.iter().map(line).collect();
    Answer::error(
        400,
        format!(
            "Connector configuration is invalid and contains the following {} error(s):{list}",
            refusals.len()
        ),
    )
}

pub fn change(
    server: &Server,
    name: &str,
    edit: impl FnOnce(&mut Connector),
) -> Result<Connector, Answer> {
    let _editing = server.editing.lock();
    let mut connector = Connector::clone(&*find(server, name)?);
    edit(&mut connector);
    server.store.put(name, Some(connector.clone()))?;
    Ok(connector)
}

pub fn restart(server: &Server, name: &str, numbers: &[u32]) -> Result<Connector, Answer> {
    change(server, name, |connector| {
        let chosen = (0..)
            .zip(&mut connector.tasks)
            .filter(|(number, _)| numbers.contains(number));
        chosen.for_each(|(_, task)| task.epoch = fastrand::u32(..));
    })
}

/// As in Connect, the position stays, and with it a PostgreSQL slot.
pub fn delete(server: &Server, connector: &Connector) -> Outcome {
    let (_editing, name) = (server.editing.lock(), &connector.name);
    find(server, name)?;
    server.store.put(name, None)?;
    server.store.report(
        (0..connector.tasks.len() as u32)
            .map(|number| ((name.clone(), number), None))
            .collect(),
    )?;
    tracing::info!(
        "connector {name} is deleted; its position stays, and so does a replication slot"
    );
    Ok(Answer::empty(204))
}
