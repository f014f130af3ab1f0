//! Sends requests to one repository of a registry, and logs in when the registry asks.
//!
//! Credentials go only to the registry and to the token service that the registry itself names. A
//! host that it redirects to, or names for an upload, gets none, and that host's challenge is not
//! answered.

use docker_credential::DockerCredential;
use reqwest::StatusCode;
use reqwest::header::WWW_AUTHENTICATE;
use url::Url;
use weir_model::Result;

use super::http::{Authorization, HttpClient, Request, Response, is_loopback, parse_url};
use super::login;
use super::reference::Reference;

/// Docker Hub has one name in references, another for its API, and a third in credential stores.
const DOCKER_HUB: &str = "docker.io";
const DOCKER_HUB_API: &str = "registry-1.docker.io";
const DOCKER_HUB_LOGIN: &str = "https://index.docker.io/v1/";

/// Looks up a server's credential. It is called only on a challenge, since it may run a helper.
pub type FindCredential = fn(server: &str) -> Result<Option<DockerCredential>>;

pub struct Session {
    http: HttpClient,
    /// The repository's URL, which ends with a slash.
    repository: Url,
    /// The registry's name in the credential store.
    login_server: String,
    find_credential: FindCredential,
    /// The answer to the registry's latest challenge.
    authorization: Option<Authorization>,
}

impl Session {
    pub fn open(reference: &Reference, find_credential: FindCredential) -> Result<Self> {
        let mut host = reference.host.as_str();
        let mut login_server = host;
        if host == DOCKER_HUB {
            host = DOCKER_HUB_API;
            login_server = DOCKER_HUB_LOGIN;
        }
        let name = &reference.repository;
        let mut repository = parse_url(&format!("https://{host}/v2/{name}/"))?;
        let http = HttpClient::for_registry(&repository)?;
        if is_loopback(&repository) && speaks_plain_http(&http, host)? {
            repository = parse_url(&format!("http://{host}/v2/{name}/"))?;
        }
        Ok(Self {
            http,
            repository,
            login_server: login_server.into(),
            find_credential,
            authorization: None,
        })
    }

    /// Returns the URL of a path within the repository.
    pub fn url(&self, path: &str) -> Result<Url> {
        parse_url(&format!("{}{path}", self.repository))
    }

    /// Sends a request, and once more after logging in if the registry asks for that. Any status
    /// but a success is an error.
    pub fn send(&mut self, request: &Request<'_>) -> Result<Response> {
        let mut response = self.http.send(request, self.authorization.as_ref())?;
        if let Some(challenge) = self.own_challenge(&response) {
            self.log_in(challenge)?;
            response = self.http.send(request, self.authorization.as_ref())?;
        }
        response.expect_success()
    }

    /// Returns the answer's challenge, if the registry itself made it.
    fn own_challenge<'a>(&self, response: &'a Response) -> Option<&'a str> {
        let is_from_registry = response.origin() == self.repository.origin();
        if is_from_registry && response.status() == StatusCode::UNAUTHORIZED {
            response.header(WWW_AUTHENTICATE)
        } else {
            None
        }
    }

    fn log_in(&mut self, challenge: &str) -> Result<()> {
        let credential = (self.find_credential)(&self.login_server)?;
        let header = login::answer_challenge(&self.http, challenge, credential.as_ref())?;
        self.authorization = header.map(|value| Authorization {
            origin: self.repository.origin(),
            value,
        });
        Ok(())
    }
}

/// Asks without TLS. A server that expects TLS hangs up on that, or answers 400.
fn speaks_plain_http(http: &HttpClient, host: &str) -> Result<bool> {
    let probe = Request::get(parse_url(&format!("http://{host}/v2/"))?);
    let answer = http.send(&probe, None);
    Ok(answer.is_ok_and(|response| response.status() != StatusCode::BAD_REQUEST))
}
