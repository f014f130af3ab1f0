use weir_sdk::testing::Record;
use weir_sdk::{
    Column, Effect, Header, Image, Json, Null, Operation, Parts, Payload, Selection, Table,
};

use crate::{names, step};

fn table() -> Table {
    Table::new("t")
        .with_key("id", "int64")
        .with_column("a", "text")
        .with_column("tags", "array<text>")
}

#[test]
fn only_what_the_plan_reads_is_handed_over() {
    let step = step!(
        table().with_topic("t"),
        |plan| -> () { plan.read_column("a") },
        |_, event| {
            let row = event.data().unwrap().json();
            Err(format!("{row} {:?}", event.topic()).into())
        }
    );
    let seen = step
        .unwrap()
        .apply(Record::insert(r#"{"id":1,"a":"x","tags":[]}"#))
        .unwrap_err();
    assert_eq!(seen.to_string(), r#"{"a":"x"} None"#);
}

#[test]
fn what_the_plan_does_not_declare_is_refused() {
    let step = step!(
        table(),
        |plan| -> () {
            plan.read_column("id");
            plan.write(Column::new("b", "text").required(), Effect::new());
        },
        |_, event| {
            match event.get("id").unwrap().number()? {
                0 => event.set("a", 1),
                1 => event.remove("a"),
                2 => event.set_topic("x"),
                3 => event.discard(),
                4 => event.set("b", Null),
                _ => event.split([()], |(), _| Ok(()))?,
            }
            Ok(())
        }
    )
    .unwrap();
    for (id, cause) in [
        "column `a`",
        "column `a`",
        "the topic",
        "a discard",
        "never null",
        "a split",
    ]
    .iter()
    .enumerate()
    {
        let error = step
            .apply(Record::insert(&format!(r#"{{"id":{id}}}"#)))
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_unchanged_value_is_not_sent_back() {
    // Any patch would be refused, as the plan writes nothing.
    let step = step!(
        table(),
        |plan| -> Selection { plan.read(&names(&["a"])) },
        |a, event| event.change(a, |value, out| out.set(value))
    );
    let record = Record::insert(r#"{"id":1.10,"a":"\u0041"}"#);
    assert_eq!(step.unwrap().apply(record.clone()).unwrap(), [record]);
}

#[test]
fn two_changes_to_one_column_add_up() {
    let step = step!(
        table(),
        |plan| -> [Selection; 2] {
            ["tags/0", "tags/1"].map(|name| plan.change(&names(&[name]), Effect::new()))
        },
        |both, event| both
            .iter()
            .try_for_each(|one| event.change(one, |_, out| out.set("x")))
    )
    .unwrap();
    assert_eq!(step.plan().writes.as_ref().unwrap()[0].paths, ["0", "1"]);
    let sent = step
        .apply(Record::insert(r#"{"tags":["a","b","c"]}"#))
        .unwrap();
    assert_eq!(sent, [Record::insert(r#"{"tags":["x","x","c"]}"#)]);
}

#[test]
fn a_failed_or_discarded_event_leaves_nothing_for_the_next() {
    let step = step!(
        table(),
        |plan| -> () {
            plan.read_all();
            plan.write_any();
            plan.may_discard();
        },
        |_, event| {
            let id: u8 = event.get("id").unwrap().number()?;
            if id < 3 {
                event.set("a", "left over");
                event.remove("tags");
            }
            if id == 2 {
                event.discard();
            }
            if id == 1 { Err("no".into()) } else { Ok(()) }
        }
    );
    let batch = [1, 3, 2, 3].map(|id| Record::insert(&format!(r#"{{"id":{id},"tags":[]}}"#)));
    let kept = Ok(vec![batch[1].clone()]);
    assert_eq!(
        step.unwrap().apply_batch(&batch),
        [Err("no".into()), kept.clone(), Ok(vec![]), kept]
    );
}

#[test]
fn set_writes_each_image_that_the_event_has() {
    let step = step!(
        table(),
        |plan| -> () { plan.write(Column::new("q\"", "int32"), Effect::new()) },
        |_, event| {
            event.set("q\"", 0);
            event.set("q\"", 7);
            Ok(())
        }
    )
    .unwrap();
    let (before, after) = (r#"{"id":1}"#, r#"{"id":1,"q\"":7}"#);
    assert_eq!(
        step.apply(Record::update(before, before)).unwrap(),
        [Record::update(after, after)]
    );
    let plain = |row| Record::new(Operation::Update, Some(row), None);
    assert_eq!(step.apply(plain(before)).unwrap(), [plain(after)]);
    let truncate = Record::new(Operation::Truncate, None, None);
    assert_eq!(step.apply(truncate.clone()).unwrap(), [truncate]);
}

#[test]
fn each_part_of_a_split_starts_from_the_changes_so_far() {
    let step = step!(
        table(),
        |plan| -> () {
            plan.read_all();
            plan.write_any();
            plan.may_split();
            plan.may_discard();
        },
        |_, event| {
            event.remove("tags");
            event.split(event.get("tags").unwrap().items()?, |tag, part| {
                part.set_in(Image::Data, "a", tag);
                if tag.is_null() {
                    part.discard();
                }
                Ok(())
            })?;
            if event.get("id").is_some() {
                event.remove("a");
            }
            Ok(())
        }
    )
    .unwrap();
    let sent = step
        .apply(Record::insert(r#"{"tags":["x",null,"y"]}"#))
        .unwrap();
    assert_eq!(
        sent,
        [
            Record::insert(r#"{"a":"x"}"#),
            Record::insert(r#"{"a":"y"}"#)
        ]
    );
    assert_eq!(step.apply(Record::insert(r#"{"tags":[]}"#)).unwrap(), []);
    let late = step
        .apply(Record::insert(r#"{"id":1,"tags":["x"]}"#))
        .unwrap_err();
    assert!(late.to_string().contains("after splitting"));
}

#[test]
fn every_part_can_be_read_and_written() {
    let step = step!(
        table(),
        |plan| -> () {
            plan.read_parts(Parts::all());
            plan.write_parts(Parts::all() - Parts::METADATA);
        },
        |_, event| {
            event.set_key(event.body().unwrap().clone());
            event.set_body(event.key().unwrap().clone());
            event.set_topic(event.topic().unwrap().to_uppercase());
            event.set_partition(event.partition().unwrap() + 1);
            let value = Some(event.metadata().unwrap().json().into());
            event.headers_mut().push(Header {
                name: "m".into(),
                value,
            });
            Ok(())
        }
    );
    let (first, bytes) = (
        Header {
            name: "h".into(),
            value: None,
        },
        Payload::Bytes(vec![0xff]),
    );
    let record = Record {
        key: Some(Payload::Null),
        body: Some(bytes.clone()),
        partition: Some(1),
        headers: vec![first.clone()],
        metadata: Some("{}".into()),
        ..Record::insert("{}").with_topic("t")
    };
    let expected = Record {
        key: Some(bytes),
        body: Some(Payload::Null),
        partition: Some(2),
        headers: vec![
            first,
            Header {
                name: "m".into(),
                value: Some("{}".into()),
            },
        ],
        ..record.clone().with_topic("T")
    };
    assert_eq!(step.unwrap().apply(record).unwrap(), [expected]);
}

#[test]
fn what_is_left_to_the_host_needs_no_apply() {
    let step = step!(
        table(),
        |plan| -> () {
            plan.set_key(["a"]);
            plan.keep_only(["a", "tags"]);
            plan.rename("a", "tags");
            plan.rename("tags", "a");
            plan.set_topic("out");
            plan.skip_apply();
        },
        |_, _event| Err("applied".into())
    );
    let sent = step
        .unwrap()
        .apply(Record::delete(r#"{"id":1,"a":"x","tags":[]}"#))
        .unwrap();
    assert_eq!(
        sent,
        [Record::delete(r#"{"tags":"x","a":[]}"#).with_topic("out")]
    );
}

#[test]
fn numbers_are_written_as_messages_hold_them() {
    let json = |values: &[Json]| Json::new(values).into_string();
    assert_eq!(
        json(&[
            Json::new((1i64 << 53) - 1),
            Json::new(1u64 << 53),
            Json::new(i64::MIN)
        ]),
        r#"[9007199254740991,"9007199254740992","-9223372036854775808"]"#
    );
    assert_eq!(
        json(&[
            Json::new(0.1f32),
            Json::new(2.0),
            Json::new(f64::NAN),
            Json::new(f32::NEG_INFINITY)
        ]),
        r#"[0.1,2,"NaN","-Infinity"]"#
    );
}

#[test]
fn the_last_value_set_stands_and_a_removal_beats_it() {
    let step = step!(
        table(),
        |plan| -> Selection {
            plan.write_any();
            plan.read(&names(&["a"]))
        },
        |a, event| {
            for (name, value) in [("x", 1), ("a", 2), ("y", 3), ("z", 4), ("x", 5), ("y", 6)] {
                event.set(name, value);
            }
            event.remove("z");
            event.change(a, |_, out| out.keep())
        }
    );
    let sent = step.unwrap().apply(Record::insert(r#"{"a":0}"#)).unwrap();
    assert_eq!(sent, [Record::insert(r#"{"a":2,"x":5,"y":6}"#)]);
}
