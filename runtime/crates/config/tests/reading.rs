//! Typed settings, as a source or target declares them.

#![expect(
    dead_code,
    reason = "some fields are there only to be refused or listed"
)]

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_config::{Count, Keys, Located, Node, Pem, Shorthands, TimeSpan, parse};
use weir_model::{Error, Secret};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    Stop,
    DeadLetter,
}

#[derive(Deserialize, JsonSchema)]
struct Inner {
    /// Who logs in.
    user: String,
    password: Option<Secret>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    on_failure: Option<Located<Mode>>,
    readers: Option<Count<1, 64>>,
    timeout: Option<TimeSpan>,
    tables: Vec<String>,
    failover: bool,
    port: u16,
    ca: Option<Pem>,
    login: Option<Located<Inner>>,
    others: Vec<Inner>,
    client: Option<Node>,
}

fn document(text: &str) -> Node {
    parse(Path::new("p.toml"), text).unwrap()
}

fn refusal(text: &str) -> Error {
    document(text).read::<Settings>().err().unwrap()
}

#[test]
fn keys_and_values_are_read_in_any_spelling() {
    let text = "\nonFailure = 'DEAD_LETTER'\nreaders = ' 3'\ntables = 'a, b'\nfailover = 'True'\n\
                client = { a.b = 1 }";
    let settings: Settings = document(text).read().unwrap();
    let on_failure = settings.on_failure.unwrap();
    assert_eq!(*on_failure, Mode::DeadLetter);
    assert_eq!(
        on_failure.error("is idle").cause,
        "p.toml, line 2: `onFailure` is idle"
    );
    assert_eq!(settings.readers, Some(Count(3)));
    assert_eq!(settings.tables, ["a", "b"]);
    assert!(settings.failover);
    assert_eq!(
        settings.client.unwrap().dotted_entries().unwrap()[0].key,
        "a.b"
    );
}

#[test]
fn an_error_has_its_line_and_remedy() {
    let unknown = refusal("[login]\nuser = 'u'\npasword = 'x'");
    assert_eq!(
        unknown.cause,
        "p.toml, line 3: unknown key `pasword` in `login`"
    );
    assert_eq!(unknown.remedy.unwrap(), "did you mean `password`?");
    assert_eq!(
        refusal("\n[login]").cause,
        "p.toml, line 2: `login` needs `user`"
    );
    assert!(refusal("ca = 'x'").remedy.unwrap().contains("${file:PATH}"));
    assert!(
        refusal("on_failure = 'stop'\nonFailure = 'stop'")
            .cause
            .contains("already set")
    );
}

#[test]
fn no_error_quotes_a_value() {
    let values = [
        "'hunter2'",
        "['hunter2']",
        "{ user = ['hunter2'] }",
        "424242",
        "-424242.5",
    ];
    let mut refused = 0;
    for key in Keys::of::<Settings>().names() {
        for value in values {
            if let Err(error) = document(&format!("{key} = {value}")).read::<Settings>() {
                let text = error.to_string();
                assert!(
                    !text.contains("hunter2") && !text.contains("424242"),
                    "{text}"
                );
                refused += 1;
            }
        }
    }
    assert!(refused > 30, "only {refused} were refused");
}

#[test]
fn keys_are_listed_with_their_doc_comments() {
    let keys = Keys::of::<Settings>();
    assert_eq!(keys.names()[..2], ["on_failure", "readers"]);
    for (name, is_list) in [("login", false), ("others", true)] {
        let key = keys.iter().find(|key| key.name == name).unwrap();
        let inner: Vec<_> = key.inner.iter().collect();
        assert_eq!(key.is_list, is_list);
        assert_eq!(inner[0].description, "Who logs in.");
        assert!(inner[0].is_required && !inner[0].is_secret);
        assert!(!inner[1].is_required && inner[1].is_secret);
    }
}

#[test]
fn structs_can_share_a_table() {
    let node = document("user = 'u'\nport = 1\nslot = 's'");
    let keys = Keys::of::<Settings>().and::<Inner>();
    assert!(node.check_keys(&keys).is_err());
    node.check_keys(&keys.ignoring(&["slot"])).unwrap();
    assert_eq!(node.read_part::<Inner>().unwrap().user, "u");
    assert_eq!(node.read_part::<Settings>().unwrap().port, 1);
}

#[test]
fn an_error_in_a_flat_configuration_names_its_key() {
    let shorthands = Shorthands {
        top: Keys::of::<Settings>(),
        kafka: Keys::default(),
    };
    let root = shorthands
        .document([("login.user", "u"), ("login.port", "1")])
        .unwrap();
    let error = root.read::<Settings>().err().unwrap();
    assert_eq!(error.key.as_deref(), Some("login.port"));
}
