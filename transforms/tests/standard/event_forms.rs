//! What every transform does with each form of event, with null and with an absent column.

use weir_sdk::testing::{Record, Step};
use weir_sdk::{Operation, Payload, Table, Transform};
use weir_transforms::*;

fn bind<T: Transform>(settings: &str) -> Step {
    let table = Table::new("t")
        .with_key("id", "int64")
        .with_column("v", "any")
        .with_topic("t");
    Step::bind::<T>(settings, table).unwrap()
}

fn row(value: &str) -> String {
    format!(r#"{{"id":1,"v":{value}}}"#)
}

const KEY_ONLY: &str = r#"{"id":1}"#;

/// A snapshot row, a tombstone, and the three forms of a delete.
fn forms(row: &str) -> [Record; 5] {
    [
        Record::new(Operation::Read, Some(row), None),
        Record {
            body: Some(Payload::Null),
            ..Record::insert(row)
        },
        Record::delete(row),
        Record::new(Operation::Delete, Some(row), Some(row)),
        Record::new(Operation::Delete, Some(row), None),
    ]
}

fn truncate() -> Record {
    Record::new(Operation::Truncate, None, None)
}

/// Each step, a value for `v`, and the rows that it makes of that value, of null and of no value.
fn row_steps() -> Vec<(Step, &'static str, [String; 3])> {
    let changes = |to: &str| [row(to), row("null"), KEY_ONLY.to_owned()];
    let rows = |rests: [&str; 3]| rests.map(|rest| format!(r#"{{"id":1{rest}}}"#));
    let adds = |new: &str| {
        rows([
            &format!(r#","v":7,{new}"#),
            &format!(r#","v":null,{new}"#),
            &format!(",{new}"),
        ])
    };
    let digest = r#""5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843""#;
    vec![
        (
            bind::<DropColumns>(r#"{"columns":["v"]}"#),
            "7",
            rows(["", "", ""]),
        ),
        (
            bind::<Keep>(r#"{"columns":["id"]}"#),
            "7",
            rows(["", "", ""]),
        ),
        (
            bind::<Keep>(r#"{"columns":["id","v/a"]}"#),
            r#"{"a":1,"b":2}"#,
            changes(r#"{"a":1}"#),
        ),
        (
            bind::<Rename>(r#"{"columns":{"v":"w"}}"#),
            "7",
            rows([r#","w":7"#, r#","w":null"#, ""]),
        ),
        (bind::<Insert>(r#"{"table":"t"}"#), "7", adds(r#""t":"t""#)),
        (
            bind::<Changed>(r#"{"name":"c","discard_unchanged":true}"#),
            "7",
            adds(r#""c":[]"#),
        ),
        (
            bind::<Cast>(r#"{"columns":["v"],"to":"text"}"#),
            "7",
            changes(r#""7""#),
        ),
        (
            bind::<Timestamp>(r#"{"columns":["v"],"from":"days","to":"date"}"#),
            "7",
            changes(r#""1970-01-08""#),
        ),
        (
            bind::<Flatten>("{}"),
            r#"{"a":1}"#,
            rows([r#","v.a":1"#, r#","v":null"#, ""]),
        ),
        (
            bind::<Hoist>(r#"{"name":"w"}"#),
            "7",
            rows([r#","w":{"v":7}"#, r#","w":{"v":null}"#, ""]),
        ),
        (
            bind::<Extract>(r#"{"column":"v","to":"row"}"#),
            r#"{"a":1}"#,
            rows([r#","a":1"#, "", ""]),
        ),
        (
            bind::<Extract>(r#"{"column":"v/0","to":"column","name":"w"}"#),
            "[7]",
            rows([r#","v":[7],"w":7"#, r#","v":null,"w":null"#, ""]),
        ),
        (
            bind::<Mask>(r#"{"columns":["v"]}"#),
            "7",
            changes(r#""***""#),
        ),
        (
            bind::<Hash>(r#"{"columns":["v"],"key":"Jefe"}"#),
            r#""what do ya want for nothing?""#,
            changes(digest),
        ),
        (
            bind::<Truncate>(r#"{"columns":["v"],"length":1}"#),
            "78",
            changes(r#""7""#),
        ),
        (
            bind::<Redact>(r#"{"columns":["v"],"patterns":["7"]}"#),
            "78",
            changes(r#""***8""#),
        ),
        (bind::<Key>(r#"{"columns":["v"]}"#), "7", changes("7")),
    ]
}

#[test]
fn a_row_changes_alike_in_every_form_and_the_form_stays() {
    for (step, value, expected) in row_steps() {
        for (before, after) in [row(value), row("null"), KEY_ONLY.to_owned()]
            .iter()
            .zip(expected)
        {
            for (record, expected) in forms(before).into_iter().zip(forms(&after)) {
                assert_eq!(step.apply(record), Ok(vec![expected]), "{step:?}");
            }
        }
        assert_eq!(step.apply(truncate()), Ok(vec![truncate()]), "{step:?}");
    }
}

#[test]
fn headers_keys_and_partitions_are_the_same_in_every_form() {
    // Each step, whether it takes a null, and whether it takes an absent column.
    for (step, takes_null, takes_absent) in [
        (bind::<Headers>(r#"{"copy":{"v":"h"}}"#), true, true),
        (
            bind::<Partition>(r#"{"columns":["v"],"partitions":1000}"#),
            true,
            false,
        ),
        (
            bind::<Extract>(r#"{"column":"v","to":"key"}"#),
            false,
            false,
        ),
    ] {
        for (row, taken) in [
            (row("[7]"), true),
            (row("null"), takes_null),
            (KEY_ONLY.to_owned(), takes_absent),
        ] {
            let inserted = step.apply(Record::insert(&row));
            assert_eq!(inserted.is_ok(), taken, "{row}: {step:?}");
            for record in forms(&row) {
                let expected = inserted.clone().map(|mut sent| {
                    let Record {
                        key,
                        partition,
                        headers,
                        ..
                    } = sent.remove(0);
                    vec![Record {
                        key,
                        partition,
                        headers,
                        ..record.clone()
                    }]
                });
                assert_eq!(step.apply(record), expected, "{step:?}");
            }
        }
        assert_eq!(step.apply(truncate()), Ok(vec![truncate()]), "{step:?}");
    }
}

#[test]
fn a_bare_value_needs_its_column_unless_the_row_is_gone() {
    let step = bind::<Extract>(r#"{"column":"v","to":"value"}"#);
    let [read, gone @ ..] = forms(KEY_ONLY);
    crate::assert_fails(&step, read, "does not carry it");
    for record in gone {
        assert_eq!(crate::one(&step, record).body, Some(Payload::Null));
    }
    assert_eq!(step.apply(truncate()), Ok(vec![truncate()]));
}

#[test]
fn outbox_publishes_only_new_rows_and_filter_discards_all_that_it_is_given() {
    let outbox = bind::<Outbox>(r#"{"key":"v","payload":"v","topic":"out"}"#);
    let filter = bind::<Filter>("{}");
    for record in forms(&row("null")).into_iter().chain([truncate()]) {
        let keys: Vec<_> = outbox
            .apply(record.clone())
            .unwrap()
            .into_iter()
            .map(|sent| sent.key)
            .collect();
        assert_eq!(
            keys,
            Vec::from_iter((record.operation == Operation::Read).then_some(Some(Payload::Null)))
        );
        assert_eq!(filter.apply(record), Ok(vec![]));
    }
    crate::assert_fails(&outbox, Record::insert(KEY_ONLY), "does not carry it");
    crate::assert_fails(
        &outbox,
        Record::update(&row("1"), &row("2")),
        "an outbox row was updated",
    );
    assert!(filter.plan().reads == Some(vec![]) && filter.plan().reads_parts.is_empty());
}

#[test]
fn no_failure_holds_a_value() {
    let mut steps: Vec<_> = row_steps().into_iter().map(|(step, ..)| step).collect();
    steps.extend(
        ["int8", "float32", "boolean", "json"]
            .map(|to| bind::<Cast>(&format!(r#"{{"columns":["v"],"to":"{to}"}}"#))),
    );
    steps.push(bind::<Outbox>(r#"{"key":"v","payload":"v","topic":"{v}"}"#));
    steps.push(bind::<Headers>(r#"{"copy":{"v/a":"h"}}"#));
    steps.push(bind::<Partition>(r#"{"columns":["v/a"],"partitions":2}"#));
    let values = [
        r#""777 a""#,
        r#""777\ud800""#,
        "777e777",
        r#"{"777":{"b":1},"777.b":2,"id":777}"#,
        r#"[{"a":777},{"a":777}]"#,
    ];
    let results = steps
        .iter()
        .flat_map(|step| values.map(|value| step.apply(Record::insert(&row(value)))));
    let errors: Vec<_> = results
        .filter_map(Result::err)
        .map(|error| error.to_string())
        .collect();
    assert!(
        errors.len() > 30 && errors.iter().all(|error| !error.contains("777")),
        "{errors:#?}"
    );
}
