//! `[kafka]`: the brokers, the topics' prefix, and how to log in.

use super::document::{Document, Section};
use super::settings::Settings;

const SASL_MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

/// Something in one of Java's key stores that Weir takes as PEM.
struct PemPart {
    /// The store's setting that can hold the PEM itself.
    inline_setting: &'static str,
    /// Weir's key for it.
    key: &'static str,
    /// Where the user is asked to export it, if the store has another format.
    export_file: &'static str,
}

const TRUST_STORE_PARTS: &[PemPart] = &[PemPart {
    inline_setting: "certificates",
    key: "ssl_ca_pem",
    export_file: "kafka-ca.pem",
}];
const KEY_STORE_PARTS: &[PemPart] = &[
    PemPart {
        inline_setting: "certificate.chain",
        key: "ssl_certificate_pem",
        export_file: "kafka-client.pem",
    },
    PemPart {
        inline_setting: "key",
        key: "ssl_key_pem",
        export_file: "kafka-client.key",
    },
];

pub fn import(settings: &mut Settings, document: &mut Document) {
    document.set(Section::Kafka, "bootstrap", bootstrap(settings));
    document.set(Section::Kafka, "topic_prefix", topic_prefix(settings));
    let compression = take_producer_setting(settings, "compression.type");
    document.set(Section::Kafka, "compression", compression);
    let linger = take_producer_setting(settings, "linger.ms");
    document.set(Section::KafkaClient, "linger.ms", linger);

    let Some(protocol) = take_producer_setting(settings, "security.protocol") else {
        return;
    };
    let protocol = protocol.to_lowercase();
    document.set(Section::Kafka, "security_protocol", protocol.as_str());
    if protocol.starts_with("sasl") {
        import_sasl(settings, document);
    }
    if protocol.ends_with("ssl") {
        import_tls(settings, document);
    }
}

/// Takes the connector's own setting for its producer, or else the worker's for all producers,
/// or else the worker's for itself.
fn take_producer_setting(settings: &mut Settings, name: &str) -> Option<String> {
    let key = format!("producer.override.{name}");
    settings.inherit(&key, &format!("producer.{name}"));
    settings.inherit(&key, name);
    settings.take(&key)
}

fn bootstrap(settings: &mut Settings) -> String {
    let Some(brokers) = take_producer_setting(settings, "bootstrap.servers") else {
        settings.note(
            "bootstrap.servers",
            "not given, so set KAFKA_BOOTSTRAP, or run with --kafka",
        );
        return "${env:KAFKA_BOOTSTRAP}".into();
    };
    let addresses: Vec<_> = brokers.split(',').map(broker_address).collect();
    addresses.join(",")
}

/// Java's client allows a listener's name before an address, as in `SSL://broker:9093`.
fn broker_address(broker: &str) -> &str {
    broker.trim().rsplit("://").next().unwrap_or_default()
}

fn topic_prefix(settings: &mut Settings) -> String {
    // Debezium 1 has this name for it.
    let server_name = settings.take_non_empty("database.server.name");
    let prefix = match server_name {
        Some(name) if !settings.has("topic.prefix") => name,
        _ => settings.require("topic.prefix"),
    };
    prefix + "."
}

fn import_sasl(settings: &mut Settings, document: &mut Document) {
    let mechanism = take_producer_setting(settings, "sasl.mechanism");
    // Java's client uses Kerberos by default.
    let mechanism = mechanism.unwrap_or_else(|| "GSSAPI".into());
    if !SASL_MECHANISMS.contains(&mechanism.as_str()) {
        settings.refuse(
            "sasl.mechanism",
            "Weir has only PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512",
        );
    }
    document.set(Section::Kafka, "sasl_mechanism", mechanism);

    let jaas = take_producer_setting(settings, "sasl.jaas.config").unwrap_or_default();
    for option in ["username", "password"] {
        let value = jaas_option(&jaas, option).unwrap_or_else(|| {
            let variable = format!("KAFKA_{}", option.to_uppercase());
            settings.note(
                "sasl.jaas.config",
                format!("its {option} cannot be read here, so set {variable}"),
            );
            format!("${{env:{variable}}}")
        });
        document.set(Section::Kafka, &format!("sasl_{option}"), value);
    }
}

/// Returns the value of `name="value"` in a JAAS login.
fn jaas_option(jaas: &str, name: &str) -> Option<String> {
    let (_, after_name) = jaas.split_once(name)?;
    let quoted = after_name.trim_start().strip_prefix('=')?.trim_start();
    let mut chars = quoted.chars();
    let quote = chars.next().filter(|quote| matches!(quote, '"' | '\''))?;
    let mut value = String::new();
    loop {
        match chars.next()? {
            '\\' => value.push(chars.next()?),
            end if end == quote => return Some(value),
            other => value.push(other),
        }
    }
}

fn import_tls(settings: &mut Settings, document: &mut Document) {
    let algorithm = take_producer_setting(settings, "ssl.endpoint.identification.algorithm");
    if algorithm.as_deref() == Some("") {
        document.set(Section::Kafka, "ssl_endpoint_identification", "none");
    }
    import_store(settings, document, "ssl.truststore", TRUST_STORE_PARTS);
    import_store(settings, document, "ssl.keystore", KEY_STORE_PARTS);
    let password = take_producer_setting(settings, "ssl.key.password");
    document.set(Section::Kafka, "ssl_key_password", password);
}

fn import_store(settings: &mut Settings, document: &mut Document, store: &str, parts: &[PemPart]) {
    let location_key = format!("{store}.location");
    let location = take_producer_setting(settings, &location_key);
    let format = take_producer_setting(settings, &format!("{store}.type"));
    // The store's password is of no use once the store is PEM.
    take_producer_setting(settings, &format!("{store}.password"));

    for part in parts {
        let file = match location.as_deref() {
            None => None,
            Some(location) if format.as_deref() == Some("PEM") => Some(location),
            Some(_) => {
                let advice = format!("export it as PEM, to {}", part.export_file);
                settings.note(&location_key, advice);
                Some(part.export_file)
            }
        };
        let reference = file.map(|file| format!("${{file:{file}}}"));
        let inline = take_producer_setting(settings, &format!("{store}.{}", part.inline_setting));
        document.set(Section::Kafka, part.key, inline.or(reference));
    }
}
