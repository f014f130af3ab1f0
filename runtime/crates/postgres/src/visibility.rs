//! Which of the transactions in the stream a query can see.
//!
//! A commit is in the log before queries see it, for as long as a synchronous standby takes to
//! answer.

use serde::Deserialize;
use weir_database::Log;
use weir_model::{Progress, Result};

use crate::checkpoint::StreamPosition;
use crate::connection::{Parameter, QueryConnection, unexpected};
use crate::lsn::Lsn;

/// On a standby the snapshot's list is empty and calls open transactions visible, so it is not used.
const READ_VIEW: &str = "
    SELECT pg_is_in_recovery() AS is_standby,
           CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
                ELSE pg_current_wal_flush_lsn() END AS end_of_log,
           pg_snapshot_xmax(snapshot)::xid::text::int8 AS next_xid,
           ARRAY(SELECT open::xid::text::int8 FROM pg_snapshot_xip(snapshot) open) AS open_xids
    FROM pg_current_snapshot() snapshot";

/// `$1` holds tables' oids. A commit that waits for a standby keeps its locks, and any user sees them.
const LIST_WRITERS: &str = "
    WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
    SELECT DISTINCT on_table.relation::int8 AS table, own.transactionid::text::int8 AS xid
    FROM locks on_table JOIN locks own USING (virtualtransaction)
    WHERE on_table.relation = ANY ($1) AND on_table.mode <> 'AccessShareLock'
      AND on_table.mode <> 'RowShareLock'
      AND on_table.database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND own.locktype = 'transactionid' AND own.mode = 'ExclusiveLock'";

const LIST_WRITERS_IN_DATABASE: &str = "
    SELECT backend_xid::text::int8 AS xid FROM pg_stat_activity
    WHERE datname = current_database() AND backend_xid IS NOT NULL
    UNION
    SELECT transaction::text::int8 FROM pg_prepared_xacts WHERE database = current_database()";

pub struct PostgresLog;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Commit {
    pub xid: u32,
    /// Where its commit record starts. This is zero for a transaction that is known only from a
    /// primary's locks.
    #[serde(default)]
    pub lsn: Lsn,
}

/// The transactions that any later query is sure to see.
#[derive(Debug, Deserialize)]
pub struct View {
    is_standby: bool,
    /// On a standby, this is how far the log has been replayed.
    pub end_of_log: Lsn,
    /// No transaction from this one on is visible.
    next_xid: u32,
    /// Of those before it, these are not.
    open_xids: Vec<u32>,
}

impl View {
    pub async fn read(connection: &mut QueryConnection) -> Result<Self> {
        let mut found = connection.records(READ_VIEW, &[]).await?;
        found.pop().ok_or_else(|| unexpected("no snapshot"))
    }

    pub fn sees(&self, commit: &Commit) -> bool {
        if self.is_standby {
            return commit.lsn < self.end_of_log;
        }
        // Transaction ids wrap around, and those in use are never 2^31 apart.
        let is_earlier = self.next_xid.wrapping_sub(commit.xid).cast_signed() > 0;
        is_earlier && !self.open_xids.contains(&commit.xid)
    }
}

impl Log for PostgresLog {
    type Commit = Commit;
    type View = View;
    const COMMIT_IS_PREFIX: bool = false;

    fn sees(view: &View, commit: &Commit) -> bool {
        view.sees(commit)
    }

    fn is_sent(view: &View, sent: &Progress) -> bool {
        sent_lsn(sent) >= view.end_of_log
    }
}

/// Returns the place before which every transaction has been sent.
pub fn sent_lsn(sent: &Progress) -> Lsn {
    StreamPosition::of(sent).unwrap_or_default().lsn
}

/// An open transaction that has written to a table.
#[derive(Deserialize)]
pub struct Writer {
    pub table: u32,
    #[serde(flatten)]
    pub commit: Commit,
}

/// Returns the writers of these tables. A standby has none.
pub async fn writers_of(connection: &mut QueryConnection, tables: &[u32]) -> Result<Vec<Writer>> {
    let parameters = [Parameter::Oids(tables)];
    connection.records(LIST_WRITERS, &parameters).await
}

/// Returns the open transactions that have written to any table of this database.
pub async fn writers_in_database(connection: &mut QueryConnection) -> Result<Vec<Commit>> {
    connection.records(LIST_WRITERS_IN_DATABASE, &[]).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_holds_across_the_wraparound_of_transaction_ids() {
        let view = View {
            is_standby: false,
            end_of_log: Lsn(0),
            next_xid: 5,
            open_xids: vec![u32::MAX - 1, 4],
        };
        let sees = |xid| view.sees(&Commit { xid, lsn: Lsn(9) });
        let xids = [u32::MAX - 2, u32::MAX - 1, u32::MAX, 3, 4, 5, 6];
        assert_eq!(
            xids.map(sees),
            [true, false, true, true, false, false, false]
        );
    }
}
