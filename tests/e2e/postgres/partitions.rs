//! Partitioned tables.

use super::rig::{NOTHING, Rig};

const TRIPS: &str = "
    CREATE TABLE trip(id int, zone int, note text, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
    CREATE TABLE trip_a PARTITION OF trip FOR VALUES IN (1);
    CREATE TABLE trip_b(note text, zone int NOT NULL, id int NOT NULL);
    ALTER TABLE trip ATTACH PARTITION trip_b FOR VALUES IN (2);
    INSERT INTO trip VALUES (1, 1, 'a'), (2, 2, 'b');";

#[test]
fn rows_of_all_partitions_go_under_the_parents_name_and_a_move_is_a_delete_and_an_insert() {
    let rig = Rig::new(TRIPS, &["public.*"]);
    let mut all = rig.events();
    rig.db.execute(
        "UPDATE trip SET zone = 2 WHERE id = 1; CREATE TABLE trip_c PARTITION OF trip FOR \
         VALUES IN (3);
         INSERT INTO trip_c VALUES (3, 3, 'c')",
    );
    all.extend(rig.events());
    let operations: Vec<_> = all.iter().map(|event| &event.operation).collect();
    assert_eq!(operations, ["READ", "READ", "DELETE", "INSERT", "INSERT"]);
    rig.assert_mirrored("public.trip", &all);
}

#[test]
fn an_old_row_is_whole_only_if_its_partition_logged_all_of_it() {
    let rig = Rig::new(
        &format!("{TRIPS} ALTER TABLE trip REPLICA IDENTITY FULL"),
        &["public.trip"],
    );
    rig.catch_up();
    // By the time that the delete is read, the catalog says that every partition is full.
    let changes = rig.after(
        "DELETE FROM trip WHERE id = 2; ALTER TABLE trip_a REPLICA IDENTITY FULL; \
         ALTER TABLE trip_b REPLICA IDENTITY FULL",
    );
    assert_eq!(changes, [r#"DELETE {} was {"id":2,"zone":2}"#]);
    let whole = r#"UPDATE {"id":1,"zone":1,"note":null} was {"id":1,"zone":1,"note":"a"}"#;
    assert_eq!(rig.after("UPDATE trip SET note = NULL"), [whole]);
    let changes =
        rig.after("ALTER TABLE trip REPLICA IDENTITY DEFAULT; UPDATE trip SET note = 'c'");
    assert_eq!(changes, [r#"UPDATE {"id":1,"zone":1,"note":"c"}"#]);
}

#[test]
fn a_partition_that_logs_no_key_is_refused() {
    let rig = Rig::new(
        &format!("{TRIPS} ALTER TABLE trip_b REPLICA IDENTITY NOTHING"),
        &["public.trip"],
    );
    rig.refuses(&[
        "public.trip_b, a partition of public.trip",
        "ALTER TABLE public.trip_b REPLICA IDENTITY DEFAULT;",
    ]);
    assert_eq!(rig.leftovers(), NOTHING);
}

#[test]
fn one_partition_can_be_captured_by_itself_and_later_its_parent() {
    let mut rig = Rig::new(TRIPS, &["public.trip_a"]);
    assert_eq!(rig.catch_up(), [r#"READ {"id":1,"zone":1,"note":"a"}"#]);
    assert_eq!(
        rig.after("UPDATE trip SET note = 'x'"),
        [r#"UPDATE {"id":1,"zone":1,"note":"x"}"#]
    );
    rig.tables = vec!["public.trip".into()];
    let mut all = rig.events();
    rig.db.execute("UPDATE trip SET note = 'y'");
    all.extend(rig.events());
    rig.assert_mirrored("public.trip", &all);
}

#[test]
fn someone_elses_publication_must_send_rows_under_the_captured_name() {
    let mut rig = Rig::new(
        &format!("{TRIPS} CREATE PUBLICATION theirs FOR TABLE trip"),
        &["public.trip"],
    );
    let mend = r#"ALTER PUBLICATION "theirs" SET (publish_via_partition_root = true);"#;
    rig.opt("source.publication=theirs").refuses(&[mend]);
    assert_eq!(rig.after(mend).len(), 2);
    rig.tables = vec!["public.trip_a".into()];
    rig.refuses(&["sends the rows of public.trip_a as rows of public.trip"]);
}

#[test]
fn a_new_partition_that_is_written_to_and_truncated_before_it_is_seen_is_reported() {
    for arrival in [
        "CREATE TABLE trip_c PARTITION OF trip FOR VALUES IN (3)",
        "CREATE TABLE trip_c (LIKE trip); ALTER TABLE trip ATTACH PARTITION trip_c FOR VALUES IN (3)",
    ] {
        let rig = Rig::new(TRIPS, &["public.trip"]);
        rig.catch_up();
        rig.db.execute(arrival);
        rig.db.execute("INSERT INTO trip VALUES (3, 3, 'c')");
        rig.db.execute("TRUNCATE trip_c");
        rig.run(&[])
            .expect_log("needs repair: its partition public.trip_c was truncated");
    }
}
