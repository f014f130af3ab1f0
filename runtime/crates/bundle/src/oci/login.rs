//! Answers a registry's challenge with what `docker login`, `podman login` or `oras login` saved.
//!
//! A `Basic` challenge is answered with the password. A `Bearer` challenge names a token service,
//! which trades the password, an identity token or nothing at all for a token.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use docker_credential::{CredentialRetrievalError, DockerCredential};
use reqwest::Method;
use url::{Url, form_urlencoded};
use weir_model::{Error, Result};

use super::http::{Authorization, HttpClient, Request, Response, is_loopback, parse_url};

const FORM_CONTENT_TYPE: &str = "application/x-www-form-urlencoded";

/// Returns the credential that Docker or Podman holds for a server, in a file or through a helper.
pub fn saved_credential(server: &str) -> Result<Option<DockerCredential>> {
    let docker_error = match docker_credential::get_credential(server) {
        Ok(credential) => return Ok(Some(credential)),
        Err(error) => error,
    };
    if let Ok(credential) = docker_credential::get_podman_credential(server) {
        return Ok(Some(credential));
    }
    match docker_error {
        CredentialRetrievalError::NoCredentialConfigured
        | CredentialRetrievalError::ConfigNotFound
        | CredentialRetrievalError::ConfigReadError => Ok(None),
        // A helper also fails when it has nothing for this registry.
        CredentialRetrievalError::HelperFailure { .. } => Ok(None),
        error => {
            let cause = format!("cannot get the credentials for {server}: {error}");
            Err(Error::fatal(cause).remedy("log in again with `docker login` or `oras login`"))
        }
    }
}

/// Returns the `Authorization` header that answers a `WWW-Authenticate` header, if there is one.
///
/// The challenge must be the registry's own, since it says where the credential is sent.
pub fn answer_challenge(
    http: &HttpClient,
    challenge: &str,
    credential: Option<&DockerCredential>,
) -> Result<Option<String>> {
    if !challenge.to_ascii_lowercase().starts_with("bearer") {
        return Ok(basic_header(credential));
    }
    let granted = request_token(http, challenge, credential)?
        .expect_success()?
        .json();
    let token = granted["token"]
        .as_str()
        .or(granted["access_token"].as_str());
    Ok(token.map(|token| format!("Bearer {token}")))
}

fn basic_header(credential: Option<&DockerCredential>) -> Option<String> {
    let Some(DockerCredential::UsernamePassword(user, password)) = credential else {
        return None;
    };
    let encoded = STANDARD.encode(format!("{user}:{password}"));
    Some(format!("Basic {encoded}"))
}

fn request_token(
    http: &HttpClient,
    challenge: &str,
    credential: Option<&DockerCredential>,
) -> Result<Response> {
    let mut url = token_service(challenge)?;
    let mut parameters = Vec::new();
    for name in ["service", "scope"] {
        if let Some(value) = challenge_parameter(challenge, name) {
            parameters.push((name, value));
        }
    }

    if let Some(DockerCredential::IdentityToken(token)) = credential {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters)
            .append_pair("grant_type", "refresh_token")
            .append_pair("refresh_token", token)
            .append_pair("client_id", "weir")
            .finish();
        let request = Request::with_body(Method::POST, url, FORM_CONTENT_TYPE, form.as_bytes());
        return http.send(&request, None);
    }

    url.query_pairs_mut().extend_pairs(parameters);
    let authorization = basic_header(credential).map(|value| Authorization {
        origin: url.origin(),
        value,
    });
    http.send(&Request::get(url), authorization.as_ref())
}

fn token_service(challenge: &str) -> Result<Url> {
    let url = parse_url(challenge_parameter(challenge, "realm").unwrap_or_default())?;
    if url.scheme() != "https" && !is_loopback(&url) {
        return Err(Error::fatal(
            "the registry asks for credentials to be sent without TLS",
        ));
    }
    Ok(url)
}

/// Returns the value of `name="..."`. A challenge cannot be split at commas, as a scope has some.
fn challenge_parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let (_, after_quote) = challenge.split_once(&format!("{name}=\""))?;
    let (value, _) = after_quote.split_once('"')?;
    Some(value)
}
