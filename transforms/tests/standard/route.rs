use weir_sdk::testing::{Record, Step};
use weir_sdk::{Operation, Result, Table};
use weir_transforms::Route;

use crate::orders;

fn template(topic: &str, table: Table) -> Result<Step> {
    Step::bind::<Route>(&format!(r#"{{"topic":"{topic}"}}"#), table)
}

fn topic(step: &Step, record: Record) -> Result<String> {
    Ok(step.apply(record)?.remove(0).topic.unwrap())
}

#[test]
fn a_pattern_renames_as_java_does_at_bind_time_or_for_each_event() {
    for (pattern, replacement, expected) in [
        (r"cdc-(\\w+)\\.(.*)", "$2_$1_x", "orders_public_x"),
        (r".*\\.(?<name>.*)", r"${name}\\.v$10", "orders.vorders0"),
        ("cdc|cdc-.*", "$0.all", "cdc-public.orders.all"),
        ("(x)?.*", "a$1b", "ab"),
        ("orders", "other", "cdc-public.orders"),
    ] {
        let settings = format!(r#"{{"pattern":"{pattern}","replacement":"{replacement}"}}"#);
        for table in [orders(), orders().with_topic("cdc-public.orders")] {
            let varies = table.topic.is_none();
            let step = Step::bind::<Route>(&settings, table).unwrap();
            assert_eq!(step.plan().per_event, varies);
            assert_eq!(
                topic(&step, Record::insert("{}").with_topic("cdc-public.orders")).unwrap(),
                expected
            );
        }
    }
}

#[test]
fn a_template_over_the_table_is_settled_at_bind_time() {
    let settings = r#"{"topic":"{topic}.{name}.{schema}.{table}","table_in_key":true}"#;
    let step = Step::bind::<Route>(settings, orders().with_topic("t")).unwrap();
    assert_eq!(
        step.plan().topic.as_deref(),
        Some("t.orders.public.public.orders")
    );
    assert!(!step.plan().per_event && step.plan().table_in_key);
}

#[test]
fn a_template_takes_the_topic_the_date_and_values_from_the_event() {
    let step = template(
        "{topic}.{date}.{id}.{column:table}.{profile/land}",
        orders(),
    )
    .unwrap();
    assert_eq!(
        step.plan().reads.as_deref().unwrap(),
        ["id", "table", "profile"]
    );
    let record = Record::insert(r#"{"id":7,"profile":{"land":"no"},"table":"x"}"#).with_topic("t");
    assert_eq!(
        topic(
            &step,
            Record {
                timestamp_micros: -1,
                ..record
            }
        )
        .unwrap(),
        "t.19691231.7.x.no"
    );

    let step = template("{date:%F_%H%M%S_%y_%j_%G-W%V}", orders()).unwrap();
    let at = |timestamp_micros| {
        topic(
            &step,
            Record {
                timestamp_micros,
                ..Record::insert("{}")
            },
        )
    };
    assert_eq!(
        at(1_798_765_323_000_000).unwrap(),
        "2027-01-01_010203_27_001_2026-W53"
    );
    assert!(
        at(i64::MAX)
            .unwrap_err()
            .to_string()
            .contains("out of range")
    );
}

#[test]
fn a_deleted_row_is_read_from_its_before_image_if_it_has_one() {
    let step = template("{id}", orders()).unwrap();
    let data = Some(r#"{"id":1}"#);
    let old = Some(r#"{"id":2}"#);
    assert_eq!(
        topic(&step, Record::new(Operation::Delete, data, old)).unwrap(),
        "2"
    );
    assert_eq!(
        topic(&step, Record::new(Operation::Delete, data, None)).unwrap(),
        "1"
    );
    assert_eq!(
        topic(&step, Record::new(Operation::Update, data, old)).unwrap(),
        "1"
    );
}

#[test]
fn a_value_that_makes_no_topic_fails_the_event_and_is_not_quoted() {
    let step = template("t.{email}", orders()).unwrap();
    for row in [
        "{}",
        r#"{"email":null}"#,
        r#"{"email":""}"#,
        r#"{"email":"secret@b.co"}"#,
        r#"{"email":["secret"]}"#,
    ] {
        let error = topic(&step, Record::insert(row)).unwrap_err().to_string();
        assert!(
            error.starts_with("column `email`: cannot make the topic") && !error.contains("secret"),
            "{error}"
        );
    }
    assert_eq!(
        template("{emial}", orders()).unwrap().plan().unmatched,
        ["emial"]
    );
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (settings, cause) in [
        ("{}", "give either"),
        (
            r#"{"pattern":"a","replacement":"b","topic":"c"}"#,
            "give either",
        ),
        (
            r#"{"pattern":"a)|(b","replacement":"b"}"#,
            "setting `pattern`",
        ),
        (r#"{"pattern":"(a)","replacement":"$2"}"#, "does not have"),
        (r#"{"pattern":"(a)","replacement":"${b}"}"#, "does not have"),
        (
            r#"{"pattern":"(a)","replacement":"$b"}"#,
            "write a group as",
        ),
        (r#"{"topic":"a{id"}"#, "has no `}`"),
        (r#"{"topic":"${table}"}"#, "plain braces"),
        (r#"{"topic":"{date:yyyyMMdd}"}"#, "write a date as"),
        (r#"{"topic":"{date:%H:%M}"}"#, "does not fit"),
        (r#"{"topic":"{e*}"}"#, "one value"),
    ] {
        let error = Step::bind::<Route>(settings, orders())
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}
