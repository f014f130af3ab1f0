//! Every SDK, used as an author would: from `runtime transform new`, with nothing from the checkout
//! but the probe.

use std::fs;
use std::io::{BufWriter, Write};
use std::process::Stdio;

use weir_tests::{Runtime, checkout};

const SOAK_EVENTS: u64 = 200_000;
/// A leak of 100 bytes an event exceeds it.
const ALLOWED_GROWTH_MEGABYTES: f64 = 15.0;

fn soak(runtime: &Runtime) {
    let command = "run --source - --table users --key id --transform example/example.wasm \
        --set columns=email";
    let mut weir = runtime.start_with_stdin(command.split(' '), Stdio::piped());
    let mut input = BufWriter::new(weir.take_stdin());
    let mut peaks = Vec::new();
    for id in 1..=SOAK_EVENTS {
        writeln!(input, r#"{{"id":{id},"email":"😀{id}@example.com"}}"#).unwrap();
        // In steps, so that the queues are no fuller at the end than at the start.
        if id % 10_000 == 0 {
            input.flush().unwrap();
            weir.wait_for_output(&format!(r#"{{"id":{id},"email""#));
            peaks.push(weir.peak_megabytes().unwrap());
        }
    }
    drop(input);
    let output = weir.wait().expect_success().stdout;
    assert_eq!(
        output.matches(r#""email":"😀***""#).count() as u64,
        SOAK_EVENTS
    );
    let once_warm = peaks[3];
    let at_the_end = *peaks.last().unwrap();
    assert!(
        at_the_end < once_warm + ALLOWED_GROWTH_MEGABYTES,
        "peak memory grew: {peaks:.0?} MB"
    );
}

fn example_passes_its_cases_and_stays_flat(language: &str) {
    let runtime = Runtime::for_author();
    runtime.build(&format!("transform new example --lang {language}"));
    runtime.build("transform build example");
    assert!(
        runtime
            .build("transform test example")
            .stdout
            .contains("3 passed")
    );
    soak(&runtime);
}

fn probe_passes_the_shared_cases(language: &str, sdk: &str, source: &str) {
    let runtime = Runtime::for_author();
    let sdks = checkout().join("guest-sdk");
    runtime.build(&format!("transform new probe --lang {language}"));
    runtime.write(
        &format!("probe/{source}"),
        fs::read(sdks.join(sdk).join("probe").join(source)).unwrap(),
    );
    let allow = "['key', 'topic', 'partition', 'headers', 'body', 'discard', 'split']";
    runtime.write(
        "probe/weir.toml",
        format!("name = 'probe'\nversion = '1'\nlanguage = '{language}'\nallow = {allow}"),
    );
    fs::remove_dir_all(runtime.path().join("probe/cases")).unwrap();
    std::os::unix::fs::symlink(sdks.join("cases"), runtime.path().join("probe/cases")).unwrap();
    runtime.build("bundle pack probe");
}

macro_rules! languages {
    ($($language:ident: $sdk:literal $source:literal,)*) => {$(
        mod $language {
            #[test]
            fn example_passes_its_cases_and_stays_flat() {
                super::example_passes_its_cases_and_stays_flat(stringify!($language));
            }

            #[test]
            fn probe_passes_the_shared_cases() {
                super::probe_passes_the_shared_cases(stringify!($language), $sdk, $source);
            }
        }
    )*};
}

languages! {
    rust: "rust" "src/lib.rs",
    python: "python" "transform.py",
    ts: "js" "transform.ts",
    go: "go" "transform.go",
    c: "c" "transform.c",
}

#[test]
fn the_javascript_example_passes_its_cases_and_a_change_is_built_again() {
    let runtime = Runtime::for_author();
    runtime.build("transform new example --lang js");
    runtime.build("transform test example");
    let source = String::from_utf8(runtime.read("example/transform.js")).unwrap();
    runtime.write("example/transform.js", source.replace("}***", "}###"));
    assert!(
        runtime
            .run(["transform", "test", "example"])
            .expect_code(1)
            .stdout
            .contains("a###")
    );
}

#[test]
fn a_core_module_is_wrapped_on_loading() {
    let runtime = Runtime::for_author();
    runtime.build("transform new example --lang c");
    runtime.build("transform build example");
    assert_eq!(
        runtime.read("example/.weir/built.wasm")[4..8],
        [1, 0, 0, 0],
        "the version of a core module"
    );
    let command = "run --source - --table t --key id --transform example/.weir/built.wasm \
        --set columns=email";
    let finished = runtime
        .run_with_input(command.split(' '), r#"{"id":1,"email":"ada"}"#)
        .expect_success();
    assert_eq!(finished.json_lines()[0]["value"]["data"]["email"], "a***");
}
