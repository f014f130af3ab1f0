//! A database and a pipeline that reads it.
//!
//! Every pipeline on a shared server reads the whole log. A test needs a server of its own if it
//! writes much, prepares an XA transaction, or changes a global setting.

use weir_tests::{Finished, Flavor, Mysql, MysqlDatabase, Process};

use crate::source::assert_merged;
pub use crate::source::{Event, NOTHING, briefs, events, members};

pub const FLAVORS: [Flavor; 2] = [Flavor::Mysql, Flavor::Mariadb];

pub type Rig = crate::source::Rig<MysqlDatabase>;

/// Returns a new server for each way of keeping a position: MySQL's GTIDs, file and offset, and
/// MariaDB's GTIDs.
pub fn own_servers() -> impl Iterator<Item = Mysql> {
    [
        Mysql::builder(Flavor::Mysql),
        Mysql::builder(Flavor::Mysql).setting("gtid_mode", "OFF"),
        Mysql::builder(Flavor::Mariadb),
    ]
    .into_iter()
    .map(|builder| builder.start())
}

/// A table `numbers` whose column `n` counts from 1 to 1,000.
pub const NUMBERS: &str = "CREATE TABLE numbers(n int PRIMARY KEY);
    INSERT INTO numbers WITH RECURSIVE up AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM up \
        WHERE n < 1000) SELECT n FROM up;";

impl Rig {
    pub fn shared(flavor: Flavor, schema: &str, tables: &[&str]) -> Self {
        Self::at(Mysql::shared(flavor), schema, tables)
    }

    /// Returns a rig on each shared server in turn.
    pub fn each(schema: &str, tables: &[&str]) -> impl Iterator<Item = Self> {
        FLAVORS
            .into_iter()
            .map(move |flavor| Self::shared(flavor, schema, tables))
    }

    pub fn at(server: &Mysql, schema: &str, tables: &[&str]) -> Self {
        let db = server.database();
        println!("on {:?} at {}", db.flavor(), db.url());
        db.execute(schema);
        Self::reading(db.clone(), db.url(), tables)
    }

    pub fn is_mariadb(&self) -> bool {
        self.db.flavor() == Flavor::Mariadb
    }

    /// Returns a table's name as events have it.
    pub fn full_name(&self, table: &str) -> String {
        format!("{}.{table}", self.db.name())
    }

    /// Starts a run and waits until it follows the log.
    #[track_caller]
    pub fn follow(&self) -> Process {
        let mut process = self.start();
        process.wait_for_log("following the binary log");
        process
    }

    /// Writes the pipeline file, which the arguments add to.
    pub fn configure(&self, toml: &str) {
        self.runtime.write("pipeline.toml", toml);
    }

    /// Has the pipeline log in as a user with no more rights than the manual asks for.
    pub fn read_with_documented_grants(&mut self, table: &str) {
        let user = format!("{}@'127.0.0.1'", self.name);
        self.db.execute(&format!(
            "CREATE USER {user}; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}; \
             GRANT SELECT ON {table} TO {user}"
        ));
        self.url = self.db.url_as(&self.name);
    }

    /// Returns whether the server logs the rows that a foreign key changes.
    pub fn logs_cascades(&self) -> bool {
        let sql =
            "SHOW VARIABLES WHERE variable_name = 'innodb_native_foreign_keys' AND value = 'OFF'";
        !self.db.rows(sql).is_empty()
    }

    /// Runs the statements in one session, and gives the events that follow from them.
    #[track_caller]
    pub fn after(&self, sql: &str) -> Vec<String> {
        self.db.execute(sql);
        self.catch_up()
    }

    /// Runs with `--resnapshot`, and gives each event in brief.
    #[track_caller]
    pub fn read_again(&self, table: &str) -> Vec<String> {
        briefs(&self.run(&["--resnapshot", table]).expect_success().stdout)
    }

    /// Runs with the option that a refusal has offered for going on without a change.
    #[track_caller]
    pub fn pass_over(&self, refusal: &Finished) -> Vec<String> {
        let offer = refusal
            .stderr
            .split_whitespace()
            .find(|word| word.starts_with("source.pass_over="));
        briefs(
            &self
                .run(&["--opt", offer.expect("an offer")])
                .expect_success()
                .expect_log("passing over")
                .stdout,
        )
    }

    /// Fails unless each key's events, merged in order, are the table's rows. For tables of
    /// integers and plain text.
    #[track_caller]
    pub fn assert_mirrored(&self, table: &str, events: &[Event]) {
        let columns = self.db.rows(&format!("SHOW COLUMNS FROM {table}"));
        let pairs: Vec<_> = columns
            .iter()
            .flat_map(|row| &row[0])
            .map(|name| format!("'{name}', `{name}`"))
            .collect();
        let stored = self
            .db
            .rows(&format!(
                "SELECT JSON_OBJECT({}) FROM {table}",
                pairs.join(", ")
            ))
            .concat();
        assert_merged(&self.full_name(table), events, &stored);
    }
}
