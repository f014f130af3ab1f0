//! What every request to a worker passes through, whatever its route: the connection, the guard,
//! the limits on its body, and the headers and scrubbing of its response.

mod error;
mod guard;
mod listener;
mod request;
mod response;

use axum::Router;
use axum::middleware::{
    map_request, map_request_with_state, map_response, map_response_with_state,
};
use weir_config::Secrets;
use weir_model::Secret;

pub use self::error::{ApiError, ApiResult, blocking};
pub use self::listener::accept_forever;

/// Wraps the routes in all that applies to every request.
pub fn guarded(routes: Router, token: Option<Secret>, secrets: Secrets) -> Router {
    let routes = routes.layer(map_response_with_state(secrets, response::scrub_errors));
    // A router's own layers run after it has chosen a route, which is too late to change the
    // path, so these belong to a router around it. A request meets them from the last to the
    // first, and its response from the first to the last.
    Router::new()
        .fallback_service(routes)
        .layer(map_request(request::normalize_path))
        .layer(map_request(request::read_body))
        .layer(map_request_with_state(token, guard::admit))
        .layer(map_response(response::add_security_headers))
}
