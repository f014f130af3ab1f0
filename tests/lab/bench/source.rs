//! The database that a load reads, on a server of its own.

use serde_json::Value;
use weir_tests::faults::Session;
use weir_tests::{Database, Flavor, Mysql, MysqlDatabase, Postgres};

use super::orders::{self, Load, SAMPLES};

pub enum Source {
    Postgres {
        database: Database,
        _server: Postgres,
    },
    Mysql {
        database: MysqlDatabase,
        server: Mysql,
    },
}

impl Source {
    /// The server starts no work of its own in the middle of a run.
    pub fn postgres(load: &Load) -> Self {
        let server = Postgres::builder()
            .setting("autovacuum", "off")
            .setting("checkpoint_timeout", "1d")
            .setting("max_wal_size", "64GB")
            .setting("max_locks_per_transaction", "256")
            .start();
        let database = server.database();
        Self::Postgres {
            database,
            _server: server,
        }
        .with_tables(load, "timestamptz")
    }

    pub fn mysql(load: &Load) -> Self {
        let server = Mysql::builder(Flavor::Mysql)
            .setting("innodb_buffer_pool_size", "1G")
            .setting("loose_innodb_redo_log_capacity", "1G")
            .setting("default_time_zone", "+00:00")
            .start();
        let database = server.database();
        Self::Mysql { database, server }.with_tables(load, "timestamp NULL")
    }

    /// The databases differ only in their name for an instant.
    fn with_tables(self, load: &Load, instant: &str) -> Self {
        let mut session = self.connect();
        let mut run = |sql: String| _ = session.run(&sql).expect("set up the tables");
        run(orders::create_table("samples", instant, 0));
        run(format!(
            "INSERT INTO samples VALUES {}",
            (0..SAMPLES).map(tuple).collect::<Vec<_>>().join(",")
        ));
        (0..load.tables).for_each(|table| {
            run(orders::create_table(
                &orders::table(table),
                instant,
                load.more_columns,
            ))
        });
        if load.is_of_updates {
            run("ALTER TABLE orders REPLICA IDENTITY FULL".into());
            self.transact(load, |first, last| load.insert(first, last));
        }
        self
    }

    pub fn connect(&self) -> Box<dyn Session + Send> {
        match self {
            Self::Postgres { database, .. } => Box::new(database.connect()),
            Self::Mysql { database, .. } => Box::new(database.connect()),
        }
    }

    pub fn version(&self) -> String {
        match self {
            Self::Postgres { .. } => format!("PostgreSQL {}", Postgres::major_version()),
            Self::Mysql { server, .. } => {
                let (major, minor, patch) = server.version();
                format!("MySQL {major}.{minor}.{patch}")
            }
        }
    }

    /// MySQL offers TLS unasked, and PostgreSQL does not.
    pub fn url(&self) -> String {
        match self {
            Self::Postgres { database, .. } => database.url(),
            Self::Mysql { database, .. } => format!("{}?ssl-mode=disabled", database.url()),
        }
    }

    /// What comes before the dot in the table's name.
    pub fn schema(&self) -> &str {
        match self {
            Self::Postgres { .. } => "public",
            Self::Mysql { database, .. } => database.name(),
        }
    }

    /// Makes the load's changes, and leaves the table as a long-lived one would be: analysed and on disk.
    pub fn write(&self, load: &Load) {
        match load.is_of_updates {
            true => self.transact(load, |first, last| {
                format!("UPDATE orders SET paid = paid WHERE order_id BETWEEN {first} AND {last}")
            }),
            false => self.transact(load, |first, last| load.insert(first, last)),
        }
        match self {
            Self::Postgres { database, .. } => {
                let tidy = [
                    "CREATE TABLE last_write AS SELECT pg_current_wal_lsn() AS lsn",
                    "VACUUM (ANALYZE) orders",
                    "CHECKPOINT",
                ];
                tidy.iter().for_each(|sql| database.execute(sql));
            }
            Self::Mysql { database, .. } => database.execute(
                "ANALYZE LOCAL TABLE orders; FLUSH TABLES orders FOR EXPORT; UNLOCK TABLES",
            ),
        }
    }

    /// Runs a statement for each range of ids, in the load's transactions.
    fn transact(&self, load: &Load, statement: impl Fn(u64, u64) -> String) {
        let mut session = self.connect();
        for first in (0..load.rows).step_by(load.transaction_rows as usize) {
            let end = load.rows.min(first + load.transaction_rows);
            let starts = (first..end).filter(|id| *id == first || id % SAMPLES == 0);
            let statements: String = starts
                .map(|from| statement(from, end.min((from / SAMPLES + 1) * SAMPLES) - 1) + ";")
                .collect();
            session
                .run(&format!("BEGIN; {statements} COMMIT"))
                .expect("write rows");
        }
    }
}

fn tuple(id: u64) -> String {
    let literal = |(column, value): (&String, &Value)| match (column.as_str(), value) {
        ("order_id", _) => id.to_string(),
        (_, Value::String(text)) => format!("'{text}'"),
        _ => value.to_string(),
    };
    format!(
        "({})",
        orders::sample(id)
            .iter()
            .map(literal)
            .collect::<Vec<_>>()
            .join(",")
    )
}

/// The position in PostgreSQL's log just after the last row, and before the vacuum.
pub fn end_of_writes(database: &Database) -> String {
    database.value("SELECT lsn FROM last_write")
}
