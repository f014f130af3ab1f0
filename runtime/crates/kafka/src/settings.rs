//! How to reach a cluster.

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use weir_model::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
}

impl Mechanism {
    pub const ALL: [Self; 3] = [Self::Plain, Self::ScramSha256, Self::ScramSha512];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::ScramSha256 => "SCRAM-SHA-256",
            Self::ScramSha512 => "SCRAM-SHA-512",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Sasl {
    pub mechanism: Mechanism,
    pub username: String,
    pub password: Secret,
}

#[derive(Clone, Debug)]
pub struct ClientCertificate {
    pub certificate_pem: String,
    pub key_pem: Secret,
    pub key_password: Option<Secret>,
}

#[derive(Clone, Debug)]
pub struct Tls {
    /// Takes the place of the host's trust store.
    pub ca_pem: Option<String>,
    /// The chain is checked either way.
    pub check_host_name: bool,
    pub client: Option<ClientCertificate>,
}

#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// `host:port` each.
    pub bootstrap: Vec<String>,
    pub client_id: String,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
}

impl Connection {
    /// The result holds secrets, and must not be printed.
    pub fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        let protocol = match (&self.sasl, &self.tls) {
            (None, None) => "plaintext",
            (None, Some(_)) => "ssl",
            (Some(_), None) => "sasl_plaintext",
            (Some(_), Some(_)) => "sasl_ssl",
        };
        config
            .set("bootstrap.servers", self.bootstrap.join(","))
            .set("client.id", &self.client_id)
            .set("security.protocol", protocol)
            .set("socket.keepalive.enable", "true")
            .set("enable.metrics.push", "false")
            // `Health` reads the log, and expects a line to start with the broker's name.
            .set("log.thread.name", "false")
            .set_log_level(RDKafkaLogLevel::Debug);
        if let Some(sasl) = &self.sasl {
            config
                .set("sasl.mechanism", sasl.mechanism.as_str())
                .set("sasl.username", &sasl.username)
                .set("sasl.password", sasl.password.expose());
        }
        if let Some(tls) = &self.tls {
            config.set(
                "ssl.endpoint.identification.algorithm",
                if tls.check_host_name { "https" } else { "none" },
            );
            if let Some(pem) = &tls.ca_pem {
                config.set("ssl.ca.pem", pem);
            }
            if let Some(client) = &tls.client {
                config
                    .set("ssl.certificate.pem", &client.certificate_pem)
                    .set("ssl.key.pem", client.key_pem.expose());
                if let Some(password) = &client.key_password {
                    config.set("ssl.key.password", password.expose());
                }
            }
        }
        config
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_client_library_is_built_with_tls_scram_and_every_codec() {
        let features = rdkafka::ClientConfig::new()
            .create_native_config()
            .unwrap()
            .get("builtin.features")
            .unwrap();
        for feature in [
            "ssl",
            "sasl_plain",
            "sasl_scram",
            "gzip",
            "snappy",
            "lz4",
            "zstd",
        ] {
            assert!(
                features.split(',').any(|built| built == feature),
                "{feature} is not in {features}"
            );
        }
    }
}
