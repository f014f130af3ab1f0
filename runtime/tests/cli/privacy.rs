//! The rules that keep data in, as far as they hold without a schema.

use serde_json::{Value, json};
use weir_tests::{Runtime, wat_guest};

use crate::{change, insert, pipeline, run, values_at};

fn step(name: &str, config: &str) -> String {
    format!("[[transform]]\nuse = '{name}'\nconfig = {{ {config} }}\n")
}

fn row(id: u64, tenant: &str) -> Value {
    json!({"id": id, "tenant": tenant, "email": "secret@example.com", "doc": {"phone": "555-0100-22", "n": 1}})
}

#[track_caller]
fn assert_refused(toml: &str, message: &str) {
    let runtime = pipeline(toml, insert(row(1, "a")));
    runtime.write("tombstone.wasm", wat_guest("tombstone"));
    assert_eq!(
        run(&runtime, "run")
            .expect_code(2)
            .expect_log(message)
            .stdout,
        ""
    );
}

#[test]
fn the_key_follows_a_hashed_column_for_deletes_and_tombstones_too() {
    let events = [
        insert(row(42, "a")),
        change("UPDATE", row(42, "b"), row(42, "a")),
        change("DELETE", json!({}), json!({"id": "42"})),
        insert(row(42, "!")),
    ];
    let runtime = pipeline(
        &(step(
            "hash",
            "columns = ['id'], key = 'a key that is long enough'",
        ) + &step("./tombstone.wasm", "")),
        events.concat(),
    );
    runtime.write("tombstone.wasm", wat_guest("tombstone"));
    let finished = run(&runtime, "run").expect_success();
    let hashed = &values_at(&finished, "/value/data/id")[0];
    assert_eq!(hashed.as_str().unwrap().len(), 64);
    assert_eq!(
        values_at(&finished, "/key/id"),
        json!([hashed, hashed, hashed, hashed])
    );
    assert_eq!(
        values_at(&finished, "/value/oldData/id"),
        json!([null, hashed, hashed, null])
    );
    assert_eq!(finished.json_lines()[3]["value"], Value::Null);
}

#[test]
fn a_key_column_cannot_be_dropped_masked_or_changed_for_some_events() {
    assert_refused(
        &step("drop", "columns = ['id']"),
        "it removes key column id\n  help: to hide a key column and keep its rows apart, \
         use the `hash`",
    );
    assert_refused(
        &step("mask", "columns = ['i*']"),
        "changes key column id in a way that could merge different rows",
    );
    assert_refused(
        &(step(
            "hash",
            "columns = ['id'], key = 'a key that is long enough'",
        ) + "when.operation = 'insert'"),
        "for some events only",
    );
    assert_refused(
        &(step("key", "columns = ['tenant']") + "when.operation = 'insert'"),
        "for some events only",
    );
    assert_refused(
        &(step("key", "columns = ['email']") + &step("mask", "columns = ['email']")),
        "changes key column email",
    );
}

#[test]
fn a_privacy_step_that_comes_too_late_is_refused() {
    let mask = step("mask", "columns = ['tenant']");
    assert_refused(
        &(step("route", "topic = 't.{tenant}'") + &mask),
        "too late to hide column tenant: step route has already copied it to the topic",
    );
    assert_refused(
        &(step("./tombstone.wasm", "") + &mask),
        "step test has already replaced the value with a body",
    );
    let other_column = step("route", "topic = 't.{tenant}'") + &step("mask", "columns = ['email']");
    assert_eq!(
        values_at(
            &run(&pipeline(&other_column, insert(row(1, "a"))), "run").expect_success(),
            "/topic"
        ),
        json!(["t.a"])
    );
}

#[test]
fn a_value_that_a_mask_cannot_decode_fails_the_event() {
    let runtime = pipeline(
        &step("mask", "columns = ['doc/phone']"),
        insert(json!({"id": 1, "doc": "{\"phone\": secret"})),
    );
    let failed = run(&runtime, "run")
        .expect_code(1)
        .expect_log("step mask failed the event");
    assert!(
        failed.stdout.is_empty() && !failed.stderr.contains("secret"),
        "{}",
        failed.stderr
    );
}

#[test]
fn without_a_schema_a_name_that_matches_nothing_is_a_warning() {
    let toml = step("mask", "columns = ['emial']");
    run(&pipeline(&toml, insert(row(1, "a"))), "run")
        .expect_success()
        .expect_log("step mask names column emial, which users has not had");
    let optional = run(
        &pipeline(&(toml + "optional = true"), insert(row(1, "a"))),
        "run",
    )
    .expect_success();
    assert!(!optional.stderr.contains("emial"));
}

#[test]
fn an_update_that_changes_the_topic_is_a_key_change() {
    let unmoved = change(
        "UPDATE",
        json!({"id": 1, "tenant": "a", "n": 2}),
        json!({"id": 1, "tenant": "a", "n": 1}),
    );
    let runtime = pipeline(
        &step("route", "topic = 't.{tenant}'"),
        unmoved + &change("UPDATE", row(1, "b"), row(1, "a")),
    );
    let stopped = run(&runtime, "run")
        .expect_code(1)
        .expect_log("at line 2: it changes the row's topic");
    assert_eq!(values_at(&stopped, "/topic"), json!(["t.a"]));
    let split = run(&runtime, "run --opt errors.on_key_change=split").expect_success();
    assert_eq!(values_at(&split, "/topic"), json!(["t.a", "t.a", "t.b"]));
    assert_eq!(
        values_at(&split, "/value/operation"),
        json!(["UPDATE", "DELETE", "INSERT"])
    );
}

#[test]
fn tables_share_a_topic_only_with_the_table_in_their_keys() {
    let runtime = pipeline(
        &step("route", "topic = 'all'"),
        insert(row(1, "a")) + &insert(row(1, "a")).replace("users", "staff"),
    );
    run(&runtime, "run --opt errors.on_failure=skip")
        .expect_code(2)
        .expect_log("users and staff both go to topic all")
        .expect_log("table_in_key");
    let shared = run(
        &runtime,
        "run --opt transform.route.config.table_in_key=true",
    )
    .expect_success();
    assert_eq!(
        values_at(&shared, "/key"),
        json!([{"__table": "users", "id": 1}, {"__table": "staff", "id": 1}])
    );
}

#[test]
fn only_listed_columns_and_tables_enter() {
    let runtime = pipeline(
        "source.columns.users = ['id', 'ten*']",
        insert(row(1, "a")) + &insert(row(1, "a")).replace("users", "staff"),
    );
    let omitted = run(&runtime, "run")
        .expect_success()
        .expect_log("column email of users is not in")
        .expect_log("table staff is not in");
    assert_eq!(
        values_at(&omitted, "/value/data"),
        json!([{"id": 1, "tenant": "a"}])
    );
    assert_eq!(
        run(&runtime, "run --opt source.on_unlisted=stop")
            .expect_code(1)
            .expect_log("column email of users")
            .stdout,
        ""
    );
    run(&runtime, "run --opt source.columns.users=tenant")
        .expect_code(2)
        .expect_log("key column id of users is not in");
}

/// Returns a pipeline that has run `before`, and now has `after` and one more row.
fn edited(before: &str, after: &str) -> Runtime {
    let runtime = pipeline(
        &format!("state_dir = 'state'\n{before}"),
        insert(row(1, "a")),
    );
    run(&runtime, "run").expect_success();
    runtime.write(
        "pipeline.toml",
        format!("source.url = 'in.jsonl'\nstate_dir = 'state'\n{after}"),
    );
    runtime.write("in.jsonl", insert(row(1, "a")) + &insert(row(2, "a")));
    runtime
}

#[test]
fn a_restart_that_would_expose_a_column_or_change_keys_needs_accept_change() {
    let mask = step("mask", "columns = ['email']");
    let path = step("mask", "columns = ['doc/phone']");
    let flatten = step("flatten", "columns = ['doc']");
    let hash = |key| {
        step(
            "hash",
            &format!("columns = ['id'], key = 'the {key} key that is long enough'"),
        )
    };
    for (before, after, message) in [
        (&mask, String::new(), "could expose column email of users"),
        (
            &mask,
            mask.clone() + "when.operation = 'update'",
            "could expose column email",
        ),
        (
            &path,
            step("mask", "columns = ['doc/n']"),
            "could expose column doc/phone",
        ),
        (
            &(flatten.clone() + &step("mask", "columns = ['doc.phone']")),
            flatten.clone(),
            "could expose column doc.phone",
        ),
        (
            &hash("first"),
            hash("second"),
            "other keys than it has so far",
        ),
        (&String::new(), hash("first"), "other keys"),
        (
            &String::new(),
            step("key", "columns = ['tenant']"),
            "other keys",
        ),
    ] {
        let runtime = edited(before, &after);
        assert_eq!(
            run(&runtime, "run")
                .expect_code(1)
                .expect_log(message)
                .expect_log("--accept-change")
                .stdout,
            ""
        );
        assert_eq!(
            run(&runtime, "run --accept-change")
                .expect_success()
                .json_lines()
                .len(),
            1
        );
        runtime.write(
            "in.jsonl",
            (1..=3).map(|id| insert(row(id, "a"))).collect::<String>(),
        );
        assert_eq!(run(&runtime, "run").expect_success().json_lines().len(), 1);
    }
}

#[test]
fn a_restart_that_hides_as_much_and_keeps_its_keys_just_runs() {
    let hash = |columns| {
        step(
            "hash",
            &format!("columns = [{columns}], key = 'a key that is long enough'"),
        )
    };
    for (before, after) in [
        (
            step("mask", "columns = ['email']"),
            step("drop", "columns = ['email', 'doc']"),
        ),
        (
            step("mask", "columns = ['doc/phone']"),
            step("mask", "columns = ['doc']"),
        ),
        (hash("'id'"), hash("'id', 'email'")),
    ] {
        assert_eq!(
            run(&edited(&before, &after), "run")
                .expect_success()
                .json_lines()
                .len(),
            1
        );
    }
}

#[test]
fn a_protected_column_that_no_step_changes_is_refused() {
    assert_refused(
        &format!("protect = ['email']\n{}", step("mask", "columns = ['doc']")),
        "protected column email of users enters",
    );
}

#[test]
fn the_tripwire_finds_a_protected_value_wherever_it_stands() {
    let hiding = format!(
        "protect = ['email', 'doc/phone']\n{}",
        step("mask", "columns = ['email', 'doc/phone']")
    );
    let with = |name: &str, value: Value| {
        let mut row = row(1, "a");
        row[name] = value;
        row
    };
    let quoted = json!({"id": 1, "email": "se\"cret\\one", "note": "or se\"cret\\one"});
    for (steps, event, message) in [
        (
            "",
            insert(with("note", json!("write to secret@example.com"))),
            "column email is still in column note",
        ),
        (
            "",
            insert(with("list", json!([{"fax": "555-0100-22"}]))),
            "column doc is still in column list",
        ),
        ("", insert(quoted), "column email is still in column note"),
        (
            "",
            insert(with("id", json!("secret@example.com"))),
            "column email is still in column id",
        ),
        (
            "",
            change(
                "UPDATE",
                json!({"id": 1, "note": "secret@example.com"}),
                row(1, "a"),
            ),
            "is still in column note",
        ),
        (
            "[[transform]]\nuse = 'drop'\nconfig.columns = ['tenant']\nwhen.operation = 'read'",
            insert(row(1, "555-0100-22")),
            "column tenant",
        ),
    ] {
        let failed = run(&pipeline(&format!("{hiding}{steps}"), event), "run")
            .expect_code(1)
            .expect_log(message);
        assert!(
            failed.stdout.is_empty()
                && !failed.stderr.contains("cret")
                && !failed.stderr.contains("0100"),
            "{}",
            failed.stderr
        );
    }
    let clean = [
        row(1, "a"),
        json!({"id": 2, "email": "short", "note": "short"}),
        json!({"id": 3, "email": "operation"}),
    ];
    assert_eq!(
        run(&pipeline(&hiding, clean.map(insert).concat()), "run")
            .expect_success()
            .json_lines()
            .len(),
        3
    );
}

#[test]
fn the_tripwire_passes_a_number_that_turns_up_inside_a_digest() {
    let digest = format!("ab{}123456{}", "0".repeat(28), "f".repeat(28));
    let hiding = format!("protect = ['pin']\n{}", step("drop", "columns = ['pin']"));
    run(
        &pipeline(
            &hiding,
            insert(json!({"id": 1, "pin": 123_456, "sum": digest})),
        ),
        "run",
    )
    .expect_success();
    run(
        &pipeline(
            &hiding,
            insert(json!({"id": 1, "pin": 123_456, "note": "pin-123456"})),
        ),
        "run",
    )
    .expect_code(1);
}
