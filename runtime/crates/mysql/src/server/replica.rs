//! Refuses a server that applies another's changes without logging them, and so would look idle.

use weir_model::{Error, Findings, Result};

use super::Server;
use crate::connection::Connection;
use crate::flavor::Flavor;
use crate::gtid::GtidSet;

const SHOW_REPLICA_STATUS_SINCE: &[u32] = &[8, 0, 22];
const LOG_APPLIED_CHANGES: &str = "put log_slave_updates in its option file, and restart it";

impl Server {
    pub async fn check_replica(&self, connection: &mut Connection, findings: &mut Findings) {
        if self.logs_applied_changes() {
            return;
        }
        if self.variable("wsrep_on") == "ON" {
            let cause = "the server is a Galera node that does not log the other nodes' changes";
            let problem = Error::fatal(cause).remedy(LOG_APPLIED_CHANGES);
            findings.problems.push(problem);
            return;
        }
        let is_replica = match self.has_replication_channels(connection).await {
            Some(has_channels) => has_channels,
            None => self.is_read_only() || self.is_applying(connection).await,
        };
        if is_replica {
            findings.problems.push(unlogging_replica());
        } else if self.has_applied_past_its_log(connection).await {
            // It may as well have been promoted, which is safe.
            findings.warn_with_remedy(
                "the server has been a replica, and does not log the changes that it applies",
                format!("if it is to replicate again, {LOG_APPLIED_CHANGES}"),
            );
        }
    }

    /// Fails if the server has begun to replicate since it was checked.
    pub async fn check_is_not_applying(&self, connection: &mut Connection) -> Result<()> {
        if !self.logs_applied_changes() && self.is_applying(connection).await {
            return Err(unlogging_replica());
        }
        Ok(())
    }

    fn logs_applied_changes(&self) -> bool {
        self.variable("log_replica_updates") == "ON" || self.variable("log_slave_updates") == "ON"
    }

    /// Returns `None` if the user may not know. MariaDB wants a further right for this.
    async fn has_replication_channels(&self, connection: &mut Connection) -> Option<bool> {
        let sql = match self.flavor {
            // Without `ALL`, a connection that has a name is left out.
            Flavor::Mariadb => "SHOW ALL SLAVES STATUS",
            Flavor::Mysql if self.is_at_least(SHOW_REPLICA_STATUS_SINCE) => "SHOW REPLICA STATUS",
            Flavor::Mysql => "SHOW SLAVE STATUS",
        };
        Some(!connection.query(sql).await.ok()?.is_empty())
    }

    /// Returns whether the server is known to replicate now. On MariaDB this needs no right.
    async fn is_applying(&self, connection: &mut Connection) -> bool {
        if self.flavor == Flavor::Mysql {
            return self.has_replication_channels(connection).await == Some(true);
        }
        let status = connection.show("SHOW GLOBAL STATUS LIKE 'Slaves_running'");
        let status = status.await.unwrap_or_default();
        status.values().any(|threads| threads != "0")
    }

    async fn has_applied_past_its_log(&self, connection: &mut Connection) -> bool {
        if self.flavor == Flavor::Mysql {
            return false;
        }
        let positions = connection.rows("SELECT @@gtid_slave_pos, @@gtid_binlog_pos");
        let Some([applied, logged]) = positions.await.unwrap_or_default().pop() else {
            return false;
        };
        let sets = GtidSet::parse(&applied).zip(GtidSet::parse(&logged));
        sets.is_some_and(|(applied, logged)| !logged.includes(&applied))
    }
}

fn unlogging_replica() -> Error {
    Error::fatal("the server is a replica that does not log the changes it applies")
        .remedy(LOG_APPLIED_CHANGES)
}
