//! `[errors]`: each stop is at its event, and a changed policy resumes there with nothing lost.

use serde_json::{Value, json};
use weir_tests::{Runtime, wat_guest};

use crate::{change, insert, pipeline, run, values_at};

const TRUNCATE: &str = "{\"operation\":\"TRUNCATE\",\"table\":\"users\",\"data\":{}}\n";

/// Returns a pipeline that has stopped at `line`, between rows 1 and 3.
#[track_caller]
fn stopped_at(line: &str, message: &str) -> Runtime {
    let runtime = pipeline(
        "state_dir = 'state'",
        insert(json!({"id": 1})) + line + &insert(json!({"id": 3})),
    );
    assert_eq!(
        values_at(
            &run(&runtime, "run").expect_code(1).expect_log(message),
            "/key/id"
        ),
        json!([1])
    );
    assert_eq!(
        run(&runtime, "run")
            .expect_code(1)
            .expect_log("at line 2")
            .stdout,
        ""
    );
    runtime
}

fn large_row() -> String {
    insert(
        json!({"id": 2, "small": "s", "photo": "p".repeat(1_200_000), "scan": "s".repeat(1_100_000), "note": "n".repeat(9000)}),
    )
}

#[test]
fn a_key_change_stops_or_becomes_a_delete_and_an_insert() {
    let moved = change(
        "UPDATE",
        json!({"id": 20, "n": 1}),
        json!({"id": 2, "n": 0}),
    );
    let split = run(
        &stopped_at(&moved, "it changes the row's key"),
        "run --opt errors.on_key_change=split",
    )
    .expect_success();
    assert_eq!(values_at(&split, "/key/id"), json!([2, 20, 3]));
    assert_eq!(
        values_at(&split, "/headers/cdc-operation"),
        json!(["DELETE", "INSERT", "INSERT"])
    );
    assert_eq!(
        values_at(&split, "/value/data"),
        json!([{}, {"id": 20, "n": 1}, {"id": 3}])
    );
    assert_eq!(
        values_at(&split, "/value/oldData"),
        json!([{"id": 2, "n": 0}, null, null])
    );
}

#[test]
fn a_split_stops_if_its_insert_would_lack_a_column_that_is_published() {
    let runtime = stopped_at(
        &change("UPDATE", json!({"id": 20}), json!({"id": 2, "body": "b"})),
        "changes the row's key",
    );
    run(&runtime, "run --opt errors.on_key_change=split")
        .expect_code(1)
        .expect_log("would lack column body");
    let dropped = run(
        &runtime,
        "run --opt errors.on_key_change=split --transform drop --set columns=body",
    )
    .expect_success();
    assert_eq!(values_at(&dropped, "/key/id"), json!([2, 20, 3]));
}

#[test]
fn a_key_change_that_a_step_fails_is_reported_as_the_update_and_none_of_it_goes_out() {
    let moved = change(
        "UPDATE",
        json!({"id": 20, "note": ""}),
        json!({"id": 2, "note": ""}),
    )
    .replacen(r#""note":"""#, r#""note":"!""#, 1);
    let runtime = pipeline(
        "errors = { on_key_change = 'split', on_failure = 'skip' }",
        moved,
    );
    runtime.write("guest.wasm", wat_guest("trap"));
    assert_eq!(
        run(&runtime, "run --transform guest.wasm")
            .expect_success()
            .expect_log("skipped UPDATE of users")
            .stdout,
        ""
    );
}

#[test]
fn a_truncate_stops_or_is_skipped_or_emitted() {
    let skipped = run(
        &stopped_at(TRUNCATE, "TRUNCATE of users"),
        "run --opt errors.on_truncate=skip",
    )
    .expect_success();
    assert_eq!(
        values_at(&skipped.expect_log("skipped TRUNCATE of users"), "/key"),
        json!([{"id": 3}])
    );
    let emitted = run(
        &stopped_at(TRUNCATE, "on_truncate"),
        "run --opt errors.on_truncate=emit",
    )
    .expect_success();
    assert_eq!(
        values_at(&emitted, "/key"),
        json!([{"__table": "users"}, {"id": 3}])
    );
    assert_eq!(
        values_at(&emitted, "/value/operation"),
        json!(["TRUNCATE", "INSERT"])
    );
}

#[test]
fn skipping_failures_never_skips_a_truncate_a_key_change_or_a_large_row() {
    for line in [
        TRUNCATE.into(),
        change("UPDATE", json!({"id": 20}), json!({"id": 2})),
        large_row(),
    ] {
        assert_eq!(
            run(
                &stopped_at(&line, "line 2"),
                "run --opt errors.on_failure=skip"
            )
            .expect_code(1)
            .stdout,
            ""
        );
    }
}

#[test]
fn a_policy_can_be_set_for_some_tables() {
    let toml = "[[table]]\nmatch = 'us*'\nerrors = { on_truncate = 'skip' }";
    let stopped = run(
        &pipeline(
            toml,
            TRUNCATE.to_owned() + &TRUNCATE.replace("users", "orders"),
        ),
        "run",
    )
    .expect_code(1);
    stopped
        .expect_log("skipped TRUNCATE of users")
        .expect_log("error: TRUNCATE of orders at line 2");
}

#[test]
fn an_oversize_row_stops_and_passes_once_a_step_drops_its_large_columns() {
    let message = "bytes, over the limit of 1000000; \
        its largest columns are photo (1200002 bytes), scan (1100002 bytes), note";
    let passed = run(
        &stopped_at(&large_row(), message),
        "run --transform drop --set columns=photo,scan",
    )
    .expect_success();
    assert_eq!(values_at(&passed, "/key/id"), json!([2, 3]));
}

#[test]
fn omitting_columns_leaves_out_the_largest_and_names_them() {
    let passed = run(
        &stopped_at(&large_row(), "omit-columns"),
        "run --opt errors.on_oversize=omit-columns",
    )
    .expect_success();
    assert_eq!(
        values_at(&passed, "/headers/cdc-omitted-columns"),
        json!([r#"["photo","scan"]"#, null])
    );
    assert_eq!(
        values_at(&passed, "/value/data")[0],
        json!({"id": 2, "small": "s", "note": "n".repeat(9000)})
    );
    let large_key = insert(json!({"id": "k".repeat(600_000), "n": 1}));
    run(
        &pipeline("errors.on_oversize = 'omit-columns'", large_key),
        "run",
    )
    .expect_code(1)
    .expect_log("over the limit");
}

#[test]
fn the_size_limit_is_exact_on_standard_output_too() {
    let row = |length| insert(json!({"id": 1, "text": "x".repeat(length)}));
    let record = &run(&pipeline("", row(0)), "run").json_lines()[0];
    let headers: usize = record["headers"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| name.len() + value.as_str().unwrap().len())
        .sum();
    let room =
        1_000_000 - headers - record["key"].to_string().len() - record["value"].to_string().len();
    let stopped = run(&pipeline("", row(room) + &row(room + 1)), "run").expect_code(1);
    assert_eq!(
        stopped
            .expect_log("line 2: the message for topic users has 1000001 bytes")
            .json_lines()
            .len(),
        1
    );
}

#[test]
fn a_dead_letter_takes_the_events_place_and_holds_no_value_unless_asked() {
    let toml = "errors = { on_failure = 'dead-letter', on_oversize = 'dead-letter', \
        dead_letter_topic = 'failed' }\n\
        [[transform]]\nuse = 'guest.wasm'\nname = 'geo'";
    let runtime = pipeline(
        toml,
        insert(json!({"id": 1, "note": "secret!"})) + &large_row() + &insert(json!({"id": 3})),
    );
    runtime.write("guest.wasm", wat_guest("quote"));
    let finished = run(&runtime, "run --name shop").expect_success();
    assert_eq!(
        values_at(&finished, "/topic"),
        json!(["failed", "failed", "users"])
    );
    assert_eq!(
        values_at(&finished, "/value/failure"),
        json!(["transform", "oversize", null])
    );
    let letter = &finished.json_lines()[0];
    assert_eq!(
        (&letter["key"], &letter["value"]["source"]["line"]),
        (&json!({"__table": "users", "id": 1}), &json!(1))
    );
    for (name, value) in [
        ("topic", "users"),
        ("connector.name", "shop"),
        ("stage", "TRANSFORMATION"),
        ("class.name", "geo"),
    ] {
        assert_eq!(letter["headers"][format!("__connect.errors.{name}")], value);
    }
    assert!(!finished.stdout.contains("secret") && !finished.stderr.contains("secret"));

    let with_payload = run(&runtime, "run --opt errors.dead_letter_payload=true").expect_success();
    assert_eq!(
        values_at(&with_payload, "/value/original/data/note"),
        json!(["secret!", null, null])
    );
    assert_eq!(
        values_at(&with_payload, "/value/originalOmitted"),
        json!([Value::Null, true, Value::Null])
    );
}
