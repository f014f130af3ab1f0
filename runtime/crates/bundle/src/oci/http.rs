//! Blocking HTTP to a registry and the hosts that it names, within limits of time and size.
//!
//! Redirects are followed here and not by reqwest, which compares each hop only with the one before
//! it: a host that redirects to itself would get the `Authorization` header back. Here a secret is
//! tied to one origin (scheme, host and port), and every hop is compared with that.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderName, LOCATION};
use reqwest::{Client, Method, NoProxy, Proxy, StatusCode, redirect};
use serde_json::Value;
use tokio::runtime::Runtime;
use url::{Host, Origin, Url};
use weir_model::{Error, Result};
use weir_sandbox::printable;

use super::image::IMAGE_MEDIA_TYPE;

/// How long a host may take to accept a connection, and to begin its answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one request may take in all, its upload and download included.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(600);
/// A body up to this size takes no time to speak of, so its answer is due as a download's is.
const SMALL_BODY_BYTES: usize = 16 << 10;
/// The most that is read of a token or an error.
const MAX_JSON_BYTES: u64 = 1 << 20;
const MAX_REDIRECTS: usize = 10;
/// The first of these that names an HTTP proxy is used.
const PROXY_VARIABLES: [&str; 6] = [
    "ALL_PROXY",
    "all_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
];

#[derive(Clone)]
pub struct Request<'a> {
    pub method: Method,
    pub url: Url,
    pub body: Option<Body<'a>>,
}

#[derive(Clone, Copy)]
pub struct Body<'a> {
    pub content_type: &'a str,
    pub bytes: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn get(url: Url) -> Self {
        Self {
            method: Method::GET,
            url,
            body: None,
        }
    }

    pub fn with_body(method: Method, url: Url, content_type: &'a str, bytes: &'a [u8]) -> Self {
        Self {
            method,
            url,
            body: Some(Body {
                content_type,
                bytes,
            }),
        }
    }
}

/// The value of an `Authorization` header, and the only origin that may be sent it.
pub struct Authorization {
    pub origin: Origin,
    pub value: String,
}

pub struct HttpClient {
    client: Client,
    /// Runs on the calling thread. reqwest's own blocking client has one timeout, not two.
    runtime: Arc<Runtime>,
}

impl HttpClient {
    /// Makes a client for a registry. As with Docker, only a registry on this machine may do
    /// without TLS. Such a one is never reached through a proxy.
    pub fn for_registry(registry: &Url) -> Result<Self> {
        let is_local = is_loopback(registry);
        let mut builder = Client::builder()
            .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")))
            .https_only(!is_local)
            .redirect(redirect::Policy::none())
            .connect_timeout(ANSWER_TIMEOUT)
            .timeout(TRANSFER_TIMEOUT)
            // Between calls the runtime stands still, and would not notice a connection closing.
            .pool_max_idle_per_host(0)
            .no_proxy();
        if !is_local && let Some(proxy) = proxy_from_environment() {
            builder = builder.proxy(proxy);
        }
        let client = builder
            .build()
            .map_err(|error| cannot_reach(registry, root_cause(error)))?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| cannot_reach(registry, error))?;
        Ok(Self {
            client,
            runtime: Arc::new(runtime),
        })
    }

    /// Sends a request, follows its redirects, and returns the last answer, whatever its status.
    pub fn send(
        &self,
        request: &Request<'_>,
        authorization: Option<&Authorization>,
    ) -> Result<Response> {
        let mut hop = request.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_once(&hop, authorization)?;
            match redirected(&hop, &response) {
                Some(next) => hop = next,
                None => return Ok(response),
            }
        }
        Err(cannot_reach(&request.url, "too many redirects"))
    }

    fn send_once(
        &self,
        request: &Request<'_>,
        authorization: Option<&Authorization>,
    ) -> Result<Response> {
        let mut builder = self
            .client
            .request(request.method.clone(), request.url.clone())
            .header(ACCEPT, format!("{IMAGE_MEDIA_TYPE}, application/json, */*"));
        if let Some(authorization) = authorization
            && authorization.origin == request.url.origin()
        {
            builder = builder.header(AUTHORIZATION, &authorization.value);
        }
        let mut answer_timeout = ANSWER_TIMEOUT;
        if let Some(body) = request.body {
            builder = builder
                .header(CONTENT_TYPE, body.content_type)
                // Some registries want the length even of an empty body.
                .header(CONTENT_LENGTH, body.bytes.len())
                .body(body.bytes.to_vec());
            if body.bytes.len() > SMALL_BODY_BYTES {
                answer_timeout = TRANSFER_TIMEOUT;
            }
        }
        let sending = async { tokio::time::timeout(answer_timeout, builder.send()).await };
        match self.runtime.block_on(sending) {
            Ok(Ok(inner)) => Ok(Response {
                inner,
                runtime: Arc::clone(&self.runtime),
            }),
            Ok(Err(error)) => Err(cannot_reach(&request.url, root_cause(error))),
            Err(_elapsed) => Err(cannot_reach(&request.url, "timeout: receive response")),
        }
    }
}

/// Returns the request that an answer redirects to, if that is one to follow.
fn redirected<'a>(request: &Request<'a>, response: &Response) -> Option<Request<'a>> {
    let url = response.location()?;
    match response.status() {
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => {
            Some(Request::get(url))
        }
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => {
            // A body may hold a refresh token, so it stays within its origin too.
            if request.body.is_some() && url.origin() != request.url.origin() {
                return None;
            }
            Some(Request {
                url,
                ..request.clone()
            })
        }
        _ => None,
    }
}

/// An answer whose body has not been read yet.
pub struct Response {
    inner: reqwest::Response,
    runtime: Arc<Runtime>,
}

impl Response {
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// Returns who gave this answer. After a redirect, that may not be who was asked.
    pub fn origin(&self) -> Origin {
        self.inner.url().origin()
    }

    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.inner.headers().get(name)?.to_str().ok()
    }

    pub fn location(&self) -> Option<Url> {
        self.inner.url().join(self.header(LOCATION)?).ok()
    }

    /// Turns any status but a success into an error, with the registry's own message.
    pub fn expect_success(self) -> Result<Self> {
        let status = self.status();
        if status.is_success() {
            return Ok(self);
        }
        let mut cause = format!("the registry answered {status}");
        if let Some(message) = self.json()["errors"][0]["message"].as_str() {
            cause += &format!(" ({})", printable(message));
        }
        Err(match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Error::fatal(cause)
                .remedy("log in with `docker login` or `oras login`, as a user who may do this"),
            StatusCode::NOT_FOUND => Error::fatal(cause).remedy("check the name and tag"),
            _ if may_pass(status) => Error::environment(cause).remedy("try again later"),
            _ => Error::fatal(cause),
        })
    }

    /// Reads at most `limit + 1` bytes, so that the caller can tell a body that is too large.
    pub fn read_up_to(mut self, limit: u64) -> Result<Vec<u8>> {
        let wanted = usize::try_from(limit + 1).unwrap_or(usize::MAX);
        let mut bytes = Vec::new();
        while bytes.len() < wanted {
            match self.runtime.block_on(self.inner.chunk()) {
                Ok(Some(chunk)) => bytes.extend_from_slice(&chunk),
                Ok(None) => break,
                Err(error) => {
                    let cause = format!("the registry's answer broke off: {}", root_cause(error));
                    return Err(Error::environment(cause));
                }
            }
        }
        bytes.truncate(wanted);
        Ok(bytes)
    }

    /// Returns the body as JSON, or null if it is anything else.
    pub fn json(self) -> Value {
        let bytes = self.read_up_to(MAX_JSON_BYTES).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }
}

/// Returns whether the status tells of trouble that may pass by itself.
fn may_pass(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS || status >= StatusCode::INTERNAL_SERVER_ERROR
}

pub fn parse_url(url: &str) -> Result<Url> {
    Url::parse(url)
        .map_err(|error| Error::fatal(format!("the registry has an unusable address: {error}")))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn proxy_from_environment() -> Option<Proxy> {
    for variable in PROXY_VARIABLES {
        if let Ok(address) = std::env::var(variable)
            && !address.starts_with("socks")
            && let Ok(proxy) = Proxy::all(address)
        {
            return Some(proxy.no_proxy(NoProxy::from_env()));
        }
    }
    None
}

fn cannot_reach(url: &Url, why: impl Display) -> Error {
    let origin = url.origin().ascii_serialization();
    Error::environment(format!("cannot reach {origin}: {why}"))
        .remedy("check the address; SSL_CERT_FILE can name a private certificate authority")
}

/// Returns the innermost cause, since reqwest's own message says only that a request failed. The
/// URL is left out, as its query may be a signed permission to download.
fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut cause: &dyn std::error::Error = &error;
    while let Some(inner) = cause.source() {
        cause = inner;
    }
    cause.to_string()
}
