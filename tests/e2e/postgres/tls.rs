//! Each `sslmode`, channel binding and client certificates.

use weir_tests::{Certificate, Postgres};

use super::rig::Rig;

const LAMP: &str = "CREATE TABLE lamp(id int PRIMARY KEY); INSERT INTO lamp VALUES (1);";

#[test]
fn each_mode_checks_what_it_promises() {
    let authority = Certificate::authority("authority");
    let own = authority.issue("localhost");
    let client = authority.issue("certified");
    let stranger = Certificate::authority("certified");
    let server = Postgres::builder()
        .file("server.crt", own.pem())
        .file("server.key", own.key_pem())
        .file("ca.crt", authority.pem())
        .setting("ssl", "on")
        .setting("ssl_ca_file", "ca.crt")
        .hba("hostssl all sealed 127.0.0.1/32 scram-sha-256")
        .hba("hostssl all certified 127.0.0.1/32 cert")
        .hba("hostnossl all plain 127.0.0.1/32 trust")
        .hba("host all all 127.0.0.1/32 reject")
        .start();
    let roles = ["sealed", "certified", "plain"]
        .map(|role| format!("CREATE ROLE {role} LOGIN SUPERUSER PASSWORD 'pw';"));
    let mut rig = Rig::on(&server, &format!("{LAMP} {}", roles.concat()), &["lamp"]);
    rig.runtime.write("ca.crt", authority.pem());
    rig.runtime.write("other.crt", stranger.pem());
    rig.runtime.write("client.crt", client.pem());
    rig.runtime.write("client.key", client.key_pem());
    rig.runtime
        .write("locked.key", client.encrypted_key_pem("sesame"));
    rig.runtime
        .write("stranger.pem", stranger.pem() + &stranger.key_pem());
    rig.catch_up();
    let cases = [
        (
            "sealed:pw@127.0.0.1",
            "sslmode=disable",
            Some("no encryption"),
        ),
        ("sealed:pw@127.0.0.1", "sslmode=allow", None),
        ("sealed:pw@127.0.0.1", "", None),
        ("plain@127.0.0.1", "sslmode=prefer", None),
        ("plain@127.0.0.1", "sslmode=require", Some("SSL encryption")),
        (
            "sealed:pw@127.0.0.1",
            "sslmode=require&channel_binding=require",
            None,
        ),
        (
            "postgres@127.0.0.1",
            "sslmode=require&channel_binding=require",
            Some("does not offer SCRAM"),
        ),
        (
            "sealed:pw@127.0.0.1",
            "sslmode=require&sslrootcert=other.crt",
            Some("not trusted"),
        ),
        (
            "sealed:pw@127.0.0.1",
            "sslmode=verify-ca&sslrootcert=ca.crt",
            None,
        ),
        (
            "sealed:pw@127.0.0.1",
            "sslmode=verify-full&sslrootcert=ca.crt",
            Some("IP address mismatch"),
        ),
        (
            "sealed:pw@db.test",
            "sslmode=verify-full&sslrootcert=ca.crt&hostaddr=127.0.0.1",
            Some("hostname mismatch"),
        ),
        (
            "sealed:pw@localhost",
            "sslmode=verify-full",
            Some("not trusted"),
        ),
        (
            "sealed:pw@localhost",
            "sslmode=verify-full&sslrootcert=ca.crt",
            None,
        ),
        (
            "certified@localhost",
            "sslmode=require&sslcert=stranger.pem",
            Some("refused the TLS session"),
        ),
        (
            "certified@localhost",
            "sslmode=require",
            Some("requires a valid client certificate"),
        ),
        (
            "certified@localhost",
            "sslmode=verify-full&sslrootcert=ca.crt&sslcert=client.crt&sslkey=client.key",
            None,
        ),
        (
            "certified@localhost",
            "sslcert=client.crt&sslkey=locked.key&sslpassword=sesame",
            None,
        ),
    ];
    for (login, parameters, refusal) in cases {
        rig.url = format!(
            "postgres://{login}:{}/{}?{parameters}",
            rig.db.port(),
            rig.db.name()
        );
        match refusal {
            Some(phrase) => {
                rig.refuses(&[phrase]);
            }
            None => assert_eq!(rig.after("UPDATE lamp SET id = 1").len(), 1, "{}", rig.url),
        }
    }
    // Enough for records to straddle reads, and for the reader to pause.
    assert_eq!(
        rig.after("INSERT INTO lamp SELECT generate_series(2, 20001)")
            .len(),
        20_000
    );
}

#[test]
fn required_tls_is_never_given_up() {
    let mut rig = Rig::new(LAMP, &["lamp"]);
    rig.url += "?sslmode=require";
    rig.refuses(&["does not offer TLS"]);
    rig.url += "&sslrootcert=missing.pem";
    rig.run(&[])
        .expect_code(2)
        .expect_log("cannot use sslrootcert");
}
