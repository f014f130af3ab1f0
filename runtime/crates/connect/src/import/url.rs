//! The source's URL, from a connector's `database.*` settings.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::settings::Settings;
use crate::class::Database;

const ENCODED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub fn build(settings: &mut Settings, database: Database) -> String {
    let host = host(settings);
    let user = encode(&settings.require("database.user"));
    let port = match settings.take_non_empty("database.port") {
        Some(port) => format!(":{}", encode(&port)),
        None => String::new(),
    };
    let password = password(settings);
    let authority = format!("{user}{password}@{host}{port}");
    match database {
        Database::Postgres => {
            let query = query(&postgres_parameters(settings));
            let name = encode(&settings.require("database.dbname"));
            format!("postgres://{authority}/{name}{query}")
        }
        Database::MySql => {
            let query = query(&mysql_parameters(settings));
            format!("mysql://{authority}/{query}")
        }
    }
}

fn host(settings: &mut Settings) -> String {
    let host = settings.require("database.hostname");
    if host.contains("${") {
        host
    } else if host.contains(':') {
        // It is an IPv6 address.
        format!("[{}]", host.trim_matches(['[', ']']))
    } else {
        encode(&host)
    }
}

/// Returns the password with the colon before it, or nothing.
fn password(settings: &mut Settings) -> String {
    let Some(password) = settings.take_non_empty("database.password") else {
        return String::new();
    };
    if !password.contains("${") {
        settings.note(
            "database.password",
            "it stands in `url` as plain text; write ${env:NAME} there instead",
        );
    }
    format!(":{}", encode(&password))
}

fn postgres_parameters(settings: &mut Settings) -> Vec<String> {
    let mut parameters = Vec::new();
    for name in ["sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword"] {
        if let Some(value) = settings.take_non_empty(&format!("database.{name}")) {
            parameters.push(format!("{name}={}", encode(&value)));
        }
    }
    parameters
}

fn mysql_parameters(settings: &mut Settings) -> Vec<String> {
    let mut parameters = Vec::new();
    if let Some(mode) = settings.take_non_empty("database.ssl.mode") {
        parameters.push(format!("ssl-mode={}", encode(&mode)));
    }
    if take_java_store(settings, "database.ssl.truststore") {
        parameters.push("ssl-ca=ca.pem".into());
    }
    if take_java_store(settings, "database.ssl.keystore") {
        parameters.push("ssl-cert=client.pem".into());
        parameters.push("ssl-key=client.key".into());
    }
    parameters
}

/// Says whether the connector has this key store, which Weir cannot read as it is.
fn take_java_store(settings: &mut Settings, key: &str) -> bool {
    settings.take(&format!("{key}.password"));
    let is_set = settings.take_non_empty(key).is_some();
    if is_set {
        settings.note(key, "export it as PEM, to the files that `url` names");
    }
    is_set
}

fn query(parameters: &[String]) -> String {
    if parameters.is_empty() {
        String::new()
    } else {
        format!("?{}", parameters.join("&"))
    }
}

/// Percent-encodes text. References are left as they are, since Weir encodes what they give.
fn encode(text: &str) -> String {
    let mut encoded = String::new();
    let mut rest = text;
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((reference, after)) = opened.split_once('}')
        && reference.contains(':')
    {
        encoded.extend(utf8_percent_encode(before, ENCODED_IN_URL));
        encoded += &format!("${{{reference}}}");
        rest = after;
    }
    encoded.extend(utf8_percent_encode(rest, ENCODED_IN_URL));
    encoded
}
