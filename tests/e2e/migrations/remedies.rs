//! Remedies that the migration suite has seen fail.

use weir_tests::Postgres;

use crate::source::Rig;

#[test]
fn reselect_can_be_set_for_a_name_that_only_unread_changes_have() {
    let db = Postgres::shared().database();
    db.execute(
        "CREATE TABLE doc (id int PRIMARY KEY, body text);
         ALTER TABLE doc ALTER body SET STORAGE EXTERNAL;
         INSERT INTO doc VALUES (1, repeat('x', 9000))",
    );
    let mut rig = Rig::reading(db.clone(), db.url(), &["public.*"]);
    rig.opt("errors.on_key_change=split").catch_up();
    db.execute("ALTER TABLE doc RENAME TO draft");
    db.execute("UPDATE draft SET id = 2");
    db.execute("ALTER TABLE draft RENAME TO page");
    rig.refuses(&["UPDATE of public.draft", "on_absent = \"reselect\""]);

    let remedy = "[[table]]\nmatch = 'public.draft'\non_absent = 'reselect'";
    rig.runtime.write("pipeline.toml", remedy);
    let events = rig.events();
    assert!(events.iter().any(|event| event.table == "public.page"));
}
