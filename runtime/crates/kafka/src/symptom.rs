//! Tells connection failures apart. It goes by the client library's words, because its error codes
//! are the same for a refusal and for a connection that broke during a handshake.

use weir_model::Error;

/// A failure that no retry will mend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Credentials,
    Mechanism,
    /// The broker's certificate failed, by its chain or by its name.
    Certificate,
    Authority,
    HostName,
    ClientCertificate,
    NeedsTls,
    HasNoTls,
    NeedsSasl,
    HasNoSasl,
}

/// How a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    Refused(Refusal),
    /// The other end took the connection and gave no answer in Kafka's protocol.
    NoAnswer,
    /// A broker listed its API versions, which needs no login, and then hung up.
    HungUp,
    Other,
}

const WORDS: [(&str, Symptom); 14] = [
    (
        "Authentication failed",
        Symptom::Refused(Refusal::Credentials),
    ),
    (
        "Unsupported SASL mechanism",
        Symptom::Refused(Refusal::Mechanism),
    ),
    (
        "not valid in current SASL state",
        Symptom::Refused(Refusal::HasNoSasl),
    ),
    (
        "certificate verify failed",
        Symptom::Refused(Refusal::Certificate),
    ),
    (
        "alert bad certificate",
        Symptom::Refused(Refusal::ClientCertificate),
    ),
    (
        "alert certificate",
        Symptom::Refused(Refusal::ClientCertificate),
    ),
    (
        "alert unknown ca",
        Symptom::Refused(Refusal::ClientCertificate),
    ),
    ("timed out", Symptom::Other),
    ("Timed out", Symptom::Other),
    ("Invalid response size", Symptom::NoAnswer),
    ("in state SSL_HANDSHAKE", Symptom::NoAnswer),
    ("in state APIVERSION_QUERY", Symptom::NoAnswer),
    ("in state AUTH", Symptom::HungUp),
    ("in state UP", Symptom::HungUp),
];

impl Symptom {
    pub fn of(report: &str) -> Self {
        WORDS
            .iter()
            .find(|(words, _)| report.contains(words))
            .map_or(Self::Other, |&(_, symptom)| symptom)
    }
}

impl Refusal {
    /// `report` is the library's account of it, which starts with the broker's address.
    pub fn explain(self, report: &str) -> Error {
        let (what, remedy) = match self {
            Self::Credentials => (
                "refused the user name or password",
                "check sasl_username, sasl_password and sasl_mechanism",
            ),
            Self::Mechanism => (
                "does not offer this SASL mechanism",
                "set sasl_mechanism to one that it offers",
            ),
            Self::Certificate => (
                "has a certificate that cannot be verified",
                "check that it is in date, names the broker's host, and comes from a CA in ssl_ca_pem",
            ),
            Self::Authority => (
                "has a certificate that comes from no trusted CA, or is out of date",
                "put its CA in ssl_ca_pem, or leave that out to use the host's trust store",
            ),
            Self::HostName => (
                "has a trusted certificate for another host name",
                "use a name that the certificate has, or set ssl_endpoint_identification = \"none\"",
            ),
            Self::ClientCertificate => (
                "wants a client certificate that it trusts",
                "set ssl_certificate_pem and ssl_key_pem to one from a CA in the broker's trust store",
            ),
            Self::NeedsTls => (
                "expects TLS",
                "set security_protocol to ssl or sasl_ssl, or use another port",
            ),
            Self::HasNoTls => (
                "does not use TLS",
                "use its TLS port, or set security_protocol to plaintext or sasl_plaintext",
            ),
            Self::NeedsSasl => (
                "expects a SASL login",
                "set security_protocol to sasl_ssl or sasl_plaintext, with sasl_mechanism, sasl_username and sasl_password",
            ),
            Self::HasNoSasl => (
                "takes no SASL login",
                "use its SASL port, or set security_protocol to ssl or plaintext",
            ),
        };
        let offered = report
            .split_once("supported mechanisms: ")
            .filter(|_| self == Self::Mechanism);
        let offered = offered.and_then(|(_, rest)| rest.split(' ').next());
        let offered = offered
            .map(|list| format!(", only {list}"))
            .unwrap_or_default();
        Error::fatal(format!(
            "the Kafka broker at {} {what}{offered}",
            address(report)
        ))
        .remedy(remedy)
    }
}

/// A report starts like `ssl://host:9093/bootstrap: `.
fn address(report: &str) -> &str {
    let name = report.split_once(": ").map_or(report, |(name, _)| name);
    let name = name.split_once("://").map_or(name, |(_, rest)| rest);
    name.split_once('/').map_or(name, |(address, _)| address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_that_breaks_during_a_handshake_is_no_refusal() {
        for report in [
            "sasl_ssl://b:1/1: SASL authentication error: SaslAuthenticateRequest failed: Local: Broker transport failure (after 2ms in state DOWN)",
            "ssl://b:1/1: SSL handshake failed: Disconnected: connection reset by peer (after 1ms in state SSL_HANDSHAKE)",
            "sasl_ssl://b:1/1: Connection setup timed out in state AUTH_REQ (after 30000ms in state AUTH_REQ)",
        ] {
            assert!(
                !matches!(Symptom::of(report), Symptom::Refused(_)),
                "{report}"
            );
        }
    }

    #[test]
    fn a_refusal_names_the_broker_by_its_address() {
        for name in ["sasl_ssl://[::1]:9093/bootstrap", "[::1]:9093/3"] {
            let cause = Refusal::NeedsTls
                .explain(&format!("{name}: Disconnected: a/b"))
                .cause;
            assert_eq!(cause, "the Kafka broker at [::1]:9093 expects TLS");
        }
    }
}
