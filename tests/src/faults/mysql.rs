//! MySQL and MariaDB as the suite's source, and the faults that only they get.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::Fault::{self, *};
use super::rig::Rig;
use super::source::nulls_as_empty;
use super::writers::TABLE;
use super::{Episode, Plan, Session, Source};
use crate::{Flavor, Mysql, MysqlBuilder, MysqlDatabase, MysqlSession};

pub struct MysqlSource {
    server: Arc<Mysql>,
    database: MysqlDatabase,
}

impl MysqlSource {
    pub fn with_gtids() -> Self {
        Self::start(Mysql::builder(Flavor::Mysql))
    }

    pub fn without_gtids() -> Self {
        Self::start(Mysql::builder(Flavor::Mysql).setting("gtid_mode", "OFF"))
    }

    pub fn mariadb() -> Self {
        Self::start(Mysql::builder(Flavor::Mariadb))
    }

    fn start(builder: MysqlBuilder) -> Self {
        let server = builder
            // Only with these two do the log and the tables agree after a crash.
            .setting("sync_binlog", "1")
            .setting("innodb_flush_log_at_trx_commit", "1")
            // The log rotates unasked too.
            .setting("max_binlog_size", "512K")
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

impl Source for MysqlSource {
    fn port(&self) -> u16 {
        self.server.port()
    }

    fn url(&self, port: u16) -> String {
        format!("mysql://root@127.0.0.1:{port}/{}", self.database.name())
    }

    fn enrol(&self, table: &str) -> String {
        self.database.execute(&format!("ANALYZE TABLE {table}"));
        format!("{}.{table}", self.database.name())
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

impl Session for MysqlSession {
    fn run(&mut self, sql: &str) -> Result<Vec<Vec<String>>, String> {
        let rows = self.try_rows(sql)?;
        Ok(rows.into_iter().map(nulls_as_empty).collect())
    }
}

impl Plan {
    /// Adds `times` of each fault that only MySQL gets. A damaged checkpoint is left out: the
    /// server keeps no position for a reader, so the changes since the last start cannot be had
    /// again.
    pub fn for_mysql(mut self, times: usize) -> Self {
        let kinds: Vec<_> = Fault::all()
            .filter(|&fault| fault != DamagedCheckpoint)
            .collect();
        self.keep_only(&kinds);
        let mut random = Rng::with_seed(self.seed);
        for fault in [LogRotation, DdlWhileDown] {
            for _ in 0..times {
                let at = random.usize(1..=self.episodes.len());
                self.episodes.insert(at, Episode::Streaming(fault));
            }
        }
        self
    }
}

impl Rig {
    pub(super) fn rotate_log(&mut self, random: &mut Rng) {
        for _ in 0..random.usize(1..=3) {
            self.administer("FLUSH BINARY LOGS");
            self.pass(Duration::from_millis(random.u64(..200)));
        }
    }

    /// The writers go on, so the log comes to hold rows in shapes that the table no longer has at
    /// the next start.
    pub(super) fn alter_while_down(&mut self, random: &mut Rng) {
        self.take_process().kill();
        // A snapshot's reader that was stranded earlier would keep DDL out.
        self.to_database.cut();
        let moved = format!(
            "MODIFY stamp bigint {}",
            if random.bool() { "FIRST" } else { "AFTER note" }
        );
        for change in ["ADD spare bigint DEFAULT 7 FIRST", &moved, "DROP spare"] {
            self.administer(&format!("ALTER TABLE {TABLE} {change}"));
            self.pass(Duration::from_millis(random.u64(100..400)));
        }
        self.rotate_log(random);
        self.launch(&[]);
    }

    /// Runs a statement. DDL can lose a deadlock with a writer, and is then tried again.
    fn administer(&mut self, sql: &str) {
        self.wait_until(sql, |rig| {
            let Some(mut session) = rig.source.connect() else {
                return false;
            };
            match session.run(sql) {
                Ok(_) => true,
                Err(error) if error.contains("Deadlock") => false,
                Err(error) => panic!("{sql}: {error}"),
            }
        });
    }
}
