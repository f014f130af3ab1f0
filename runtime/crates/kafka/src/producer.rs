//! The producer's settings, and which of them a user may change.

use std::time::Duration;

use rdkafka::ClientConfig;
use weir_model::{Error, Result, Secret};

use crate::{Connection, unusable};

/// The largest batch that a broker with default settings takes, with room for its framing.
const MAX_BATCH_BYTES: usize = 1_000_000;

/// Settings that delivery rests on: all of a setting's names, its value, and what another would cost.
const FIXED: [(&[&str], &str, &str); 12] = [
    (
        &["acks", "request.required.acks"],
        "all",
        "lose changes when a leader fails",
    ),
    (
        &["enable.idempotence"],
        "true",
        "repeat or reorder changes on a retry",
    ),
    (
        &["enable.gapless.guarantee"],
        "true",
        "let later changes pass one that was refused",
    ),
    // A broker takes any first sequence number from a producer that it holds no state for. If the
    // first batch fails and the second succeeds, librdkafka reports both as delivered.
    (
        &["max.in.flight", "max.in.flight.requests.per.connection"],
        "1",
        "lose a partition's first batch in silence",
    ),
    (
        &["message.timeout.ms", "delivery.timeout.ms"],
        "0",
        "leave gaps after an outage",
    ),
    (
        &["retries", "message.send.max.retries"],
        "2147483647",
        "leave gaps after an outage",
    ),
    (
        &["partitioner"],
        "murmur2_random",
        "put keys in other partitions than Java clients do",
    ),
    (
        &["delivery.report.only.error"],
        "false",
        "hide acknowledgements from the checkpoint",
    ),
    (&["queuing.strategy"], "fifo", "reorder changes"),
    (
        &["api.version.request"],
        "true",
        "turn off idempotence and headers",
    ),
    (
        &["socket.max.fails"],
        "1",
        "keep a connection that has gone silent",
    ),
    // The library counts framing too, so its limit stands above Weir's.
    (
        &["message.max.bytes"],
        "1048576",
        "move the size limit, which max_message_bytes sets",
    ),
];

/// Settings that cannot be passed through at all, by the start of their names.
const CLOSED: [(&[&str], &str); 9] = [
    (
        &["transactional.id"],
        "`delivery` in [kafka] turns transactions on",
    ),
    (
        &["plugin.library.paths", "ssl.engine", "ssl.providers"],
        "it loads native code",
    ),
    (
        &["enable.ssl.certificate.verification"],
        "certificates are always checked; see ssl_ca_pem",
    ),
    (
        &["test."],
        "records would be acknowledged by a mock and reach no broker",
    ),
    (&["topic.blacklist"], "it makes topics seem to be missing"),
    (
        &["api.version.fallback", "broker.version."],
        "idempotence and headers need the broker's real version",
    ),
    (
        &["log.", "internal.", "enable.sasl."],
        "Weir sets up the client's logs, signals and login itself",
    ),
    (
        &["queue.buffering.max.kbytes", "queue.buffering.max.messages"],
        "`window` in [kafka] bounds the queue",
    ),
    (
        &[
            "bootstrap.servers",
            "metadata.broker.list",
            "security.protocol",
            "sasl.",
            "ssl.endpoint.",
            "ssl.ca.",
            "ssl.certificate.",
            "ssl.key.",
            "compression.type",
            "compression.codec",
        ],
        "[kafka] has a key of its own for it",
    ),
];

/// What trades memory and connections for speed. None of it bears on delivery.
#[derive(Clone, Copy, Debug)]
pub struct Throughput {
    /// How many producers share the partitions, each with one request in flight to a broker.
    pub producers: usize,
    /// The most memory that unacknowledged records may take.
    pub window_bytes: usize,
    pub batch_bytes: usize,
}

impl Default for Throughput {
    fn default() -> Self {
        Self {
            producers: 1,
            window_bytes: 24 << 20,
            batch_bytes: MAX_BATCH_BYTES,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct ProducerSettings {
    pub connection: Connection,
    /// A codec by librdkafka's name.
    pub compression: Option<&'static str>,
    pub throughput: Throughput,
    /// With `acks = 1`, how long the checkpoint trails an acknowledgement.
    pub weaker: Option<Duration>,
    pub is_transactional: bool,
    client: Vec<(String, Secret)>,
}

impl ProducerSettings {
    pub fn new(connection: Connection, compression: Option<&'static str>) -> Self {
        Self {
            connection,
            compression,
            ..Self::default()
        }
    }

    /// Hands a setting to librdkafka, unless it is unknown there or would weaken delivery.
    pub fn pass_through(&mut self, name: &str, value: Secret) -> Result<()> {
        let name = &*plain_name(name);
        let refuse = |why: String| {
            Err(
                Error::usage(format!("client setting {name} is refused: {why}"))
                    .remedy("leave it out"),
            )
        };
        if let Some((_, fixed, cost)) = FIXED.iter().find(|(names, ..)| names.contains(&name)) {
            let same = value.expose().eq_ignore_ascii_case(fixed)
                || (*fixed == "all" && value.expose() == "-1");
            return if same {
                Ok(())
            } else {
                refuse(format!("any value but {fixed} could {cost}"))
            };
        }
        if name == "batch.size"
            && !value
                .expose()
                .parse()
                .is_ok_and(|size: usize| size <= MAX_BATCH_BYTES)
        {
            return refuse(format!(
                "it must be a number up to {MAX_BATCH_BYTES}, or a default broker would refuse batches"
            ));
        }
        self.client
            .push((check_passed(name, &value, &self.connection)?, value));
        Ok(())
    }

    /// Otherwise records linger long, and whoever sends them must flush.
    pub fn has_own_linger(&self) -> bool {
        self.client.iter().any(|(name, _)| name == "linger.ms")
    }

    /// One producer, since a transaction has one.
    #[must_use]
    pub fn transactional(&self, id: &str) -> Self {
        let mut settings = Self {
            is_transactional: true,
            ..self.clone()
        };
        settings
            .client
            .push(("transactional.id".into(), Secret::new(id)));
        settings.throughput.producers = 1;
        settings
    }

    /// The result holds secrets, and must not be printed.
    pub fn client_config(&self) -> ClientConfig {
        let mut config = self.connection.client_config();
        config.set("compression.type", self.compression.unwrap_or("none"));
        config.set("linger.ms", "10000").set(
            "batch.size",
            self.throughput.batch_bytes.min(MAX_BATCH_BYTES).to_string(),
        );
        // The window bounds the queue, and counts keys and headers as these do not.
        config
            .set("queue.buffering.max.messages", "0")
            .set("queue.buffering.max.kbytes", i32::MAX.to_string());
        // At each start the library waits half of this between the bootstrap broker and the next. Failures double it.
        config.set("reconnect.backoff.ms", "20");
        for (name, value) in &self.client {
            config.set(name, value.expose());
        }
        for (names, value, _) in FIXED {
            config.set(names[0], value);
        }
        if self.is_transactional {
            // A gap aborts the transaction anyway. The coordinator often asks for a retry right after a commit.
            config
                .set("enable.gapless.guarantee", "false")
                .set("retry.backoff.ms", "10");
        }
        if self.weaker.is_some() {
            // The library also retries a message that is called corrupt. Other faults go on being retried from the checkpoint.
            config.set("retries", "5");
            config
                .set("acks", "1")
                .set("enable.idempotence", "false")
                .set("enable.gapless.guarantee", "false");
        }
        // These two are right by default, and deprecated.
        config
            .remove("queuing.strategy")
            .remove("api.version.request");
        config
    }
}

/// What holds for any client's setting. Returns its name.
pub(crate) fn check_passed(name: &str, value: &Secret, connection: &Connection) -> Result<String> {
    let name = plain_name(name);
    let closed = CLOSED
        .iter()
        .find(|(names, _)| names.iter().any(|closed| name.starts_with(closed)));
    let idle = (name.starts_with("ssl.") && connection.tls.is_none())
        .then_some("it has no effect with this security_protocol");
    if let Some(why) = closed.map(|(_, why)| *why).or(idle) {
        return Err(
            Error::usage(format!("client setting {name} is refused: {why}")).remedy("leave it out"),
        );
    }
    match ClientConfig::new()
        .set(&name, value.expose())
        .create_native_config()
    {
        Ok(_) => Ok(name),
        Err(error) => Err(unusable(error)
            .within(format_args!("client setting {name}"))
            .remedy("see librdkafka's CONFIGURATION.md")),
    }
}

/// One name for all the ways to write a setting.
fn plain_name(name: &str) -> String {
    let lower = name.to_ascii_lowercase().replace('_', ".");
    // librdkafka takes a topic's settings with this prefix too.
    match lower.trim_start_matches("topic.") {
        // With both names set, their order would be left to chance.
        "queue.buffering.max.ms" => "linger.ms".into(),
        rest if lower.starts_with("topic.")
            && (rest.starts_with("metadata.") || rest == "blacklist") =>
        {
            format!("topic.{rest}")
        }
        rest => rest.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pass(name: &str, value: &str) -> Result<ClientConfig> {
        let mut settings = ProducerSettings::default();
        settings
            .pass_through(name, Secret::new(value))
            .map(|()| settings.client_config())
    }

    #[test]
    fn a_setting_that_weakens_delivery_is_refused_under_each_of_its_names() {
        for (name, value) in [
            ("acks", "1"),
            ("request.required.acks", "0"),
            ("topic.acks", "1"),
            ("topic.topic.message.timeout.ms", "1"),
            ("topic.partitioner", "random"),
            ("message.send.max.retries", "0"),
            ("api.version.request", "false"),
            ("test.mock.num.brokers", "1"),
            ("topic.blacklist", "x"),
            ("queue.buffering.max.kbytes", "1"),
            ("metadata.broker.list", "other:9092"),
            ("sasl.mechanisms", "PLAIN"),
            ("ssl.ca.location", "probe"),
            ("ssl.cipher.suites", "HIGH"),
            ("ENABLE_IDEMPOTENCE", "false"),
            ("max.in.flight.requests.per.connection", "5"),
            ("delivery.timeout.ms", "1000"),
            ("retries", "3"),
            ("transactional.id", "t"),
            ("batch.size", "1000001"),
            ("enable.ssl.certificate.verification", "false"),
        ] {
            assert!(
                pass(name, value).unwrap_err().cause.contains("is refused"),
                "{name}"
            );
        }
    }

    #[test]
    fn a_harmless_setting_passes_and_an_unknown_one_is_named() {
        assert_eq!(
            pass("linger.ms", "20").unwrap().get("linger.ms"),
            Some("20")
        );
        assert_eq!(
            pass("queue.buffering.max.ms", "20")
                .unwrap()
                .get("linger.ms"),
            Some("20")
        );
        assert_eq!(
            pass("batch.size", "500").unwrap().get("batch.size"),
            Some("500")
        );
        assert_eq!(pass("acks", "-1").unwrap().get("acks"), Some("all"));
        assert!(pass("topic.metadata.refresh.interval.ms", "1000").is_ok());
        assert!(
            pass("lingr.ms", "20")
                .unwrap_err()
                .cause
                .contains("lingr.ms")
        );
    }
}
