//! What a client's connections report. Without it, a wrong password looks like a time-out.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseProducer, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};
use weir_model::{Class, Error, Result};

const PROBE_TIME: Duration = Duration::from_secs(10);

/// Words in librdkafka's reports that no retry will mend, and their remedies. Its error codes do
/// not tell these from a connection that broke during a handshake.
const LASTING: [(&[&str], &str); 4] = [
    (&["Authentication failed"], "check sasl_username, sasl_password and sasl_mechanism"),
    (&["Unsupported SASL mechanism"], "set sasl_mechanism to one that the broker has enabled"),
    (
        &["certificate verify failed"],
        "put the broker's CA in ssl_ca_pem; if only the host name differs, ssl_endpoint_identification = \"none\" accepts it",
    ),
    (
        &["alert bad certificate", "alert certificate", "alert unknown ca"],
        "the broker wants a client certificate that it trusts: see ssl_certificate_pem and ssl_key_pem",
    ),
];

/// A client context that keeps the latest fault.
#[derive(Default)]
pub struct Health {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    fault: Option<Error>,
    all_down: bool,
}

impl Health {
    /// The first lasting fault, or else the latest passing one.
    pub fn fault(&self) -> Option<Error> {
        self.state.lock().fault.clone()
    }
}

impl ClientContext for Health {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("Kafka client: {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let mut state = self.state.lock();
        if error.rdkafka_error_code() == Some(RDKafkaErrorCode::AllBrokersDown) {
            state.all_down = true;
        } else if state.fault.as_ref().is_none_or(|fault| fault.class == Class::Environment) {
            state.fault =
                Some(match LASTING.iter().find(|(words, _)| words.iter().any(|word| reason.contains(word))) {
                    Some((_, remedy)) => {
                        Error::fatal(format!("Kafka refused the connection: {reason}")).remedy(*remedy)
                    }
                    None => Error::environment(reason),
                });
        }
    }
}

impl ProducerContext for Health {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}

/// Proves that a broker answers and takes the credentials, and returns the cluster's id. It names
/// no topic, so it creates none and needs no right.
pub fn probe(config: &ClientConfig) -> Result<String> {
    let mut config = config.clone();
    // Asking for a producer id needs a right that may not have been granted yet.
    config.set("enable.idempotence", "false").set("enable.gapless.guarantee", "false");
    let client: BaseProducer<Health> = config.create_with_context(Health::default()).map_err(|error| {
        let why = if let KafkaError::ClientConfig(_, why, ..) = error { why } else { error.to_string() };
        Error::usage(format!("the Kafka settings cannot be used: {why}"))
            .remedy("check the PEM text and the client settings in [kafka]")
    })?;
    let started = Instant::now();
    let mut down_since = None;
    loop {
        if let Some(id) = client.client().fetch_cluster_id(Duration::from_millis(100)) {
            return Ok(id);
        }
        client.poll(Duration::from_millis(5));
        let state = client.context().state.lock();
        if let Some(fault) = state.fault.clone().filter(|fault| fault.class == Class::Fatal) {
            return Err(fault);
        }
        // A name can have several addresses, and the first one's refusal counts as all being down.
        let down_for = state.all_down.then(|| down_since.get_or_insert_with(Instant::now).elapsed());
        if down_for > Some(Duration::from_secs(1)) || started.elapsed() > PROBE_TIME {
            let why = state.fault.as_ref().map_or("no broker answered", |fault| &fault.cause);
            let address = config.get("bootstrap.servers").unwrap_or_default();
            return Err(Error::environment(format!("cannot reach Kafka at {address}: {why}")).remedy(
                "check the address, that the broker runs, and that security_protocol is that of its listener",
            ));
        }
    }
}
