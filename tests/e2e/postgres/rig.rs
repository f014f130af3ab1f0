//! A database and a pipeline that reads it.

use weir_tests::{Database, Postgres, Process, wait_until};

use crate::source::assert_merged;
pub use crate::source::{Event, NOTHING, briefs, events, members};

pub type Rig = crate::source::Rig<Database>;

impl Rig {
    pub fn new(schema: &str, tables: &[&str]) -> Self {
        Self::on(Postgres::shared(), schema, tables)
    }

    pub fn on(server: &Postgres, schema: &str, tables: &[&str]) -> Self {
        let db = server.database();
        db.execute(schema);
        Self::reading(db.clone(), db.url(), tables)
    }

    /// Returns the name of the slot and of the pipeline's own publication.
    pub fn slot(&self) -> String {
        format!("weir_{}", self.name)
    }

    /// Returns a column of `pg_replication_slots`, or an expression over it.
    pub fn slot_state(&self, what: &str) -> String {
        let sql = format!(
            "SELECT {what} FROM pg_replication_slots WHERE slot_name = '{}'",
            self.slot()
        );
        self.db
            .rows(&sql)
            .concat()
            .pop()
            .flatten()
            .unwrap_or_default()
    }

    /// Returns the names of the database's slots and publications.
    pub fn leftovers(&self) -> Vec<String> {
        let sql = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()
                   UNION ALL SELECT pubname FROM pg_publication";
        self.db.rows(sql).concat().into_iter().flatten().collect()
    }

    /// Waits until the server has noticed that the last run is gone.
    pub fn wait_for_release(&self) {
        wait_until("the slot to be free", || self.slot_state("active") != "t");
    }

    /// Starts a run and waits until it follows the stream.
    #[track_caller]
    pub fn follow(&self) -> Process {
        let mut process = self.start();
        process.wait_for_log("following slot");
        process
    }

    #[track_caller]
    pub fn after(&self, sql: &str) -> Vec<String> {
        self.db.execute(sql);
        self.catch_up()
    }

    /// Fails unless each key's events, merged in order, are the table's rows. For tables whose
    /// values PostgreSQL's own JSON renders as Weir does.
    #[track_caller]
    pub fn assert_mirrored(&self, table: &str, events: &[Event]) {
        assert_merged(
            table,
            events,
            &self
                .db
                .rows(&format!("SELECT to_json(t) FROM {table} t"))
                .concat(),
        );
    }
}
