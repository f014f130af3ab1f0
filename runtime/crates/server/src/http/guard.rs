//! Who may ask at all.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::http::request::Parts;
use openssl::sha::sha256;
use weir_model::Secret;

use super::Answer;

pub fn admit(head: &Parts, token: Option<&Secret>) -> Result<(), Answer> {
    let header = |name: &str| {
        head.headers
            .get(name)
            .map(|value| value.to_str().unwrap_or("?"))
    };
    let host = header("host").unwrap_or_default();
    // A page can have its own name lead to this machine. A browser gives it no credentials, so a token is enough.
    if token.is_none() && !is_loopback(host) {
        return Err(Answer::error(
            403,
            "Without a token, the API answers only to localhost or a loopback address",
        ));
    }
    let is_own = |origin: &str| {
        origin
            .split_once("://")
            .is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(host))
    };
    let is_link = head.method == "GET" && head.uri.path().trim_end_matches('/') == "/ui";
    let is_foreign = header("sec-fetch-site")
        .is_some_and(|site| !["same-origin", "none"].contains(&site))
        && !is_link;
    if is_foreign || header("origin").is_some_and(|origin| !is_own(origin)) {
        return Err(Answer::error(403, "Requests from other sites are refused"));
    }
    let Some(token) = token else { return Ok(()) };
    // Comparing digests takes the same time however much of a guess is right.
    match header("authorization")
        .and_then(offered)
        .is_some_and(|offered| sha256(&offered) == sha256(token.expose().as_bytes()))
    {
        true => Ok(()),
        false => Err(Answer::error(
            401,
            "Give the worker's token as a bearer token, or as the password of any user",
        )
        .with("www-authenticate", "Basic realm=\"Weir\"")),
    }
}

fn offered(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, rest) = authorization.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(rest.trim().into()),
        "basic" => STANDARD
            .decode(rest.trim())
            .ok()?
            .splitn(2, |byte| *byte == b':')
            .nth(1)
            .map(Into::into),
        _ => None,
    }
}

fn is_loopback(host: &str) -> bool {
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name);
    name.eq_ignore_ascii_case("localhost")
        || name
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}
