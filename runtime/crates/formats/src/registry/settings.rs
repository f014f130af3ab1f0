//! The `registry` setting, which `[output]` and a source of topics have.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::Deserialize;
use weir_config::{FromNode, Node, Pem, Value, setting};
use weir_model::{Result, Secret};

use super::client::{Registry, SchemaMode};
use super::http::HttpClient;
use super::tls::{ClientCertificate, TlsOptions};

/// A schema registry, given as a table or by its URL alone. Reading it connects to nothing.
#[derive(Clone, Debug)]
pub struct RegistrySetting(pub Arc<Registry>);

impl FromNode for RegistrySetting {
    fn from_node(node: &Node) -> Result<Self> {
        let table = match node.value {
            Value::Table(_) => node.read()?,
            _ => RegistryTable {
                url: node.read()?,
                ..RegistryTable::default()
            },
        };
        let authorization = table.authorization(node)?;
        let client_certificate = table.client_certificate(node)?;
        let ca_pem = table.ssl_ca_pem.as_ref().map(|pem| pem.0.as_str());
        let tls = TlsOptions::from_pem(ca_pem, client_certificate)
            .map_err(|error| error.within(&node.place))?;
        let urls = table.url.into_iter().map(|url| url.0).collect();
        let http = HttpClient::new(tls, authorization);
        let registry = Registry::new(urls, table.schemas.unwrap_or_default(), http);
        Ok(Self(Arc::new(registry)))
    }
}

setting!(RegistrySetting, RegistryTable);

#[derive(Default, Deserialize, JsonSchema)]
struct RegistryTable {
    /// The registry's address, or those of its replicas.
    url: Vec<RegistryUrl>,
    /// The user for basic authentication.
    username: Option<String>,
    /// The password for basic authentication.
    password: Option<Secret>,
    /// A bearer token, in place of a user and password.
    token: Option<Secret>,
    /// The certificates to trust, in place of the system's.
    ssl_ca_pem: Option<Pem>,
    /// The client's certificate.
    ssl_certificate_pem: Option<Pem>,
    /// The key of the client's certificate.
    ssl_key_pem: Option<Secret>,
    /// Where schemas come from: register, look-up or latest.
    schemas: Option<SchemaMode>,
}

impl RegistryTable {
    /// Returns the value of the `Authorization` header.
    fn authorization(&self, node: &Node) -> Result<Option<Secret>> {
        let header = match (&self.username, &self.password, &self.token) {
            (Some(username), Some(password), _) => {
                let login = format!("{username}:{}", password.expose());
                format!("Basic {}", STANDARD.encode(login))
            }
            (Some(_), None, _) => return Err(node.needs("password")),
            (None, Some(_), _) => return Err(node.needs("username")),
            (None, None, Some(token)) => format!("Bearer {}", token.expose()),
            (None, None, None) => return Ok(None),
        };
        Ok(Some(Secret::new(header)))
    }

    fn client_certificate(&self, node: &Node) -> Result<Option<ClientCertificate<'_>>> {
        match (&self.ssl_certificate_pem, &self.ssl_key_pem) {
            (Some(chain), Some(key_pem)) => Ok(Some(ClientCertificate {
                chain_pem: &chain.0,
                key_pem,
            })),
            (Some(_), None) => Err(node.needs("ssl_key_pem")),
            (None, Some(_)) => Err(node.needs("ssl_certificate_pem")),
            (None, None) => Ok(None),
        }
    }
}

/// An address with no login in it, so that errors may show it.
struct RegistryUrl(String);

impl FromNode for RegistryUrl {
    fn from_node(node: &Node) -> Result<Self> {
        let url = node.text()?;
        let after_scheme = url.strip_prefix("http://").or(url.strip_prefix("https://"));
        let after_scheme = after_scheme.unwrap_or_default();
        if after_scheme.is_empty() || after_scheme.contains(['@', '?', '#', ' ']) {
            return Err(node.error(
                "must be an http:// or https:// address, with `username` and `password` apart",
            ));
        }
        Ok(Self(url))
    }
}

setting!(RegistryUrl);
