//! Every way to connect, and every way to get it wrong.

use weir_tests::{Certificate, SecureKafka};

use super::rig::{Rig, insert};

const KEY_PASSWORD: &str = "opens-the-key-4";

fn with_certificate(certificate: &Certificate) -> Rig {
    Rig::secure("MUTUAL", "ssl")
        .set_from_file("ssl_certificate_pem", &certificate.pem())
        .set_from_file("ssl_key_pem", &certificate.key_pem())
}

fn with_encrypted_key() -> Rig {
    let certificate = SecureKafka::shared().authority.issue("app");
    with_certificate(&certificate)
        .set_from_file("ssl_key_pem", &certificate.encrypted_key_pem(KEY_PASSWORD))
}

/// Stops with one message. Not even the fullest log shows a secret.
#[track_caller]
fn refuses(rig: &Rig, code: i32, phrases: &[&str]) {
    assert_eq!(rig.stops(code, phrases).matches("help: ").count(), 1);
    let log = rig
        .start("run", &["--log-level=trace"])
        .wait()
        .expect_code(code)
        .stderr;
    for secret in [
        SecureKafka::PASSWORD,
        KEY_PASSWORD,
        "not-the-password",
        "PRIVATE KEY",
    ] {
        assert!(!log.contains(secret), "{log}");
    }
}

/// Changes the settings of a pipeline that has run, since it would wait out what it took for an
/// outage.
fn after_a_good_run(change: impl FnOnce(Rig) -> Rig) -> Rig {
    let rig = Rig::secure("PLAINTEXT", "plaintext");
    rig.delivers();
    rig.append([insert("orders", 8, "")]);
    change(rig)
}

#[test]
fn each_protocol_and_mechanism_delivers_with_only_write_and_describe() {
    Rig::secure("PLAINTEXT", "plaintext").delivers();
    Rig::secure("SSL", "ssl").delivers();
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        Rig::secure("SASL_PLAINTEXT", "sasl_plaintext")
            .login(mechanism, "app")
            .delivers();
        Rig::secure("SASL_SSL", "sasl_ssl")
            .login(mechanism, "app")
            .delivers();
    }
}

#[test]
fn the_hosts_trust_store_is_the_default_and_ssl_ca_pem_replaces_it() {
    let mut rig = Rig::secure("SSL", "ssl").unset("ssl_ca_pem");
    refuses(&rig, 1, &["no trusted CA", "ssl_ca_pem"]);
    let store = rig
        .runtime
        .write("store.pem", SecureKafka::shared().authority.pem());
    rig.runtime = rig.runtime.env("SSL_CERT_FILE", store.to_str().unwrap());
    rig.delivers();
    refuses(
        &rig.set_from_file("ssl_ca_pem", &Certificate::authority("other").pem()),
        1,
        &["no trusted CA"],
    );
}

#[test]
fn ssl_ca_pem_may_hold_several_authorities_but_no_damaged_one() {
    let both = Certificate::authority("other").pem() + &SecureKafka::shared().authority.pem();
    Rig::secure("SSL", "ssl")
        .set_from_file("ssl_ca_pem", &both)
        .delivers();
    refuses(
        &Rig::secure("SSL", "ssl").set_from_file("ssl_ca_pem", &both[..200]),
        2,
        &["ssl_ca_pem must hold"],
    );
}

#[test]
fn the_host_name_check_can_be_turned_off_and_the_chain_is_still_checked() {
    let rig = Rig::secure("MISNAMED", "ssl");
    refuses(
        &rig,
        1,
        &[
            &rig.kafka.listener("MISNAMED"),
            "another host name",
            "ssl_endpoint_identification",
        ],
    );
    let rig = rig.set("ssl_endpoint_identification", "none");
    rig.delivers();
    refuses(
        &rig.set_from_file("ssl_ca_pem", &Certificate::authority("other").pem()),
        1,
        &["no trusted CA"],
    );
}

#[test]
fn a_client_certificate_logs_in_with_a_plain_or_encrypted_key() {
    with_certificate(&SecureKafka::shared().authority.issue("app")).delivers();
    with_encrypted_key()
        .set("ssl_key_password", KEY_PASSWORD)
        .delivers();
}

#[test]
fn a_missing_or_untrusted_client_certificate_is_named() {
    let phrases = ["wants a client certificate", "ssl_certificate_pem"];
    refuses(&Rig::secure("MUTUAL", "ssl"), 1, &phrases);
    refuses(
        &with_certificate(&Certificate::authority("other").issue("app")),
        1,
        &phrases,
    );
}

#[test]
fn a_key_that_cannot_be_used_is_named() {
    refuses(&with_encrypted_key(), 2, &["ssl_key_password"]);
    refuses(
        &with_encrypted_key().set("ssl_key_password", "not-the-password"),
        2,
        &["ssl_key_password"],
    );
    let other_key = Certificate::authority("other").key_pem();
    refuses(
        &with_encrypted_key().set_from_file("ssl_key_pem", &other_key),
        2,
        &["the key of ssl_certificate_pem"],
    );
}

#[test]
fn a_wrong_password_stops_at_once_under_each_mechanism() {
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let rig = Rig::secure("SASL_SSL", "sasl_ssl")
            .login(mechanism, "app")
            .set("sasl_password", "not-the-password");
        refuses(
            &rig,
            1,
            &["refused the user name or password", "sasl_password"],
        );
    }
}

#[test]
fn a_wrong_mechanism_is_answered_with_those_on_offer() {
    let rig = Rig::secure("STRICT", "sasl_ssl").login("PLAIN", "app");
    refuses(
        &rig,
        1,
        &[
            "does not offer this SASL mechanism, only SCRAM-SHA-512\n",
            "sasl_mechanism",
        ],
    );
}

#[test]
fn a_protocol_that_is_not_the_listeners_is_no_outage() {
    let SecureKafka { kafka, authority } = SecureKafka::shared();
    for (listener, protocol, cause) in [
        ("SSL", "plaintext", "expects TLS"),
        ("SASL_SSL", "sasl_plaintext", "expects TLS"),
        ("MUTUAL", "plaintext", "expects TLS"),
        ("PLAINTEXT", "ssl", "does not use TLS"),
        ("SASL_PLAINTEXT", "sasl_ssl", "does not use TLS"),
        ("SASL_PLAINTEXT", "plaintext", "expects a SASL login"),
        ("SASL_SSL", "ssl", "expects a SASL login"),
        ("PLAINTEXT", "sasl_plaintext", "takes no SASL login"),
        ("SSL", "sasl_ssl", "takes no SASL login"),
    ] {
        let rig = after_a_good_run(|rig| {
            let rig = rig
                .set("bootstrap", &kafka.listener(listener))
                .set("security_protocol", protocol);
            let rig = if protocol.starts_with("sasl") {
                rig.login("SCRAM-SHA-256", "app")
            } else {
                rig
            };
            if protocol.ends_with("ssl") {
                rig.set_from_file("ssl_ca_pem", &authority.pem())
            } else {
                rig
            }
        });
        rig.stops(
            1,
            &[
                &format!("{} {cause}", kafka.listener(listener)),
                "security_protocol",
            ],
        );
    }
}

#[test]
fn security_settings_that_are_idle_or_incomplete_are_refused() {
    Rig::new()
        .login("PLAIN", "app")
        .stops(2, &["sasl_mechanism", "has no effect"]);
    Rig::new()
        .set("ssl_endpoint_identification", "none")
        .stops(2, &["has no effect"]);
    for key in ["sasl_mechanism", "sasl_username", "sasl_password"] {
        let rig = Rig::new()
            .set("security_protocol", "sasl_ssl")
            .login("PLAIN", "app")
            .unset(key);
        rig.run().expect_code(2).expect_log(key);
    }
}
