//! `runtime transform test`.

use std::fs;

use weir_tests::{Runtime, checkout, wat_guest};

use crate::run;

const MASK: &str = "# Kept as written.\ntable = 't'\nkey = 'id'\n\n[[case]]\nname = 'masks'\n\
                    use = 'mask'\n\
                    config = { columns = ['email'] }\n\
                    input = '{\"id\":1,\"email\":\"a@example.com\",\"price\":1.10}'\n";

fn record(data: &str) -> String {
    format!(
        r#"{{"topic":"t","key":{{"id":1}},"value":{{"operation":"INSERT","data":{{"id":1,{data}}}}}}}"#
    )
}

#[test]
fn every_standard_transform_has_cases_and_passes_them() {
    let runtime = Runtime::new();
    let report = runtime.run([
        "transform",
        "test",
        checkout().join("transforms").to_str().unwrap(),
    ]);
    assert!(
        report.status.success(),
        "{}{}",
        report.stdout,
        report.stderr
    );
    for block in run(&runtime, "transform list").stdout.split("\n\n") {
        let name = block.lines().next().unwrap();
        assert!(
            report.stdout.contains(&format!("ok      {name} ")),
            "`{name}` has no case"
        );
    }
}

#[test]
fn a_wrong_digit_fails_with_a_diff_and_update_mends_it() {
    let runtime = Runtime::new();
    let file = runtime.write(
        "a.toml",
        format!(
            "{MASK}output = '{}'\n",
            record(r#""email":"***","price":1.1"#)
        ),
    );
    let failed = run(&runtime, "transform test a.toml").expect_code(1).stdout;
    assert!(
        failed.contains("value.data.price: expected 1.1, got 1.10"),
        "{failed}"
    );

    run(&runtime, "transform test a.toml --update").expect_success();
    let expected = format!(
        "{MASK}output = '''\n{}\n'''\n",
        record(r#""email":"***","price":1.10"#)
    );
    assert_eq!(fs::read_to_string(file).unwrap(), expected);
    run(&runtime, "transform test a.toml").expect_success();
}

#[test]
fn update_never_takes_a_stopped_pipeline_as_meant() {
    let runtime = Runtime::new();
    let text = MASK.replace("'mask'", "'missing.wasm'");
    let file = runtime.write("a.toml", &text);
    assert!(
        run(&runtime, "transform test a.toml --update")
            .expect_code(1)
            .stdout
            .contains("missing.wasm")
    );
    assert_eq!(fs::read_to_string(file).unwrap(), text);
}

#[test]
fn a_whole_pipeline_file_is_tested_without_its_servers() {
    let runtime = Runtime::new();
    runtime.write(
        "pipeline.toml",
        "source = { url = 'postgres://user@127.0.0.1:1/shop', tables = ['t'] }\n\
         kafka.bootstrap = '127.0.0.1:1'\n\
         transform = [{ use = 'mask', config.columns = ['email'] }, \
         { use = 'drop', config.columns = ['card'] }]",
    );
    let case = "[[case]]\nname = 'n'\npipeline = '../pipeline.toml'\nkey = 'id'\n\
                input = '{\"id\":1,\"email\":\"a@example.com\",\"card\":4}'";
    runtime.write(
        "cases/a.toml",
        format!("{case}\noutput = '{}'", record(r#""email":"***""#)),
    );
    let report = run(&runtime, "transform test");
    assert!(
        report.status.success() && report.stdout.contains("1 passed"),
        "{}{}",
        report.stdout,
        report.stderr
    );
}

#[test]
fn a_transform_that_remembers_earlier_events_is_caught() {
    let runtime = Runtime::new();
    runtime.write("count.wasm", wat_guest("count"));
    let input = "{\"id\":1,\"email\":\"a!\"}\n".repeat(3);
    let case = format!(
        "[[case]]\nname = 'n'\nuse = 'count.wasm'\ntable = 't'\nkey = 'id'\ninput = '''\n{input}'''"
    );
    runtime.write("a.toml", case);
    let report = run(&runtime, "transform test a.toml --update")
        .expect_code(1)
        .stdout;
    assert!(report.contains("the transform is not pure"), "{report}");
}

#[test]
fn new_refuses_a_bad_name_or_a_used_folder_and_build_says_what_to_install() {
    let runtime = Runtime::new().env("PATH", "/nonexistent");
    run(&runtime, "transform new Bad.Name")
        .expect_code(2)
        .expect_log("must start with a letter");
    run(&runtime, "transform new x --lang cobol")
        .expect_code(2)
        .expect_log("python");
    let remedies = [
        ("rust", "rustup"),
        ("python", "pip install"),
        ("js", "npm install"),
        ("go", "go.dev"),
        ("c", "wasi-libc"),
    ];
    for (language, remedy) in remedies {
        run(
            &runtime,
            &format!("transform new {language} --lang {language}"),
        )
        .expect_success();
        run(&runtime, &format!("transform build {language}"))
            .expect_code(1)
            .expect_log("is not installed")
            .expect_log(remedy);
    }
    run(&runtime, "transform new go")
        .expect_code(2)
        .expect_log("already exists");
}
