//! From a Debezium connector's configuration to a pipeline file.
//!
//! Each part takes the settings that it knows. A setting that no part takes must be known to leave the data alone, or
//! the import fails: a guess could publish what the connector kept back.

mod columns;
mod converters;
mod file;
mod harmless;
mod kafka;
mod pattern;
mod settings;
mod source;
mod transforms;

use weir_model::{Error, Result};

use self::file::File;
use self::settings::Settings;
pub use self::settings::{Properties, parse};

pub const POSTGRES: &str = "io.debezium.connector.postgresql.PostgresConnector";
pub const MYSQL: &str = "io.debezium.connector.mysql.MySqlConnector";
pub const MARIADB: &str = "io.debezium.connector.mariadb.MariaDbConnector";

const MAX_NAME_CHARS: usize = 48;

/// What cannot be carried over: a setting's name, and why.
pub type Refusals = Vec<(String, String)>;

struct Import {
    settings: Settings,
    file: File,
    is_postgres: bool,
}

/// `worker` has the worker's own settings, if they are known. With `take_over`, the pipeline goes on from the connector's slot.
pub fn import(
    connector: Properties,
    worker: Properties,
    take_over: bool,
) -> Result<String, Refusals> {
    let mut settings = Settings::new(connector, worker);
    let class = settings.take("connector.class").unwrap_or_default();
    let is = |known: &str| {
        !class.is_empty()
            && known.rsplit('.').next().is_some_and(|short| {
                known == class
                    || short.trim_end_matches("Connector") == class.trim_end_matches("Connector")
            })
    };
    if ![POSTGRES, MYSQL, MARIADB].into_iter().any(is) {
        let is_sink = class.to_lowercase().contains("sink")
            || ["topics", "topics.regex"]
                .iter()
                .any(|key| settings.take(key).is_some());
        let why = match class.as_str() {
            _ if is_sink => "it is a sink connector, and Weir has none; keep it on Kafka Connect",
            "" => "it is missing",
            _ => {
                "only Debezium's PostgreSQL, MySQL and MariaDB connectors can be imported; read another's topics with a kafka:// source"
            }
        };
        return Err(vec![("connector.class".into(), why.into())]);
    }
    let mut import = Import {
        is_postgres: is(POSTGRES),
        file: File::default(),
        settings,
    };
    let name = import
        .settings
        .take("name")
        .unwrap_or_else(|| "default".into());
    import.file.set("", "name", pipeline_name(&name));
    import.source(take_over);
    import.kafka();
    import.values();
    import.converters();
    import.columns();
    import.errors();
    import.transforms();
    import.rest();
    let Import { settings, file, .. } = import;
    if settings.refusals.is_empty() {
        Ok(file.text(&settings.notes))
    } else {
        Err(settings.refusals)
    }
}

/// The connector's own name if a pipeline may have it, and otherwise one that no other connector gets.
pub fn pipeline_name(connector: &str) -> String {
    let plain: String = connector
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        })
        .collect();
    match plain == connector && (1..=MAX_NAME_CHARS).contains(&plain.len()) {
        true => plain,
        false => format!("{plain:.39}-{:08x}", crc32fast::hash(connector.as_bytes())),
    }
}

pub fn explain(refusals: &Refusals) -> Error {
    let list: String = refusals
        .iter()
        .map(|(key, why)| format!("\n- {}: {why}", key.escape_debug()))
        .collect();
    Error::usage(format!("this connector cannot be imported as it is:{list}"))
        .remedy("take out what you can do without, or will write by hand in the pipeline file, and import again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_in_any_script_are_read_and_stay_apart() {
        let name = |text: &str| pipeline_name(&parse(&format!("name={text}")).unwrap()["name"]);
        assert_eq!(
            ["shop-1_a", "a.b", "a b"].map(name),
            ["shop-1_a", "a_b-1eef715d", "a_b-806c5cd3"]
        );
        assert_ne!(name("注文 🛒"), name("顧客 🛒"));
        assert_eq!(name(&"x".repeat(49)).len(), MAX_NAME_CHARS);
    }
}
