//! `/connector-plugins`: the classes that a connector can have, and the main keys of each.

use axum::Json;
use axum::extract::Path;
use serde_json::{Value, json};
use weir_connect::{MARIADB, MYSQL, POSTGRES, short_class_name};

use super::views::WEIR_VERSION;
use crate::http::{ApiError, ApiResult};
use crate::loading::WEIR_CLASS;

const CLASSES: [&str; 4] = [WEIR_CLASS, POSTGRES, MYSQL, MARIADB];
/// The one group in which all keys are shown.
pub const KEY_GROUP: &str = "Common";

/// What a tool needs to know to ask its user for a key.
pub struct KeyDefinition {
    pub name: String,
    is_required: bool,
    documentation: String,
}

impl KeyDefinition {
    pub fn optional(name: &str, documentation: &str) -> Self {
        Self {
            name: name.into(),
            is_required: false,
            documentation: documentation.into(),
        }
    }

    fn required(name: &str, documentation: &str) -> Self {
        Self {
            is_required: true,
            ..Self::optional(name, documentation)
        }
    }

    /// `index` is the key's place in its list.
    pub fn to_json(&self, index: usize) -> Value {
        let is_password = self.name.ends_with("password");
        json!({
            "name": self.name,
            "type": if is_password { "PASSWORD" } else { "STRING" },
            "required": self.is_required,
            "default_value": null,
            "importance": if self.is_required { "HIGH" } else { "MEDIUM" },
            "documentation": self.documentation,
            "group": KEY_GROUP,
            "width": "LONG",
            "display_name": self.name,
            "dependents": [],
            "order_in_group": index + 1,
            // Older releases of Connect have this name for it.
            "order": index + 1,
        })
    }
}

pub async fn list() -> Json<Value> {
    let plugin = |class| json!({"class": class, "type": "source", "version": WEIR_VERSION});
    Json(CLASSES.into_iter().map(plugin).collect())
}

pub async fn describe(Path(given): Path<String>) -> ApiResult<Json<Vec<Value>>> {
    let Some(class) = resolve_class(&given) else {
        return Err(ApiError::not_found(format!("There is no plugin {given}")));
    };
    let mut shown = Vec::new();
    for (index, key) in key_definitions(class).iter().enumerate() {
        shown.push(key.to_json(index));
    }
    Ok(Json(shown))
}

/// Returns the full name of a class. It may be given by its last part, with or without
/// "Connector".
pub fn resolve_class(given: &str) -> Option<&'static str> {
    CLASSES.into_iter().find(|class| {
        if given.contains('.') {
            *class == given
        } else {
            short_class_name(class) == short_class_name(given)
        }
    })
}

pub fn key_definitions(class: &str) -> Vec<KeyDefinition> {
    let mut keys = vec![
        KeyDefinition::required("name", "The connector's name"),
        KeyDefinition::required("connector.class", "weir, or a Debezium connector's class"),
        KeyDefinition::optional(
            "tasks.max",
            "The most tasks that read topics; a database is one task",
        ),
    ];
    if class == WEIR_CLASS {
        keys.extend(weir_keys());
    } else {
        keys.extend(debezium_keys());
    }
    if class == POSTGRES {
        keys.push(KeyDefinition::required("database.dbname", "The database"));
    }
    keys
}

fn weir_keys() -> Vec<KeyDefinition> {
    vec![
        KeyDefinition::required("source.url", "A postgres://, mysql:// or kafka:// URL"),
        KeyDefinition::optional(
            "source.tables",
            "The tables to capture, with commas between them",
        ),
        KeyDefinition::optional(
            "transform",
            "The steps, as a TOML list; or transform.1.use and so on",
        ),
        KeyDefinition::optional("kafka.topic_prefix", "Text before each table's name"),
        KeyDefinition::optional("kafka.delivery", "at-least-once or exactly-once"),
        KeyDefinition::optional("output.format", "weir, debezium or row"),
    ]
}

fn debezium_keys() -> Vec<KeyDefinition> {
    vec![
        KeyDefinition::required("topic.prefix", "Text before each table's name"),
        KeyDefinition::required("database.hostname", "The server's host"),
        KeyDefinition::optional("database.port", "The server's port"),
        KeyDefinition::required("database.user", "The user"),
        KeyDefinition::optional(
            "database.password",
            "The user's password, or a reference to it",
        ),
        KeyDefinition::optional("table.include.list", "The tables to capture"),
    ]
}
