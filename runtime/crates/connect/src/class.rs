//! The values of `connector.class` that name Debezium's connectors.

pub const POSTGRES: &str = "io.debezium.connector.postgresql.PostgresConnector";
pub const MYSQL: &str = "io.debezium.connector.mysql.MySqlConnector";
pub const MARIADB: &str = "io.debezium.connector.mariadb.MariaDbConnector";

/// Returns a class's name without its package and without "Connector". Connect accepts that name
/// too.
pub fn short_class_name(class: &str) -> &str {
    let last_part = class.rsplit('.').next().unwrap_or_default();
    last_part.trim_end_matches("Connector")
}

/// The database that a connector captures. MariaDB's connector has the settings of MySQL's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Database {
    Postgres,
    MySql,
}

impl Database {
    /// Returns the database of a class that is given by its full or its short name.
    pub fn of_class(given: &str) -> Option<Self> {
        let names = |class: &str| {
            given == class || given.trim_end_matches("Connector") == short_class_name(class)
        };
        if names(POSTGRES) {
            Some(Self::Postgres)
        } else if names(MYSQL) || names(MARIADB) {
            Some(Self::MySql)
        } else {
            None
        }
    }
}
