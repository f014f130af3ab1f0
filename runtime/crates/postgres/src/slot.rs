//! The replication slot: the server's promise to keep its log from some position on.

use std::time::{Duration, Instant};

use serde::Deserialize;
use weir_model::{Error, Lsn, Result};

use super::catalog::joined;
use super::wire::{Connection, identifier, literal, silent, unexpected};

/// What to do when changes have been missed for good.
pub const START_OVER: &str = "to start again with a new snapshot, run `runtime remove` with the same arguments, then \
                              run the pipeline; rows deleted meanwhile will get no DELETE";

#[derive(Clone, Debug, Deserialize)]
pub struct Slot {
    pub name: String,
    /// Whether it decodes this database with pgoutput.
    pub suitable: bool,
    /// The server process that is using it.
    pub process: Option<u32>,
    /// `None` while it is being made.
    pub confirmed: Option<Lsn>,
    pub failover: bool,
    /// Whether the server has given up on it, and why, where it says.
    lost: bool,
    reason: Option<String>,
    pub retained_bytes: u64,
    pub end_of_log: Lsn,
}

impl Slot {
    pub async fn read(connection: &mut Connection, name: &str) -> Result<Option<Self>> {
        // Through JSON, a column that this version lacks reads as null.
        let sql = format!(
            "SELECT slot_name AS name, (plugin = 'pgoutput' AND database = current_database()) IS TRUE AS suitable,
                    active_pid AS process, confirmed_flush_lsn AS confirmed,
                    (newer->>'failover')::bool IS TRUE AS failover, newer->>'invalidation_reason' AS reason,
                    (wal_status = 'lost' OR (newer->>'conflicting')::bool OR newer->>'invalidation_reason' <> '')
                        IS TRUE AS lost,
                    greatest(end_of_log - restart_lsn, 0) AS retained_bytes, end_of_log
             FROM pg_replication_slots s, to_jsonb(s) newer,
                  (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END)
                      log(end_of_log)
             WHERE slot_name = {}",
            literal(name)
        );
        Ok(connection.query(&sql).await?.pop())
    }

    /// The slot that a checkpoint rests on, if the server still keeps its promise.
    pub fn kept(slot: Option<Self>, name: &str) -> Result<Self> {
        let cause = match slot {
            Some(slot) if slot.suitable && !slot.lost => return Ok(slot),
            Some(Self {
                lost: true, reason, ..
            }) => {
                let reason = reason.as_deref().unwrap_or("wal_removed");
                format!("the server has invalidated replication slot {name} ({reason})")
            }
            _ => format!(
                "replication slot {name} is gone: it was dropped, or did not survive a failover"
            ),
        };
        Err(Error::fatal(format!(
            "{cause}, so changes since the checkpoint cannot be read"
        ))
        .remedy(START_OVER))
    }

    /// A position is saved before it is acknowledged, so only someone else can have moved the slot
    /// past it. The server would skip the changes in between without a word.
    pub fn check_not_past(&self, position: Lsn) -> Result<()> {
        let Some(confirmed) = self.confirmed.filter(|&confirmed| confirmed > position) else {
            return Ok(());
        };
        let cause = format!(
            "replication slot {} is at {confirmed}, past the checkpoint at {position}: it was recreated or read by \
             someone else, or the checkpoint is an old copy, and the changes in between cannot be read",
            self.name
        );
        Err(Error::fatal(cause).remedy(START_OVER))
    }

    pub fn busy(&self) -> Option<Error> {
        let cause = format!(
            "replication slot {} is in use by server process {}",
            self.name, self.process?
        );
        Some(Error::environment(cause).remedy("stop the pipeline that is running on it"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    /// Until the session ends.
    Temporary,
    Lasting {
        failover: bool,
    },
}

/// Where a new slot starts.
pub struct Created {
    pub point: Lsn,
    /// Names a snapshot with exactly the transactions that commit before `point`. It can be
    /// imported until the next command on the slot's connection.
    pub snapshot: String,
    /// The server's time just before, so that no change after `point` looks older than the snapshot.
    pub time: i64,
}

/// The server first waits for every open transaction that has written. `catalog` tells that wait,
/// which may be of any length, from a dead connection.
pub async fn create(
    replication: &mut Connection,
    catalog: &mut Connection,
    name: &str,
    life: Life,
) -> Result<Created> {
    let (kind, options) = match life {
        Life::Temporary => ("TEMPORARY ", "EXPORT_SNAPSHOT"),
        Life::Lasting { failover: false } => ("", "EXPORT_SNAPSHOT"),
        Life::Lasting { failover: true } => ("", "(SNAPSHOT 'export', FAILOVER true)"),
    };
    let command = format!(
        "CREATE_REPLICATION_SLOT {} {kind}LOGICAL pgoutput {options}",
        identifier(name)
    );
    let time = catalog
        .texts("SELECT (extract(epoch FROM now()) * 1000000)::int8")
        .await?
        .concat()
        .concat();
    let time = time.parse().map_err(unexpected)?;
    let (process, patience) = (replication.greeting.process, replication.inbox.patience);
    replication.inbox.patience = Duration::MAX;
    let rows = tokio::select! {
        rows = replication.texts(&command) => rows.map_err(Error::from),
        error = report_waits(catalog, process, patience) => Err(error),
    };
    replication.inbox.patience = patience;
    match rows
        .map_err(|error| error.within(format_args!("cannot create replication slot {name}")))?
        .concat()
        .as_slice()
    {
        [_, point, snapshot, ..] => Ok(Created {
            point: point.parse().map_err(unexpected)?,
            snapshot: snapshot.clone(),
            time,
        }),
        _ => Err(unexpected("no position for the new slot")),
    }
}

async fn report_waits(catalog: &mut Connection, process: u32, patience: Duration) -> Error {
    let (mut last_wait, mut reported) = (Instant::now(), Vec::new());
    while last_wait.elapsed() <= patience {
        tokio::time::sleep(Duration::from_secs(1).min(patience / 2)).await;
        let blockers = match catalog
            .texts(&format!("SELECT unnest(pg_blocking_pids({process}))"))
            .await
        {
            Ok(rows) if rows.is_empty() => continue,
            Ok(rows) => rows.concat(),
            Err(fault) => return fault.into(),
        };
        last_wait = Instant::now();
        if blockers != reported {
            let holder = |id: &String| {
                if id == "0" {
                    "PREPARE TRANSACTION".into()
                } else {
                    format!("process {id}")
                }
            };
            let holders = joined(blockers.iter().map(holder));
            tracing::warn!(
                "waiting for the open transaction of {holders} to end before the slot can start"
            );
            reported = blockers;
        }
    }
    silent(patience)
}

pub async fn drop(replication: &mut Connection, name: &str) -> Result<()> {
    Ok(replication
        .execute(&format!("DROP_REPLICATION_SLOT {}", identifier(name)))
        .await?)
}

/// A position that all transactions committed so far lie before, and that the stream soon reaches.
pub async fn end_of_log(catalog: &mut Connection) -> Result<Lsn> {
    // An asynchronous commit may not be flushed yet, and the stream sees only what is. Taking a
    // transaction id ends this query with a commit record, which has the log flushed up to there.
    let sql = "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
                           WHEN pg_current_wal_insert_lsn() = pg_current_wal_flush_lsn() THEN pg_current_wal_flush_lsn()
                           WHEN pg_current_xact_id() IS NOT NULL THEN pg_current_wal_insert_lsn() END";
    catalog
        .texts(sql)
        .await?
        .concat()
        .concat()
        .parse()
        .map_err(unexpected)
}

/// Ends the session that is using a slot.
pub async fn evict(catalog: &mut Connection, name: &str) -> Result<()> {
    let sql = format!(
        "SELECT pg_terminate_backend(active_pid, 2000) FROM pg_replication_slots WHERE slot_name = {}",
        literal(name)
    );
    Ok(catalog.execute(&sql).await?)
}
