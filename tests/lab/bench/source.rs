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
    /// Starts a server that begins no work of its own in the middle of a run.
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
        .with_tables(load)
    }

    pub fn mysql(load: &Load) -> Self {
        let server = Mysql::builder(Flavor::Mysql)
            .setting("innodb_buffer_pool_size", "1G")
            .setting("loose_innodb_redo_log_capacity", "1G")
            .setting("default_time_zone", "+00:00")
            .start();
        let database = server.database();
        Self::Mysql { database, server }.with_tables(load)
    }

    /// Returns the statement for a table. The databases differ only in their name for an instant.
    pub fn create_table(&self, name: &str, more_columns: usize) -> String {
        let instant_type = match self {
            Self::Postgres { .. } => "timestamptz",
            Self::Mysql { .. } => "timestamp NULL",
        };
        orders::create_table(name, instant_type, more_columns)
    }

    /// Creates the load's tables.
    fn with_tables(self, load: &Load) -> Self {
        let mut session = self.connect();
        let mut run = |sql: String| {
            session.run(&sql).expect("set up the tables");
        };
        run(self.create_table("samples", 0));
        let samples: Vec<_> = (0..SAMPLES).map(sample_as_sql).collect();
        run(format!("INSERT INTO samples VALUES {}", samples.join(",")));
        for number in 0..load.tables {
            let name = orders::table_name(number);
            run(self.create_table(&name, load.more_columns));
        }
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

    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres { .. })
    }

    pub fn product(&self) -> &'static str {
        match self {
            Self::Postgres { .. } => "PostgreSQL",
            Self::Mysql { .. } => "MySQL",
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

    pub fn port(&self) -> u16 {
        match self {
            Self::Postgres { database, .. } => database.port(),
            Self::Mysql { database, .. } => database.port(),
        }
    }

    /// Returns a URL without TLS, which MySQL offers unasked and PostgreSQL does not.
    pub fn url(&self) -> String {
        match self {
            Self::Postgres { database, .. } => database.url(),
            Self::Mysql { database, .. } => format!("{}?ssl-mode=disabled", database.url()),
        }
    }

    /// Returns what comes before the dot in the table's name.
    pub fn schema(&self) -> &str {
        match self {
            Self::Postgres { .. } => "public",
            Self::Mysql { database, .. } => database.name(),
        }
    }

    /// Makes the load's changes, and leaves the table as a long-lived one would be: analysed and on
    /// disk.
    pub fn write(&self, load: &Load) {
        if load.is_of_updates {
            self.transact(load, |first, last| {
                format!("UPDATE orders SET paid = paid WHERE order_id BETWEEN {first} AND {last}")
            });
        } else {
            self.transact(load, |first, last| load.insert(first, last));
        }
        match self {
            Self::Postgres { database, .. } => {
                database.execute("CREATE TABLE last_write AS SELECT pg_current_wal_lsn() AS lsn");
                database.execute("VACUUM (ANALYZE) orders");
                database.execute("CHECKPOINT");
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
            let mut statements = String::new();
            let mut from = first;
            while from < end {
                // A statement's ids must not wrap around the samples.
                let until = end.min((from + 1).next_multiple_of(SAMPLES));
                statements += &statement(from, until - 1);
                statements += ";";
                from = until;
            }
            session
                .run(&format!("BEGIN; {statements} COMMIT"))
                .expect("write rows");
        }
    }
}

/// Returns a sample as one row of a `VALUES` list.
fn sample_as_sql(id: u64) -> String {
    let mut literals = Vec::new();
    for value in orders::sample(id).values() {
        literals.push(match value {
            Value::String(text) => format!("'{text}'"),
            _ => value.to_string(),
        });
    }
    format!("({})", literals.join(","))
}

/// Returns the position in PostgreSQL's log just after the last row, and before the vacuum.
pub fn end_of_writes(database: &Database) -> String {
    database.value("SELECT lsn FROM last_write")
}
