//! The routes that show and change the state of a connector and its tasks.
//!
//! A change is only written into the connector's record. The workers that run its tasks act on it
//! when they see it, which is after the answer.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use super::extract::{ExistingConnector, ExistingTask, Parameters};
use super::{editing, views};
use crate::board::TaskState;
use crate::http::{ApiResult, blocking};
use crate::record::{Connector, TargetState};
use crate::server::Server;

pub async fn status(
    State(server): State<Arc<Server>>,
    ExistingConnector(connector): ExistingConnector,
) -> ApiResult<Json<Value>> {
    blocking(move || Ok(Json(views::status(&server, &connector)))).await
}

pub async fn task_status(
    State(server): State<Arc<Server>>,
    ExistingTask { connector, number }: ExistingTask,
) -> ApiResult<Json<Value>> {
    blocking(move || Ok(Json(views::task_status(&server, &connector, number)))).await
}

pub async fn pause(
    State(server): State<Arc<Server>>,
    ExistingConnector(connector): ExistingConnector,
) -> ApiResult<StatusCode> {
    set_target_state(server, connector, TargetState::Paused).await?;
    Ok(StatusCode::ACCEPTED)
}

pub async fn resume(
    State(server): State<Arc<Server>>,
    ExistingConnector(connector): ExistingConnector,
) -> ApiResult<StatusCode> {
    set_target_state(server, connector, TargetState::Running).await?;
    Ok(StatusCode::ACCEPTED)
}

pub async fn stop(
    State(server): State<Arc<Server>>,
    ExistingConnector(connector): ExistingConnector,
) -> ApiResult<StatusCode> {
    set_target_state(server, connector, TargetState::Stopped).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn set_target_state(
    server: Arc<Server>,
    connector: Arc<Connector>,
    state: TargetState,
) -> ApiResult<Connector> {
    blocking(move || {
        editing::update(&server, &connector.name, |connector| {
            connector.target_state = state;
        })
    })
    .await
}

/// A connector is nothing but its tasks here, so restarting it restarts them, even without
/// `includeTasks`.
pub async fn restart(
    State(server): State<Arc<Server>>,
    ExistingConnector(connector): ExistingConnector,
    parameters: Parameters,
) -> ApiResult<Response> {
    let include_tasks = parameters.has_value("includeTasks", "true");
    let only_failed = parameters.has_value("onlyFailed", "true");
    blocking(move || {
        let mut numbers: Vec<_> = connector.visible_task_numbers().collect();
        if only_failed {
            numbers.retain(|&number| {
                server.shared.report(&connector, number).state == TaskState::Failed
            });
        }
        let restarted = editing::restart_tasks(&server, &connector.name, &numbers)?;
        // Connect answers with a status only if it is given one of the options.
        if include_tasks || only_failed {
            let status = Json(views::status(&server, &restarted));
            Ok((StatusCode::ACCEPTED, status).into_response())
        } else {
            Ok(StatusCode::NO_CONTENT.into_response())
        }
    })
    .await
}

pub async fn restart_task(
    State(server): State<Arc<Server>>,
    ExistingTask { connector, number }: ExistingTask,
) -> ApiResult<StatusCode> {
    blocking(move || editing::restart_tasks(&server, &connector.name, &[number])).await?;
    Ok(StatusCode::NO_CONTENT)
}
