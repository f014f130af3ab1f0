//! A server's settings and the state of its log.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use weir_model::{BinlogPlace, Error, Findings, Result};

use super::binlog::place::{Place, file_number};
use super::gtid::GtidSet;
use super::wire::fault::DENIED_RIGHT;
use super::wire::{Connection, Fault, literal, unexpected};

const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_uuid', 'server_id', 'log_bin', \
    'binlog_format', 'binlog_row_metadata', 'binlog_row_image', 'gtid_mode', 'lower_case_table_names', 'read_only', \
    'log_replica_updates', 'log_slave_updates', 'sync_binlog', 'binlog_expire_logs_seconds')";
const HEARTBEAT: Duration = Duration::from_millis(500);
const LEAST_RETENTION_SECONDS: u64 = 24 * 3600;
const DUMP: u8 = 0x12;
const DUMP_GTID: u8 = 0x1e;

pub struct Server {
    /// MySQL's UUID. MariaDB has only its server id.
    pub identity: Arc<str>,
    pub is_mariadb: bool,
    /// The user, as `GRANT` names it.
    pub account: String,
    version: Vec<u32>,
    variables: HashMap<String, String>,
}

impl Server {
    pub async fn read(connection: &mut Connection) -> Result<Self> {
        let variables = connection.named(VARIABLES).await?;
        let [account] = connection
            .rows("SELECT CURRENT_USER()")
            .await?
            .pop()
            .ok_or_else(unexpected)?;
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        let identity = match (variables.get("server_uuid"), variables.get("server_id")) {
            (Some(uuid), _) => format!("MySQL server {uuid}"),
            (None, id) => format!("MariaDB server {}", id.ok_or_else(unexpected)?),
        };
        let version = variables
            .get("version")
            .ok_or_else(unexpected)?
            .split(['.', '-'])
            .map_while(|part| part.parse().ok())
            .collect();
        let account = format!("{}@{}", literal(user), literal(host));
        Ok(Self {
            identity: identity.into(),
            is_mariadb: connection.is_mariadb,
            account,
            version,
            variables,
        })
    }

    fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    pub fn has_gtids(&self) -> bool {
        self.is_mariadb || self.variable("gtid_mode") == "ON"
    }

    pub fn has_log(&self) -> bool {
        self.variable("log_bin") == "ON"
    }

    pub fn logs_whole_rows(&self) -> bool {
        self.variable("binlog_row_image").starts_with("FULL")
    }

    pub fn ignores_case(&self) -> bool {
        self.variable("lower_case_table_names") != "0"
    }

    pub fn is_read_only(&self) -> bool {
        self.variable("read_only") != "OFF"
    }

    pub fn check_settings(&self, findings: &mut Findings) {
        let (before, release) = (findings.problems.len(), self.variable("version"));
        if self.version
            < if self.is_mariadb {
                vec![10, 5]
            } else {
                vec![8, 0, 1]
            }
        {
            findings.problems.push(Error::fatal(format!(
                "the server is version {release}, and Weir needs MySQL 8.0 or MariaDB 10.5 or later"
            )));
            return;
        }
        let wrong = |name: &str, why: &str, value: &str| {
            let statement = match self.is_mariadb {
                true => {
                    format!("SET GLOBAL {name} = {value}; and the same in the server's option file")
                }
                false => format!("SET PERSIST {name} = {value};"),
            };
            Error::fatal(format!("{name} is {}, so {why}", self.variable(name))).remedy(statement)
        };
        if !self.has_log() {
            findings.problems.push(
                Error::fatal("the binary log is off")
                    .remedy("put log_bin in the server's option file, and restart it"),
            );
        }
        for (name, why, value) in [
            ("binlog_format", "changes are logged as SQL", "ROW"),
            ("binlog_row_metadata", "the log has no column names", "FULL"),
        ] {
            findings
                .problems
                .extend((self.variable(name) != value).then(|| wrong(name, why, value)));
        }
        let retention = self
            .variable("binlog_expire_logs_seconds")
            .parse()
            .unwrap_or(0);
        for (is_risky, name, why, value) in [
            (
                !self.logs_whole_rows(),
                "binlog_row_image",
                "changes and deletes lack columns",
                "FULL",
            ),
            (
                self.variable("sync_binlog") != "1",
                "sync_binlog",
                "a crash of its machine can take back changes that were published",
                "1",
            ),
            (
                (1..LEAST_RETENTION_SECONDS).contains(&retention),
                "binlog_expire_logs_seconds",
                "a short outage would need a new snapshot",
                "604800",
            ),
        ] {
            findings
                .warnings
                .extend(is_risky.then(|| wrong(name, why, value)));
        }
        if findings.problems.len() == before {
            findings.passed.push(format!(
                "{} ({release}) logs rows with their columns' names",
                self.identity
            ));
        }
    }

    /// A replica that does not log what it applies would look idle.
    pub async fn check_replica(&self, connection: &mut Connection) -> Result<()> {
        if [
            self.variable("log_replica_updates"),
            self.variable("log_slave_updates"),
        ]
        .contains(&"ON")
        {
            return Ok(());
        }
        let sql = if self.is_mariadb || self.version < vec![8, 0, 22] {
            "SHOW SLAVE STATUS"
        } else {
            "SHOW REPLICA STATUS"
        };
        // MariaDB wants a further right for this. Without it, a server that is read-only is taken for a replica.
        match connection
            .texts(sql)
            .await
            .map_or(self.is_read_only(), |channels| !channels.is_empty())
        {
            true => Err(Error::fatal(
                "the server is a replica that does not log the changes it applies",
            )
            .remedy("put log_slave_updates in its option file, and restart it")),
            false => Ok(()),
        }
    }

    /// The log's end, and the databases that it is limited to and that it leaves out.
    pub async fn log_status(&self, connection: &mut Connection) -> Result<(Place, [String; 2])> {
        let sql = if self.is_mariadb || self.version < vec![8, 2] {
            "SHOW MASTER STATUS"
        } else {
            "SHOW BINARY LOG STATUS"
        };
        let status = connection
            .rows(sql)
            .await
            .map_err(|fault| self.lacks("REPLICATION CLIENT", fault))?;
        let [file, offset, only, ignored] = status
            .into_iter()
            .next()
            .ok_or_else(|| Error::fatal("the binary log is off"))?;
        let gtids = match self.has_gtids() {
            true => connection
                .rows(if self.is_mariadb {
                    "SELECT @@gtid_binlog_pos"
                } else {
                    "SELECT @@GLOBAL.gtid_executed"
                })
                .await?
                .pop(),
            false => None,
        };
        Ok((self.place(&file, &offset, gtids)?, [only, ignored]))
    }

    /// A place that no commit which a new query cannot see yet is before. The log is written ahead
    /// of the commit, so its end will not do. MySQL without GTIDs has no such place to give.
    pub async fn visible(&self, connection: &mut Connection) -> Result<Place> {
        if !self.is_mariadb {
            return Ok(self.log_status(connection).await?.0);
        }
        connection
            .execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
            .await?;
        let status = connection
            .named("SHOW STATUS LIKE 'binlog_snapshot%'")
            .await?;
        connection.execute("COMMIT").await?;
        let (file, offset) = status
            .get("binlog_snapshot_file")
            .zip(status.get("binlog_snapshot_position"))
            .ok_or_else(unexpected)?;
        let gtids = connection
            .rows(&format!(
                "SELECT BINLOG_GTID_POS({}, {})",
                literal(file),
                literal(offset)
            ))
            .await?
            .pop();
        self.place(file, offset, gtids)
    }

    fn place(&self, file: &str, offset: &str, gtids: Option<[String; 1]>) -> Result<Place> {
        let at = BinlogPlace {
            server: self.identity.clone(),
            file: file.into(),
            offset: offset.parse().map_err(|_| unexpected())?,
            ..BinlogPlace::default()
        };
        Ok(Place {
            at,
            gtids: gtids
                .map(|[text]| GtidSet::parse(&text).ok_or_else(unexpected))
                .transpose()?,
        })
    }

    /// How many bytes of log follow a place, or `None` if the server no longer has that place.
    pub async fn log_after(
        &self,
        connection: &mut Connection,
        place: &BinlogPlace,
    ) -> Result<Option<u64>> {
        let files = connection
            .rows("SHOW BINARY LOGS")
            .await
            .map_err(|fault| self.lacks("REPLICATION CLIENT", fault))?;
        let mut sizes = files
            .iter()
            .filter(|[file, _]| file_number(file) >= file_number(&place.file))
            .map(|[file, size]| (file, size.parse().unwrap_or(0u64)));
        let first = sizes
            .next()
            .filter(|(file, _)| ***file == *place.file)
            .and_then(|(_, size)| size.checked_sub(place.offset));
        Ok(first.map(|first| first + sizes.map(|(_, size)| size).sum::<u64>()))
    }

    /// Asks for the log from a place on. A reader with id 0 displaces no other, and is not kept waiting for more.
    pub async fn request_log(
        &self,
        connection: &mut Connection,
        from: &Place,
        reader_id: u32,
    ) -> Result<()> {
        let period = HEARTBEAT.as_nanos();
        let mut settings = format!(
            "SET @master_binlog_checksum = @@GLOBAL.binlog_checksum, @source_binlog_checksum = @@GLOBAL.binlog_checksum, \
             @master_heartbeat_period = {period}, @source_heartbeat_period = {period}, @mariadb_slave_capability = 4"
        );
        let (flags, id) = (
            u16::from(reader_id == 0).to_le_bytes(),
            reader_id.to_le_bytes(),
        );
        let by_file = |file: &str, offset: u32| {
            [
                &[DUMP][..],
                &offset.to_le_bytes(),
                &flags,
                &id,
                file.as_bytes(),
            ]
            .concat()
        };
        let request = match &from.gtids {
            Some(gtids) if self.is_mariadb => {
                settings += &format!(", @slave_connect_state = {}", literal(&gtids.to_string()));
                by_file("", 4)
            }
            Some(gtids) => {
                let gtids = gtids.encode();
                [
                    &[DUMP_GTID][..],
                    &flags,
                    &id,
                    &0u32.to_le_bytes(),
                    &4u64.to_le_bytes(),
                    &(gtids.len() as u32).to_le_bytes(),
                    &gtids,
                ]
                .concat()
            }
            // With no name, the server would start at its oldest file.
            None => match u32::try_from(from.at.offset)
                .ok()
                .filter(|_| !from.at.file.is_empty())
            {
                Some(offset) => by_file(&from.at.file, offset),
                None => {
                    return Err(Error::environment(format!(
                        "the log cannot be asked for at {}",
                        from.at
                    )));
                }
            },
        };
        connection.execute(&settings).await?;
        connection.send(0, &request).await
    }

    pub fn lacks(&self, right: &str, fault: Fault) -> Error {
        fault
            .remedy_for(
                DENIED_RIGHT,
                format!("GRANT {right} ON *.* TO {};", self.account),
            )
            .error
    }
}
