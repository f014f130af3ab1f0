//! What the suite needs of a database. All its other SQL is common to PostgreSQL and MySQL.

use std::sync::Arc;

use postgres::Client;

use crate::postgres::text_rows;
use crate::{Database, Postgres};

/// A server that the suite has to itself.
pub trait Source: Send + Sync {
    /// Returns where the server listens, on 127.0.0.1.
    fn port(&self) -> u16;

    /// Returns the value of `--source` for reaching the server through another port.
    fn url(&self, port: u16) -> String;

    /// Makes an existing table fit for capture, with whole rows as before images and fresh
    /// statistics. Returns its name for `--table`.
    fn enrol(&self, table: &str) -> String;

    /// Opens a session, or returns `None` while the server is away.
    fn connect(&self) -> Option<Box<dyn Session>>;

    /// Shuts the server down in good order, and starts it.
    fn restart(&self);

    /// Ends the server abruptly, and starts it, so that it recovers from the log.
    fn crash_and_recover(&self);
}

pub trait Session {
    /// Runs one statement, and returns its rows as text.
    fn run(&mut self, sql: &str) -> Result<Vec<Vec<String>>, String>;
}

pub struct PostgresSource {
    server: Arc<Postgres>,
    database: Database,
}

impl PostgresSource {
    pub fn start() -> Self {
        // A session whose client has vanished holds its slot until `wal_sender_timeout`.
        let server = Postgres::builder()
            .setting("wal_sender_timeout", "4s")
            .setting("deadlock_timeout", "50ms")
            .start();
        Self {
            database: server.database(),
            server: Arc::new(server),
        }
    }

    /// Returns a new and empty database on the same server.
    pub fn another_database(&self) -> Self {
        Self {
            database: self.server.database(),
            server: self.server.clone(),
        }
    }
}

impl Source for PostgresSource {
    fn port(&self) -> u16 {
        self.server.port()
    }

    fn url(&self, port: u16) -> String {
        format!(
            "postgres://postgres@127.0.0.1:{port}/{}",
            self.database.name()
        )
    }

    fn enrol(&self, table: &str) -> String {
        self.database.execute(&format!(
            "ALTER TABLE {table} REPLICA IDENTITY FULL; ANALYZE {table}"
        ));
        format!("public.{table}")
    }

    fn connect(&self) -> Option<Box<dyn Session>> {
        Some(Box::new(self.database.try_connect().ok()?))
    }

    fn restart(&self) {
        self.server.restart();
    }

    fn crash_and_recover(&self) {
        self.server.crash();
        self.server.start();
    }
}

impl Session for Client {
    fn run(&mut self, sql: &str) -> Result<Vec<Vec<String>>, String> {
        let rows = text_rows(self, sql).map_err(|error| format!("{error:?}"))?;
        Ok(rows.into_iter().map(nulls_as_empty).collect())
    }
}

pub(super) fn nulls_as_empty(row: Vec<Option<String>>) -> Vec<String> {
    row.into_iter().map(Option::unwrap_or_default).collect()
}
