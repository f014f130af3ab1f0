//! Follows the slot: reads changes into batches, and tells the server what has been saved.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use postgres_protocol::message::frontend::CopyData;
use tokio::sync::Mutex;
use weir_model::{Class, Error, Lsn, Result, time};

use super::decoder::{Decoder, Step};
use super::message::EPOCH;
use super::relations::Relations;
use super::slot::{START_OVER, Slot};
use super::wire::{Connection, Fault, Inbox, Outbox, identifier, lost};
use super::{Names, lineage};
use crate::ledger::Ledger;
use crate::pace::{PAUSE, Pace};

/// How often the server is told the saved position, and asked for its own.
const STATUS_EVERY: Duration = Duration::from_secs(1);

/// The position at which a stream is to end. It can be brought forward while the stream runs.
pub struct Goal(AtomicU64);

impl Goal {
    pub fn new(lsn: Option<Lsn>) -> Self {
        Self(AtomicU64::new(lsn.map_or(u64::MAX, |lsn| lsn.0)))
    }

    pub fn lower(&self, lsn: Lsn) {
        self.0.fetch_min(lsn.0, Ordering::Relaxed);
    }

    pub fn is_reached(&self, lsn: Lsn) -> bool {
        lsn.0 >= self.0.load(Ordering::Relaxed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Reached,
    Stopped,
    /// A table that may be new to the pipeline has changed.
    NewTable,
}

pub struct Stream<'a> {
    pub names: &'a Names,
    pub ledger: &'a Ledger,
    pub catalog: &'a Mutex<Connection>,
    pub relations: Relations<'a>,
    pub goal: &'a Goal,
}

impl Stream<'_> {
    /// Goes on from what has been sent. Unless it fails, it ends with all that it sent acknowledged.
    pub async fn follow(mut self, mut connection: Connection) -> Result<End> {
        let (ledger, feed) = (self.ledger, &self.ledger.feed);
        let position = ledger.sent(lineage::position).unwrap_or_default();
        tokio::select! {
            started = self.start(&mut connection, position.0) => started?,
            () = feed.stopping() => return Ok(End::Stopped),
        }
        let Connection { inbox, outbox, .. } = &mut connection;
        let every = STATUS_EVERY.min(inbox.patience / 4);
        let reading = async {
            let end = tokio::select! {
                end = self.read_and_send(inbox, Decoder::new(position)) => end?,
                () = feed.stopping() => End::Stopped,
            };
            Ok::<_, Error>(if feed.settle().await {
                end
            } else {
                End::Stopped
            })
        };
        // On its own timer, so that the server hears from a reader which waits for room downstream.
        let reporting = async {
            loop {
                if let Err(error) = report(outbox, ledger).await {
                    return error;
                }
                tokio::time::sleep(every).await;
            }
        };
        let end = tokio::select! {
            biased;
            end = reading => end?,
            error = reporting => return Err(error),
        };
        // If this is lost, the server only keeps its log a little longer.
        let _ = tokio::time::timeout(every, report(outbox, ledger)).await;
        connection.close().await;
        Ok(end)
    }

    async fn start(&self, connection: &mut Connection, from: Lsn) -> Result<()> {
        let Names {
            slot, publication, ..
        } = self.names;
        // The replication grammar has no escape strings, so a backslash must stay single.
        let publications = format!("'{}'", identifier(publication).replace('\'', "''"));
        let options = format!("proto_version '1', publication_names {publications}");
        connection
            .ask(&format!(
                "START_REPLICATION SLOT {} LOGICAL {from} ({options})",
                identifier(slot)
            ))
            .await?;
        while connection
            .receive()
            .await?
            .ok_or_else(|| lost("the stream did not start"))?
            .0
            != b'W'
        {}
        // Only now that the slot is held can nobody else move it.
        Slot::kept(
            Slot::read(&mut *self.catalog.lock().await, slot).await?,
            slot,
        )?
        .check_not_past(from)?;
        tracing::info!("following slot {slot} from {from}");
        Ok(())
    }

    async fn read_and_send(&mut self, inbox: &mut Inbox, mut decoder: Decoder) -> Result<End> {
        let end = self.read(inbox, &mut decoder).await;
        // A fatal error leaves the checkpoint right before the change that caused it.
        if !end
            .as_ref()
            .is_err_and(|error| error.class == Class::Environment)
        {
            self.send(&mut decoder).await;
        }
        end
    }

    async fn read(&mut self, inbox: &mut Inbox, decoder: &mut Decoder) -> Result<End> {
        let mut pace = Pace::new();
        loop {
            while let Some(frame) = inbox.take()? {
                pace.count();
                let step = match frame.tag {
                    b'd' => decoder.accept(frame.body)?,
                    b'E' => {
                        return Err(Fault::parse(frame.body)
                            .remedy_for("42704", START_OVER)
                            .into());
                    }
                    b'c' | b'C' => return Err(lost("the server ended the stream")),
                    _ => Step::Nothing,
                };
                match step {
                    Step::Between if self.goal.is_reached(decoder.reached()) => {
                        return Ok(End::Reached);
                    }
                    Step::Nothing | Step::Between => {}
                    Step::Relation(relation) => {
                        if !self
                            .relations
                            .learn(&mut *self.catalog.lock().await, relation, decoder)
                            .await?
                        {
                            return Ok(End::NewTable);
                        }
                    }
                    Step::Domain { oid, base } => {
                        self.relations
                            .learn_domain(&mut *self.catalog.lock().await, oid, &base)
                            .await?;
                    }
                }
                if decoder.batch.is_full() {
                    self.send(decoder).await;
                    pace.sent();
                }
            }
            let is_busy = pace.end_round();
            if pace.is_send_due(decoder.batch.len(), is_busy) && self.send(decoder).await {
                pace.sent();
            }
            if is_busy {
                if inbox.is_behind() {
                    tokio::task::yield_now().await
                } else {
                    tokio::time::sleep(PAUSE).await
                }
                inbox.top_up();
            } else {
                inbox.fill().await?;
            }
        }
    }

    /// False if there was nothing to send.
    async fn send(&self, decoder: &mut Decoder) -> bool {
        decoder.mark();
        let any = !decoder.batch.is_empty();
        self.ledger.send(&mut decoder.batch).await;
        any
    }
}

/// Sends a Standby Status Update, which lets the server discard its log up to the saved checkpoint.
async fn report(outbox: &mut Outbox, ledger: &Ledger) -> Result<()> {
    let saved = lineage::position(&ledger.feed.saved())
        .unwrap_or_default()
        .0
        .0
        .to_be_bytes();
    let (now, answer_wanted) = ((time::now() - EPOCH).to_be_bytes(), [1]);
    let status = [
        b"r".as_slice(),
        &saved,
        &saved,
        &saved,
        &now,
        &answer_wanted,
    ]
    .concat();
    outbox
        .send(|out| CopyData::new(status.as_slice()).map(|data| data.write(out)))
        .await
}
