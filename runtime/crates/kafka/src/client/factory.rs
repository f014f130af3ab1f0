//! The one place where a client of librdkafka is made.

use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use weir_model::Result;

use super::connection::{Auth, Connection, Tls};
use super::context::Context;
use super::symptom::unusable_settings;

/// A connection's properties, and those that one kind of client adds. It holds secrets, so it
/// cannot be printed.
#[derive(Clone)]
pub struct ClientFactory {
    config: ClientConfig,
}

impl ClientFactory {
    pub fn new(connection: &Connection) -> Self {
        let mut config = ClientConfig::new();
        config.set_log_level(RDKafkaLogLevel::Debug);
        let mut factory = Self { config };
        factory.set("bootstrap.servers", connection.brokers());
        factory.set("client.id", &connection.client_id);
        factory.set("security.protocol", security_protocol(connection));
        factory.set("socket.keepalive.enable", "true");
        factory.set("enable.metrics.push", "false");
        // `Health` reads the log, and expects a line to start with the broker's name.
        factory.set("log.thread.name", "false");
        factory.set_auth(&connection.auth);
        if let Some(tls) = &connection.tls {
            factory.set_tls(tls);
        }
        factory
    }

    /// Sets one of librdkafka's properties, in place of any earlier value.
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.config.set(name, value);
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.config.get(name)
    }

    /// Makes a producer, a consumer or an admin client.
    ///
    /// A login that needs more than properties, such as a token, belongs here. It cannot rely on
    /// the library's callback, which is served only from `poll`: an admin client never polls, and
    /// a reader asks for metadata first.
    pub fn create<C: FromClientConfigAndContext<Context>>(&self, context: Context) -> Result<C> {
        let client = self.config.create_with_context(context);
        client.map_err(unusable_settings)
    }

    fn set_auth(&mut self, auth: &Auth) {
        match auth {
            Auth::None => {}
            Auth::Password {
                mechanism,
                username,
                password,
            } => {
                self.set("sasl.mechanism", mechanism.as_str());
                self.set("sasl.username", username);
                self.set("sasl.password", password.expose());
            }
        }
    }

    fn set_tls(&mut self, tls: &Tls) {
        let identification = if tls.checks_host_name {
            "https"
        } else {
            "none"
        };
        self.set("ssl.endpoint.identification.algorithm", identification);
        if let Some(pem) = &tls.ca_pem {
            self.set("ssl.ca.pem", pem);
        }
        if let Some(client) = &tls.client {
            self.set("ssl.certificate.pem", &client.certificate_pem);
            self.set("ssl.key.pem", client.key_pem.expose());
            if let Some(password) = &client.key_password {
                self.set("ssl.key.password", password.expose());
            }
        }
    }
}

fn security_protocol(connection: &Connection) -> &'static str {
    match (connection.uses_sasl(), &connection.tls) {
        (false, None) => "plaintext",
        (false, Some(_)) => "ssl",
        (true, None) => "sasl_plaintext",
        (true, Some(_)) => "sasl_ssl",
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_client_library_is_built_with_tls_scram_and_every_codec() {
        let config = rdkafka::ClientConfig::new().create_native_config().unwrap();
        let features = config.get("builtin.features").unwrap();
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
