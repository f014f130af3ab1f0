//! The page at `/ui`, and the data that it asks for.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse};
use serde_json::{Value, json};

use crate::http::{ApiResult, blocking};
use crate::record::Connector;
use crate::server::Server;

pub async fn html() -> Html<&'static str> {
    Html(include_str!("../../ui/index.html"))
}

pub async fn style() -> impl IntoResponse {
    let style = include_str!("../../ui/page.css");
    ([(CONTENT_TYPE, "text/css")], style)
}

pub async fn script() -> impl IntoResponse {
    let script = include_str!("../../ui/page.js");
    ([(CONTENT_TYPE, "text/javascript")], script)
}

/// Answers with every task of the cluster, whichever worker runs it.
pub async fn tasks(State(server): State<Arc<Server>>) -> ApiResult<Json<Vec<Value>>> {
    blocking(move || {
        let mut tasks = Vec::new();
        for connector in server.shared.connectors().values() {
            for number in connector.task_numbers() {
                tasks.push(task(&server, connector, number));
            }
        }
        Ok(Json(tasks))
    })
    .await
}

fn task(server: &Server, connector: &Connector, number: u32) -> Value {
    let report = server.shared.report(connector, number);
    let id = connector.task_id(number);
    let samples = server.shared.board.lock().samples(&id);
    json!({
        "connector": connector.name,
        "task": number,
        "target": connector.target_state,
        "report": report,
        "samples": samples,
    })
}
