//! The database that a load reads, on a server of its own.

use serde_json::Value;
use weir_tests::{Database, Flavor, Mysql, MysqlDatabase, Postgres};

use super::orders::{self, statements};

pub enum Source {
    Postgres { database: Database, _server: Postgres },
    Mysql { database: MysqlDatabase, server: Mysql },
}

impl Source {
    /// The server starts no work of its own in the middle of a run.
    pub fn postgres() -> Self {
        let server = Postgres::builder()
            .setting("autovacuum", "off")
            .setting("checkpoint_timeout", "1d")
            .setting("max_wal_size", "64GB")
            .start();
        let database = server.database();
        database.execute(&orders::create_table("timestamptz"));
        Self::Postgres { database, _server: server }
    }

    pub fn mysql() -> Self {
        let server = Mysql::builder(Flavor::Mysql)
            .setting("innodb_buffer_pool_size", "1G")
            .setting("loose_innodb_redo_log_capacity", "1G")
            .setting("default_time_zone", "+00:00")
            .start();
        let database = server.database();
        database.execute(&orders::create_table("timestamp NULL"));
        Self::Mysql { database, server }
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

    /// Writes rows 1 to `rows`, and leaves the table as a long-lived one would be: analysed and on disk.
    pub fn write(&self, rows: u64, transaction_rows: u64) {
        match self {
            Self::Postgres { database, .. } => write_postgres(database, rows, transaction_rows),
            Self::Mysql { database, .. } => write_mysql(database, rows, transaction_rows),
        }
    }
}

fn write_postgres(database: &Database, rows: u64, transaction_rows: u64) {
    let mut client = database.connect();
    let insert = client
        .prepare("INSERT INTO orders SELECT * FROM json_populate_recordset(NULL::orders, $1::text::json)")
        .expect("prepare the insert");
    for statements in statements(rows, transaction_rows) {
        let mut transaction = client.transaction().expect("begin");
        for batch in statements {
            transaction.execute(&insert, &[&Value::from(batch).to_string()]).expect("insert rows");
        }
        transaction.commit().expect("commit");
    }
    database.execute("CREATE TABLE last_write AS SELECT pg_current_wal_lsn() AS lsn");
    database.execute("VACUUM (ANALYZE) orders");
    database.execute("CHECKPOINT");
}

/// The position in PostgreSQL's log just after the last row, and before the vacuum.
pub fn end_of_writes(database: &Database) -> String {
    database.value("SELECT lsn FROM last_write")
}

fn write_mysql(database: &MysqlDatabase, rows: u64, transaction_rows: u64) {
    // JSON's literals are MySQL's too, but for the zone.
    let literal = |(column, value): (&String, &Value)| match column.as_str() {
        "created_at" => value.to_string().replace('Z', ""),
        _ => value.to_string(),
    };
    let fields = |row: &Value| row.as_object().expect("a row is an object").clone();
    let tuple = |row: &Value| format!("({})", fields(row).iter().map(literal).collect::<Vec<_>>().join(","));
    let mut session = database.connect();
    for statements in statements(rows, transaction_rows) {
        session.execute("BEGIN");
        for batch in statements {
            let columns: Vec<_> = fields(&batch[0]).keys().cloned().collect();
            let tuples: Vec<_> = batch.iter().map(tuple).collect();
            session.execute(&format!("INSERT INTO orders ({}) VALUES {}", columns.join(","), tuples.join(",")));
        }
        session.execute("COMMIT");
    }
    session.execute("ANALYZE LOCAL TABLE orders; FLUSH TABLES orders FOR EXPORT; UNLOCK TABLES");
}
