//! The keys for TLS and SASL, which `[kafka]` and a source of topics share.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_config::{Keys, Node, Pem};
use weir_model::{Result, Secret};

use super::values::BrokerAddress;
use crate::client::{Auth, ClientCertificate, Connection, Mechanism, Tls};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SecuritySettings {
    /// `plaintext`, `ssl`, `sasl_plaintext` or `sasl_ssl`.
    security_protocol: SecurityProtocol,
    /// `PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`.
    sasl_mechanism: Option<Mechanism>,
    /// The user who logs in over SASL.
    sasl_username: Option<String>,
    /// That user's password.
    sasl_password: Option<Secret>,
    /// One or more CAs, as PEM, in place of the host's trust store.
    ssl_ca_pem: Option<Pem>,
    /// `https`, or `none` to check a broker's chain but not its host name.
    ssl_endpoint_identification: EndpointIdentification,
    /// A client certificate, as PEM.
    ssl_certificate_pem: Option<Pem>,
    /// The client certificate's key, as PEM.
    #[schemars(with = "Option<Secret>")]
    ssl_key_pem: Option<Pem>,
    /// The password of an encrypted key.
    ssl_key_password: Option<Secret>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SecurityProtocol {
    #[default]
    Plaintext,
    Ssl,
    SaslPlaintext,
    SaslSsl,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum EndpointIdentification {
    #[default]
    Https,
    None,
}

impl SecurityProtocol {
    fn uses_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }

    fn uses_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }
}

/// Returns the connection to `brokers` that the security keys of `section` describe.
pub fn read_connection(
    section: &Node,
    brokers: Vec<BrokerAddress>,
    pipeline: &str,
) -> Result<Connection> {
    // A key that has no effect is reported as that, whatever its value.
    let protocol = match section.get("security_protocol") {
        Some(node) => node.read()?,
        None => SecurityProtocol::default(),
    };
    if !protocol.uses_sasl() {
        refuse_keys(section, "sasl_", "sasl_ssl or sasl_plaintext")?;
    }
    if !protocol.uses_tls() {
        refuse_keys(section, "ssl_", "ssl or sasl_ssl")?;
    }

    let settings: SecuritySettings = section.read_part()?;
    let connection = Connection {
        bootstrap: brokers.into_iter().map(|address| address.0).collect(),
        client_id: format!("weir-{pipeline}"),
        auth: settings.auth(section)?,
        tls: settings.tls(section)?,
    };
    if connection.bootstrap.is_empty() {
        return Err(section.error("names no broker"));
    }
    Ok(connection)
}

/// Refuses the security keys that start with `prefix`, and need one of `protocols`. Ignoring them
/// would connect with less security than their author meant.
fn refuse_keys(section: &Node, prefix: &str, protocols: &str) -> Result<()> {
    for name in Keys::of::<SecuritySettings>().names() {
        if name.starts_with(prefix)
            && let Some(idle) = section.get(name)
        {
            let error = idle.error("has no effect with this security_protocol");
            return Err(error.remedy(format!("set security_protocol to {protocols}")));
        }
    }
    Ok(())
}

impl SecuritySettings {
    fn auth(&self, section: &Node) -> Result<Auth> {
        if !self.security_protocol.uses_sasl() {
            return Ok(Auth::None);
        }
        Ok(Auth::Password {
            mechanism: required(&self.sasl_mechanism, "sasl_mechanism", section)?,
            username: required(&self.sasl_username, "sasl_username", section)?,
            password: required(&self.sasl_password, "sasl_password", section)?,
        })
    }

    fn tls(&self, section: &Node) -> Result<Option<Tls>> {
        if !self.security_protocol.uses_tls() {
            return Ok(None);
        }
        Ok(Some(Tls {
            ca_pem: self.ssl_ca_pem.clone().map(|pem| pem.0),
            checks_host_name: self.ssl_endpoint_identification == EndpointIdentification::Https,
            client: self.client_certificate(section)?,
        }))
    }

    fn client_certificate(&self, section: &Node) -> Result<Option<ClientCertificate>> {
        let is_wanted = self.ssl_certificate_pem.is_some()
            || self.ssl_key_pem.is_some()
            || self.ssl_key_password.is_some();
        if !is_wanted {
            return Ok(None);
        }
        let certificate = required(&self.ssl_certificate_pem, "ssl_certificate_pem", section)?;
        let key = required(&self.ssl_key_pem, "ssl_key_pem", section)?;
        Ok(Some(ClientCertificate {
            certificate_pem: certificate.0,
            key_pem: Secret::new(key.0),
            key_password: self.ssl_key_password.clone(),
        }))
    }
}

fn required<T: Clone>(value: &Option<T>, key: &str, section: &Node) -> Result<T> {
    value.clone().ok_or_else(|| section.needs(key))
}
