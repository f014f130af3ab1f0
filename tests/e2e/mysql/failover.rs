//! Replicas: as the source, and in the place of a lost primary.

use weir_tests::{Flavor, Mysql, MysqlDatabase, wait_until};

use super::rig::{FLAVORS, NOTHING, Rig};

const SALE: &str = "CREATE TABLE sale(id int PRIMARY KEY); INSERT INTO sale VALUES (1);";

fn replicate(primary: &Mysql, logs_updates: &str) -> Mysql {
    let builder = Mysql::builder(primary.flavor()).setting("log_slave_updates", logs_updates);
    let replica = builder.setting("read_only", "ON").start();
    let port = primary.port();
    let source = match primary.flavor() {
        Flavor::Mysql => format!(
            "REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, \
             SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1"
        ),
        Flavor::Mariadb => {
            format!(
                "MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, MASTER_USER = 'root', \
                 MASTER_USE_GTID = slave_pos"
            )
        }
    };
    // Its files get other numbers than the primary's.
    replica.existing_database("mysql").execute(&format!(
        "FLUSH LOCAL BINARY LOGS; CHANGE {source}; START REPLICA"
    ));
    replica
}

fn wait_for_sale(replica: &MysqlDatabase, id: u32) {
    wait_until("the replica to catch up", || {
        let rows = replica.try_connect().and_then(|mut session| {
            session.try_rows(&format!("SELECT 1 FROM sale WHERE id = {id}"))
        });
        rows.is_ok_and(|rows| !rows.is_empty())
    });
}

fn inserted(id: u32) -> String {
    format!(r#"INSERT {{"id":{id}}}"#)
}

#[test]
fn a_pipeline_moves_to_a_replica_and_outlives_its_promotion_without_loss_or_repeats() {
    for flavor in FLAVORS {
        let primary = Mysql::builder(flavor).start();
        let replica = replicate(&primary, "ON");
        let mut rig = Rig::at(&primary, SALE, &["sale"]);
        let copy = replica.existing_database(rig.db.name());
        rig.catch_up();
        wait_for_sale(&copy, 1);
        copy.execute("STOP REPLICA");
        assert_eq!(rig.after("INSERT INTO sale VALUES (2)"), [inserted(2)]);

        // A replica that is behind is waited for, unless it has been promoted.
        rig.url = copy.url();
        copy.execute("SET GLOBAL read_only = OFF");
        rig.refuses(&["lacks transactions that have been published"]);
        copy.execute("SET GLOBAL read_only = ON");
        let mut running = rig.start();
        running.wait_for_log("this replica is behind");
        rig.db.execute("INSERT INTO sale VALUES (3)");
        copy.execute("START REPLICA");
        running.wait_for_output(r#""id":3"#);
        assert_eq!(
            super::rig::briefs(&running.terminate().expect_success().stdout),
            [inserted(3)]
        );

        rig.db.execute("INSERT INTO sale VALUES (4)");
        wait_for_sale(&copy, 4);
        primary.crash();
        rig.db = copy;
        let promoted = "STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF; \
            INSERT INTO sale VALUES (5)";
        assert_eq!(rig.after(promoted), [inserted(4), inserted(5)]);
        assert_eq!(rig.catch_up(), NOTHING);
        assert_eq!(rig.read_again("sale").len(), 5);
    }
}

#[test]
fn a_replica_that_does_not_log_what_it_applies_is_refused() {
    for flavor in FLAVORS {
        let primary = Mysql::builder(flavor).start();
        let replica = replicate(&primary, "OFF");
        let mut rig = Rig::at(&primary, SALE, &["sale"]);
        let copy = replica.existing_database(rig.db.name());
        wait_for_sale(&copy, 1);
        rig.url = copy.url();
        rig.refuses(&["does not log the changes it applies", "log_slave_updates"]);
    }
}

#[test]
fn a_mariadb_replica_with_a_named_connection_is_refused_whatever_the_users_rights() {
    let primary = Mysql::builder(Flavor::Mariadb).start();
    let replica = Mysql::builder(Flavor::Mariadb).start();
    let mut rig = Rig::at(&replica, SALE, &["sale"]);
    let as_root = rig.url.clone();
    rig.read_with_documented_grants("sale");
    let running = rig.follow();
    rig.db.execute(&format!(
        "CHANGE MASTER 'east' TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {}, \
         MASTER_USER = 'root'; START SLAVE 'east'",
        primary.port()
    ));
    let cause = "does not log the changes it applies";
    running.wait().expect_code(1).expect_log(cause);
    rig.refuses(&[cause]);
    rig.db.execute("STOP SLAVE 'east'");
    rig.url = as_root;
    rig.refuses(&[cause]);
}
