use weir_sdk::testing::{Record, Step};
use weir_transforms::DropColumns;

use crate::orders;

#[test]
fn whole_columns_are_left_to_the_host() {
    let settings = r#"{"columns":["e*","profile","profile/a","emial","audit.*:table"]}"#;
    let step = Step::bind::<DropColumns>(settings, orders()).unwrap();
    let plan = step.plan();
    assert_eq!(plan.removes, ["email", "profile"]);
    assert_eq!(plan.unmatched, ["emial", "audit.*:table"]);
    assert!(!plan.per_event && plan.reads == Some(vec![]) && plan.writes == Some(vec![]));
}

#[test]
fn a_path_is_a_hiding_write_that_reaches_both_images() {
    let settings = r#"{"columns":["email","profile/ssn","profile/phones/*"]}"#;
    let step = Step::bind::<DropColumns>(settings, orders()).unwrap();
    let [write] = step.plan().writes.as_deref().unwrap() else {
        panic!("{step:?}")
    };
    assert!(write.hides && !write.keeps_distinct && write.paths == ["ssn", "phones/*"]);
    let sent = step.apply(Record::update(
        r#"{"id":1,"email":"a","profile":{"ssn":"1","n":1.10,"phones":[1,2]}}"#,
        r#"{"id":1,"email":null,"profile":{"ssn":null}}"#,
    ));
    let expected = Record::update(
        r#"{"id":1,"profile":{"n":1.10,"phones":[]}}"#,
        r#"{"id":1,"profile":{}}"#,
    );
    assert_eq!(sent.unwrap(), [expected]);
}

#[test]
fn no_columns_or_a_key_column_is_refused() {
    for (settings, cause) in [
        (r#"{"columns":[]}"#, "at least one"),
        (r#"{"columns":["id"]}"#, "key column `id`"),
    ] {
        assert!(
            Step::bind::<DropColumns>(settings, orders())
                .unwrap_err()
                .to_string()
                .contains(cause)
        );
    }
}
