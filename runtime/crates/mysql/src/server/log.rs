//! Asks a server where its log ends, and how much of it is left.

use weir_model::{Error, Result};

use super::Server;
use crate::connection::{Connection, protocol_violation};
use crate::flavor::Flavor;
use crate::gtid::GtidSet;
use crate::position::{BinlogPlace, BinlogPosition, file_number};

const SHOW_BINARY_LOG_STATUS_SINCE: &[u32] = &[8, 2];
const SNAPSHOT_STATUS: &str = "SHOW STATUS LIKE 'binlog_snapshot%'";
const RIGHT_TO_SEE_STATUS: &str = "REPLICATION CLIENT";

/// Where the log ends, and which databases it is written for.
pub struct LogStatus {
    pub end: BinlogPlace,
    /// The server's `binlog_do_db`, with commas between the names.
    only_databases: String,
    /// The server's `binlog_ignore_db`, with commas between the names.
    ignored_databases: String,
}

impl LogStatus {
    pub fn logs_database(&self, database: &str) -> bool {
        let is_in = |list: &str| list.split(',').any(|listed| listed == database);
        let is_included = self.only_databases.is_empty() || is_in(&self.only_databases);
        is_included && !is_in(&self.ignored_databases)
    }
}

impl Server {
    pub async fn log_status(&self, connection: &mut Connection) -> Result<LogStatus> {
        let sql = if self.flavor == Flavor::Mysql && self.is_at_least(SHOW_BINARY_LOG_STATUS_SINCE)
        {
            "SHOW BINARY LOG STATUS"
        } else {
            "SHOW MASTER STATUS"
        };
        let rows = connection.rows(sql).await;
        let mut rows = rows.map_err(|failure| self.suggest_grant(RIGHT_TO_SEE_STATUS, failure))?;
        let Some([file, offset, only_databases, ignored_databases]) = rows.pop() else {
            return Err(Error::fatal("the binary log is off"));
        };
        let mut end = self.place(&file, &offset)?;
        if self.has_gtids() {
            let sql = match self.flavor {
                Flavor::Mysql => "SELECT @@GLOBAL.gtid_executed",
                Flavor::Mariadb => "SELECT @@gtid_binlog_pos",
            };
            end.gtids = read_gtids(connection.rows(sql).await?)?;
        }
        Ok(LogStatus {
            end,
            only_databases,
            ignored_databases,
        })
    }

    pub async fn log_end(&self, connection: &mut Connection) -> Result<BinlogPlace> {
        Ok(self.log_status(connection).await?.end)
    }

    /// Returns a place such that a new query sees every commit before it.
    ///
    /// The log's last offset is no such place, since the log is written ahead of the commit.
    /// MySQL's set of executed GTIDs is one. MySQL without GTIDs has none to give, so it gives its
    /// last offset, and a snapshot takes a lock to wait for the commits before that.
    pub async fn visible_place(&self, connection: &mut Connection) -> Result<BinlogPlace> {
        if self.flavor == Flavor::Mysql {
            return self.log_end(connection).await;
        }
        let mut place = self.view(connection).await?;
        let file = place.file.to_string();
        let offset = place.offset.to_string();
        // A NULL would read as the empty set, from which the whole log would be published again.
        let sql = "SELECT gtids FROM (SELECT BINLOG_GTID_POS(?, ?) AS gtids LIMIT 1) AS found \
                   WHERE gtids IS NOT NULL";
        let Some(gtids) = read_gtids(connection.rows_with(sql, &[&file, &offset]).await?)? else {
            // The warning of a retry shows no remedy, so this one is part of the cause.
            return Err(Error::environment(format!(
                "the server cannot read its own binary log up to {place}, as when an event is \
                 larger than max_allowed_packet (FLUSH BINARY LOGS starts a file that it can read)"
            )));
        };
        place.gtids = Some(gtids);
        Ok(place)
    }

    /// Returns which commits the next query is sure to see, in one round trip. See
    /// [`Binlog`](crate::visibility::Binlog).
    pub async fn view(&self, connection: &mut Connection) -> Result<BinlogPlace> {
        if self.flavor == Flavor::Mysql {
            let executed = connection.rows("SELECT @@GLOBAL.gtid_executed").await?;
            return Ok(BinlogPlace {
                server: self.identity.clone(),
                gtids: Some(read_gtids(executed)?.ok_or_else(protocol_violation)?),
                ..BinlogPlace::default()
            });
        }
        // Outside a transaction, these are where a consistent snapshot would begin now.
        let status = connection.show(SNAPSHOT_STATUS).await?;
        let value = |name: &str| status.get(name).ok_or_else(protocol_violation);
        self.place(
            value("binlog_snapshot_file")?,
            value("binlog_snapshot_position")?,
        )
    }

    fn place(&self, file: &str, offset: &str) -> Result<BinlogPlace> {
        Ok(BinlogPlace {
            server: self.identity.clone(),
            file: file.into(),
            offset: offset.parse().map_err(|_| protocol_violation())?,
            ..BinlogPlace::default()
        })
    }

    /// Returns where to ask for this server's log, to go on from a position. If the server has
    /// stopped numbering its transactions, only the file and offset count.
    pub fn resume_place(&self, position: &BinlogPosition) -> BinlogPlace {
        let mut place = position.read_from().clone();
        if !self.has_gtids() {
            place.gtids = None;
        }
        place
    }

    /// Returns how many bytes of log follow a place, or `None` if the server does not have that
    /// place.
    pub async fn bytes_after(
        &self,
        connection: &mut Connection,
        place: &BinlogPlace,
    ) -> Result<Option<u64>> {
        let files = connection.rows("SHOW BINARY LOGS").await;
        let mut files =
            files.map_err(|failure| self.suggest_grant(RIGHT_TO_SEE_STATUS, failure))?;
        files.retain(|[file, _size]| file_number(file) >= file_number(&place.file));
        let Some(([first_file, first_size], later_files)) = files.split_first() else {
            return Ok(None);
        };
        let first_size: u64 = first_size.parse().unwrap_or(0);
        if **first_file != *place.file || first_size < place.offset {
            return Ok(None);
        }
        let mut bytes = first_size - place.offset;
        for [_file, size] in later_files {
            bytes += size.parse().unwrap_or(0);
        }
        Ok(Some(bytes))
    }
}

fn read_gtids(mut rows: Vec<[String; 1]>) -> Result<Option<GtidSet>> {
    let Some([text]) = rows.pop() else {
        return Ok(None);
    };
    let gtids = GtidSet::parse(&text).ok_or_else(protocol_violation)?;
    Ok(Some(gtids))
}
