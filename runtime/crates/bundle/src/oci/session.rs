//! HTTP to one repository of a registry, with the credentials that `docker login` or `podman login` saved.

use std::io::Read;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use docker_credential::{CredentialRetrievalError as Retrieval, DockerCredential};
use serde_json::Value;
use ureq::http::{Request, Response};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Body};
use url::{Host, Url};
use weir_model::{Error, Result};
use weir_sandbox::printable;

use super::{IMAGE_MANIFEST, Reference};

const ANSWER_TIME: Duration = Duration::from_secs(30);
const TRANSFER_TIME: Duration = Duration::from_secs(600);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

pub struct Session {
    agent: Agent,
    /// Ends with the repository and a slash.
    base: Url,
    /// As the credential store knows it.
    server: String,
    authorization: Option<String>,
}

pub struct Answer(Response<Body>);

impl Session {
    /// As with Docker, only a registry on this machine may do without TLS.
    pub fn open(reference: &Reference) -> Result<Self> {
        let (host, server) = match reference.host.as_str() {
            "docker.io" => ("registry-1.docker.io", "https://index.docker.io/v1/"),
            host => (host, host),
        };
        let base = |scheme| parse(&format!("{scheme}://{host}/v2/{}/", reference.repository));
        let is_local = is_loopback(&base("https")?);
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .https_only(!is_local)
            .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
            .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(ANSWER_TIME))
            .timeout_recv_response(Some(ANSWER_TIME))
            .timeout_global(Some(TRANSFER_TIME));
        let agent: Agent = config.build().into();
        let is_plain = is_local
            && agent
                .get(format!("http://{host}/v2/"))
                .call()
                .is_ok_and(|got| got.status() != 400);
        Ok(Self {
            agent,
            base: base(if is_plain { "http" } else { "https" })?,
            server: server.into(),
            authorization: None,
        })
    }

    pub fn url(&self, path: &str) -> Result<Url> {
        parse(&format!("{}{path}", self.base))
    }

    /// Answers the registry's challenge, if there is one. Credentials go to no other host that it names for uploads.
    pub fn send(&mut self, method: &str, url: &Url, body: Option<(&str, &[u8])>) -> Result<Answer> {
        let is_own = url.origin() == self.base.origin();
        let answer = self.call(
            method,
            url,
            self.authorization.as_deref().filter(|_| is_own),
            body,
        )?;
        let Some(challenge) = answer
            .header("www-authenticate")
            .filter(|_| is_own && answer.0.status() == 401)
        else {
            return Ok(answer);
        };
        self.authorization = self.authorize(challenge)?;
        self.call(method, url, self.authorization.as_deref(), body)
    }

    fn call(
        &self,
        method: &str,
        url: &Url,
        authorization: Option<&str>,
        body: Option<(&str, &[u8])>,
    ) -> Result<Answer> {
        let mut request = Request::builder().method(method).uri(url.as_str());
        request = request.header("accept", format!("{IMAGE_MANIFEST}, application/json, */*"));
        if let Some(authorization) = authorization {
            request = request.header("authorization", authorization);
        }
        let response = match body {
            Some((kind, bytes)) => request
                .header("content-type", kind)
                .body(bytes)
                .map(|made| self.agent.run(made)),
            None => request.body(()).map(|made| self.agent.run(made)),
        };
        response
            .map_err(ureq::Error::from)
            .flatten()
            .map(Answer)
            .map_err(|error| {
                Error::environment(format!(
                    "cannot reach {}: {error}",
                    url.origin().ascii_serialization()
                ))
                .remedy("check the address; SSL_CERT_FILE can name a private certificate authority")
            })
    }

    fn authorize(&self, challenge: &str) -> Result<Option<String>> {
        let credential = self.credential()?;
        let basic = match &credential {
            Some(DockerCredential::UsernamePassword(user, password)) => Some(format!(
                "Basic {}",
                STANDARD.encode(format!("{user}:{password}"))
            )),
            _ => None,
        };
        if !challenge.to_ascii_lowercase().starts_with("bearer") {
            return Ok(basic);
        }
        let mut realm = parse(parameter(challenge, "realm").unwrap_or_default())?;
        if realm.scheme() != "https" && !is_loopback(&realm) {
            return Err(Error::fatal(
                "the registry asks for credentials to be sent without TLS",
            ));
        }
        let mut wanted: Vec<_> = ["service", "scope"]
            .into_iter()
            .filter_map(|name| Some((name, parameter(challenge, name)?)))
            .collect();
        let answer = if let Some(DockerCredential::IdentityToken(token)) = &credential {
            wanted.extend([
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", "weir"),
            ]);
            let form = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(wanted)
                .finish();
            self.call(
                "POST",
                &realm,
                None,
                Some(("application/x-www-form-urlencoded", form.as_bytes())),
            )?
        } else {
            realm.query_pairs_mut().extend_pairs(wanted);
            self.call("GET", &realm, basic.as_deref(), None)?
        };
        let granted = answer.expect_success()?.json();
        Ok(granted["token"]
            .as_str()
            .or(granted["access_token"].as_str())
            .map(|token| format!("Bearer {token}")))
    }

    fn credential(&self) -> Result<Option<DockerCredential>> {
        let found = docker_credential::get_credential(&self.server).or_else(|error| {
            docker_credential::get_podman_credential(&self.server).map_err(|_| error)
        });
        match found {
            Ok(credential) => Ok(Some(credential)),
            // A helper fails when it has nothing for this registry, too.
            Err(
                Retrieval::NoCredentialConfigured
                | Retrieval::ConfigNotFound
                | Retrieval::HelperFailure { .. },
            ) => Ok(None),
            Err(Retrieval::ConfigReadError) => Ok(None),
            Err(error) => Err(Error::fatal(format!(
                "cannot get the credentials for {}: {error}",
                self.server
            ))
            .remedy("log in again with `docker login` or `oras login`")),
        }
    }
}

impl Answer {
    pub fn expect_success(self) -> Result<Self> {
        let status = self.0.status();
        if status.is_success() {
            return Ok(self);
        }
        let said = self.json()["errors"][0]["message"]
            .as_str()
            .map(|text| format!(" ({})", printable(text)));
        let cause = format!("the registry answered {status}{}", said.unwrap_or_default());
        Err(match status.as_u16() {
            401 | 403 => Error::fatal(cause)
                .remedy("log in with `docker login` or `oras login`, as a user who may do this"),
            404 => Error::fatal(cause).remedy("check the name and tag"),
            429 | 500.. => Error::environment(cause).remedy("try again later"),
            _ => Error::fatal(cause),
        })
    }

    pub fn location(&self, base: &Url) -> Result<Url> {
        let location = self
            .header("location")
            .and_then(|location| base.join(location).ok());
        location.ok_or_else(|| Error::fatal("the registry did not say where to upload to"))
    }

    /// One byte more than `most` at most, so that the caller can tell.
    pub fn bytes(self, most: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = self
            .0
            .into_body()
            .into_reader()
            .take(most + 1)
            .read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| {
            Error::environment(format!("the registry's answer broke off: {error}"))
        })
    }

    fn json(self) -> Value {
        serde_json::from_slice(&self.bytes(MAX_ANSWER_BYTES).unwrap_or_default())
            .unwrap_or_default()
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.0.headers().get(name)?.to_str().ok()
    }
}

/// The value of `name="..."` in a challenge. A scope has commas in it.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    Some(
        challenge
            .split_once(&format!("{name}=\""))?
            .1
            .split_once('"')?
            .0,
    )
}

fn parse(url: &str) -> Result<Url> {
    Url::parse(url)
        .map_err(|error| Error::fatal(format!("the registry has an unusable address: {error}")))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
