//! `/connector-plugins`.

use serde_json::{Value, json};
use tokio::runtime::Handle;
use weir_import::{MARIADB, MYSQL, POSTGRES, Properties, Refusals};
use weir_pipeline::RunOptions;

use super::{OWN_VERSION, editing, find};
use crate::connector::CLASS;
use crate::http::Answer;
use crate::{Server, masking};

const CLASSES: [&str; 4] = [CLASS, POSTGRES, MYSQL, MARIADB];
const GROUP: &str = "Common";

/// A key, whether it is required, and what it is for.
type Definition = (&'static str, bool, &'static str);

const COMMON: [Definition; 3] = [
    ("name", true, "The connector's name"),
    (
        "connector.class",
        true,
        "weir, or a Debezium connector's class",
    ),
    (
        "tasks.max",
        false,
        "The most tasks that read topics; a database is one task",
    ),
];
const OWN: [Definition; 6] = [
    (
        "source.url",
        true,
        "A postgres://, mysql:// or kafka:// URL",
    ),
    (
        "source.tables",
        false,
        "The tables to capture, with commas between them",
    ),
    (
        "transform",
        false,
        "The steps, as a TOML list; or transform.1.use and so on",
    ),
    ("kafka.topic_prefix", false, "Text before each table's name"),
    ("kafka.delivery", false, "at-least-once or exactly-once"),
    ("output.format", false, "weir, debezium or row"),
];
const DEBEZIUM: [Definition; 7] = [
    ("topic.prefix", true, "Text before each table's name"),
    ("database.hostname", true, "The server's host"),
    ("database.port", false, "The server's port"),
    ("database.user", true, "The user"),
    (
        "database.password",
        false,
        "The user's password, or a reference to it",
    ),
    ("table.include.list", false, "The tables to capture"),
    ("database.dbname", true, "The database"),
];

pub fn list() -> Value {
    CLASSES
        .map(|class| json!({"class": class, "type": "source", "version": OWN_VERSION}))
        .into()
}

/// A class may go by its last part, with or without "Connector".
fn resolve(given: &str) -> Option<&'static str> {
    let short = |class: &str| {
        class
            .rsplit('.')
            .next()
            .unwrap_or_default()
            .trim_end_matches("Connector")
            .to_owned()
    };
    CLASSES
        .into_iter()
        .find(|class| *class == given || (!given.contains('.') && short(class) == short(given)))
}

fn known(class: &str) -> Vec<Definition> {
    let own = match class {
        CLASS => &OWN[..],
        POSTGRES => &DEBEZIUM,
        _ => &DEBEZIUM[..DEBEZIUM.len() - 1],
    };
    [&COMMON, own].concat()
}

fn definition((name, required, about): (&str, bool, &str), order: usize) -> Value {
    json!({
        "name": name,
        "type": if name.ends_with("password") { "PASSWORD" } else { "STRING" },
        "required": required,
        "default_value": null,
        "importance": if required { "HIGH" } else { "MEDIUM" },
        "documentation": about,
        "group": GROUP,
        "width": "LONG",
        "display_name": name,
        "dependents": [],
        "order_in_group": order + 1,
        // Its name in older releases of Connect.
        "order": order + 1,
    })
}

pub fn definitions(given: &str) -> Result<Value, Answer> {
    let class =
        resolve(given).ok_or_else(|| Answer::error(404, format!("There is no plugin {given}")))?;
    Ok(known(class)
        .into_iter()
        .enumerate()
        .map(|(order, known)| definition(known, order))
        .collect())
}

/// As `runtime check`, so it reaches the servers.
pub fn validate(server: &Server, given: &str, body: &Value) -> Result<Value, Answer> {
    let (class, mut config) = (resolve(given), editing::properties(body)?);
    let is_same = |class: &&str| {
        config
            .get("connector.class")
            .is_none_or(|named| resolve(named) == Some(class))
    };
    let class = class.filter(is_same).ok_or_else(|| {
        Answer::error(
            400,
            format!("{given} is no plugin, or not the configuration's"),
        )
    })?;
    config.insert("connector.class".into(), class.into());
    let (mut keys, shown) = (
        Vec::<(&str, bool, &str)>::from_iter(known(class)),
        masking::masked(&config),
    );
    let problems = problems(server, config);
    let unlisted = shown
        .keys()
        .chain(problems.iter().map(|(key, _)| key))
        .filter(|key| !key.is_empty());
    unlisted.for_each(|key| {
        keys.extend(keys.iter().all(|(known, ..)| known != key).then_some((
            key.as_str(),
            false,
            "",
        )))
    });
    let entry = |(order, key): (usize, (&str, bool, &str))| {
        let own = problems
            .iter()
            .filter(|(at, _)| at == key.0 || (at.is_empty() && key.0 == "connector.class"));
        let errors = Value::from_iter(
            own.map(|(_, why)| server.settings.hosting.secrets.scrub(why).into_owned()),
        );
        let value = json!({"name": key.0, "value": shown.get(key.0), "recommended_values": [], "errors": errors, "visible": true});
        json!({"definition": definition(key, order), "value": value})
    };
    let configs = Value::from_iter(keys.into_iter().enumerate().map(entry));
    Ok(json!({"name": class, "error_count": problems.len(), "groups": [GROUP], "configs": configs}))
}

fn problems(server: &Server, mut config: Properties) -> Refusals {
    let Some(name) = config.get("name").cloned() else {
        return vec![("name".into(), "a connector needs a name".into())];
    };
    if let Err(why) = masking::unmask(
        &mut config,
        find(server, &name)
            .ok()
            .as_ref()
            .map(|stored| &stored.config),
    ) {
        return vec![(String::new(), why)];
    }
    let found = editing::try_out(server, &name, &config).map(|(pipeline, _)| {
        let report = Handle::current().block_on(pipeline.check(&RunOptions::default(), 0));
        report.map_or_else(|error| vec![error], |report| report.findings.problems)
    });
    found.map_or_else(
        |refusals| refusals,
        |found| {
            found
                .iter()
                .map(|problem| (String::new(), problem.to_string()))
                .collect()
        },
    )
}
