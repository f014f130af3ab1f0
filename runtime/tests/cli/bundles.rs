//! Packing, signing and `[trust]`.

use serde_json::json;
use weir_tests::{Finished, Runtime, checkout, wat_guest};

use crate::{insert, pipeline, run, values_at};

const STEP: &str = "transform = [{ use = 'geo.wasm', grant = ['email'] }]";

fn packed(toml: &str, asks: &str) -> Runtime {
    let runtime = pipeline(toml, insert(json!({"id": 1, "email": "ada!"})));
    runtime.pack_project(asks);
    runtime
}

#[track_caller]
fn assert_refused(finished: Finished, why: &str) {
    assert_eq!(finished.expect_code(2).expect_log(why).stdout, "");
}

#[test]
fn packing_is_reproducible_whatever_the_folder_and_line_endings() {
    let first = Runtime::new();
    let second = Runtime::new();
    first.pack_project("");
    second.write_project("");
    let cases = String::from_utf8(second.read("geo/cases/a.toml")).unwrap();
    second.write("geo/cases/a.toml", cases.replace('\n', "\r\n"));
    second
        .run([
            "bundle",
            "pack",
            second.path().join("geo").to_str().unwrap(),
        ])
        .expect_success();
    assert!(first.read("geo.wasm") == second.read("geo/geo-1.2.wasm"));

    let shown = run(&first, "transform inspect geo.wasm --key weir.pub")
        .expect_success()
        .stdout;
    for fact in [
        "geo 1.2",
        "MIT",
        "sha256:",
        "signed by weir.pub",
        "weir:transform/step@1.0.0",
        "imports",
        "cases/a.toml",
    ] {
        assert!(shown.contains(fact), "{fact} is not in\n{shown}");
    }
    assert!(
        run(&first, "transform test geo.wasm")
            .expect_success()
            .stdout
            .contains("1 passed")
    );
}

#[test]
fn nothing_is_packed_with_a_failing_case_or_a_foreign_import() {
    let runtime = Runtime::new();
    runtime.write_project("grant = ['name']");
    run(&runtime, "bundle pack geo")
        .expect_code(1)
        .expect_log("not packed");
    let mut foreign = wat_guest("nap");
    while let Some(at) = foreign
        .windows(11)
        .position(|bytes| bytes == b"wasi:clocks")
    {
        foreign[at..at + 4].copy_from_slice(b"acme");
    }
    runtime.write("geo/geo.wasm", foreign);
    run(&runtime, "bundle pack geo")
        .expect_code(2)
        .expect_log("acme:clocks");
    assert!(!runtime.path().join("geo/geo-1.2.wasm").exists());
}

#[test]
fn only_the_signed_bytes_run() {
    let runtime = packed(&format!("trust.keys = ['weir.pub']\n{STEP}"), "");
    assert_eq!(
        values_at(&run(&runtime, "run").expect_success(), "/value/data/email"),
        json!(["x"])
    );
    let bundle = runtime.read("geo.wasm");
    let signature = runtime.read("geo.wasm.sig");

    // The first byte shows that nothing is parsed before it is verified.
    let licence = bundle
        .windows(5)
        .position(|bytes| bytes == b"\"MIT\"")
        .unwrap()
        + 1;
    for place in [0, bundle.len() / 2, licence] {
        let mut changed = bundle.clone();
        changed[place] ^= 1;
        runtime.write("geo.wasm", changed);
        assert_refused(
            run(&runtime, "run"),
            "geo.wasm is not trusted: its signature does not match",
        );
        run(&runtime, "bundle verify geo.wasm")
            .expect_code(1)
            .expect_log("its signature does not match");
    }

    runtime.write("geo.wasm", &bundle);
    run(&runtime, "bundle keygen other").expect_success();
    run(&runtime, "bundle sign geo.wasm --key other.key").expect_success();
    assert_refused(run(&runtime, "run"), "does not match: tried weir.pub");
    runtime.write("geo.wasm.sig", "?");
    assert_refused(run(&runtime, "run"), "its signature is malformed");
    std::fs::remove_file(runtime.path().join("geo.wasm.sig")).unwrap();
    assert_refused(run(&runtime, "run"), "it has no signature");

    runtime.write("geo.wasm.sig", signature);
    run(&runtime, "bundle verify geo.wasm").expect_success();
}

#[test]
fn a_digest_vouches_for_one_file_and_an_empty_trust_for_none() {
    let runtime = packed(&format!("{STEP}\n[trust]"), "");
    let refused = run(&runtime, "run")
        .expect_code(2)
        .expect_log("its digest is not among the trusted ones");
    let digest = refused
        .stderr
        .split(' ')
        .find(|word| word.starts_with("sha256:"))
        .unwrap();
    let command = format!("run --opt trust.digests={digest}");
    run(&runtime, &command)
        .expect_success()
        .expect_log("trusted by its digest");
    runtime.pack_project("description = 'another'");
    assert_refused(run(&runtime, &command), "is not trusted");
}

#[test]
fn an_oversize_file_is_refused_by_name() {
    let runtime = packed(
        "transform = [{ use = 'geo.wasm', grant = ['email'], limits.component = '1KiB' }]",
        "",
    );
    run(&runtime, "run")
        .expect_code(2)
        .expect_log("geo.wasm")
        .expect_log("limits.component");
}

#[test]
fn a_bundle_gets_no_more_than_both_its_manifest_and_the_operator_allow() {
    let runtime = packed("transform = [{ use = 'geo.wasm' }]", "grant = ['email']");
    assert_refused(run(&runtime, "run"), r#"needs `grant`"#);

    let standard = checkout().join("transforms/standard.wasm");
    runtime.write(
        "geo/weir.toml",
        format!("name = 'geo'\nversion = '1'\ncomponent = {standard:?}\ngrant = ['email']"),
    );
    let cases = String::from_utf8(runtime.read("geo/cases/a.toml")).unwrap();
    runtime.write(
        "geo/cases/a.toml",
        format!("use = '#mask'\nconfig = {{ columns = ['email'], text = 'x' }}\n{cases}"),
    );
    run(&runtime, "bundle pack geo --output geo.wasm").expect_success();
    runtime.write(
        "in.jsonl",
        insert(json!({"id": 1, "email": "ada@example.com", "name": "Ada"})),
    );
    let with = |step: &str| {
        runtime.write(
            "pipeline.toml",
            format!("source.url = 'in.jsonl'\ntransform = [{{ {step} }}]"),
        );
        run(&runtime, "run")
    };
    let masked =
        with("use = 'geo.wasm#mask', grant = ['*'], config.columns = ['email']").expect_success();
    assert_eq!(values_at(&masked, "/value/data/email"), json!(["***"]));
    assert_refused(
        with("use = 'geo.wasm#mask', grant = ['*'], config.columns = ['name']"),
        "not granted",
    );
    assert_refused(
        with("use = 'geo.wasm#mask', grant = ['name'], config.columns = ['email']"),
        "not granted",
    );
    assert_refused(
        with("use = 'geo.wasm#route', grant = ['*'], allow = ['topic'], config.topic = 'a'"),
        "topic",
    );
    assert_refused(
        with("use = 'geo.wasm#mask', grant = ['*'], config = { columns = ['email'], keep = [] }"),
        "keep",
    );
}

#[test]
fn the_standard_transforms_are_packed_and_signed_like_any_other() {
    let step = "transform = [{ use = 'standard.wasm#mask', grant = ['email'], \
        config.columns = ['email'] }]";
    let runtime = packed(
        &format!("trust = {{ keys = ['weir.pub'], standard = false }}\n{step}"),
        "",
    );
    let project = checkout().join("transforms");
    runtime
        .run([
            "bundle",
            "pack",
            project.to_str().unwrap(),
            "-o",
            "standard.wasm",
            "--key",
            "weir.key",
        ])
        .expect_success();
    assert_eq!(
        values_at(&run(&runtime, "run").expect_success(), "/value/data/email"),
        json!(["***"])
    );
    assert_refused(
        run(&runtime, "run --transform drop --set columns=email"),
        "standard = false",
    );
}

#[test]
fn a_private_key_needs_its_password_and_is_never_overwritten() {
    let runtime = Runtime::new().env("WEIR_KEY_PASSWORD", "right");
    runtime.pack_project("");
    run(&runtime, "bundle keygen")
        .expect_code(2)
        .expect_log("already exists");
    let runtime = runtime.env("WEIR_KEY_PASSWORD", "wrong");
    run(&runtime, "bundle sign geo.wasm")
        .expect_code(2)
        .expect_log("password");
}
