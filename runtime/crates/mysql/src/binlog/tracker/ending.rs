//! The ways in which a transaction ends, and what each hands to the stream.

use std::sync::Arc;

use weir_model::Result;

use super::{AfterEvent, CommittedTransaction, OpenTransaction, PreparedTransaction, Tracker};
use crate::binlog::cursor::Published;
use crate::binlog::event::malformed;
use crate::binlog::transaction::{Gap, TransactionBuffer};
use crate::gtid::Gtid;
use crate::origin::BinlogTransaction;
use crate::position::{BinlogPosition, RowNumber};

impl Tracker {
    /// Reports a gap as a transaction of its own. It has no GTID, so it is met again at each start
    /// until a later transaction is published.
    pub(super) fn gap_between_transactions(&mut self, gap: Gap) -> AfterEvent {
        let start = self.position();
        self.cursor.pass_events();
        let Some(start) = start else {
            // This is a replay, so the gap has been dealt with.
            return AfterEvent::BetweenTransactions;
        };
        let mut buffer = TransactionBuffer::default();
        buffer.add_gap(gap);
        AfterEvent::Committed(Box::new(CommittedTransaction {
            transaction: Arc::new(BinlogTransaction { start, gtid: None }),
            end: Arc::new(self.place().clone()),
            commit_time: 0,
            first_unpublished: RowNumber::FIRST,
            buffer,
        }))
    }

    /// Ends the open transaction's entry in the log, and keeps its rows for a later `XA COMMIT`.
    pub(super) fn prepare(&mut self) -> Result<()> {
        let open = self.open.take().ok_or_else(malformed)?;
        let start = self.cursor.last_requestable().unwrap_or(self.place());
        self.prepared.push(PreparedTransaction {
            xid: open.xid.ok_or_else(malformed)?,
            start: start.clone(),
            buffer: open.buffer,
        });
        self.cursor.pass_transaction(open.gtid.as_ref());
        Ok(())
    }

    pub(super) fn roll_back(&mut self) -> Result<AfterEvent> {
        let open = self.open.take().ok_or_else(malformed)?;
        self.cursor.pass_transaction(open.gtid.as_ref());
        Ok(AfterEvent::BetweenTransactions)
    }

    pub(super) fn commit(&mut self) -> Result<AfterEvent> {
        let open = self.open.take().ok_or_else(malformed)?;
        if open.buffer.is_empty() {
            self.cursor.pass_transaction(open.gtid.as_ref());
            return Ok(AfterEvent::BetweenTransactions);
        }
        let start = self.position_at_cursor();
        Ok(self.hand_over(open, start))
    }

    /// Commits the open transaction, which is an `XA COMMIT` of one that was prepared earlier.
    pub(super) fn commit_prepared(&mut self, xid: &str) -> Result<AfterEvent> {
        let mut open = self.open.take().ok_or_else(malformed)?;
        // This is taken while the transaction counts as prepared, so that it leads to its rows.
        let start = self.position_at_cursor();
        match self
            .prepared
            .iter()
            .position(|prepared| prepared.xid == xid)
        {
            Some(index) => open.buffer = self.prepared.remove(index).buffer,
            None => open.buffer.add_gap(Gap::in_any_table(
                "an XA transaction commits that was prepared before the pipeline began",
            )),
        }
        Ok(self.hand_over(open, start))
    }

    /// Moves past a committed transaction, and returns it unless all of it was published before.
    fn hand_over(&mut self, committed: OpenTransaction, start: BinlogPosition) -> AfterEvent {
        let gtid = committed.gtid.as_ref();
        let Published::Before(first_unpublished) = self.cursor.pass_transaction(gtid) else {
            return AfterEvent::BetweenTransactions;
        };
        let gtid = gtid.map(Gtid::to_string);
        AfterEvent::Committed(Box::new(CommittedTransaction {
            transaction: Arc::new(BinlogTransaction { start, gtid }),
            end: Arc::new(self.place().clone()),
            commit_time: committed.commit_time,
            first_unpublished,
            buffer: committed.buffer,
        }))
    }
}
