//! The producer's settings, and which of them a user may change.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use weir_model::{Error, Result, Secret};

use crate::Connection;

/// The largest batch that a broker with default settings takes, with room for its framing.
const MAX_BATCH_BYTES: u64 = 1_000_000;

/// Settings that delivery rests on: all of a setting's names, its value, and what another would cost.
const FIXED: [(&[&str], &str, &str); 10] = [
    (&["acks", "request.required.acks"], "all", "lose changes when a leader fails"),
    (&["enable.idempotence"], "true", "repeat or reorder changes on a retry"),
    (&["enable.gapless.guarantee"], "true", "let later changes pass one that was refused"),
    // A broker takes any first sequence number from a producer that it holds no state for. If the
    // first batch fails and the second succeeds, librdkafka reports both as delivered.
    (&["max.in.flight", "max.in.flight.requests.per.connection"], "1", "lose a partition's first batch in silence"),
    (&["message.timeout.ms", "delivery.timeout.ms"], "0", "leave gaps after an outage"),
    (&["retries", "message.send.max.retries"], "2147483647", "leave gaps after an outage"),
    (&["partitioner"], "murmur2_random", "put keys in other partitions than Java clients do"),
    (&["delivery.report.only.error"], "false", "hide acknowledgements from the checkpoint"),
    (&["queuing.strategy"], "fifo", "reorder changes"),
    // The library counts framing too, so its limit stands above Weir's.
    (&["message.max.bytes"], "1048576", "move the size limit, which max_message_bytes sets"),
];

/// Settings that cannot be passed through at all, by the start of their names.
const CLOSED: [(&[&str], &str); 4] = [
    (&["transactional.id"], "Weir does not produce in transactions"),
    (&["plugin.library.paths", "ssl.engine", "ssl.providers"], "it loads native code"),
    (&["enable.ssl.certificate.verification"], "certificates are always checked; see ssl_ca_pem"),
    (
        &[
            "bootstrap.servers",
            "metadata.broker.list",
            "security.protocol",
            "sasl.",
            "ssl.endpoint.",
            "ssl.ca.pem",
            "compression.type",
            "compression.codec",
        ],
        "[kafka] has a key of its own for it",
    ),
];

#[derive(Clone, Debug, Default)]
pub struct ProducerSettings {
    pub connection: Connection,
    /// A codec by librdkafka's name.
    pub compression: Option<&'static str>,
    client: Vec<(String, Secret)>,
}

impl ProducerSettings {
    pub fn new(connection: Connection, compression: Option<&'static str>) -> Self {
        Self { connection, compression, client: Vec::new() }
    }

    /// Hands a setting to librdkafka, unless it is unknown there or would weaken delivery.
    pub fn pass_through(&mut self, name: &str, value: Secret) -> Result<()> {
        let lower = name.to_ascii_lowercase().replace('_', ".");
        // librdkafka takes a topic's settings with this prefix too.
        let name = lower.strip_prefix("topic.").filter(|rest| !rest.starts_with("metadata.")).unwrap_or(&lower);
        let refuse =
            |why: String| Err(Error::usage(format!("client setting {name} is refused: {why}")).remedy("leave it out"));
        if let Some((_, fixed, cost)) = FIXED.iter().find(|(names, ..)| names.contains(&name)) {
            let same = value.expose().eq_ignore_ascii_case(fixed) || (*fixed == "all" && value.expose() == "-1");
            return if same { Ok(()) } else { refuse(format!("any value but {fixed} could {cost}")) };
        }
        if let Some((_, why)) = CLOSED.iter().find(|(names, _)| names.iter().any(|closed| name.starts_with(closed))) {
            return refuse((*why).into());
        }
        if name == "batch.size" && !value.expose().parse().is_ok_and(|size: u64| size <= MAX_BATCH_BYTES) {
            return refuse(format!(
                "it must be a number up to {MAX_BATCH_BYTES}, or a default broker would refuse batches"
            ));
        }
        if let Err(error) = ClientConfig::new().set(name, value.expose()).create_native_config() {
            // The error as a whole would quote the value.
            let why = if let KafkaError::ClientConfig(_, why, ..) = error { why } else { "it holds a NUL".into() };
            return Err(
                Error::usage(format!("client setting {name}: {why}")).remedy("see librdkafka's CONFIGURATION.md")
            );
        }
        self.client.push((name.to_owned(), value));
        Ok(())
    }

    /// The result holds secrets, and must not be printed.
    pub fn client_config(&self) -> ClientConfig {
        let mut config = self.connection.client_config();
        config.set("compression.type", self.compression.unwrap_or("none"));
        // Both of linger's names cannot be set at once, as their order would be left to chance.
        if !self.client.iter().any(|(name, _)| name == "queue.buffering.max.ms") {
            config.set("linger.ms", "3");
        }
        for (name, value) in &self.client {
            config.set(name, value.expose());
        }
        for (names, value, _) in FIXED {
            config.set(names[0], value);
        }
        config.remove("queuing.strategy");
        config
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pass(name: &str, value: &str) -> Result<ClientConfig> {
        let mut settings = ProducerSettings::default();
        settings.pass_through(name, Secret::new(value)).map(|()| settings.client_config())
    }

    #[test]
    fn a_setting_that_weakens_delivery_is_refused_under_each_of_its_names() {
        for (name, value) in [
            ("acks", "1"),
            ("request.required.acks", "0"),
            ("topic.acks", "1"),
            ("ENABLE_IDEMPOTENCE", "false"),
            ("max.in.flight.requests.per.connection", "5"),
            ("delivery.timeout.ms", "1000"),
            ("retries", "3"),
            ("transactional.id", "t"),
            ("batch.size", "1000001"),
            ("enable.ssl.certificate.verification", "false"),
        ] {
            assert!(pass(name, value).unwrap_err().cause.contains("is refused"), "{name}");
        }
    }

    #[test]
    fn a_harmless_setting_passes_and_an_unknown_one_is_named() {
        assert_eq!(pass("linger.ms", "20").unwrap().get("linger.ms"), Some("20"));
        assert_eq!(pass("acks", "-1").unwrap().get("acks"), Some("all"));
        assert!(pass("topic.metadata.refresh.interval.ms", "1000").is_ok());
        assert!(pass("lingr.ms", "20").unwrap_err().cause.contains("lingr.ms"));
    }
}
