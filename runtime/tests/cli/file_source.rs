//! JSON Lines in, JSON Lines out.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;
use weir_tests::{Runtime, Signal};

use crate::{change, insert, pipeline, run, values_at};

#[test]
fn a_record_has_the_contracts_topic_key_headers_and_envelope() {
    let line = r#"{"key":{"b":2,"a":"x"},"table":"public.orders","operation":"UPDATE","timestamp":"2026-10-15T10:30:00.50+02:00",
        "data":{"a":"x","b":2,"n":1.10,"doc":{ "big": 9007199254740993 }},"oldData":{"a":"x","b":2}}"#;
    let finished = Runtime::new()
        .run_with_input(["run", "--opt", "topicPrefix=cdc-"], line.replace('\n', ""))
        .expect_success();
    let expected = concat!(
        r#"{"topic":"cdc-public.orders","key":{"b":2,"a":"x"},"#,
        r#""headers":{"cdc-table":"public.orders","cdc-operation":"UPDATE","content-type":"application/json"},"#,
        r#""value":{"operation":"UPDATE","table":"public.orders","timestamp":"2026-10-15T08:30:00.5+00:00","#,
        r#""data":{"a":"x","b":2,"n":1.10,"doc":{"big":9007199254740993}},"oldData":{"a":"x","b":2}}}"#,
        "\n"
    );
    assert_eq!(finished.stdout, expected);
}

#[test]
fn every_form_of_delete_has_its_rows_key() {
    let row = json!({"id": 7, "n": 1});
    let only_key =
        r#"{"operation":"DELETE","table":"users","key":{"id":7},"data":{}}"#.to_owned() + "\n";
    let forms = [
        change("DELETE", json!({}), row.clone()),
        change("DELETE", row.clone(), row.clone()),
        only_key,
    ];
    let no_old = r#"{"operation":"DELETE","table":"users","key":{"id":7},"data":{"id":7,"n":1}}"#;
    let finished = run(&pipeline("", forms.concat() + no_old), "run").expect_success();
    assert_eq!(
        values_at(&finished, "/key"),
        json!(vec![json!({"id": 7}); 4])
    );
    assert_eq!(
        values_at(&finished, "/value/data"),
        json!([{}, row, {}, row])
    );
    assert_eq!(
        values_at(&finished, "/value/oldData"),
        json!([row, row, {"id": 7}, null])
    );
}

#[test]
fn debezium_envelopes_and_bare_rows_are_read() {
    let debezium = r#"{"op":"c","before":null,"after":{"id":1},"source":{"schema":"dbo","table":"t","ts_ms":1000}}"#;
    let finished = run(&pipeline("", debezium), "run --key id").expect_success();
    let value = json!({"operation": "INSERT", "table": "dbo.t", "timestamp": "1970-01-01T00:00:01+00:00", "data": {"id": 1}});
    assert_eq!(values_at(&finished, "/value"), json!([value]));
    let finished = run(
        &pipeline("", "{\"id\":1,\"a\":2}\n{\"a\":3,\"id\":2}"),
        "run --table t --key id",
    )
    .expect_success();
    assert!(
        finished.stdout.contains(r#""data":{"id":1,"a":2}"#)
            && finished.stdout.contains(r#""data":{"a":3,"id":2}"#)
    );
}

#[test]
fn a_byte_order_mark_crlf_and_blank_lines_just_work() {
    let input = format!(
        "\u{feff}{}\n  \n{}",
        insert(json!({"id": 1})),
        insert(json!({"id": 2}))
    )
    .replace('\n', "\r\n");
    assert_eq!(
        values_at(
            &run(&pipeline("", input), "run").expect_success(),
            "/key/id"
        ),
        json!([1, 2])
    );
}

#[test]
fn interleaved_tables_keep_their_order_across_batches_and_workers() {
    let line = |id: u64| {
        insert(json!({"id": id, "email": "a@example.com"}))
            .replace("users", &format!("t{}", id % 7))
    };
    let runtime = pipeline("workers = 4", (0..6000).map(line).collect::<String>());
    let finished = run(&runtime, "run --transform mask --set columns=email").expect_success();
    assert_eq!(
        values_at(&finished, "/key/id"),
        json!(Vec::from_iter(0..6000))
    );
    assert!(!finished.stdout.contains('@'));
}

#[test]
fn a_malformed_line_is_named_and_nothing_is_lost_once_it_is_mended() {
    let good = |id: u64| insert(json!({"id": id}));
    for (bad, cause) in [
        (&b"{\"operation\":\"INSERT\",\"data\":{\"id\":secret"[..], "the line is not valid JSON"),
        (b"[\"secret\"]", "the line is not a JSON object"),
        (b"{\"id\":\"secret\"}", "the line has no `operation`"),
        (b"{\"operation\":\"INSERT\",\"table\":\"t\",\"data\":{\"id\":\"secret\"}}", "the line has \
            no `key`"),
        (
            b"{\"operation\":\"INSERT\",\"table\":\"t\",\"key\":{\"id\":1},\"data\":{\"id\":\"secret\"}}",
            "column id differs",
        ),
        (
            b"{\"operation\":\"INSERT\",\"table\":\"t\",\"key\":{\"id\":1},\"data\":{\"a\":1,\"a\":\"secret\"}}",
            "column a twice",
        ),
        (b"{\"secret\":\"caf\xe9\"}", "is not UTF-8"),
    ] {
        let runtime = pipeline("", [good(1).as_bytes(), bad, b"\n", good(3).as_bytes()].concat());
        let stopped = run(&runtime, "run --state-dir state").expect_code(1).expect_log("line 2").expect_log(cause);
        assert_eq!(values_at(&stopped, "/key/id"), json!([1]));
        assert!(!stopped.stderr.contains("secret"), "{}", stopped.stderr);
        runtime.write("in.jsonl", [good(1), good(2), good(3)].concat());
        assert_eq!(values_at(&run(&runtime, "run --state-dir state").expect_success(), "/key/id"), json!([2, 3]));
    }
}

#[test]
fn a_line_past_the_limit_is_refused() {
    run(&pipeline("", vec![b'x'; (64 << 20) + 1]), "run")
        .expect_code(1)
        .expect_log("line 1 is longer than 64 MiB");
}

#[test]
fn a_checkpoint_goes_on_with_a_longer_file_and_refuses_another() {
    let line = |id: u64| insert(json!({"id": id}));
    let runtime = pipeline("state_dir = 'state'", line(1));
    run(&runtime, "run").expect_success();
    runtime.write("in.jsonl", line(1) + &line(2));
    assert_eq!(
        values_at(&run(&runtime, "run").expect_success(), "/key/id"),
        json!([2])
    );
    runtime.write("in.jsonl", line(5) + &line(6) + &line(7));
    run(&runtime, "run")
        .expect_code(1)
        .expect_log("is not the source that this pipeline's checkpoint belongs to");
    run(&runtime, "remove").expect_success();
    assert_eq!(
        values_at(&run(&runtime, "run").expect_success(), "/key/id"),
        json!([5, 6, 7])
    );
}

#[test]
fn a_trial_leaves_nothing_behind() {
    let runtime = pipeline("", insert(json!({"id": 1})));
    for _ in 0..2 {
        assert_eq!(
            values_at(&run(&runtime, "run").expect_success(), "/key/id"),
            json!([1])
        );
    }
    assert!(!runtime.path().join(".weir").exists());
}

#[test]
fn a_line_on_an_open_pipe_goes_out_at_once_and_a_signal_stops_cleanly() {
    for signal in [Signal::INT, Signal::TERM] {
        let runtime = Runtime::new();
        let mut process = runtime.start_with_stdin(["run"], Stdio::piped());
        let mut input = process.take_stdin();
        input
            .write_all(insert(json!({"id": 1})).as_bytes())
            .unwrap();
        process.wait_for_output(r#""key":{"id":1}"#);
        process.signal(signal);
        process
            .wait()
            .expect_success()
            .expect_log("stopped after 1 record");
    }
}
