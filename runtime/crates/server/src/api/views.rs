//! What the API shows of a connector, in Connect's shapes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::board::{TaskReport, TaskState};
use crate::http::ApiError;
use crate::loading::Problem;
use crate::masking::masked;
use crate::record::Connector;
use crate::server::Server;

pub const WEIR_VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn info(connector: &Connector) -> Value {
    let tasks: Vec<_> = connector
        .visible_task_numbers()
        .map(|number| task_id(connector, number))
        .collect();
    json!({
        "name": connector.name,
        "config": masked(&connector.config),
        "tasks": tasks,
        "type": "source",
    })
}

pub fn tasks(connector: &Connector) -> Value {
    let config = masked(&connector.config);
    connector
        .visible_task_numbers()
        .map(|number| json!({"id": task_id(connector, number), "config": config}))
        .collect()
}

fn task_id(connector: &Connector, number: u32) -> Value {
    json!({"connector": connector.name, "task": number})
}

/// No process stands for the connector itself, so it is shown where its first task is.
pub fn status(server: &Server, connector: &Connector) -> Value {
    let reports = server.shared.reports(connector);
    let first = reports.first().cloned().unwrap_or_default();
    let tasks: Vec<_> = connector
        .visible_task_numbers()
        .map(|number| task_status(server, connector, number))
        .collect();
    json!({
        "name": connector.name,
        "connector": {
            "state": connector_state(&first, &reports),
            "worker_id": first.worker_id,
            "version": WEIR_VERSION,
        },
        "tasks": tasks,
        "type": "source",
    })
}

fn connector_state(first: &TaskReport, all: &[TaskReport]) -> TaskState {
    let is_any_running = all.iter().any(|report| report.state == TaskState::Running);
    match first.state {
        TaskState::Paused | TaskState::Stopped if is_any_running => TaskState::Running,
        // As in Connect, a connector runs even while its tasks have failed.
        TaskState::Failed => TaskState::Running,
        state => state,
    }
}

pub fn task_status(server: &Server, connector: &Connector, number: u32) -> Value {
    let report = server.shared.report(connector, number);
    let state = match report.state {
        // Connect has no such state for a task. This one has yet to hear that it is resumed.
        TaskState::Stopped => TaskState::Unassigned,
        state => state,
    };
    let mut status = json!({
        "id": number,
        "state": state,
        "worker_id": report.worker_id,
        "version": WEIR_VERSION,
    });
    if let Some(trace) = report.trace {
        status["trace"] = trace.into();
    }
    status
}

/// Returns the topics to which the connector has written since their list was last reset.
pub fn topics(server: &Server, connector: &Connector) -> Value {
    let mut topics = BTreeSet::new();
    for report in server.shared.reports(connector) {
        if let Some(detail) = report.detail
            && detail.topics_epoch == connector.topics_epoch
        {
            topics.extend(detail.topics);
        }
    }
    json!({&connector.name: {"topics": topics}})
}

pub fn invalid_config(problems: &[Problem]) -> ApiError {
    let mut message = format!(
        "Connector configuration is invalid and contains the following {} error(s):",
        problems.len()
    );
    for problem in problems {
        message += &format!("\n{problem}");
    }
    ApiError::bad_request(message)
}
