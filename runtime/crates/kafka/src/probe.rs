//! Proves that a cluster answers and takes the credentials, or finds out why not. It names no topic,
//! so it creates none and needs no right.

use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseProducer, Producer, ProducerContext};
use weir_model::{Error, Result};

use crate::health::Failure;
use crate::symptom::{Refusal, Symptom};
use crate::{Connection, Health};

const ATTEMPT_TIME: Duration = Duration::from_secs(10);
/// A name can have several addresses, which are tried in turn.
const TRIES_EACH_BROKER: usize = 4;

/// The cluster's id, or the last failure if there was one.
type Outcome = std::result::Result<String, Option<Failure>>;

impl ProducerContext for Health {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}

/// What a checkpoint knows the cluster by, whatever its address. `config` is that of `connection`, with any further settings.
pub fn identify(connection: &Connection, config: &ClientConfig) -> Result<String> {
    let prober = Prober { connection, config };
    let failure = match prober.attempt(&[])? {
        Ok(id) => return Ok(format!("Kafka cluster {id}")),
        Err(failure) => failure,
    };
    if let Some(failure) = &failure
        && let Some(refusal) = prober.diagnose(failure.symptom)
    {
        return Err(refusal.explain(&failure.report));
    }
    let why = failure.map_or_else(|| "no broker answered".into(), |failure| failure.report);
    Err(Error::environment(format!("cannot reach Kafka at {}: {why}", connection.bootstrap.join(",")))
        .remedy("check the address, that the broker runs, and that security_protocol is that of its listener"))
}

/// Why the library would not make a client. The error as a whole could quote a secret.
pub fn unusable(error: KafkaError) -> Error {
    let why = match error {
        KafkaError::ClientConfig(_, why, ..) | KafkaError::ClientCreation(why) => why,
        _ => "a value holds a NUL character".into(),
    };
    let remedy = match &why {
        why if why.contains("ssl.ca.pem") => "ssl_ca_pem must hold one or more whole certificates",
        why if why.contains("ssl.certificate.pem") => {
            "ssl_certificate_pem must hold a whole certificate"
        }
        why if why.contains("ssl.key.pem") || why.contains("Private key") => {
            "ssl_key_pem must hold the key of ssl_certificate_pem, and ssl_key_password its password if it is encrypted"
        }
        _ => "check the settings in [kafka]",
    };
    Error::usage(format!("the Kafka settings cannot be used: {why}")).remedy(remedy)
}

struct Prober<'a> {
    connection: &'a Connection,
    config: &'a ClientConfig,
}

impl Prober<'_> {
    /// A listener of another protocol just hangs up, as a load balancer does in an outage, and a
    /// certificate fails in the same words whatever is wrong with it. One more connection tells them
    /// apart. It never uses SASL, so no password goes to a host that failed a check.
    fn diagnose(&self, symptom: Symptom) -> Option<Refusal> {
        let retry = |protocol| {
            let changes = [
                ("security.protocol", protocol),
                ("ssl.endpoint.identification.algorithm", "none"),
            ];
            match self.attempt(&changes).ok()? {
                // Hanging up and answering both show that the transport is right.
                Ok(_) => Some(Symptom::HungUp),
                Err(failure) => failure.map(|failure| failure.symptom),
            }
        };
        let speaks =
            |protocol| matches!(retry(protocol), Some(Symptom::HungUp | Symptom::Refused(_)));
        let Connection { tls, sasl, .. } = self.connection;
        match symptom {
            Symptom::Refused(Refusal::Certificate)
                if tls.as_ref().is_some_and(|tls| tls.check_host_name) =>
            {
                Some(match retry("ssl") {
                    Some(Symptom::Refused(Refusal::Certificate)) => Refusal::Authority,
                    Some(Symptom::HungUp | Symptom::Refused(_)) => Refusal::HostName,
                    _ => Refusal::Certificate,
                })
            }
            Symptom::Refused(Refusal::Certificate) => Some(Refusal::Authority),
            Symptom::Refused(refusal) => Some(refusal),
            Symptom::NoAnswer if tls.is_some() => speaks("plaintext").then_some(Refusal::HasNoTls),
            Symptom::NoAnswer => speaks("ssl").then_some(Refusal::NeedsTls),
            Symptom::HungUp if sasl.is_none() => {
                let again = self.attempt(&[]).ok()?.err()??;
                (again.symptom == Symptom::HungUp).then_some(Refusal::NeedsSasl)
            }
            Symptom::HungUp | Symptom::Other => None,
        }
    }

    fn attempt(&self, changes: &[(&str, &str)]) -> Result<Outcome> {
        let mut config = self.config.clone();
        // Asking for a producer id needs a right that may not have been granted yet.
        config
            .set("enable.idempotence", "false")
            .set("enable.gapless.guarantee", "false");
        config
            .set("debug", "broker")
            .set("reconnect.backoff.ms", "50")
            .set("reconnect.backoff.max.ms", "200");
        changes
            .iter()
            .for_each(|&(name, value)| _ = config.set(name, value));
        let client: BaseProducer<Health> = config
            .create_with_context(Health::default())
            .map_err(unusable)?;
        let (health, started) = (client.context(), Instant::now());
        loop {
            if let Some(id) = client.client().fetch_cluster_id(Duration::from_millis(50)) {
                return Ok(Ok(id));
            }
            // An endpoint that only speaks Kafka's protocol may have no id.
            let is_late =
                started.elapsed() > ATTEMPT_TIME / 5 && self.config.get("acks") == Some("1");
            if is_late
                && client
                    .client()
                    .fetch_metadata(None, ATTEMPT_TIME / 10)
                    .is_ok()
            {
                return Ok(Ok(client
                    .client()
                    .fetch_cluster_id(Duration::ZERO)
                    .unwrap_or_else(|| "with no id".into())));
            }
            client.poll(Duration::from_millis(5));
            let failure = health.failure();
            if failure
                .as_ref()
                .is_some_and(|failure| matches!(failure.symptom, Symptom::Refused(_)))
                || health.failures() > TRIES_EACH_BROKER * self.connection.bootstrap.len()
                || started.elapsed() > ATTEMPT_TIME
            {
                return Ok(Err(failure));
            }
        }
    }
}
