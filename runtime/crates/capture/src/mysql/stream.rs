//! Follows the log: reads its events, and sends what commits.

use tokio::sync::Mutex;
use weir_model::{BinlogPosition, Class, Error, Mark, Position, Result};

use super::START_OVER;
use super::binlog::event::{Event, HEADER, INTACT, damaged, kind, malformed};
use super::binlog::payload::Payload;
use super::binlog::place::Place;
use super::binlog::spool::{Spool, unusable};
use super::binlog::tracker::{Step, Tracker};
use super::commit::Publisher;
use super::plans::{Plans, Verdict};
use super::server::Server;
use super::survey::Catalog;
use super::wire::fault::{CANNOT_DUMP, SAME_SERVER_ID};
use super::wire::{FULL_FRAME, Fault, Packets};
use crate::net::lost;
use crate::pace::{PAUSE, Pace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Reached,
    Stopped,
    /// The tables must be selected again.
    TablesChanged,
}

pub struct Stream<'a> {
    pub tracker: Tracker,
    pub plans: Plans<'a>,
    pub publisher: Publisher<'a>,
    pub catalog: &'a Mutex<Catalog>,
    pub goal: Option<&'a Place>,
    /// The position that was last put into a batch.
    pub marked: BinlogPosition,
}

impl Stream<'_> {
    pub async fn follow(mut self, packets: &mut Packets) -> Result<End> {
        let end = self.read(packets).await;
        match &end {
            // What was not sent is read again.
            Err(error) if error.class == Class::Environment => {}
            // Where a transaction could not be published, the batch says how much of it was.
            Err(_) if !self.publisher.batch.marks.is_empty() => {
                self.publisher.ledger.send(&mut self.publisher.batch).await
            }
            _ => _ = self.send().await,
        }
        end
    }

    async fn read(&mut self, packets: &mut Packets) -> Result<End> {
        let mut pace = Pace::new();
        loop {
            while let Some(frame) = packets.peek() {
                pace.count();
                let end = match frame {
                    [0, _, _, _, _, kind::PAYLOAD, ..] if frame.len() == FULL_FRAME => {
                        self.read_long_payload(packets).await?
                    }
                    _ => match packets.receive().await? {
                        [0, event @ ..] => self.accept(event).await?,
                        packet @ [0xff, ..] => {
                            return Err(refusal(
                                &self.catalog.lock().await.server,
                                Fault::parse(packet),
                            ));
                        }
                        _ => return Err(lost("the server ended the stream")),
                    },
                };
                if let Some(end) = end {
                    return Ok(end);
                }
                if self.publisher.batch.is_full() {
                    self.send().await;
                    pace.sent();
                }
            }
            let is_busy = pace.end_round();
            if pace.is_send_due(self.publisher.batch.len(), is_busy) && self.send().await {
                pace.sent();
            }
            if !is_busy {
                packets.incoming.fill().await?;
                continue;
            }
            match packets.incoming.is_behind() {
                true => tokio::task::yield_now().await,
                false => tokio::time::sleep(PAUSE).await,
            }
            packets.incoming.top_up();
        }
    }

    async fn accept(&mut self, bytes: &[u8]) -> Result<Option<End>> {
        let event = Event::parse(bytes, self.tracker.has_checksums)
            .map_err(|error| self.at_place(error))?;
        self.tracker.pass(&event);
        if event.kind != kind::PAYLOAD {
            return self.step(&event).await;
        }
        let mut body = Spool::default();
        body.push(event.body).map_err(unusable)?;
        self.inflate(body).await
    }

    /// A compressed transaction of several frames goes to the spool as it comes.
    async fn read_long_payload(&mut self, packets: &mut Packets) -> Result<Option<End>> {
        let (mut body, mut checksum) = (Spool::default(), crc32fast::Hasher::new());
        let first = &packets.frame().await?[1..];
        self.tracker
            .pass(&Event::head(first).ok_or_else(malformed)?);
        checksum.update(first);
        body.push(&first[HEADER..]).map_err(unusable)?;
        loop {
            let frame = packets.frame().await?;
            checksum.update(frame);
            body.push(frame).map_err(unusable)?;
            if frame.len() < FULL_FRAME {
                break;
            }
        }
        if self.tracker.has_checksums && checksum.finalize() != INTACT {
            return Err(self.at_place(damaged()));
        }
        self.inflate(body).await
    }

    async fn inflate(&mut self, body: Spool) -> Result<Option<End>> {
        let (mut payload, mut bytes) = (
            Payload::open(body).ok_or_else(|| self.at_place(malformed()))?,
            Vec::new(),
        );
        while payload
            .next(&mut bytes)
            .map_err(|error| self.at_place(error))?
        {
            if let Some(end) = self.step(&Event::parse(&bytes, false)?).await? {
                return Ok(Some(end));
            }
            tokio::task::coop::consume_budget().await;
        }
        // It must hold its transaction's end, or rows have gone missing.
        if self.tracker.is_in_transaction() {
            Err(self.at_place(malformed()))
        } else {
            Ok(None)
        }
    }

    #[inline]
    async fn step(&mut self, event: &Event<'_>) -> Result<Option<End>> {
        match self
            .tracker
            .accept(event)
            .map_err(|error| self.at_place(error))?
        {
            Step::Nothing => return Ok(None),
            Step::Payload => return Err(self.at_place(malformed())),
            Step::Between => {}
            Step::Map => {
                let (id, verdict) = self
                    .plans
                    .learn(event.body, self.catalog)
                    .await
                    .map_err(|error| self.at_place(error))?;
                let plan = match verdict {
                    Verdict::Captured(plan) => Some(plan),
                    Verdict::NotCaptured => None,
                    Verdict::New(name) => {
                        tracing::debug!("the log has rows of {name}, which is not captured yet");
                        return Ok(Some(End::TablesChanged));
                    }
                    Verdict::Unreadable { table, cause } => {
                        self.tracker.content()?.cannot_capture(Some(table), cause);
                        None
                    }
                };
                self.tracker.plans.insert(id, plan);
                return Ok(None);
            }
            Step::Commit(committed) => {
                self.publisher.publish(*committed, &mut self.plans).await?;
                if self.publisher.tables_changed {
                    return Ok(Some(End::TablesChanged));
                }
            }
        }
        Ok(self
            .goal
            .filter(|goal| self.tracker.place.has_reached(goal))
            .map(|_| End::Reached))
    }

    /// False if there was nothing to send.
    async fn send(&mut self) -> bool {
        let Publisher {
            batch,
            marks,
            ledger,
            ..
        } = &mut self.publisher;
        batch.marks.append(marks);
        if let Some(position) = self
            .tracker
            .position()
            .filter(|position| *position != self.marked)
        {
            self.marked = position.clone();
            batch
                .marks
                .push(Mark::Position(Position::Mysql(Box::new(position))));
        }
        let any = !batch.is_empty();
        ledger.send(batch).await;
        any
    }

    fn at_place(&self, error: Error) -> Error {
        error.within(format_args!("at {}", self.tracker.place.at))
    }
}

/// Why the server will not send its log.
pub fn refusal(server: &Server, fault: Fault) -> Error {
    if fault.code == SAME_SERVER_ID
        || (fault.code == CANNOT_DUMP && fault.error.cause.contains("same server_"))
    {
        return Error::fatal(
            "another reader with this pipeline's server id has connected, and displaced it",
        )
        .remedy("stop the other one, or give each its own `server_id` in [source]");
    }
    match fault.code {
        CANNOT_DUMP => fault
            .error
            .within("the server cannot send its log from the checkpoint on")
            .remedy(START_OVER),
        _ => server.lacks("REPLICATION SLAVE", fault),
    }
}
