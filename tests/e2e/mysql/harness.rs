//! The MySQL harness does what other tests rely on.

use weir_tests::Mysql;

use super::rig::FLAVORS;

#[test]
fn a_session_returns_text_unchanged_and_outlives_an_error() {
    for flavor in FLAVORS {
        let mut session = Mysql::shared(flavor).database().connect();
        session.execute("SET @kept = 7;");
        assert!(
            session
                .try_execute("SELECT * FROM absent")
                .unwrap_err()
                .contains("ERROR 1146")
        );
        let expected =
            [Some("7"), None, Some(""), Some("a\tb\n\\n😀")].map(|field| field.map(str::to_owned));
        assert_eq!(
            session.rows(r"SELECT @kept, NULL, '', 'a\tb\n\\n😀'"),
            [expected]
        );
        let own = "SELECT /* a remark */ info FROM information_schema.processlist \
            WHERE id = CONNECTION_ID()";
        assert_eq!(session.value(own), own);
    }
}

#[test]
fn a_crash_ends_sessions_and_keeps_what_was_committed() {
    for flavor in FLAVORS {
        let server = Mysql::builder(flavor).setting("sync_binlog", "1").start();
        let database = server.database();
        let mut session = database.connect();
        session.execute(
            "CREATE TABLE kept (id int PRIMARY KEY); INSERT INTO kept VALUES (@@sync_binlog)",
        );
        server.crash();
        assert!(session.try_execute("SELECT 1").is_err());
        assert!(database.try_connect().is_err());
        server.start();
        assert_eq!(database.value("SELECT id FROM kept"), "1");
    }
}
