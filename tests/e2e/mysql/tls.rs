//! Each `ssl-mode`, and client certificates.

use weir_tests::{Certificate, Flavor, Mysql};

use super::rig::{FLAVORS, NUMBERS, Rig};

const LAMP: &str = "CREATE TABLE lamp(id int PRIMARY KEY, n int); INSERT INTO lamp VALUES (0, 0);";

#[test]
fn each_mode_checks_what_it_promises() {
    let authority = Certificate::authority("authority");
    let own = authority.issue("localhost");
    let client = authority.issue("certified");
    let stranger = Certificate::authority("other");
    for flavor in FLAVORS {
        let server = Mysql::builder(flavor)
            .file("ssl_cert", own.pem())
            .setting("ssl_cert", "ssl_cert")
            .file("ssl_key", own.key_pem())
            .setting("ssl_key", "ssl_key")
            .file("ssl_ca", authority.pem())
            .setting("ssl_ca", "ssl_ca")
            .start();
        let users = [("sealed", "SSL"), ("certified", "X509")].map(|(user, need)| {
            format!(
                "CREATE USER {user}@'127.0.0.1' REQUIRE {need}; \
                GRANT ALL ON *.* TO {user}@'127.0.0.1';"
            )
        });
        let mut rig = Rig::at(
            &server,
            &format!("{LAMP} {NUMBERS} {}", users.concat()),
            &["lamp"],
        );
        rig.runtime.write("ca.crt", authority.pem());
        rig.runtime.write("other.crt", stranger.pem());
        rig.runtime.write("client.crt", client.pem());
        rig.runtime.write("client.key", client.key_pem());
        rig.catch_up();
        let cases = [
            (
                "sealed@127.0.0.1",
                "ssl-mode=disabled",
                Some("Access denied"),
            ),
            ("sealed@127.0.0.1", "", None),
            ("sealed@127.0.0.1", "ssl-mode=required", None),
            ("sealed@127.0.0.1", "ssl-ca=other.crt", Some("not trusted")),
            ("sealed@127.0.0.1", "ssl-mode=verify-ca&ssl-ca=ca.crt", None),
            (
                "sealed@127.0.0.1",
                "ssl-mode=verify-identity&ssl-ca=ca.crt",
                Some("IP address mismatch"),
            ),
            (
                "sealed@localhost",
                "ssl-mode=verify-identity",
                Some("not trusted"),
            ),
            (
                "sealed@localhost",
                "ssl-mode=verify-identity&ssl-ca=ca.crt",
                None,
            ),
            (
                "certified@localhost",
                "ssl-mode=required",
                Some("Access denied"),
            ),
            (
                "certified@localhost",
                "ssl-mode=verify-identity&ssl-ca=ca.crt&ssl-cert=client.crt&ssl-key=client.key",
                None,
            ),
        ];
        for (login, parameters, refusal) in cases {
            rig.url = format!(
                "mysql://{login}:{}/{}?{parameters}",
                rig.db.port(),
                rig.db.name()
            );
            match refusal {
                Some(phrase) => {
                    rig.refuses(&[phrase]);
                }
                None => assert_eq!(
                    rig.after("UPDATE lamp SET n = n + 1").len(),
                    1,
                    "{}",
                    rig.url
                ),
            }
        }
        // Enough for events to straddle reads, and for the reader to pause.
        let many = "INSERT INTO lamp SELECT high.n * 1000 + low.n, 0 FROM numbers high, \
            numbers low WHERE high.n <= 20";
        assert_eq!(rig.after(many).len(), 20_000);
    }
}

#[test]
fn required_tls_is_never_given_up() {
    let server = Mysql::builder(Flavor::Mariadb)
        .setting("skip_ssl", "")
        .start();
    let mut rig = Rig::at(&server, LAMP, &["lamp"]);
    let url = rig.url.clone();
    for parameters in ["ssl-mode=required", "ssl-mode=verify-identity"] {
        rig.url = format!("{url}?{parameters}");
        rig.refuses(&["does not offer TLS"]);
    }
    rig.url += "&ssl-ca=missing.pem";
    rig.run(&[]).expect_code(2).expect_log("cannot use ssl-ca");
}
