//! `pg_upgrade`, which keeps a slot from PostgreSQL 17 on.

use weir_tests::Postgres;

use super::rig::{NOTHING, Rig};

#[test]
fn after_pg_upgrade_the_pipeline_goes_on_with_no_snapshot_where_the_slot_was_kept() {
    let server = Postgres::builder().start();
    let schema = "CREATE TABLE lamp(id int PRIMARY KEY); INSERT INTO lamp VALUES (1)";
    let mut rig = Rig::on(&server, schema, &["lamp"]);
    rig.catch_up();
    assert_eq!(rig.after("INSERT INTO lamp VALUES (2)").len(), 1);
    server.upgrade();
    rig.db.execute("INSERT INTO lamp VALUES (3)");
    if Postgres::major_version() < 17 {
        assert_eq!(rig.run(&[]).expect_code(1).stdout, "");
        return;
    }

    let refusal = rig.refuses(&["another source", "upgraded_from"]).stderr;
    let system = refusal.split('"').nth(1).unwrap();
    rig.run(&["--opt", "source.upgraded_from=1"]).expect_code(1);
    rig.opt(&format!("source.upgraded_from={system}"));
    assert_eq!(rig.catch_up(), [r#"INSERT {"id":3}"#]);
    // The key does no harm if it stays, and is not needed again.
    assert_eq!(rig.after("INSERT INTO lamp VALUES (4)").len(), 1);
    rig.flags.clear();
    assert_eq!(rig.after("INSERT INTO lamp VALUES (5)").len(), 1);
    rig.command("remove", &[]).expect_success();
    assert_eq!(rig.leftovers(), NOTHING);
}
