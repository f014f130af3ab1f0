//! The HTTP client with which tests reach the servers that they started.

use std::sync::LazyLock;

use reqwest::blocking::{Client, RequestBuilder};

use crate::WAIT_LIMIT;

/// Returns a client that ignores the environment's proxy, since every server is on loopback.
///
/// Each request has a connection of its own, so that none is left over from a server that a test
/// has since restarted.
pub fn http_client() -> &'static Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        Client::builder()
            .no_proxy()
            .pool_max_idle_per_host(0)
            .referer(false)
            .timeout(WAIT_LIMIT)
            .build()
            .expect("create an HTTP client")
    });
    &CLIENT
}

/// A server's whole answer, whatever its status.
pub struct Reply {
    pub status: u16,
    /// Empty if the answer has none.
    pub content_type: String,
    pub body: String,
}

impl Reply {
    /// Sends a request, and fails only if no answer comes.
    #[track_caller]
    pub fn to(request: RequestBuilder) -> Self {
        let response = request.send().expect("send a request");
        let content_type = match response.headers().get("content-type") {
            Some(value) => value.to_str().expect("a header in ASCII").to_owned(),
            None => String::new(),
        };
        Self {
            status: response.status().as_u16(),
            content_type,
            body: response.text().expect("read an answer"),
        }
    }
}

/// Returns the body at `url`. A status of 400 or more is an error.
pub fn http_get(url: &str) -> reqwest::Result<String> {
    http_client().get(url).send()?.error_for_status()?.text()
}
