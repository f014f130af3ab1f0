//! How to reach a cluster and log in to it.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::Secret;

#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// Each is `host:port`.
    pub bootstrap: Vec<String>,
    pub client_id: String,
    pub tls: Option<Tls>,
    pub auth: Auth,
}

/// How a client logs in over SASL. A client certificate is part of [`Tls`] instead.
#[derive(Clone, Debug, Default)]
pub enum Auth {
    #[default]
    None,
    Password {
        mechanism: Mechanism,
        username: String,
        password: Secret,
    },
}

/// A SASL mechanism that takes a user name and a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Mechanism {
    #[serde(rename = "PLAIN")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "SCRAM-SHA-512")]
    ScramSha512,
}

#[derive(Clone, Debug)]
pub struct Tls {
    /// These CAs take the place of the host's trust store.
    pub ca_pem: Option<String>,
    /// The chain is checked either way.
    pub checks_host_name: bool,
    pub client: Option<ClientCertificate>,
}

#[derive(Clone, Debug)]
pub struct ClientCertificate {
    pub certificate_pem: String,
    pub key_pem: Secret,
    pub key_password: Option<Secret>,
}

impl Connection {
    /// Returns the bootstrap brokers with commas between them.
    pub fn brokers(&self) -> String {
        self.bootstrap.join(",")
    }

    pub fn uses_sasl(&self) -> bool {
        !matches!(self.auth, Auth::None)
    }
}

impl Mechanism {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
        }
    }
}
