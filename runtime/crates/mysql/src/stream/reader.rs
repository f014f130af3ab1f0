//! Takes the log's events off the connection, and acts on what the tracker makes of each.

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::OnceLock;

use tokio::sync::{Mutex, watch};
use weir_database::net::lost;
use weir_database::{Pace, StreamEnd};
use weir_model::{Error, Result};

use super::plan::TablePlan;
use super::publisher::Publisher;
use super::tables::{Lookup, StreamTables};
use crate::binlog::event::{
    CRC_OF_INTACT_EVENT, Checksums, LogEvent, UncheckedEvent, checksum_mismatch, event_type,
    malformed,
};
use crate::binlog::payload::Payload;
use crate::binlog::spool::{Spool, spool_failed};
use crate::binlog::table_map::TableMapHeader;
use crate::binlog::tracker::{AfterEvent, TableRows, Tracker};
use crate::catalog::Catalog;
use crate::connection::{FULL_FRAME, QueryError, WireConnection, marker};
use crate::position::BinlogPlace;

/// Whether the stream goes on after an event, or else why it ends.
type Flow = ControlFlow<StreamEnd>;
const GO_ON: Flow = ControlFlow::Continue(());

pub struct LogReader<'a, 'catalog> {
    pub tracker: Tracker,
    pub tables: StreamTables<'a>,
    pub publisher: Publisher<'a>,
    pub catalog: &'a Mutex<&'catalog mut Catalog>,
    pub goal: &'a OnceLock<BinlogPlace>,
    pub position_requests: watch::Receiver<()>,
    /// Whether snapshots run beside the stream, which they can only while the log has GTIDs.
    pub needs_gtids: bool,
}

impl LogReader<'_, '_> {
    /// Reads until the stream ends, and then sends what is left in the batch.
    pub async fn run(mut self, connection: &mut WireConnection) -> Result<StreamEnd> {
        let end = self.read_until_end(connection).await;
        match &end {
            // The next attempt reads again what was not sent.
            Err(error) if error.is_retryable() => {}
            // The tracker is past the transaction that could not be published, so its position
            // must not go out. The batch's own mark says how much of that transaction did.
            Err(_) if self.publisher.has_stopped_in_transaction() => {
                self.publisher.send_batch().await;
            }
            _ => {
                self.send().await;
            }
        }
        end
    }

    async fn read_until_end(&mut self, connection: &mut WireConnection) -> Result<StreamEnd> {
        let mut pace = Pace::default();
        loop {
            while let Some(frame) = connection.peek_frame() {
                pace.count_message();
                let flow = if starts_long_payload(frame) {
                    self.read_long_payload(connection).await?
                } else {
                    self.accept_packet(connection.receive().await?).await?
                };
                if let ControlFlow::Break(end) = flow {
                    return Ok(end);
                }
                if self.publisher.batch().is_full() {
                    self.send().await;
                    pace.sent();
                }
            }
            let load = pace.end_round();
            if pace.is_send_due(self.publisher.batch().len(), load) && self.send().await {
                pace.sent();
            }
            // A request must not begin the wait anew, or a silent server would never be given up.
            let mut reading = pin!(load.read_more(&mut connection.incoming));
            loop {
                tokio::select! {
                    biased;
                    Ok(()) = self.position_requests.changed() => {}
                    read = &mut reading => break read?,
                }
                self.send().await;
                if let ControlFlow::Break(end) = self.end_if_due() {
                    return Ok(end);
                }
            }
        }
    }

    /// Sends the batch, with the position after it. Returns false if there was nothing to send.
    async fn send(&mut self) -> bool {
        self.publisher.send_up_to(self.tracker.position()).await
    }

    #[inline]
    async fn accept_packet(&mut self, packet: &[u8]) -> Result<Flow> {
        let bytes = match packet {
            [marker::OK, event @ ..] => event,
            [marker::ERROR, ..] => {
                let catalog = self.catalog.lock().await;
                let failure = QueryError::from_packet(packet);
                return Err(catalog.server.explain_log_refusal(failure));
            }
            _ => return Err(lost("the server ended the stream")),
        };
        let event = LogEvent::parse(bytes, self.tracker.checksums());
        let event = event.map_err(|error| self.at_place(error))?;
        self.tracker.note_end_of(&event);
        if event.event_type != event_type::TRANSACTION_PAYLOAD {
            return self.accept_event(&event).await;
        }
        let mut body = Spool::default();
        body.push(event.body).map_err(spool_failed)?;
        self.accept_payload(body).await
    }

    /// Reads a compressed transaction of several frames. They go to a spool as they come, so that
    /// the whole need not fit in memory.
    async fn read_long_payload(&mut self, connection: &mut WireConnection) -> Result<Flow> {
        let mut body = Spool::default();
        let mut checksum = crc32fast::Hasher::new();

        let after_marker = &connection.receive_frame().await?[1..];
        let start = UncheckedEvent::parse(after_marker).ok_or_else(malformed)?;
        self.tracker.note_end_of(&start.event);
        checksum.update(after_marker);
        body.push(start.event.body).map_err(spool_failed)?;
        loop {
            let frame = connection.receive_frame().await?;
            checksum.update(frame);
            body.push(frame).map_err(spool_failed)?;
            if frame.len() < FULL_FRAME {
                break;
            }
        }
        let has_checksum = self.tracker.checksums() == Checksums::Present;
        if has_checksum && checksum.finalize() != CRC_OF_INTACT_EVENT {
            return Err(self.at_place(checksum_mismatch()));
        }
        self.accept_payload(body).await
    }

    /// Takes each of the events inside a compressed transaction.
    async fn accept_payload(&mut self, body: Spool) -> Result<Flow> {
        let mut payload = Payload::open(body).ok_or_else(|| self.at_place(malformed()))?;
        let mut bytes = Vec::new();
        while payload
            .read_event(&mut bytes)
            .map_err(|error| self.at_place(error))?
        {
            let event = LogEvent::parse(&bytes, Checksums::Absent)?;
            let flow = self.accept_event(&event).await?;
            if flow.is_break() {
                return Ok(flow);
            }
            // Nothing in this loop waits, so a large transaction would hold up other tasks.
            tokio::task::coop::consume_budget().await;
        }
        // The payload must hold its transaction's end, or rows have gone missing.
        if self.tracker.is_in_transaction() {
            return Err(self.at_place(malformed()));
        }
        Ok(GO_ON)
    }

    #[inline]
    async fn accept_event(&mut self, event: &LogEvent<'_>) -> Result<Flow> {
        match self
            .tracker
            .accept(event)
            .map_err(|error| self.at_place(error))?
        {
            AfterEvent::InTransaction => Ok(GO_ON),
            AfterEvent::NeedsPlan => self.accept_table_map(event.body).await,
            AfterEvent::BetweenTransactions => Ok(self.end_if_due()),
            AfterEvent::Committed(committed) => {
                self.publisher.publish(*committed, &mut self.tables).await?;
                if self.publisher.have_tables_changed() {
                    return Ok(ControlFlow::Break(StreamEnd::TablesChanged));
                }
                if self.publisher.has_table_marks() {
                    self.send().await;
                }
                Ok(self.end_if_due())
            }
        }
    }

    #[inline]
    async fn accept_table_map(&mut self, body: &[u8]) -> Result<Flow> {
        let map = TableMapHeader::parse(body).ok_or_else(|| self.at_place(malformed()))?;
        let lookup = self.tables.look_up(&map, &self.tracker, self.catalog).await;
        let rows = match lookup.map_err(|error| self.at_place(error))? {
            Lookup::Planned(TablePlan::Capture(plan)) => TableRows::Capture(plan),
            Lookup::Planned(TablePlan::Ignore) => TableRows::Ignore,
            // The gap stops the pipeline only if the transaction commits.
            Lookup::Planned(TablePlan::Unreadable(gap)) => {
                self.tracker.add_gap(gap)?;
                TableRows::Ignore
            }
            Lookup::NewTable(name) => {
                tracing::debug!("the log has rows of {name}, which is not captured yet");
                return Ok(ControlFlow::Break(StreamEnd::TablesChanged));
            }
        };
        self.tracker.set_plan(map.table_id, rows);
        Ok(GO_ON)
    }

    fn end_if_due(&self) -> Flow {
        if self.needs_gtids && self.tracker.place().gtids.is_none() {
            return ControlFlow::Break(StreamEnd::TablesChanged);
        }
        match self.goal.get() {
            Some(goal) if self.tracker.place().has_reached(goal) => {
                ControlFlow::Break(StreamEnd::CaughtUp)
            }
            _ => GO_ON,
        }
    }

    fn at_place(&self, error: Error) -> Error {
        error.within(format_args!("at {}", self.tracker.place()))
    }
}

/// Returns whether this frame is the first of several that hold a compressed transaction.
#[inline]
fn starts_long_payload(frame: &[u8]) -> bool {
    if frame.len() < FULL_FRAME {
        return false;
    }
    let [marker::OK, event @ ..] = frame else {
        return false;
    };
    UncheckedEvent::parse(event)
        .is_some_and(|start| start.event.event_type == event_type::TRANSACTION_PAYLOAD)
}
