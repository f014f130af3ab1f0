//! Guests that misbehave are stopped or denied, and cost only the event that they did it on.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};
use weir_tests::{Runtime, wat_guest};

use crate::{insert, pipeline, run, values_at};

/// Forty rows, of which the guest acts on those in `marked`.
fn with_guest(guest: &str, step: &str, marked: &[u64]) -> Runtime {
    let row = |id| {
        insert(
            json!({"id": id, "email": "secret@example.com", "note": if marked.contains(&id) { "!" } else { "" }}),
        )
    };
    let runtime = pipeline(
        &format!("[[transform]]\nuse = 'guest.wasm'\n{step}"),
        (1..=40).map(row).collect::<String>(),
    );
    runtime.write("guest.wasm", wat_guest(guest));
    runtime
}

fn ids(range: impl IntoIterator<Item = u64>) -> Value {
    range.into_iter().collect()
}

#[track_caller]
fn assert_stopped(guest: &str, step: &str, message: &str) {
    let runtime = with_guest(guest, step, &[23]);
    let stopped = run(&runtime, "run --state-dir state").expect_code(1);
    let stopped = stopped
        .expect_log("error: INSERT of users {\"id\":23} at line 23: step test ")
        .expect_log(message);
    assert_eq!(values_at(&stopped, "/key/id"), ids(1..=22));
    assert!(!stopped.stderr.contains("secret@"), "{}", stopped.stderr);

    runtime.write("pipeline.toml", "source.url = 'in.jsonl'");
    let resumed = run(&runtime, "run --state-dir state").expect_success();
    assert_eq!(values_at(&resumed, "/key/id"), ids(23..=40));
}

macro_rules! stopped {
    ($($test:ident: $guest:literal, $step:literal, $message:literal;)*) => {$(
        #[test]
        fn $test() {
            assert_stopped($guest, $step, $message);
        }
    )*};
}

stopped! {
    an_endless_loop_is_stopped: "loop", "limits.time = '300ms'", "ran past its time limit of 300ms";
    a_sleep_uses_up_the_time_limit:
        "sleep", "limits.time = '300ms'", "ran past its time limit of 300ms";
    growing_memory_is_stopped:
        "grow", "limits.memory = '8MiB'", "more than its memory limit of 8.0 MiB";
    a_growing_table_counts_as_memory:
        "grow-table", "limits.memory = '16MiB'", "more than its memory limit";
    a_stack_overflow_is_stopped: "recurse", "", "overflowed its stack of 1.0 MiB";
    a_stack_limit_can_be_set: "recurse", "limits.stack = '8MiB'", "overflowed its stack of 8.0 MiB";
    a_trap_is_stopped: "trap", "", "trapped";
    hoarding_own_handles_is_stopped: "handles", "limits.handles = 50", "held more than 50 handles";
    hoarding_host_handles_is_stopped:
        "host-handles", "limits.handles = 50", "held more than 50 handles";
    a_flood_of_output_is_stopped: "flood", "", "wrote more than 64.0 KiB to its standard output";
    a_huge_result_is_stopped: "huge", "", "returned more than 16.0 MiB";
    a_split_into_too_many_is_stopped: "split", "limits.events = 2", "into more than 2";
    bad_json_is_refused: "bad-json", "", "returned a row that is not valid JSON";
    a_pointer_out_of_bounds_is_refused:
        "bad-pointer", "", "a value that the interface does not allow";
    too_few_outcomes_are_refused: "too-few", "", "too few outcomes";
    too_many_outcomes_are_refused: "too-many", "", "too many outcomes";
    a_write_outside_the_grant_is_refused:
        "write-email", "grant = ['note']", "wrote column email, which is outside its grant";
    an_undeclared_write_to_the_key_is_refused:
        "write-key", "", "changed key column id without declaring";
    an_undeclared_topic_is_refused:
        "undeclared-topic", "", "set the topic, which its plan does not declare";
    an_undeclared_discard_is_refused:
        "undeclared-discard", "", "discarded the event, which its plan does not declare";
    an_illegal_topic_is_refused_and_not_quoted:
        "bad-topic", "", "chose a topic name that has a character other than";
    a_negative_partition_is_refused: "bad-partition", "", "chose a partition that is negative";
    a_guests_reason_is_withheld: "quote", "", "--guest-output shows it";
    there_is_no_file_variable_or_argument:
        "file", "", "the sandbox denies it all files and sockets";
    there_is_no_socket: "socket", "", "the sandbox denies it all files and sockets";
}

#[test]
fn after_a_trap_only_that_event_fails_and_the_rest_pass() {
    let runtime = with_guest("trap", "", &[1, 7, 8, 40]);
    let skipped = run(&runtime, "run --opt errors.on_failure=skip")
        .expect_success()
        .expect_log("skipped INSERT of users {\"id\":8}");
    assert_eq!(
        values_at(&skipped, "/key/id"),
        ids((2..40).filter(|id| ![7, 8].contains(id)))
    );
}

#[test]
fn a_guest_too_slow_for_a_whole_batch_gets_smaller_ones() {
    let runtime = with_guest("nap", "limits.time = '600ms'", &Vec::from_iter(1..=40));
    assert_eq!(
        values_at(&run(&runtime, "run").expect_success(), "/key/id"),
        ids(1..=40)
    );
}

#[test]
fn a_guests_reason_is_shown_on_request() {
    let shown = run(&with_guest("quote", "", &[2]), "run --guest-output").expect_code(1);
    shown
        .expect_log("may hold personal data")
        .expect_log(r#"failed the event: {"id":2,"email":"secret@example.com""#);
}

#[test]
fn a_guest_granted_one_column_never_gets_another() {
    let echoed = |step| {
        run(&with_guest("echo", step, &[40]), "run --guest-output")
            .expect_success()
            .stderr
    };
    assert!(echoed("").contains("secret@example.com"));
    let granted = echoed("grant = ['note']");
    assert!(granted.contains(r#"{"note":"!"}"#), "{granted}");
    assert!(
        !granted.contains("secret") && !granted.contains("email") && !granted.contains("\"id\""),
        "{granted}"
    );
}

#[test]
fn a_guests_output_is_withheld_unless_asked_for() {
    let quiet = run(&with_guest("echo", "", &[40]), "run --log-level trace")
        .expect_success()
        .expect_log("--guest-output shows it");
    assert!(!quiet.stderr.contains("secret"), "{}", quiet.stderr);
}

#[test]
fn a_granted_step_needs_leave_for_each_part_and_for_splitting() {
    let refused = run(&with_guest("split", "grant = ['note']", &[2]), "run").expect_code(2);
    assert_eq!(
        refused
            .expect_log("it needs `split`, which its grant does not allow")
            .stdout,
        ""
    );
    run(
        &with_guest("bad-topic", "grant = ['note']\nallow = ['split']", &[2]),
        "run",
    )
    .expect_code(2)
    .expect_log("it needs `topic`");
    let allowed = run(
        &with_guest("split", "grant = ['note']\nallow = ['split']", &[2]),
        "run",
    )
    .expect_success();
    assert_eq!(
        values_at(&allowed, "/key/id"),
        ids([1, 2, 2].into_iter().chain(2..=40))
    );
}

#[test]
fn added_columns_keep_their_digits_and_later_steps_see_them() {
    let runtime = with_guest("add-columns", "grant = ['note']", &[2]);
    let added = run(&runtime, "run").expect_success();
    assert!(
        added
            .stdout
            .contains(r#""note":"!","a":9007199254740993,"z":[1.10]}"#),
        "{}",
        added.stdout
    );
    let masked = run(&runtime, "run --transform mask --set columns=a").expect_success();
    assert!(
        masked
            .stdout
            .contains(r#""note":"!","a":"***","z":[1.10]}"#),
        "{}",
        masked.stdout
    );
}

#[test]
fn a_file_that_is_no_transform_gets_one_message_with_the_cause() {
    let runtime = Runtime::new();
    runtime.write("text.wasm", "hello");
    runtime.write("core.wasm", wat::parse_str("(module)").unwrap());
    runtime.write("cut.wasm", &wat_guest("trap")[..500]);
    runtime.write("good.wasm", wat_guest("trap"));
    let other = r#"(component (instance $empty) (export "wasi:cli/run@0.2.0" (instance $empty)))"#;
    runtime.write("other.wasm", wat::parse_str(other).unwrap());
    for (reference, message) in [
        (
            "missing.wasm",
            "cannot read the transform missing.wasm: No such file",
        ),
        ("text.wasm", "text.wasm: this is not a WebAssembly file"),
        ("core.wasm", "this core module is not a Weir transform"),
        ("cut.wasm", "not a valid WebAssembly component"),
        (
            "other.wasm",
            "it exports wasi:cli/run@0.2.0, not weir:transform/step@1.0.0",
        ),
        ("good.wasm#tset", "did you mean `test`?"),
        (
            "good.wasm --opt transform.1.limits.component=1KiB",
            "larger than 1.0 KiB",
        ),
        ("maks", "did you mean `mask`?"),
    ] {
        let refused = run(&runtime, &format!("run --transform {reference}"))
            .expect_code(2)
            .expect_log(message);
        assert!(
            refused.stderr.starts_with("error: ") && refused.stderr.lines().count() == 2,
            "{}",
            refused.stderr
        );
    }
}

#[test]
fn compiled_code_is_cached_privately_and_a_damaged_or_open_cache_is_not_trusted() {
    let runtime = with_guest("trap", "", &[]).env("WEIR_CODE_CACHE", "cache");
    let folder = runtime.path().join("cache");
    let passes = || {
        let finished = run(&runtime, "run").expect_success();
        assert_eq!(values_at(&finished, "/key/id"), ids(1..=40));
        finished
    };
    passes();
    assert_eq!(
        folder.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    let code = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let inode = || std::os::unix::fs::MetadataExt::ino(&code.metadata().unwrap());
    let first = inode();
    passes();
    assert_eq!(inode(), first, "the code was compiled again");

    std::fs::write(&code, "damaged").unwrap();
    passes();
    assert!(code.metadata().unwrap().len() > 1000);
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
    passes().expect_log("not using the code cache");
}

#[test]
fn a_stop_that_strands_piped_rows_in_a_step_says_so() {
    let runtime = Runtime::new();
    runtime.write("guest.wasm", wat_guest("sleep"));
    let step = "[[transform]]\nuse = 'guest.wasm'\nlimits.time = '5m'";
    runtime.write("pipeline.toml", step);
    let mut weir = runtime.start_with_stdin(["run", "pipeline.toml"], Stdio::piped());
    let mut input = weir.take_stdin();
    // These are more than a pipe and a batch hold, so the first batch has been sent at the end.
    for id in 0..5_000 {
        let row = insert(json!({"id": id, "email": "secret@example.com", "note": "!"}));
        input.write_all(row.as_bytes()).unwrap();
    }
    weir.terminate()
        .expect_code(1)
        .expect_log("cannot be read twice");
}
