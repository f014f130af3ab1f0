//! The routes about the worker itself: `/`, `/health` and `/metrics`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use weir_engine::{OPEN_METRICS, encode_metrics};

use super::views::WEIR_VERSION;
use crate::http::{ApiResult, blocking};
use crate::server::Server;

/// The release of Kafka whose API this is. Tools choose their features by it.
const KAFKA_VERSION: &str = "4.3.0";

pub async fn version(State(server): State<Arc<Server>>) -> Json<Value> {
    Json(json!({
        "version": KAFKA_VERSION,
        "commit": "weir",
        "kafka_cluster_id": server.cluster_id,
        "weir_version": WEIR_VERSION,
    }))
}

/// A worker is healthy while it can learn what the others have written.
pub async fn health(State(server): State<Arc<Server>>) -> ApiResult<(StatusCode, Json<Value>)> {
    let synced = blocking(move || Ok(server.store.sync())).await?;
    Ok(match synced {
        Ok(()) => {
            let message = "The worker is ready to handle requests.";
            let body = json!({"status": "healthy", "message": message});
            (StatusCode::OK, Json(body))
        }
        Err(error) => {
            let body = json!({"status": "unhealthy", "message": error.cause});
            (StatusCode::SERVICE_UNAVAILABLE, Json(body))
        }
    })
}

/// Answers with the metrics of the tasks that run on this worker.
pub async fn metrics(State(server): State<Arc<Server>>) -> ApiResult<impl IntoResponse> {
    let monitors: Vec<_> = server.shared.monitors.lock().values().cloned().collect();
    let text = blocking(move || Ok(encode_metrics(monitors))).await?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
}
