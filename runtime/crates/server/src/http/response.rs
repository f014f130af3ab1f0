//! What happens to a response after its handler has made it.

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::HeaderValue;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::response::Response;
use weir_config::Secrets;

/// The page loads nothing from elsewhere, and no other site may frame it.
const PAGE_POLICY: &str =
    "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

/// Strikes secrets out of an error, which may quote what a server said about a login.
pub async fn scrub_errors(State(secrets): State<Secrets>, response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error() && !status.is_server_error() {
        return response;
    }
    let (head, body) = response.into_parts();
    // Every body is already whole in memory.
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let scrubbed = secrets.scrub(&String::from_utf8_lossy(&body)).into_owned();
    Response::from_parts(head, Body::from(scrubbed))
}

pub async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, PAGE_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}
