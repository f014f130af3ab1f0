//! The brokers, and how to log in to them.

use crate::Import;

/// A connector's own settings for its producer have this before them.
const OVERRIDE: &str = "producer.override.";

impl Import {
    pub fn kafka(&mut self) {
        let bootstrap = self.producer("bootstrap.servers").unwrap_or_else(|| {
            self.settings.note(
                "bootstrap.servers",
                "not given, so set KAFKA_BOOTSTRAP, or run with --kafka",
            );
            "${env:KAFKA_BOOTSTRAP}".into()
        });
        let address = |broker: &str| {
            broker
                .trim()
                .rsplit("://")
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        self.file.set(
            "kafka",
            "bootstrap",
            bootstrap
                .split(',')
                .map(address)
                .collect::<Vec<_>>()
                .join(","),
        );
        let prefix = self
            .settings
            .filled("database.server.name")
            .filter(|_| !self.settings.left.contains_key("topic.prefix"));
        let prefix = prefix.unwrap_or_else(|| self.settings.require("topic.prefix"));
        self.file.set("kafka", "topic_prefix", prefix + ".");
        let compression = self.producer("compression.type");
        self.file.set("kafka", "compression", compression);
        let linger = self.producer("linger.ms");
        self.file.set("kafka.client", "linger.ms", linger);
        let protocol = self
            .producer("security.protocol")
            .map(|protocol| protocol.to_lowercase());
        self.file
            .set("kafka", "security_protocol", protocol.clone());
        let protocol = protocol.unwrap_or_default();
        if protocol.starts_with("sasl") {
            self.sasl();
        }
        if protocol.ends_with("ssl") {
            self.tls();
        }
    }

    /// The connector's, or else the worker's for producers, or for itself.
    fn producer(&mut self, name: &str) -> Option<String> {
        let (key, worker) = (format!("{OVERRIDE}{name}"), &self.settings.worker);
        if let Some(inherited) = worker
            .get(&format!("producer.{name}"))
            .or(worker.get(name))
            .cloned()
        {
            self.settings.left.entry(key.clone()).or_insert(inherited);
        }
        self.settings.take(&key)
    }

    fn sasl(&mut self) {
        let mechanism = self
            .producer("sasl.mechanism")
            .unwrap_or_else(|| "GSSAPI".into());
        if !["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].contains(&mechanism.as_str()) {
            self.settings.refuse(
                "sasl.mechanism",
                "Weir has only PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512",
            );
        }
        self.file.set("kafka", "sasl_mechanism", mechanism);
        let login = self.producer("sasl.jaas.config").unwrap_or_default();
        for name in ["username", "password"] {
            let value = jaas_option(&login, name).unwrap_or_else(|| {
                let variable = format!("KAFKA_{}", name.to_uppercase());
                self.settings.note(
                    "sasl.jaas.config",
                    format!("its {name} cannot be read here, so set {variable}"),
                );
                format!("${{env:{variable}}}")
            });
            self.file.set("kafka", &format!("sasl_{name}"), value);
        }
    }

    fn tls(&mut self) {
        let unchecked = self
            .producer("ssl.endpoint.identification.algorithm")
            .is_some_and(|algorithm| algorithm.is_empty());
        self.file.set(
            "kafka",
            "ssl_endpoint_identification",
            unchecked.then_some("none"),
        );
        let trusted = [("certificates", "ssl_ca_pem", "kafka-ca.pem")];
        let own = [
            (
                "certificate.chain",
                "ssl_certificate_pem",
                "kafka-client.pem",
            ),
            ("key", "ssl_key_pem", "kafka-client.key"),
        ];
        for (store, parts) in [("ssl.truststore", &trusted[..]), ("ssl.keystore", &own)] {
            let [file, kind, _] = ["location", "type", "password"]
                .map(|name| self.producer(&format!("{store}.{name}")));
            let is_pem = kind.is_some_and(|kind| kind == "PEM");
            for (inline, key, exported) in parts {
                if file.is_some() && !is_pem {
                    self.settings.note(
                        &format!("{store}.location"),
                        format!("export it as PEM, to {exported}"),
                    );
                }
                let from_file = file
                    .as_ref()
                    .map(|file| format!("${{file:{}}}", if is_pem { file } else { *exported }));
                let pem = self.producer(&format!("{store}.{inline}")).or(from_file);
                self.file.set("kafka", key, pem);
            }
        }
        let password = self.producer("ssl.key.password");
        self.file.set("kafka", "ssl_key_password", password);
    }
}

fn jaas_option(login: &str, name: &str) -> Option<String> {
    let mut rest = login
        .split_once(name)?
        .1
        .trim_start()
        .strip_prefix('=')?
        .trim_start()
        .chars();
    let quote = rest.next().filter(|quote| "\"'".contains(*quote))?;
    let mut value = String::new();
    loop {
        match rest.next()? {
            '\\' => value.push(rest.next()?),
            end if end == quote => return Some(value),
            other => value.push(other),
        }
    }
}
