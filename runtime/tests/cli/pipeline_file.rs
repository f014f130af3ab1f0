//! The pipeline file, its secret references and the flags laid over it.

use serde_json::json;
use weir_tests::Runtime;

use crate::{insert, pipeline, run, values_at};

fn row() -> String {
    insert(json!({"id": 1, "email": "a@example.com", "card": "4111111111111111"}))
}

#[test]
fn keys_match_in_any_letter_case_and_the_file_may_be_saved_by_windows() {
    let text = "\u{feff}[Source]\r\nURL = 'in.jsonl'\r\n\r\n[[Transform]]\r\nUse = 'Mask'\r\n\
        Config = { columns = ['email'] }\r\n\
        [ERRORS]\r\non-failure = 'Dead_Letter'\r\ndeadLetterTopic = 'failed'\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        let runtime = pipeline("", row());
        runtime.write("pipeline.toml", bytes);
        assert_eq!(
            values_at(&run(&runtime, "run").expect_success(), "/value/data/email"),
            json!(["***"])
        );
    }
}

#[test]
fn flags_add_to_the_usual_file_and_say_so() {
    let runtime = pipeline(
        "[[transform]]\nuse = 'mask'\nconfig.columns = ['email']",
        row(),
    );
    let flags = "run --transform mask --set columns=card --set with=last --set keep=2 \
        --opt transform.mask.config.text=# --opt topic=all";
    let finished = run(&runtime, flags)
        .expect_success()
        .expect_log("using ./pipeline.toml");
    assert_eq!(
        values_at(&finished, "/value/data"),
        json!([{"id": 1, "email": "#", "card": "***11"}])
    );
    assert!(
        finished
            .stdout
            .starts_with(r#"{"topic":"all","key":{"__table":"users","id":1},"#),
        "{}",
        finished.stdout
    );
}

#[test]
fn paths_are_relative_to_the_file_that_names_them() {
    let runtime = Runtime::new();
    runtime.write(
        "shop/p.toml",
        "state_dir = 's'\n[source]\nurl = 'in.jsonl'\n[[transform]]\nuse = 'g.wasm'\n\
         name = '${file:name}'",
    );
    runtime.write("shop/in.jsonl", row());
    runtime.write("shop/name", "n\n");
    runtime.write("shop/g.wasm", weir_tests::wat_guest("trap"));
    assert_eq!(
        values_at(
            &run(&runtime, "run shop/p.toml").expect_success(),
            "/key/id"
        ),
        json!([1])
    );
    assert!(runtime.path().join("shop/s/default.checkpoint").exists());
}

#[test]
fn references_are_resolved_and_never_printed() {
    let steps = [
        "${env:WEIR_TEXT}",
        "${file:one}",
        "${file:many:second}",
        "$${env:X}${1}",
    ]
    .map(|text| {
        format!("[[transform]]\nuse = 'mask'\nconfig = {{ columns = ['email'], text = '{text}' }}")
    });
    for (step, expected) in steps
        .iter()
        .zip(["from-env", "from-file", "b=c", "${env:X}${1}"])
    {
        let runtime = pipeline(step, row()).env("WEIR_TEXT", "from-env");
        runtime.write("one", "\u{feff}from-file\r\n");
        runtime.write("many", "# comment\nfirst=a\nsecond = b=c\r\n");
        assert_eq!(
            values_at(&run(&runtime, "run").expect_success(), "/value/data/email"),
            json!([expected])
        );
    }
    let runtime = Runtime::new().env("WEIR_SECRET", "hunter2");
    for format in ["text", "json"] {
        let failed = run(
            &runtime,
            &format!("run --source ${{env:WEIR_SECRET}} --log-format {format}"),
        )
        .expect_code(1);
        assert!(
            failed.stderr.contains("source file ***") && !failed.stderr.contains("hunter2"),
            "{}",
            failed.stderr
        );
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_remedy_and_no_value() {
    for (text, cause, remedy) in [
        (
            "[kafka]\nsasl_pasword = 'hunter2'",
            "line 3: unknown key `sasl_pasword` in `kafka`",
            "did you mean `sasl_password`?",
        ),
        (
            "[[tranform]]\nuse = 'mask'",
            "line 2: unknown key `tranform`",
            "did you mean `transform`?",
        ),
        (
            "[kafka]\nsasl_password = hunter2",
            "line 3: not valid TOML",
            "needs straight quotes",
        ),
        (
            "[kafka]\ntopic_prefix = 'a'\ntopicPrefix = 'hunter2'",
            "line 4: `topicPrefix` is already set",
            "keep one",
        ),
        (
            "[kafka]\ntopic_prefix = 'a'",
            "`kafka` needs `bootstrap`",
            "--kafka",
        ),
        (
            "[kafka]\nbootstrap = 'hunter2'",
            "line 3: `bootstrap` must list brokers",
            "HOST:PORT",
        ),
        (
            "[kafka]\nbootstrap = 'a:1'\nsasl_password = 'hunter2'",
            "`sasl_password` has no effect",
            "security_protocol",
        ),
        (
            "[kafka]\nmax_message_bytes = 1000001",
            "line 3: the size limit",
            "cannot be raised",
        ),
        (
            "[errors]\non_failure = 'hunter2'",
            "line 3: `on_failure` must be one of",
            "stop, skip, dead-letter",
        ),
        (
            "[errors]\non_oversize = 'dead-letter'",
            "asks for dead letters",
            "dead_letter_topic",
        ),
        (
            "name = '${env:WEIR_NOT_SET}'",
            "line 2: the environment variable WEIR_NOT_SET",
            "not set",
        ),
        (
            "name = '${vault:hunter2}'",
            "`${vault:...}` is not a kind of reference",
            "${env:NAME}",
        ),
        ("name = '../x'", "line 2: `name` must have", "a-z"),
        (
            "[[transform]]\nconfig = {}",
            "`transform` needs `use`",
            "line 2",
        ),
        (
            "[[transform]]\nuse = 'mask'\nlimits = { time = 5 }",
            "line 4: `time` must be a time",
            "\"2s\"",
        ),
        (
            "[[transform]]\nuse = 'mask'\nlimits = { memory = '5GiB' }",
            "limits.memory must be from",
            "4.0 GiB",
        ),
        (
            "[[transform]]\nuse = 'mask'\nwhen = { column = 'a' }",
            "`column` needs a test",
            "equals",
        ),
    ] {
        let refused = run(&pipeline(text, ""), "run")
            .expect_code(2)
            .expect_log(cause)
            .expect_log(remedy);
        assert!(
            !refused.stderr.contains("hunter2") && refused.stderr.matches("error: ").count() == 1,
            "{}",
            refused.stderr
        );
    }
}

#[test]
fn a_file_past_the_limits_is_refused() {
    run(&pipeline(&"#".repeat(4 << 20), ""), "run")
        .expect_code(2)
        .expect_log("larger than 4 MiB");
    run(
        &pipeline(&format!("protect = {}", "[".repeat(100_000)), ""),
        "run",
    )
    .expect_code(2)
    .expect_log("not valid TOML");
    run(
        &pipeline(&"[[transform]]\nuse = 'drop'\n".repeat(257), ""),
        "run",
    )
    .expect_code(2)
    .expect_log("more than 256 steps");
    run(
        &Runtime::new(),
        &format!("run --opt {}b=1", "a.".repeat(50_000)),
    )
    .expect_code(2);
}

#[test]
fn an_empty_file_is_refused() {
    for text in ["", "\u{feff}\r\n# nothing\r\n"] {
        let runtime = Runtime::new();
        runtime.write("empty.toml", text);
        run(&runtime, "run empty.toml")
            .expect_code(2)
            .expect_log("empty.toml has no settings");
    }
}
