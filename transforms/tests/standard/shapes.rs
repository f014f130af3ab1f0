//! `flatten`, `hoist` and `extract`.

use weir_sdk::testing::{Record, Step};
use weir_sdk::{Payload, Table};
use weir_transforms::{Extract, Flatten, Hoist};

use crate::{assert_fails, assert_refused, bind, one};

fn with_profile(profile: &str) -> String {
    format!(r#"{{"id":1,"profile":{profile}}}"#)
}

#[test]
fn flatten_opens_objects_and_keeps_arrays_nulls_and_empty_objects() {
    let step = bind::<Flatten>(r#"{"delimiter":"_"}"#);
    assert_eq!(step.plan().reads.as_deref().unwrap(), ["profile"]);
    let sent = one(
        &step,
        Record::insert(&with_profile(
            r#"{"a":{"b":1.10,"c":{}},"d":[{"e":1}],"f":null}"#,
        )),
    );
    assert_eq!(
        sent.data.unwrap(),
        r#"{"id":1,"profile_a_b":1.10,"profile_a_c":{},"profile_d":[{"e":1}],"profile_f":null}"#
    );
}

#[test]
fn flatten_leaves_no_object_unopened_when_the_images_differ_in_shape() {
    let step = bind::<Flatten>("{}");
    let object = with_profile(r#"{"a":1}"#);
    let null = with_profile("null");
    assert_eq!(
        one(&step, Record::update(&object, &null)),
        Record::update(r#"{"id":1,"profile.a":1}"#, r#"{"id":1}"#)
    );
    let opened = r#"{"id":1,"profile":{},"profile.a":1}"#;
    assert_eq!(
        one(&step, Record::update(&null, &object)),
        Record::update(&null, opened)
    );
}

#[test]
fn flatten_fails_on_a_collision_or_too_many_members() {
    let step = bind::<Flatten>("{}");
    assert_fails(
        &step,
        Record::insert(&with_profile(r#"{"a":{"b":1},"a.b":2}"#)),
        "the same name",
    );
    let members: Vec<_> = (0..1001).map(|index| format!(r#""{index}":0"#)).collect();
    assert_fails(
        &step,
        Record::insert(&with_profile(&format!("{{{}}}", members.join(",")))),
        "more than 1000",
    );
    let step =
        Step::bind::<Flatten>("{}", crate::orders().with_column("profile.a", "text")).unwrap();
    assert_fails(
        &step,
        Record::insert(&with_profile(r#"{"a":1}"#)),
        "the same name",
    );
}

#[test]
fn key_columns_stay_where_they_are() {
    let table = || Table::new("t").with_key("k", "json");
    let row = Record::insert(r#"{"k":{"a":1}}"#);
    for step in [
        Step::bind::<Flatten>("{}", table()),
        Step::bind::<Hoist>(r#"{"name":"row"}"#, table()),
    ] {
        assert_eq!(one(&step.unwrap(), row.clone()), row);
    }
}

#[test]
fn hoist_moves_only_the_named_columns() {
    let step = bind::<Hoist>(r#"{"name":"contact","columns":["email","table"]}"#);
    let sent = one(&step, Record::insert(r#"{"id":1,"email":"a","profile":2}"#));
    assert_eq!(
        sent.data.unwrap(),
        r#"{"id":1,"profile":2,"contact":{"email":"a"}}"#
    );
    assert_refused::<Hoist>(r#"{"name":"email"}"#, "already has a column");
}

#[test]
fn extract_to_a_column_gives_null_for_a_missing_member_and_fails_on_several() {
    let step = bind::<Extract>(r#"{"column":"profile/city","to":"column"}"#);
    let sent = one(
        &step,
        Record::update(&with_profile(r#"{"city":"Oslo"}"#), &with_profile("{}")),
    );
    let old = r#"{"id":1,"profile":{},"city":null}"#;
    assert_eq!(
        sent,
        Record::update(r#"{"id":1,"profile":{"city":"Oslo"},"city":"Oslo"}"#, old)
    );
    assert_fails(
        &step,
        Record::insert(&with_profile(r#"[{"city":1},{"city":2}]"#)),
        "several values",
    );
    assert_refused::<Extract>(
        r#"{"column":"profile/*","to":"column"}"#,
        "cannot hold a `*`",
    );
}

#[test]
fn extract_to_the_row_keeps_the_key_and_overwrites_nothing() {
    let step = bind::<Extract>(r#"{"column":"profile","to":"row"}"#);
    let sent = one(
        &step,
        Record::insert(r#"{"id":1,"email":"a","profile":{"id":1,"n":2}}"#),
    );
    assert_eq!(sent.data.unwrap(), r#"{"id":1,"n":2}"#);
    assert_fails(
        &step,
        Record::insert(&with_profile(r#"{"id":2}"#)),
        "the name of column `id`",
    );
    assert_fails(
        &step,
        Record::insert(&with_profile(r#"{"email":2}"#)),
        "the name of column `email`",
    );
    assert_fails(&step, Record::insert(&with_profile("[]")), "not an object");
}

#[test]
fn extract_to_the_value_makes_a_tombstone_of_a_delete_and_never_of_a_null() {
    let step = bind::<Extract>(r#"{"column":"email","to":"value","unquoted":true}"#);
    let body = |record| one(&step, record).body.unwrap();
    assert_eq!(
        body(Record::insert(r#"{"id":1,"email":"a\"b"}"#)),
        Payload::Bytes(b"a\"b".to_vec())
    );
    assert_eq!(
        body(Record::insert(r#"{"id":1,"email":null}"#)),
        Payload::Json("null".into())
    );
    assert_eq!(
        body(Record::delete(r#"{"id":1,"email":"a"}"#)),
        Payload::Null
    );
}
