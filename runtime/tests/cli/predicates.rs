//! `when`.

use serde_json::{Value, json};
use weir_tests::wat_guest;

use crate::{change, insert, pipeline, run, values_at};

/// Returns the ids of the events that a filter with this predicate discards, of those numbered from
/// 1.
#[track_caller]
fn discarded(when: &str, events: &[String]) -> Vec<usize> {
    let runtime = pipeline(
        &format!("[[transform]]\nuse = 'filter'\nwhen = {{ {when} }}"),
        events.concat(),
    );
    let kept = values_at(&run(&runtime, "run").expect_success(), "/key/id");
    (1..=events.len())
        .filter(|id| !kept.as_array().unwrap().contains(&json!(id)))
        .collect()
}

fn with_values(values: Value) -> Vec<String> {
    values
        .as_array()
        .unwrap()
        .iter()
        .zip(1..)
        .map(|(value, id)| insert(json!({"id": id, "v": value})))
        .collect()
}

#[test]
fn a_column_is_tested_by_value_and_null_matches_nothing() {
    let events = with_values(json!([
        42,
        "42",
        7.5,
        "9007199254740993",
        "abc",
        null,
        true,
        "2026-10-15"
    ]));
    for (test, expected) in [
        ("equals = 42", &[1, 2][..]),
        ("equals = 42.0", &[1, 2]),
        ("equals = true", &[7]),
        ("equals = 9007199254740992", &[]),
        ("in = ['abc', 9007199254740993]", &[4, 5]),
        ("matches = 'a|4.'", &[1, 2]),
        ("less_than = 42", &[3]),
        ("at_most = 42", &[1, 2, 3]),
        ("greater_than = 9007199254740992", &[4]),
        ("at_least = '2026-01-01', less_than = '2027-01-01'", &[8]),
        ("is_null = true", &[6]),
    ] {
        assert_eq!(
            discarded(&format!("column = 'v', {test}"), &events),
            expected,
            "{test}"
        );
    }
}

#[test]
fn a_path_is_followed_into_objects_arrays_and_text_that_holds_json() {
    let events = with_values(
        json!([{"a": "x"}, [{"a": "y"}, {"a": "x"}], "{\"a\":\"x\"}", {"a": "y"}, {}, "plain"]),
    );
    assert_eq!(
        discarded("column = 'v/a', equals = 'x'", &events),
        [1, 2, 3]
    );
    assert_eq!(
        discarded("not = { column = 'v/a', equals = 'x' }", &events),
        [4, 5]
    );
    assert_eq!(discarded("column = 'v/a', exists = false", &events), [5]);
}

#[test]
fn a_filter_keeps_what_it_cannot_judge() {
    let events = [
        insert(json!({"id": 1, "v": "x"})),
        insert(json!({"id": 2, "v": "y"})),
        change("DELETE", json!({}), json!({"id": 3})),
        change("DELETE", json!({}), json!({"id": 4, "v": "x"})),
        change("UPDATE", json!({"id": 5}), Value::Null),
        insert(json!({"id": 6})),
    ];
    for (when, expected) in [
        ("column = 'v', equals = 'x'", &[1, 4][..]),
        ("not = { column = 'v', equals = 'x' }", &[2]),
        ("column = 'v', exists = false", &[6]),
        (
            "any = [{ column = 'v', equals = 'x' }, { operation = 'delete' }]",
            &[1, 3, 4],
        ),
        (
            "not = { all = [{ column = 'v', equals = 'x' }, { operation = 'insert' }] }",
            &[2, 3, 4, 5],
        ),
        (
            "table = 'us*', operation = ['update', 'DELETE']",
            &[3, 4, 5],
        ),
        ("table = 'orders'", &[]),
    ] {
        assert_eq!(discarded(when, &events), expected, "{when}");
    }
}

#[test]
fn changed_needs_a_before_image() {
    let update = |id: u64, old: Value| change("UPDATE", json!({"id": id, "v": 1}), old);
    let events = [
        update(1, json!({"id": 1, "v": 1})),
        update(2, json!({"id": 2, "v": 0})),
        update(3, Value::Null),
        insert(json!({"id": 4, "v": 1})),
    ];
    assert_eq!(discarded("column = 'v', changed = false", &events), [1]);
    assert_eq!(discarded("column = 'v', changed = true", &events), [2, 4]);
}

#[test]
fn a_row_that_crosses_a_filter_is_deleted_or_inserted_downstream() {
    let row = |status| json!({"id": 1, "status": status});
    let events = [
        insert(row("open")),
        change("UPDATE", row("hidden"), row("open")),
        change("UPDATE", row("hidden"), row("hidden")),
        change("UPDATE", row("open"), row("hidden")),
        change("UPDATE", row("done"), row("open")),
    ];
    let runtime = pipeline(
        "[[transform]]\nuse = 'filter'\nwhen = { column = 'status', equals = 'hidden' }",
        events.concat(),
    );
    let finished = run(&runtime, "run").expect_success();
    assert_eq!(
        values_at(&finished, "/value/operation"),
        json!(["INSERT", "DELETE", "INSERT", "UPDATE"])
    );
    assert!(!finished.stdout.contains("hidden"), "{}", finished.stdout);
}

#[test]
fn a_privacy_step_runs_unless_its_test_is_false_on_both_images() {
    let row = |country: &str| json!({"id": 1, "country": country, "name": "secret"});
    let events = [
        insert(row("US")),
        insert(row("DE")),
        change("UPDATE", row("US"), row("DE")),
        change("UPDATE", row("DE"), row("US")),
        change("UPDATE", row("US"), row("FR")),
        change("UPDATE", json!({"id": 1, "name": "secret"}), Value::Null),
        change("DELETE", json!({}), json!({"id": 1, "name": "secret"})),
        change("DELETE", json!({}), row("US")),
    ];
    for step in ["mask", "drop"] {
        let toml = format!(
            "[[transform]]\nuse = '{step}'\nconfig.columns = ['name']\n\
             when = {{ column = 'country', equals = 'DE' }}"
        );
        let finished = run(&pipeline(&toml, events.concat()), "run").expect_success();
        let shown: Vec<_> = finished
            .stdout
            .lines()
            .map(|line| line.matches("secret").count())
            .collect();
        assert_eq!(shown, [1, 0, 0, 0, 2, 0, 0, 1], "{step}");
    }
}

#[test]
fn a_predicate_sees_the_event_as_earlier_steps_left_it_and_works_on_custom_steps() {
    let toml = "[[transform]]\nuse = 'route'\nconfig.topic = 'big'\n\
        when = { column = 'n', at_least = 10 }\n\
        [[transform]]\nuse = 'guest.wasm'\nwhen.topic = 'b*'\n\
        [[transform]]\nuse = 'route'\nconfig.topic = 'graves'\nwhen.tombstone = true";
    let row = |id: u64, n: u64, note| insert(json!({"id": id, "n": n, "note": note}));
    let runtime = pipeline(toml, row(1, 1, "!") + &row(2, 10, "") + &row(3, 10, "!"));
    runtime.write("guest.wasm", wat_guest("tombstone"));
    let finished = run(&runtime, "run").expect_success();
    assert_eq!(
        values_at(&finished, "/topic"),
        json!(["users", "big", "graves"])
    );
    assert_eq!(finished.json_lines()[2]["value"], Value::Null);
}

#[test]
fn a_filter_without_a_predicate_is_refused() {
    run(&pipeline("", ""), "run --transform filter")
        .expect_code(2)
        .expect_log("would discard every event");
}
