use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use weir_sdk::testing::{Step, describe};
use weir_sdk::{Event, Plan, Result, Table, Transform};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Settings {
    /// How many.
    count: u8,
    ratio: Option<f64>,
    mode: Option<Mode>,
    #[serde(default)]
    rules: Vec<Rule>,
    labels: Option<BTreeMap<String, i32>>,
    token: Option<Token>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Fast,
    Every(u32),
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Rule {
    on: bool,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
struct Token(String);

impl TryFrom<String> for Token {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Err(if text.len() < 3 {
            "too short".to_owned()
        } else {
            format!("{text:?} is malformed")
        })
    }
}

/// Fails to bind, with the settings that it was given.
struct Echo;

impl Transform for Echo {
    const NAME: &str = "echo";
    type Settings = Settings;

    fn bind(settings: Settings, _: &mut Plan) -> Result<Self> {
        Err(json!(settings).to_string().into())
    }

    fn apply(&self, _: &mut Event) -> Result<()> {
        Ok(())
    }
}

fn bind(settings: &str) -> String {
    Step::bind::<Echo>(settings, Table::new("t"))
        .unwrap_err()
        .to_string()
}

#[test]
fn settings_of_every_shape_are_read() {
    let settings = r#"{"count":3,"ratio":0.5,"mode":{"every":2},"rules":[{"on":true}],"labels":{"a":-1},"token":null}"#;
    assert_eq!(bind(settings), settings);
}

#[test]
fn an_error_names_the_setting_and_never_its_value() {
    for (settings, expected) in [
        ("{}", "the setting `count` is required"),
        ("[]", "the settings are not an object"),
        (
            r#"{"cont":1}"#,
            "unknown setting `cont`; the settings are `count`, `ratio`, `mode`, `rules`, `labels`, `token`",
        ),
        (
            r#"{"count":"hunter2"}"#,
            "setting `count`: expected a whole number from 0 that fits u8",
        ),
        (
            r#"{"count":4242}"#,
            "setting `count`: expected a whole number from 0 that fits u8",
        ),
        (
            r#"{"mode":"hunter2"}"#,
            "setting `mode`: expected one of `fast`, `every`",
        ),
        (r#"{"rules":"hunter2"}"#, "setting `rules`: expected a list"),
        (
            r#"{"rules":[{"on":true},{"on":"hunter2"}]}"#,
            "setting `rules[1].on`: expected a boolean",
        ),
        (
            r#"{"rules":[{"of":1}]}"#,
            "setting `rules[0]`: unknown setting `of`; the settings are `on`",
        ),
        (
            r#"{"token":"hun\"ter2"}"#,
            "setting `token`: a value is not valid",
        ),
        (r#"{"token":"o"}"#, "setting `token`: too short"),
    ] {
        assert_eq!(bind(settings), expected);
    }
}

#[test]
fn the_schema_gives_each_setting_a_type_and_allows_no_other() {
    let schema =
        &serde_json::from_str::<serde_json::Value>(&describe::<Echo>()).unwrap()["settings"];
    assert_eq!(schema["required"], json!(["count"]));
    assert_eq!(schema["additionalProperties"], false);
    assert_eq!(schema["properties"]["count"]["type"], "integer");
    assert_eq!(schema["properties"]["count"]["description"], "How many.");
    assert_eq!(schema["properties"]["rules"]["items"]["type"], "object");
}
