//! `keep`, `rename`, `insert` and `changed`.

use weir_sdk::testing::{Record, Step};
use weir_sdk::{Operation, Parts};
use weir_transforms::{Changed, Insert, Keep, Rename};

use crate::{assert_fails, assert_refused, bind, one, orders};

#[test]
fn keep_leaves_whole_columns_to_the_host_and_needs_the_key() {
    let step = bind::<Keep>(r#"{"columns":["id","e*","nope"]}"#);
    assert_eq!(step.plan().keeps.as_deref().unwrap(), ["id", "email"]);
    assert!(!step.plan().per_event && step.plan().unmatched == ["nope"]);
    assert_refused::<Keep>(r#"{"columns":["email"]}"#, "key column `id` is not among");
    assert_refused::<Keep>(
        r#"{"columns":["other:id"]}"#,
        "key column `id` is not among",
    );
}

#[test]
fn keep_lets_through_only_what_a_path_reaches() {
    let step =
        bind::<Keep>(r#"{"columns":["id","profile/city","profile/kids/age","profile/tags/0"]}"#);
    for (profile, kept) in [
        (
            r#"{"ssn":1,"city":{"n":1.10},"tags":["a","b"]}"#,
            r#"{"city":{"n":1.10},"tags":["a"]}"#,
        ),
        (
            r#"{"kids":[{"age":3,"name":"x"},"y"],"tags":"z"}"#,
            r#"{"kids":[{"age":3}]}"#,
        ),
        (r#""{\"ssn\":1,\"city\":2}""#, r#""{\"city\":2}""#),
        ("7", "null"),
    ] {
        let sent = one(
            &step,
            Record::delete(&format!(r#"{{"id":1,"email":"a","profile":{profile}}}"#)),
        );
        assert_eq!(
            sent,
            Record::delete(&format!(r#"{{"id":1,"profile":{kept}}}"#))
        );
    }
    assert_fails(
        &step,
        Record::insert(r#"{"id":1,"profile":"free text"}"#),
        "not JSON",
    );
}

#[test]
fn rename_is_left_to_the_host_and_the_first_match_wins() {
    let step =
        bind::<Rename>(r#"{"columns":{"id":"order_id","other:email":"x","pro*e":"*","*":"c_*"}}"#);
    let renames: Vec<_> = step.plan().renames.iter().map(|(_, to)| to).collect();
    assert_eq!(renames, ["order_id", "c_email", "fil", "c_table"]);
    assert!(!step.plan().per_event && step.plan().unmatched == ["other:email"]);
    for (columns, cause) in [
        (r#"{"profile/a":"b"}"#, "inside a column"),
        (r#"{"*a*":"b"}"#, "only one `*`"),
        (r#"{"id*":"*"}"#, "empty name"),
        (r#"{"id":1}"#, "expected a name"),
        (r#"["id"]"#, "expected a table"),
    ] {
        assert_refused::<Rename>(&format!(r#"{{"columns":{columns}}}"#), cause);
    }
}

#[test]
fn insert_adds_typed_constants_and_facts_without_reading_a_column() {
    let settings = r#"{"values":{"z":true,"a":2},"topic":"to","table":"t","operation":"op","timestamp":"at","position":"p"}"#;
    let step = bind::<Insert>(settings);
    assert!(
        step.plan().reads == Some(vec![])
            && step.plan().reads_parts == Parts::TOPIC | Parts::METADATA
    );
    let metadata = Some(r#"{"snapshot":false,"position":"0/1:2"}"#.to_owned());
    let record = Record {
        timestamp_micros: 1_500_000,
        metadata,
        ..Record::insert(r#"{"id":1}"#).with_topic("x")
    };
    let added = r#""z":true,"a":2,"to":"x","t":"public.orders","op":"INSERT","at":"1970-01-01T00:00:01.5+00:00""#;
    assert_eq!(
        one(&step, record).data.unwrap(),
        format!(r#"{{"id":1,{added},"p":"0/1:2"}}"#)
    );

    let step =
        Step::bind::<Insert>(r#"{"topic":"to","position":"p"}"#, orders().with_topic("y")).unwrap();
    let sent = one(
        &step,
        Record::new(Operation::Read, Some(r#"{"id":1}"#), None),
    );
    assert_eq!(sent.data.unwrap(), r#"{"id":1,"to":"y","p":null}"#);
}

#[test]
fn insert_overwrites_nothing() {
    assert_refused::<Insert>(r#"{"table":"table"}"#, "already has a column `table`");
    assert_refused::<Insert>(r#"{"values":{"a":1},"topic":"a"}"#, "named twice");
    assert_refused::<Insert>("{}", "give `values`");
}

#[test]
fn changed_discards_only_updates_known_to_change_nothing_of_interest() {
    let step = bind::<Changed>(
        r#"{"columns":["email","profile/a"],"header":"changed","discard_unchanged":true}"#,
    );
    let row = r#"{"id":1,"email":"a","profile":{"a":1,"b":1}}"#;
    for (data, old, expected) in [
        (
            r#"{"id":1,"email":"a","profile":{"a":1,"b":2}}"#,
            Some(row),
            None,
        ),
        (r#"{"id":1,"email":"a"}"#, Some(row), None),
        (
            r#"{"id":1,"email":null,"profile":{"a":1}}"#,
            Some(row),
            Some(r#"["email"]"#),
        ),
        (
            r#"{"id":1,"email":"a","profile":{"b":1}}"#,
            Some(row),
            Some(r#"["profile"]"#),
        ),
        (row, Some(r#"{"id":1}"#), Some(r#"["email","profile"]"#)),
        (row, None, Some(r#"["email","profile"]"#)),
    ] {
        let sent = step
            .apply(Record::new(Operation::Update, Some(data), old))
            .unwrap();
        let listed = sent
            .first()
            .map(|sent| sent.headers[0].value.as_deref().unwrap());
        assert_eq!(listed, expected.map(str::as_bytes), "{data} after {old:?}");
    }
    let elsewhere = bind::<Changed>(r#"{"columns":["other:email"],"discard_unchanged":true}"#);
    assert_eq!(
        one(&elsewhere, Record::update(row, row)),
        Record::update(row, row)
    );
    assert_refused::<Changed>("{}", "give `name`");
}
