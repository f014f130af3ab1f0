//! `key`, `header`, `partition` and `outbox`.

use weir_sdk::testing::{Record, Step};
use weir_sdk::{Header, Operation, Payload, Table};
use weir_transforms::{Headers, Key, Mask, Outbox, Partition};

use crate::{assert_fails, assert_refused, bind, one, orders};

fn header(name: &str, value: Option<&str>) -> Header {
    Header {
        name: name.to_owned(),
        value: value.map(Into::into),
    }
}

#[test]
fn key_is_left_to_the_host_in_the_order_written() {
    let step = bind::<Key>(r#"{"columns":["table","other:x","id","i*"],"table_in_key":true}"#);
    assert_eq!(step.plan().key.as_deref().unwrap(), ["table", "id"]);
    assert!(!step.plan().per_event && step.plan().table_in_key);
}

#[test]
fn a_key_or_partition_is_never_made_from_only_some_of_its_columns() {
    assert_refused::<Key>(r#"{"columns":["id","nope"]}"#, "but not `nope`");
    assert_refused::<Partition>(
        r#"{"columns":["id","nope"],"partitions":2}"#,
        "but not `nope`",
    );
    let elsewhere = bind::<Key>(r#"{"columns":["nope"]}"#);
    assert!(elsewhere.plan().key.is_none() && elsewhere.plan().unmatched == ["nope"]);
    let schemaless = Step::bind::<Key>(
        r#"{"columns":["nope"]}"#,
        Table {
            complete: false,
            ..orders()
        },
    )
    .unwrap();
    assert_fails(
        &schemaless,
        Record::delete(r#"{"id":1}"#),
        "column `nope`: the event does not carry it",
    );
}

#[test]
fn header_drops_then_sets_and_never_repeats_a_name() {
    let settings = r#"{"drop":["x-*"],"insert":{"v":2},"copy":{"id":"x-id"},"move":{"email":"to","profile/a":"a"}}"#;
    let headers = vec![
        header("x-old", None),
        header("v", Some("1")),
        header("kept", Some("")),
    ];
    let record = Record {
        headers,
        ..Record::insert(r#"{"id":1,"email":null,"profile":{"a":[1],"b":2}}"#)
    };
    let sent = one(&bind::<Headers>(settings), record);
    let expected = [
        ("kept", Some("")),
        ("v", Some("2")),
        ("x-id", Some("1")),
        ("to", None),
        ("a", Some("[1]")),
    ];
    assert_eq!(
        sent.headers,
        expected.map(|(name, value)| header(name, value))
    );
    assert_eq!(sent.data.unwrap(), r#"{"id":1,"profile":{"b":2}}"#);
    assert_refused::<Headers>(r#"{"move":{"id":"id"}}"#, "key column `id`");
    assert_refused::<Headers>(r#"{"drop":["cdc-table"]}"#, "always sent");
    assert_refused::<Headers>("{}", "give `drop`");
}

#[test]
fn partition_agrees_with_javas_producer() {
    let step = bind::<Partition>(r#"{"columns":["email"],"partitions":10}"#);
    for (text, partition) in [
        ("354afe16-939a-4ea8-8e17-8bb0840b6886", 4),
        ("f562ac3b-2224-4e25-a0ab-56094e10c239", 5),
    ] {
        assert_eq!(
            one(&step, Record::insert(&format!(r#"{{"email":"{text}"}}"#))).partition,
            Some(partition)
        );
    }
    assert_refused::<Partition>(r#"{"columns":["id"],"partitions":0}"#, "a count from 1");
}

#[test]
fn partition_reads_a_deleted_row_from_its_before_image_and_tells_columns_apart() {
    let step = bind::<Partition>(r#"{"columns":["id","email"],"partitions":1000000}"#);
    let row = r#"{"id":1,"email":"23"}"#;
    let other = r#"{"id":12,"email":"3"}"#;
    let partition = |record| one(&step, record).partition.unwrap();
    assert_eq!(
        partition(Record::new(Operation::Delete, Some(other), Some(row))),
        partition(Record::insert(row))
    );
    assert_ne!(
        partition(Record::insert(other)),
        partition(Record::insert(row))
    );
}

fn outbox_table(payload: &str) -> Table {
    let table = Table::new("outbox")
        .with_key("id", "uuid")
        .with_column("aggregatetype", "text");
    table
        .with_column("aggregateid", "text")
        .with_column("type", "text")
        .with_column("payload", payload)
}

fn outbox_row(payload: &str) -> String {
    format!(
        r#"{{"id":"u","aggregatetype":"order","aggregateid":"7","type":"Paid","payload":{payload}}}"#
    )
}

#[test]
fn outbox_sets_key_topic_headers_and_a_body_that_a_mask_has_been_over() {
    let mask =
        Step::bind::<Mask>(r#"{"columns":["payload/email"]}"#, outbox_table("text")).unwrap();
    let step =
        Step::bind::<Outbox>(r#"{"headers":{"type":"event-type"}}"#, outbox_table("text")).unwrap();
    let sent = one(
        &step,
        one(
            &mask,
            Record::insert(&outbox_row(r#""{\"email\":\"a@b.c\",\"n\":null}""#)),
        ),
    );
    assert_eq!(sent.topic.unwrap(), "outbox.event.order");
    assert_eq!(sent.key, Some(Payload::Bytes(b"7".to_vec())));
    assert_eq!(
        sent.headers,
        [header("id", Some("u")), header("event-type", Some("Paid"))]
    );
    assert_eq!(
        sent.body,
        Some(Payload::Json(r#"{"email":"***","n":null}"#.into()))
    );
    assert!(step.plan().append_only);
}

#[test]
fn outbox_sends_a_payload_as_it_was_stored() {
    for (settings, kind, payload, body) in [
        ("{}", "json", r#""a""#, Payload::Json(r#""a""#.into())),
        ("{}", "text", r#""{a""#, Payload::Bytes(b"{a".to_vec())),
        ("{}", "bytes", r#""/wA=""#, Payload::Bytes(vec![255, 0])),
        ("{}", "json", "null", Payload::Json("null".into())),
        (
            r#"{"tombstone_on_empty":true}"#,
            "json",
            "null",
            Payload::Null,
        ),
        (
            r#"{"tombstone_on_empty":true}"#,
            "text",
            r#""""#,
            Payload::Null,
        ),
    ] {
        let step = Step::bind::<Outbox>(settings, outbox_table(kind)).unwrap();
        assert_eq!(
            one(&step, Record::insert(&outbox_row(payload))).body,
            Some(body),
            "{kind} {payload}"
        );
    }
}

#[test]
fn outbox_discards_an_update_only_on_request_and_refuses_another_table() {
    let step = Step::bind::<Outbox>(r#"{"discard_updates":true}"#, outbox_table("json")).unwrap();
    assert_eq!(
        step.apply(Record::update(&outbox_row("1"), &outbox_row("2")))
            .unwrap(),
        []
    );
    assert_refused::<Outbox>("{}", "no column `aggregateid`; set `key`");
}
