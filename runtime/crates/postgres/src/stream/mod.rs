//! Follows the slot: reads changes into batches, and tells the server what has been saved.

pub mod decoder;
mod keys;
pub mod pgoutput;
mod relations;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use postgres_protocol::message::frontend::CopyData;
use tokio::sync::Mutex;
use weir_connector::Feed;
use weir_database::Pace;
use weir_database::net::{Outgoing, lost};
use weir_model::{Error, Result, time};

use self::decoder::{Decoded, Decoder};
pub use self::relations::UnknownTables;
use self::relations::{Announced, Relations};
use crate::checkpoint::StreamPosition;
use crate::config::{RunNames, SourceConfig};
use crate::connection::{
    MessageReader, PgError, QueryConnection, ReplicationConnection, identifier, sqlstate, tag,
};
use crate::lsn::Lsn;
use crate::selection::TableSelection;
use crate::slot::{START_OVER, Slot};

/// How often the server is told the saved position, and asked for its own.
const STATUS_EVERY: Duration = Duration::from_secs(1);
/// However short the stall timeout, the server gets this many status updates within it.
const STATUSES_PER_STALL_TIMEOUT: u32 = 4;

/// The position at which a stream is to end. It can be brought forward while the stream runs.
pub struct Goal(AtomicU64);

impl Goal {
    /// Without a position, the goal is never reached.
    pub fn new(lsn: Option<Lsn>) -> Self {
        Self(AtomicU64::new(lsn.map_or(u64::MAX, |lsn| lsn.0)))
    }

    /// Moves the goal to `lsn`, unless it lies earlier already.
    pub fn bring_forward(&self, lsn: Lsn) {
        self.0.fetch_min(lsn.0, Ordering::Relaxed);
    }

    pub fn is_reached(&self, lsn: Lsn) -> bool {
        lsn.0 >= self.0.load(Ordering::Relaxed)
    }
}

/// Why a stream has ended without an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamStop {
    ReachedGoal,
    /// The source was asked to stop.
    Stopped,
    /// A table that may be new to the pipeline has changed.
    NewTable,
}

pub struct Stream<'a> {
    pub config: &'a SourceConfig,
    pub names: &'a RunNames,
    pub feed: &'a Feed,
    pub catalog: &'a Mutex<QueryConnection>,
    pub selection: &'a TableSelection,
    pub goal: &'a Goal,
}

impl Stream<'_> {
    /// Goes on from what the feed has been sent. Unless it fails, it ends with all that it sent
    /// acknowledged.
    pub async fn follow(
        &self,
        mut connection: ReplicationConnection,
        unknown_tables: &mut UnknownTables,
    ) -> Result<StreamStop> {
        let sent = self.feed.sent();
        let position = StreamPosition::of(&sent).unwrap_or_default();
        let mut relations = Relations::new(self.config, self.selection, &sent, unknown_tables);
        drop(sent);
        tokio::select! {
            started = self.start(&mut connection, position.lsn) => started?,
            () = self.feed.stopping() => return Ok(StreamStop::Stopped),
        }

        let stall_timeout = self.config.capture.stall_timeout;
        let status_every = STATUS_EVERY.min(stall_timeout / STATUSES_PER_STALL_TIMEOUT);
        let reading = self.read_and_flush(&mut connection.reader, &mut relations, position);
        // On its own timer, so that the server hears from a reader which waits for room downstream.
        let reporting = self.report_regularly(&mut connection.writer, status_every);
        let stop = tokio::select! {
            biased;
            stop = reading => stop?,
            error = reporting => return Err(error),
        };

        // If this is lost, the server only keeps its log a little longer.
        let last_report = self.report(&mut connection.writer);
        tokio::time::timeout(status_every, last_report).await.ok();
        connection.close().await;
        Ok(stop)
    }

    async fn start(&self, connection: &mut ReplicationConnection, from: Lsn) -> Result<()> {
        let slot = &self.names.slot;
        // The replication grammar has no escape strings, so a backslash must stay single.
        let publication = identifier(&self.names.publication).replace('\'', "''");
        let options = format!("proto_version '1', publication_names '{publication}'");
        let quoted_slot = identifier(slot);
        let command = format!("START_REPLICATION SLOT {quoted_slot} LOGICAL {from} ({options})");
        connection.start_stream(&command).await?;

        // Only while the slot is held can nobody else move it.
        let found = Slot::read(&mut *self.catalog.lock().await, slot).await?;
        Slot::require_intact(found, slot)?.check_not_past(from)?;
        tracing::info!("following slot {slot} from {from}");
        Ok(())
    }

    /// Reads until the stream is to end, and then waits until the checkpoint covers what was sent.
    async fn read_and_flush(
        &self,
        reader: &mut MessageReader,
        relations: &mut Relations<'_>,
        position: StreamPosition,
    ) -> Result<StreamStop> {
        let stop = tokio::select! {
            stop = self.read_and_send_rest(reader, relations, position) => stop?,
            () = self.feed.stopping() => StreamStop::Stopped,
        };
        if self.feed.flush().await {
            Ok(stop)
        } else {
            Ok(StreamStop::Stopped)
        }
    }

    async fn read_and_send_rest(
        &self,
        reader: &mut MessageReader,
        relations: &mut Relations<'_>,
        position: StreamPosition,
    ) -> Result<StreamStop> {
        let mut decoder = Decoder::new(position);
        let result = self.read(reader, relations, &mut decoder).await;
        // A next attempt reads the rest again. A fatal error has none, and is to leave the
        // checkpoint right before the change that caused it.
        let will_be_retried = result.as_ref().is_err_and(Error::is_retryable);
        if !will_be_retried {
            self.send(&mut decoder).await;
        }
        result
    }

    async fn read(
        &self,
        reader: &mut MessageReader,
        relations: &mut Relations<'_>,
        decoder: &mut Decoder,
    ) -> Result<StreamStop> {
        let mut pace = Pace::default();
        loop {
            while let Some(frame) = reader.take()? {
                pace.count_message();
                let decoded = match frame.tag {
                    tag::COPY_DATA => decoder.decode(frame.body)?,
                    tag::ERROR_RESPONSE => return Err(stream_error(frame.body)),
                    tag::COPY_DONE | tag::COMMAND_COMPLETE => {
                        return Err(lost("the server ended the stream"));
                    }
                    _ => Decoded::Nothing,
                };
                match decoded {
                    Decoded::Boundary if self.goal.is_reached(decoder.reached()) => {
                        return Ok(StreamStop::ReachedGoal);
                    }
                    Decoded::Nothing | Decoded::Boundary => {}
                    Decoded::Relation(relation) => {
                        let mut catalog = self.catalog.lock().await;
                        let announced = relations.learn(&mut catalog, relation, decoder).await?;
                        if announced == Announced::PossiblyNew {
                            return Ok(StreamStop::NewTable);
                        }
                    }
                    Decoded::Domain { oid, base } => {
                        let mut catalog = self.catalog.lock().await;
                        relations.learn_domain(&mut catalog, oid, &base).await?;
                    }
                }
                if decoder.batch.is_full() {
                    self.send(decoder).await;
                    pace.sent();
                }
            }
            let load = pace.end_round();
            if pace.is_send_due(decoder.batch.len(), load) && decoder.has_unsent() {
                self.send(decoder).await;
                pace.sent();
            }
            load.read_more(&mut reader.buffer).await?;
        }
    }

    /// Sends the decoder's events and position to the feed.
    async fn send(&self, decoder: &mut Decoder) {
        decoder.mark_position();
        self.feed.send(&mut decoder.batch).await;
    }

    /// Sends status updates until one fails.
    async fn report_regularly(&self, writer: &mut Outgoing, every: Duration) -> Error {
        loop {
            if let Err(error) = self.report(writer).await {
                return error;
            }
            tokio::time::sleep(every).await;
        }
    }

    /// Lets the server discard its log up to the saved checkpoint, and no further.
    async fn report(&self, writer: &mut Outgoing) -> Result<()> {
        let saved = StreamPosition::of(&self.feed.saved()).unwrap_or_default();
        let status = pgoutput::status_update(saved.lsn, time::now());
        writer
            .send(|out| {
                CopyData::new(status.as_slice())?.write(out);
                Ok(())
            })
            .await
    }
}

/// Reads an ErrorResponse in the stream. The object that the server can miss there is the
/// publication, which did not exist when some change was made.
#[cold]
fn stream_error(body: &[u8]) -> Error {
    PgError::parse(body)
        .remedy_for(sqlstate::UNDEFINED_OBJECT, START_OVER)
        .into()
}
