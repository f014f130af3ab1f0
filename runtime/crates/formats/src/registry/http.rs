//! One HTTP exchange with the registry, within limits of time and size.
//!
//! Settings are loaded and dropped on the async runtime's threads, where reqwest's blocking client
//! must not be. So its async client runs on a thread of its own, which the first request starts,
//! and callers wait on a channel. No proxy is used and no redirect is followed, so the login goes
//! only to the address in the settings.

use std::sync::mpsc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use reqwest::{Client, RequestBuilder, StatusCode, redirect};
use tokio::runtime::Runtime;
use weir_model::Secret;

use super::tls::TlsOptions;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// How long an exchange may take, from connecting to the answer's last byte.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection is kept for the next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 10 << 20;

pub struct HttpAnswer {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

/// Why no answer came.
pub enum HttpFailure {
    /// One side refuses the other's certificate, which trying again will not mend.
    Certificate(String),
    Other(String),
}

impl From<reqwest::Error> for HttpFailure {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        // The outer errors say only that a request has failed. The TLS library has no kinds of
        // error, so its words are all that tells a refused certificate from a lost connection.
        let mut cause: &dyn std::error::Error = &error;
        loop {
            let reason = cause.to_string();
            if reason.contains("certificate") {
                return Self::Certificate(reason);
            }
            match cause.source() {
                Some(inner) => cause = inner,
                None => return Self::Other(reason),
            }
        }
    }
}

#[derive(Debug)]
pub struct HttpClient {
    tls: TlsOptions,
    /// The value of the `Authorization` header.
    authorization: Option<Secret>,
    started: Mutex<Option<StartedClient>>,
}

#[derive(Debug)]
struct StartedClient {
    client: Client,
    runtime: Runtime,
}

impl HttpClient {
    pub fn new(tls: TlsOptions, authorization: Option<Secret>) -> Self {
        Self {
            tls,
            authorization,
            started: Mutex::new(None),
        }
    }

    /// Sends a POST, or a GET if there is no body, and waits for the answer, whatever its status.
    pub fn exchange(&self, url: &str, body: Option<&str>) -> Result<HttpAnswer, HttpFailure> {
        let answer = self.send(url, body)?;
        match answer.recv() {
            Ok(result) => result,
            Err(_) => Err(HttpFailure::Other("the request was given up".into())),
        }
    }

    fn send(
        &self,
        url: &str,
        body: Option<&str>,
    ) -> Result<mpsc::Receiver<Result<HttpAnswer, HttpFailure>>, HttpFailure> {
        let mut started = self.started.lock();
        let StartedClient { client, runtime } = match &mut *started {
            Some(started) => started,
            None => started.insert(self.start()?),
        };
        let mut request = match body {
            Some(body) => client
                .post(url)
                .header(CONTENT_TYPE, MEDIA_TYPE)
                .body(body.to_owned()),
            None => client.get(url),
        };
        request = request.header(ACCEPT, MEDIA_TYPE);
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization.expose());
        }
        let (sender, receiver) = mpsc::sync_channel(1);
        runtime.spawn(async move { sender.send(fetch(request).await) });
        Ok(receiver)
    }

    fn start(&self) -> Result<StartedClient, HttpFailure> {
        let builder = Client::builder()
            .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")))
            .no_proxy()
            .redirect(redirect::Policy::none())
            .timeout(EXCHANGE_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        let client = self.tls.apply(builder).build()?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("schema-registry")
            .enable_all()
            .build()
            .map_err(|error| HttpFailure::Other(error.to_string()))?;
        Ok(StartedClient { client, runtime })
    }
}

impl Drop for HttpClient {
    fn drop(&mut self) {
        // A runtime that is simply dropped waits for its threads, which panics in an async task.
        if let Some(started) = self.started.get_mut().take() {
            started.runtime.shutdown_background();
        }
    }
}

async fn fetch(request: RequestBuilder) -> Result<HttpAnswer, HttpFailure> {
    let mut response = request.send().await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_ANSWER_BYTES {
            return Err(HttpFailure::Other(format!(
                "the response body is larger than request limit: {MAX_ANSWER_BYTES}"
            )));
        }
        body.extend_from_slice(&chunk);
    }
    let status = response.status();
    Ok(HttpAnswer { status, body })
}
