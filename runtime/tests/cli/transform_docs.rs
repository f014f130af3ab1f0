//! docs/transforms.md is true: its examples and test vectors are run as they stand.

use serde_json::{Value, json};
use weir_tests::{Runtime, checkout};

use crate::{insert, pipeline, run, values_at};

const COMMAND: &str = "run --source in.jsonl --table public.users --key id";

fn page() -> String {
    std::fs::read_to_string(checkout().join("docs/transforms.md")).unwrap()
}

struct Example<'a> {
    heading: &'a str,
    pipeline: &'a str,
    input: &'a str,
    output: &'a str,
}

/// Returns each block of TOML, with the two blocks after it.
fn examples(page: &str) -> Vec<Example<'_>> {
    let mut examples = Vec::new();
    for section in page.split("\n## ") {
        let heading = section.lines().next().unwrap();
        let mut blocks = section.split("```").skip(1).step_by(2);
        while let Some(block) = blocks.next() {
            let Some(pipeline) = block.strip_prefix("toml\n") else {
                continue;
            };
            let mut lines = || {
                blocks
                    .next()
                    .and_then(|block| block.strip_prefix("jsonl\n"))
                    .expect(heading)
            };
            examples.push(Example {
                heading,
                pipeline,
                input: lines(),
                output: lines(),
            });
        }
    }
    examples
}

/// Returns a record without what the page says that it leaves out.
fn as_shown(mut record: Value) -> String {
    let headers = record["headers"].as_object_mut().unwrap();
    headers
        .retain(|name, _| !["cdc-table", "cdc-operation", "content-type"].contains(&name.as_str()));
    if headers.is_empty() {
        record.as_object_mut().unwrap().shift_remove("headers");
    }
    if let Some(envelope) = record["value"]
        .as_object_mut()
        .filter(|value| value.contains_key("operation"))
    {
        envelope.retain(|name, _| name != "table" && name != "timestamp");
    }
    format!("{record}\n")
}

#[test]
fn every_example_gives_the_output_shown() {
    let page = page();
    assert!(page.contains(&format!("runtime {COMMAND}")));
    let mut wrong = Vec::new();
    for example in examples(&page) {
        let runtime = Runtime::new().env("HASH_KEY", "Jefe");
        runtime.write("pipeline.toml", example.pipeline);
        runtime.write("in.jsonl", example.input);
        let finished = run(&runtime, COMMAND);
        let output: String = finished.json_lines().into_iter().map(as_shown).collect();
        if !finished.status.success() || output != example.output {
            wrong.push(format!(
                "{} gives\n{output}{}",
                example.heading, finished.stderr
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_listed_transform_has_an_example_and_each_of_its_settings_is_described() {
    let page = page();
    let list = run(&Runtime::new(), "transform list")
        .expect_success()
        .stdout;
    let examples = examples(&page);
    for block in list.split("\n\n") {
        let name = block.lines().next().unwrap();
        let uses = |example: &Example| {
            example.heading == name && example.pipeline.contains(&format!("use = \"{name}\""))
        };
        assert!(examples.iter().any(uses), "`{name}` has no example");
        let section = page
            .split("\n## ")
            .find(|section| section.lines().next() == Some(name))
            .unwrap();
        for line in block.lines().skip(2) {
            let (setting, about) = line.trim().split_once("  ").unwrap();
            assert!(
                about.split_whitespace().count() > 2,
                "`{setting}` of `{name}` has no description"
            );
            assert!(
                section.contains(&format!("`{setting}`")),
                "the page lacks `{setting}` of `{name}`"
            );
        }
    }
}

#[test]
fn the_published_hash_vectors_hold() {
    let page = page();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| Value | Hash"))
        .skip(2);
    let mut input = String::new();
    let mut hashes = Vec::new();
    for row in rows.take_while(|row| !row.is_empty()) {
        let mut quoted = row.split('`').skip(1).step_by(2);
        let value = quoted.next().unwrap();
        input += &insert(json!({"id": 1, "v": "VALUE"})).replace("\"VALUE\"", value);
        hashes.push(quoted.next().unwrap());
    }
    assert!(!hashes.is_empty());
    let step = "transform = [{ use = 'hash', config = { columns = ['v'], key = 'Jefe' } }]";
    let finished = run(&pipeline(step, input), "run").expect_success();
    assert_eq!(values_at(&finished, "/value/data/v"), Value::from(hashes));
}

#[test]
fn a_mask_after_flatten_is_refused_and_keep_can_pick_members() {
    let runtime = pipeline(
        "",
        insert(json!({"id": 1, "profile": {"ssn": "078-05-1120", "city": "Oslo"}})),
    );
    let refused = run(
        &runtime,
        "run --transform flatten --transform mask --set columns=profile/ssn",
    );
    assert_eq!(
        refused
            .expect_code(2)
            .expect_log("too late to hide column profile")
            .stdout,
        ""
    );
    let kept = run(
        &runtime,
        "run --transform flatten --transform keep --set columns=id,profile.city",
    )
    .expect_success();
    assert_eq!(
        values_at(&kept, "/value/data"),
        json!([{"id": 1, "profile.city": "Oslo"}])
    );
}

#[test]
fn a_moved_column_does_not_count_as_hidden() {
    let line = |id: u64| insert(json!({"id": id, "email": "ada@example.com"}));
    for moving in [
        "--transform hoist --set name=row",
        "--transform header --set move={email='to'}",
    ] {
        let runtime = pipeline("state_dir = 'state'", line(1));
        run(
            &runtime,
            &format!("run --transform mask --set columns=email {moving}"),
        )
        .expect_success();
        runtime.write("in.jsonl", line(1) + &line(2));
        assert_eq!(
            run(&runtime, &format!("run {moving}"))
                .expect_log("could expose column email")
                .stdout,
            ""
        );
    }
}
