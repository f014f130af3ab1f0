//! Queries run on `mysql_async` with bound parameters, and still work wherever that cannot.

use weir_tests::{Certificate, Mysql};

use super::rig::{FLAVORS, Rig};

const SHELF: &str = "CREATE TABLE shelf(id int PRIMARY KEY); INSERT INTO shelf VALUES (1), (2);";

/// Takes a snapshot, and returns whether the server ran a prepared statement meanwhile.
fn snapshot_binds_parameters(rig: &mut Rig) -> bool {
    let executions = |rig: &Rig| rig.db.rows("SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'");
    let before = executions(rig);
    rig.state = None;
    assert_eq!(rig.catch_up().len(), 2, "{}", rig.url);
    executions(rig) != before
}

#[test]
fn queries_bind_their_parameters_wherever_the_library_can_log_in() {
    let authority = Certificate::authority("authority");
    let own = authority.issue("localhost");
    let client = authority.issue("certified");
    for flavor in FLAVORS {
        let mut builder = Mysql::builder(flavor);
        for (name, pem) in [
            ("ssl_cert", own.pem()),
            ("ssl_key", own.key_pem()),
            ("ssl_ca", authority.pem()),
        ] {
            builder = builder.file(name, pem).setting(name, name);
        }
        let server = builder.start();
        let user = "CREATE USER certified@'127.0.0.1' REQUIRE X509;
            GRANT ALL ON *.* TO certified@'127.0.0.1';";
        let mut rig = Rig::at(&server, &format!("{SHELF} {user}"), &["shelf"]);
        rig.runtime.write("ca.crt", authority.pem());
        rig.runtime.write("client.crt", client.pem());
        rig.runtime.write("client.key", client.key_pem());

        let place = format!("localhost:{}/{}", rig.db.port(), rig.db.name());
        let socket = format!("socket={}", server.data().join("mysql.sock").display());
        let identity = "ssl-ca=ca.crt&ssl-cert=client.crt&ssl-key=client.key";
        for url in [
            format!("mysql://root@{place}?ssl-mode=disabled"),
            format!("mysql://root@{place}"),
            format!("mysql://root@{place}?{socket}"),
            format!("mysql://certified@{place}?ssl-mode=verify-identity&{identity}"),
        ] {
            rig.url = url;
            assert!(snapshot_binds_parameters(&mut rig), "{}", rig.url);
        }

        rig.url = format!("mysql://root@{place}?{socket}&ssl-mode=required");
        assert!(!snapshot_binds_parameters(&mut rig));

        rig.url = format!("mysql://root@{place}");
        rig.db.execute("SET GLOBAL max_prepared_stmt_count = 0");
        assert!(!snapshot_binds_parameters(&mut rig));
    }
}

#[test]
fn a_trial_login_needs_no_room_under_the_users_limit_of_connections() {
    for mut rig in Rig::each(SHELF, &["shelf"]) {
        // That is one for the catalog, and one for each of the two readers.
        let user = format!("{}@'127.0.0.1'", rig.name);
        rig.db.execute(&format!(
            "CREATE USER {user} WITH MAX_USER_CONNECTIONS 3; GRANT ALL ON *.* TO {user}"
        ));
        rig.url = rig.db.url_as(&rig.name);
        assert_eq!(rig.catch_up().len(), 2);
    }
}

#[test]
fn a_snapshot_makes_do_with_the_readers_that_the_server_lets_in() {
    for mut rig in Rig::each(SHELF, &["shelf"]) {
        let user = format!("{}@'127.0.0.1'", rig.name);
        rig.db.execute(&format!(
            "CREATE USER {user} WITH MAX_USER_CONNECTIONS 2; GRANT ALL ON *.* TO {user}"
        ));
        rig.url = rig.db.url_as(&rig.name);
        assert_eq!(rig.catch_up().len(), 2);
    }
}
