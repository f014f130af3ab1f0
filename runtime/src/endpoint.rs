//! `/metrics` and `/health`.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio::net::TcpListener;
use weir_model::{Error, Result};
use weir_pipeline::{MetricsConfig, Monitor, OPEN_METRICS, Secrets};

/// Serves in the background, if an address is set.
pub async fn start(config: &MetricsConfig, monitor: Arc<Monitor>, secrets: Secrets) -> Result<()> {
    let Some(address) = config.listen else {
        return Ok(());
    };
    let listener = TcpListener::bind(address).await.map_err(|error| {
        Error::fatal(format!("cannot listen on {address}: {error}"))
            .remedy("set `listen` in [metrics] to a free address of this machine")
    })?;
    tracing::info!(
        "metrics are at http://{}/metrics",
        listener.local_addr().unwrap_or(address)
    );
    let (watched, after) = (monitor.clone(), config.unhealthy_after);
    let health = move || {
        std::future::ready(match watched.stall(after) {
            Some(why) => (
                StatusCode::SERVICE_UNAVAILABLE,
                format!("{}\n", secrets.scrub(&why)),
            ),
            None => (StatusCode::OK, "ok\n".into()),
        })
    };
    let metrics = move || std::future::ready(([(CONTENT_TYPE, OPEN_METRICS)], monitor.render()));
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/health", get(health));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
