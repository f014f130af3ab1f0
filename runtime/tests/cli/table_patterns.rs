//! Choosing the tables and columns of a source that has no catalog.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;
use weir_tests::{Finished, Runtime};

use crate::{insert, pipeline, run, values_at};

fn rows_of(tables: &[&str]) -> String {
    let line = insert(json!({"id": 1, "Email": "e", "note_1": "n", "note_x": "x"}));
    tables
        .iter()
        .map(|table| line.replace("users", table))
        .collect()
}

fn run_on(toml: &str, tables: &[&str]) -> Finished {
    run(&pipeline(toml, rows_of(tables)), "run").expect_success()
}

#[test]
fn a_name_without_its_schema_is_reported_at_the_first_row() {
    let runtime = Runtime::new();
    let mut process = runtime.start_with_stdin(["run", "--table", "o"], Stdio::piped());
    let mut input = process.take_stdin();
    input
        .write_all(rows_of(&["public.o"; 3]).as_bytes())
        .unwrap();
    process.wait_for_log("`o` in `tables` does not match table public.o");
    let stopped = process.terminate().expect_success();
    assert_eq!(stopped.stdout, "");
    assert_eq!(stopped.stderr.matches("does not match").count(), 1);
}

#[test]
fn only_the_patterns_that_matched_nothing_are_reported_at_the_end() {
    let toml = "source.tables = ['public.*', 'public.a', 'pubilc.b', '/x+/']
                source.exclude = ['*.b', '*_old']";
    let finished = run_on(toml, &["public.a", "public.b"])
        .expect_log("`pubilc.b` in `tables` has matched no table")
        .expect_log("`/x+/` in `tables` has matched no table")
        .expect_log("`*_old` in `exclude` has matched no table");
    assert_eq!(finished.stderr.matches("has matched no table").count(), 3);
}

#[test]
fn a_run_with_nothing_new_to_read_reports_no_pattern() {
    let runtime = pipeline(
        "state_dir = 'state'\nsource.tables = ['a']",
        rows_of(&["a"]),
    );
    for _ in 0..2 {
        let finished = run(&runtime, "run").expect_success();
        assert!(!finished.stderr.contains("`tables`"), "{}", finished.stderr);
    }
}

#[test]
fn exclude_wins_over_tables_and_both_take_expressions() {
    let toml = r"source.tables = ['/public\.log_\d+/', '/AUDIT\..*/i']
                 source.exclude = ['/.*_9/', 'audit.secret']";
    let tables = [
        "public.log_1",
        "public.log_1_old",
        "public.log_9",
        "audit.a",
        "audit.secret",
    ];
    assert_eq!(
        values_at(&run_on(toml, &tables), "/value/table"),
        json!(["public.log_1", "audit.a"])
    );
}

#[test]
fn exclude_works_alone_and_a_bare_name_in_it_covers_the_public_schema() {
    let finished = run_on("source.exclude = ['b']", &["a", "b", "public.b", "shop.b"])
        .expect_log("`b` in `exclude` does not match table shop.b");
    assert_eq!(values_at(&finished, "/value/table"), json!(["a", "shop.b"]));
}

#[test]
fn a_line_of_an_excluded_table_needs_no_key() {
    let keyless = r#"{"operation":"INSERT","table":"log","data":{"n":1}}"#;
    let runtime = pipeline("source.exclude = ['log']", keyless);
    assert_eq!(run(&runtime, "run").expect_success().stdout, "");
}

#[test]
fn source_columns_takes_expressions_for_tables_and_columns() {
    let toml = r"[source.columns]
                 '/t\d/' = ['id', '/email/i', '/note_\d{1,2}/']";
    assert_eq!(
        values_at(&run_on(toml, &["t1", "t10"]), "/value/data"),
        json!([{"id": 1, "Email": "e", "note_1": "n"}])
    );
}

#[test]
fn a_table_entry_takes_an_expression() {
    let toml = r"[[table]]
                 match = '/T\d/i'
                 output = { format = 'row' }";
    assert_eq!(
        values_at(&run_on(toml, &["t1", "t10"]), "/value/operation"),
        json!([null, "INSERT"])
    );
}

#[test]
fn a_broken_expression_is_refused_wherever_it_stands() {
    for toml in [
        "source.tables = ['/(/']",
        "source.exclude = ['/(/']",
        "source.columns = { '/(/' = ['id'] }",
        "source.columns = { t = ['/(/'] }",
        "[[table]]\nmatch = '/(/'",
    ] {
        run(&pipeline(toml, ""), "run")
            .expect_code(2)
            .expect_log("is not a valid regular expression");
    }
}
