//! What the API shows of a connector.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::{Map, Value, json};

use super::OWN_VERSION;
use crate::Server;
use crate::board::{Report, State};
use crate::connector::{Connector, Target};
use crate::http::Request;
use crate::masking::masked;

/// As in Connect, a stopped connector has no tasks.
pub fn task_numbers(connector: &Connector) -> Range<u32> {
    0..if connector.target == Target::Stopped {
        0
    } else {
        connector.tasks.len() as u32
    }
}

pub fn report(server: &Server, connector: &Connector, number: u32) -> Report {
    let task = connector.tasks.get(number as usize);
    task.map(|task| {
        server
            .shared
            .board
            .lock()
            .report(&(connector.name.clone(), number), *task)
    })
    .unwrap_or_default()
}

pub fn reports(server: &Server, connector: &Connector) -> Vec<Report> {
    (0..connector.tasks.len() as u32)
        .map(|number| report(server, connector, number))
        .collect()
}

pub fn has_failed(server: &Server, connector: &Connector, number: u32) -> bool {
    report(server, connector, number).state == State::Failed
}

pub fn list(server: &Server, request: &Request) -> Value {
    let connectors = server.shared.connectors.lock().clone();
    if request.query.iter().all(|(name, _)| name != "expand") {
        return connectors.into_keys().collect();
    }
    let expanded = |connector: &Connector| {
        let status = request
            .asks("expand", "status")
            .then(|| ("status".to_owned(), status(server, connector)));
        Map::from_iter(
            status.into_iter().chain(
                request
                    .asks("expand", "info")
                    .then(|| ("info".into(), info(connector))),
            ),
        )
    };
    connectors
        .iter()
        .map(|(name, connector)| (name.clone(), expanded(connector)))
        .collect()
}

pub fn info(connector: &Connector) -> Value {
    let tasks = Value::from_iter(
        task_numbers(connector).map(|task| json!({"connector": connector.name, "task": task})),
    );
    json!({"name": connector.name, "config": masked(&connector.config), "tasks": tasks, "type": "source"})
}

pub fn tasks(connector: &Connector) -> Value {
    let task = |task| json!({"id": {"connector": connector.name, "task": task}, "config": masked(&connector.config)});
    task_numbers(connector).map(task).collect()
}

/// As in Connect, a connector runs even while its tasks have failed.
pub fn status(server: &Server, connector: &Connector) -> Value {
    let reports = reports(server, connector);
    let first = reports.first().cloned().unwrap_or_default();
    let state = match first.state {
        State::Paused | State::Stopped
            if reports.iter().any(|other| other.state == State::Running) =>
        {
            State::Running
        }
        State::Failed => State::Running,
        state => state,
    };
    json!({
        "name": connector.name,
        "connector": {"state": state, "worker_id": first.worker_id, "version": OWN_VERSION},
        "tasks": Value::from_iter(task_numbers(connector).map(|number| task_status(server, connector, number))),
        "type": "source",
    })
}

pub fn task_status(server: &Server, connector: &Connector, number: u32) -> Value {
    let Report {
        state,
        worker_id,
        trace,
        ..
    } = report(server, connector, number);
    let state = if state == State::Stopped {
        State::Unassigned
    } else {
        state
    };
    let mut status =
        json!({"id": number, "state": state, "worker_id": worker_id, "version": OWN_VERSION});
    trace
        .into_iter()
        .for_each(|trace| status["trace"] = trace.into());
    status
}

pub fn topics(server: &Server, connector: &Connector) -> Value {
    let details = reports(server, connector)
        .into_iter()
        .filter_map(|report| report.detail);
    let current = details.filter(|detail| detail.topics_epoch == connector.topics_epoch);
    json!({&connector.name: {"topics": BTreeSet::from_iter(current.flat_map(|detail| detail.topics))}})
}
