use fastrand::Rng;
use serde_json::{Value as Tree, json};
use weir_sdk::testing::{Record, Step};
use weir_sdk::{
    ColumnName, Effect, Event, Json, MAX_DEPTH, Plan, Result, Selection, Table, Transform, Value,
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Settings {
    columns: Vec<ColumnName>,
    remove: bool,
}

/// Removes what it reaches, or wraps it in a list, which shows how often it was reached.
struct Mark(Selection, bool);

impl Transform for Mark {
    const NAME: &str = "mark";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        Ok(Self(
            plan.change(&settings.columns, Effect::new()),
            settings.remove,
        ))
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.change_with_nulls(&self.0, |value, out| {
            if self.1 {
                out.remove()
            } else {
                out.set(&[value][..])
            }
        })
    }
}

fn run(columns: &[&str], remove: bool, value: &str) -> Result<String> {
    let settings = json!({"columns": columns, "remove": remove}).to_string();
    let step = Step::bind::<Mark>(&settings, Table::new("t").with_column("c", "any"))?;
    let row = step
        .apply(Record::insert(&format!(r#"{{"c":{value}}}"#)))?
        .remove(0)
        .data
        .unwrap();
    Ok(row[5..row.len() - 1].to_owned())
}

#[test]
fn a_path_changes_what_it_reaches_and_no_other_byte() {
    for (columns, value, expected) in [
        (
            &["c/a"][..],
            r#"{"n":1.10,"a":1e400,"s":"\u00e9}\""}"#,
            r#"{"n":1.10,"a":[1e400],"s":"\u00e9}\""}"#,
        ),
        (
            &["c/a"],
            r#"{"\u0061":1,"a":2}"#,
            r#"{"\u0061":[1],"a":[2]}"#,
        ),
        (
            &["c/a", "c/*", "c/a/b"],
            r#"{"a":{"b":1}}"#,
            r#"{"a":[{"b":1}]}"#,
        ),
        (&["c/a", "c"], r#"{"a":1}"#, r#"[{"a":1}]"#),
        (&["c/1"], "[1,2,3]", "[1,[2],3]"),
        (
            &["c/a"],
            r#"[{"a":1},[{"a":2}],3]"#,
            r#"[{"a":[1]},[{"a":[2]}],3]"#,
        ),
        (&["c/a/*"], r#"{"a":"lone"}"#, r#"{"a":["lone"]}"#),
        (
            &["c/*/b"],
            r#"{"x":"plain","y":"{\"b\":1}"}"#,
            r#"{"x":"plain","y":"{\"b\":[1]}"}"#,
        ),
        (
            &["c/a"],
            r#""{ \"a\" : 1,\n\"b\": 2.50 }""#,
            r#""{ \"a\" : [1],\n\"b\": 2.50 }""#,
        ),
        (&["c/a"], "null", "null"),
        (&["c/a"], "7", "7"),
    ] {
        assert_eq!(run(columns, false, value).unwrap(), expected, "{columns:?}");
    }
}

#[test]
fn a_path_into_what_cannot_be_decoded_fails_without_quoting_it() {
    for (path, value) in [
        ("c/a", r#""secret""#),
        ("c/a", r#""{\"a\":secret""#),
        ("c/a/b", r#"{"a":"{secret"}"#),
        ("c/*", "7"),
    ] {
        let error = run(&[path], false, value).unwrap_err().to_string();
        assert!(
            error.starts_with("column `c`: a path leads into") && !error.contains("secret"),
            "{error}"
        );
    }
}

#[test]
fn nesting_is_limited_only_where_a_path_goes_in() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(run(&["c/a"], false, &nested(MAX_DEPTH)).is_ok());
    for depth in [MAX_DEPTH + 1, 100_000] {
        assert!(
            run(&["c/a"], false, &nested(depth))
                .unwrap_err()
                .to_string()
                .contains("more than 128 levels")
        );
        assert!(run(&["c"], false, &nested(depth)).is_ok());
    }
}

fn text(random: &mut Rng) -> String {
    let letters = [
        'a', '"', '\\', '\n', '\u{1}', '\u{8}', ']', '}', ',', ':', 'é', '🦀',
    ];
    (0..random.usize(..12))
        .map(|_| random.choice(letters).unwrap())
        .collect()
}

fn tree(random: &mut Rng, depth: usize) -> Tree {
    match random.u8(if depth == 0 {
        4..6
    } else if depth < 4 {
        0..6
    } else {
        0..4
    }) {
        0 => Tree::Null,
        1 => random.bool().into(),
        2 => random.i64(..).into(),
        3 => text(random).into(),
        4 => (0..random.usize(..4))
            .map(|_| tree(random, depth + 1))
            .collect(),
        _ => (0..random.usize(..4))
            .map(|_| {
                (
                    text(random).chars().take(1).collect::<String>(),
                    tree(random, depth + 1),
                )
            })
            .collect(),
    }
}

/// Removes the path `a`, on a tree.
fn remove_a(tree: &mut Tree) {
    match tree {
        Tree::Object(members) => _ = members.shift_remove("a"),
        Tree::Array(items) => items.iter_mut().for_each(remove_a),
        _ => {}
    }
}

#[test]
fn removal_agrees_with_a_tree_on_random_documents() {
    let mut random = Rng::with_seed(7);
    for _ in 0..2000 {
        let mut document = tree(&mut random, 0);
        let (compact, spaced) = (
            document.to_string(),
            json!(format!("{document:#}")).to_string(),
        );
        remove_a(&mut document);
        assert_eq!(run(&["c/a"], true, &compact).unwrap(), document.to_string());
        let inner: String = serde_json::from_str(&run(&["c/a"], true, &spaced).unwrap()).unwrap();
        assert_eq!(serde_json::from_str::<Tree>(&inner).unwrap(), document);
    }
}

#[test]
fn random_text_is_written_as_serde_writes_it_and_reads_back() {
    let mut random = Rng::with_seed(8);
    for text in std::iter::repeat_with(|| text(&mut random)).take(2000) {
        let json = Json::new(&text).into_string();
        assert_eq!(json, json!(text).to_string());
        assert_eq!(Value::parse(&json).unwrap().text().unwrap(), text);
    }
}
