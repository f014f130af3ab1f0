//! HTTP: connections, and from a request to its answer.

mod guard;

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use weir_model::{Class, Error};

use crate::{Server, api};

const MAX_BODY_BYTES: usize = 256 << 10;
const MAX_CONNECTIONS: usize = 256;
/// For a handshake, for the head of a request, and for its body.
const PATIENCE: Duration = Duration::from_secs(15);
const ALWAYS: [(&str, &str); 3] = [
    ("cache-control", "no-store"),
    (
        "content-security-policy",
        "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
    ("x-content-type-options", "nosniff"),
];

pub struct Request {
    pub method: String,
    pub path: Vec<String>,
    pub query: Vec<(String, String)>,
    body: Bytes,
}

impl Request {
    pub fn json(&self) -> Result<Value, Answer> {
        serde_json::from_slice(&self.body).map_err(|error| {
            Answer::error(
                400,
                format!(
                    "The body is not valid JSON, at line {} and column {}",
                    error.line(),
                    error.column()
                ),
            )
        })
    }

    pub fn asks(&self, name: &str, value: &str) -> bool {
        self.query
            .iter()
            .any(|(key, given)| key == name && given.eq_ignore_ascii_case(value))
    }
}

pub struct Answer {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
}

impl Answer {
    pub fn empty(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: String::new(),
        }
    }

    pub fn text(kind: &str, body: impl Into<String>) -> Self {
        Self {
            body: body.into(),
            ..Self::empty(200)
        }
        .with("content-type", kind)
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self {
            status,
            ..Self::text("application/json", body.to_string())
        }
    }

    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self::json(
            status,
            &json!({"error_code": status, "message": message.into()}),
        )
    }

    #[must_use]
    pub fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        Self::error(
            if error.class == Class::Usage {
                400
            } else {
                500
            },
            error.to_string(),
        )
    }
}

pub async fn listen(listener: TcpListener, server: Arc<Server>) -> Infallible {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let permit = room.clone().acquire_owned().await;
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let server = server.clone();
        tokio::spawn(async move {
            accept(stream, server).await;
            drop(permit);
        });
    }
}

async fn accept(stream: TcpStream, server: Arc<Server>) -> Option<()> {
    let _ = stream.set_nodelay(true);
    let Some(tls) = &server.settings.tls else {
        return converse(stream, server).await;
    };
    let mut stream =
        tokio_openssl::SslStream::new(openssl::ssl::Ssl::new(tls.context()).ok()?, stream).ok()?;
    timeout(PATIENCE, Pin::new(&mut stream).accept())
        .await
        .ok()?
        .ok()?;
    converse(stream, server).await
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, server: Arc<Server>) -> Option<()> {
    let service = hyper::service::service_fn(|request| {
        let server = server.clone();
        async move {
            let (Ok(answer) | Err(answer)) = respond(request, server.clone()).await;
            Ok::<_, Infallible>(finish(answer, &server))
        }
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(64 << 10);
    builder
        .serve_connection(TokioIo::new(stream), service)
        .await
        .ok()
}

async fn respond(request: hyper::Request<Incoming>, server: Arc<Server>) -> Result<Answer, Answer> {
    let (head, body) = request.into_parts();
    guard::admit(&head, server.settings.token.as_ref())?;
    let body = match timeout(PATIENCE, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            return Err(Answer::error(
                413,
                format!("The body is larger than {} KiB", MAX_BODY_BYTES >> 10),
            ));
        }
        _ => return Err(Answer::error(400, "The body did not arrive whole")),
    };
    let kind = head
        .headers
        .get(CONTENT_TYPE)
        .and_then(|kind| kind.to_str().ok())
        .unwrap_or_default();
    if !body.is_empty() && !kind.to_ascii_lowercase().starts_with("application/json") {
        return Err(Answer::error(415, "The body must be application/json"));
    }
    let parts = head.uri.path().split('/').filter(|part| !part.is_empty());
    let request = Request {
        method: head.method.to_string(),
        path: parts
            .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned())
            .collect(),
        query: url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect(),
        body,
    };
    let answered = tokio::task::spawn_blocking(move || api::route(&server, &request)).await;
    answered.map_err(|_| Answer::error(500, "The request crashed its handler, which is a bug"))?
}

fn finish(answer: Answer, server: &Server) -> Response<Full<Bytes>> {
    let body = if answer.status >= 400 {
        server
            .settings
            .hosting
            .secrets
            .scrub(&answer.body)
            .into_owned()
    } else {
        answer.body
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = StatusCode::from_u16(answer.status).unwrap_or_default();
    for (name, value) in answer
        .headers
        .iter()
        .map(|(name, value)| (*name, value.as_str()))
        .chain(ALWAYS)
    {
        response.headers_mut().extend(
            HeaderValue::from_str(value).map(|value| (HeaderName::from_static(name), value)),
        );
    }
    response
}
