//! Prepares an admitted request for the router.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use tokio::time::timeout;

use super::error::{ApiError, ApiResult};
use super::listener::READ_TIMEOUT;

const MAX_BODY_KIB: usize = 256;
/// What cannot stand for itself in a segment of a path.
const ENCODED_IN_SEGMENT: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'#')
    .add(b'%')
    .add(b'/')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'`');

/// Reads the whole body, so that the limits on it hold for every route, even one that takes none.
pub async fn read_body(request: Request) -> ApiResult<Request> {
    let (head, body) = request.into_parts();
    let reading = Limited::new(body, MAX_BODY_KIB * 1024).collect();
    let body = match timeout(READ_TIMEOUT, reading).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            return Err(ApiError::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("The body is larger than {MAX_BODY_KIB} KiB"),
            ));
        }
        _ => return Err(ApiError::bad_request("The body did not arrive whole")),
    };
    if !body.is_empty() && !is_json(&head.headers) {
        return Err(ApiError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "The body must be application/json",
        ));
    }
    Ok(Request::from_parts(head, Body::from(body)))
}

fn is_json(headers: &HeaderMap) -> bool {
    let Some(Ok(content_type)) = headers.get(CONTENT_TYPE).map(|value| value.to_str()) else {
        return false;
    };
    content_type
        .to_ascii_lowercase()
        .starts_with("application/json")
}

/// Gives a path the one spelling that the router knows. Clients of Connect add slashes freely.
pub async fn normalize_path(mut request: Request) -> ApiResult<Request> {
    let mut normal = normal_path(request.uri().path());
    if let Some(query) = request.uri().query() {
        normal += &format!("?{query}");
    }
    *request.uri_mut() = normal.parse().map_err(|_| ApiError::no_such_route())?;
    Ok(request)
}

/// Returns the path with no empty segment, no needless escape, and only valid UTF-8.
fn normal_path(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/').filter(|segment| !segment.is_empty()) {
        let decoded = percent_decode_str(segment).decode_utf8_lossy();
        segments.push(utf8_percent_encode(&decoded, ENCODED_IN_SEGMENT).to_string());
    }
    format!("/{}", segments.join("/"))
}

#[cfg(test)]
mod tests {
    use axum::http::Uri;

    use super::*;

    #[test]
    fn a_path_has_one_spelling() {
        for (given, normal) in [
            ("", "/"),
            ("//connectors//a/", "/connectors/a"),
            ("/%63onnectors/..%2fa%20b", "/connectors/..%2Fa%20b"),
            ("/connectors/100%", "/connectors/100%25"),
            ("/connectors/%FF", "/connectors/%EF%BF%BD"),
        ] {
            assert_eq!(normal_path(given), normal);
        }
    }

    #[test]
    fn any_byte_in_a_name_stays_in_its_segment() {
        for byte in 0..=u8::MAX {
            let normal = normal_path(&format!("/a%{byte:02X}b"));
            assert_eq!(normal.parse::<Uri>().unwrap().path(), normal);
            assert_eq!(normal.matches('/').count(), 1);
        }
    }
}
