//! From the messages of a replication stream to events and positions. No I/O happens here.
//!
//! The server sends whole transactions in the order of their commits, and sends a transaction
//! again in full unless its end was acknowledged. So a position is a commit's place in the log and
//! a count of changes. Every change counts, captured or not, which keeps the count the same on a
//! replay whatever the pipeline's settings are by then.

use std::collections::HashMap;
use std::sync::Arc;

use weir_model::{Batch, Error, Images, Location, Operation, Origin, Result, Rows};

use super::pgoutput::{Message, Relation, RowChange, Tuple};
use crate::checkpoint::StreamPosition;
use crate::cursor::Malformed;
use crate::layout::{Image, Layout};
use crate::lsn::Lsn;
use crate::origin::TransactionSegment;

/// How to treat the changes of one captured table.
pub struct StreamedTable {
    pub name: String,
    /// There is none if it cannot be told which columns are the key.
    pub layout: Option<Layout>,
    /// Whether the log holds the old key of a row that is updated or deleted.
    pub has_old_key: bool,
    pub on_keyless: OnKeyless,
}

/// What to do with a change whose key is not known.
#[derive(Clone, Copy)]
pub enum OnKeyless {
    Stop,
    /// A snapshot of the whole table is about to follow, and stands in for the change.
    WarnAndPassOver,
    /// The same, once the warning has been given.
    PassOver,
}

/// What a message leaves for the caller to do.
pub enum Decoded {
    Nothing,
    /// The position lies between two transactions, so the stream may end here.
    Boundary,
    /// The table's layout must be brought up to date before the next message.
    Relation(Relation),
    /// A column of the next table has this domain over a built-in type.
    Domain {
        oid: u32,
        base: String,
    },
}

/// The transaction whose changes are coming.
struct Transaction {
    segment: Arc<TransactionSegment>,
    /// The time of its commit, in microseconds since 1970.
    time: i64,
    changes_seen: u64,
}

pub struct Decoder {
    /// The captured tables that the stream has announced, by oid.
    pub tables: HashMap<u32, StreamedTable>,
    pub batch: Batch,
    /// Whether a change has come since the last Relation message was dealt with.
    pub has_seen_change: bool,
    /// All before this is in the batch or has been sent.
    position: StreamPosition,
    /// The position that a batch last ended with.
    marked: StreamPosition,
    transaction: Option<Transaction>,
    scratch: String,
}

impl Decoder {
    /// Returns a decoder that leaves out the changes before `position`.
    pub fn new(position: StreamPosition) -> Self {
        Self {
            tables: HashMap::new(),
            batch: Batch::default(),
            has_seen_change: false,
            position,
            marked: position,
            transaction: None,
            scratch: String::new(),
        }
    }

    /// Returns the place before which every transaction has been decoded.
    pub fn reached(&self) -> Lsn {
        self.position.lsn
    }

    /// Tells whether there are events or a new position to send.
    pub fn has_unsent(&self) -> bool {
        !self.batch.is_empty() || self.position != self.marked
    }

    /// Ends the batch with the position, if that has moved.
    pub fn mark_position(&mut self) {
        if self.position != self.marked {
            self.batch.marks.push(self.position.mark());
            self.marked = self.position;
        }
    }

    /// Takes in the body of a CopyData message.
    #[inline]
    pub fn decode(&mut self, message: &[u8]) -> Result<Decoded> {
        match Message::parse(message)? {
            Message::Change { at, table, change } => {
                self.decode_change(table, change, at)?;
                Ok(Decoded::Nothing)
            }
            Message::Truncate { at, tables } => {
                for table in tables {
                    self.decode_change(table, RowChange::Truncate, at)?;
                }
                Ok(Decoded::Nothing)
            }
            Message::Begin { commit, time, xid } => {
                self.transaction = Some(Transaction {
                    segment: Arc::new(TransactionSegment { commit, xid }),
                    time,
                    changes_seen: 0,
                });
                Ok(self.advance_to(commit))
            }
            Message::Commit { end } => {
                self.transaction.take().ok_or(Malformed)?;
                Ok(self.advance_to(end))
            }
            Message::Keepalive { sent } if self.transaction.is_none() => Ok(self.advance_to(sent)),
            Message::Relation(relation) => Ok(Decoded::Relation(relation)),
            Message::Type { oid, schema, name } if schema.is_empty() => {
                Ok(Decoded::Domain { oid, base: name })
            }
            Message::Keepalive { .. } | Message::Type { .. } | Message::Other => {
                Ok(Decoded::Nothing)
            }
        }
    }

    /// Notes that all transactions before `lsn` are done. The position never goes back.
    #[inline]
    fn advance_to(&mut self, lsn: Lsn) -> Decoded {
        self.position = self.position.max(StreamPosition::at(lsn));
        Decoded::Boundary
    }

    #[inline]
    fn decode_change(&mut self, table: u32, change: RowChange<'_>, at: Lsn) -> Result<()> {
        let transaction = self.transaction.as_mut().ok_or(Malformed)?;
        let before = StreamPosition {
            lsn: transaction.segment.commit,
            skip: transaction.changes_seen,
        };
        transaction.changes_seen += 1;
        self.has_seen_change = true;
        if before < self.position {
            // An earlier attempt or run has sent it.
            return Ok(());
        }
        if let Some(table) = self.tables.get_mut(&table) {
            let location = Location {
                offset: at.0,
                index: before.skip,
            };
            let origin = || Origin::Log {
                segment: transaction.segment.clone(),
                location,
            };
            let time = transaction.time;
            let pushed = table.push(&mut self.batch, change, time, origin(), &mut self.scratch);
            match pushed {
                Ok(()) => {}
                Err(DecodeError::Keyless) => table
                    .pass_over_keyless()
                    .map_err(|error| error.within(origin()))?,
                Err(DecodeError::Failed(error)) => return Err(error.within(origin())),
            }
        }
        self.position = StreamPosition {
            lsn: before.lsn,
            skip: transaction.changes_seen,
        };
        Ok(())
    }
}

/// Why a change has not become an event.
enum DecodeError {
    Keyless,
    Failed(Error),
}

impl From<Error> for DecodeError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl StreamedTable {
    /// Adds the change to the batch.
    #[inline]
    fn push(
        &self,
        batch: &mut Batch,
        change: RowChange<'_>,
        time: i64,
        origin: Origin,
        scratch: &mut String,
    ) -> Result<(), DecodeError> {
        let (operation, old, new) = match change {
            RowChange::Insert { new } => (Operation::Insert, None, Some(new)),
            RowChange::Update { old, new } => (Operation::Update, old, Some(new)),
            RowChange::Delete { old } => (Operation::Delete, Some(old), None),
            RowChange::Truncate => (Operation::Truncate, None, None),
        };
        let needs_old_key = matches!(operation, Operation::Update | Operation::Delete);
        if needs_old_key && !self.has_old_key {
            return Err(DecodeError::Keyless);
        }
        let layout = self.layout.as_ref().ok_or(DecodeError::Keyless)?;
        batch.push(&layout.table, operation, time, origin, |rows| {
            read_images(layout, old, new, rows, scratch)
        })
    }

    /// Fails unless a change whose key is not known may be left out.
    #[cold]
    fn pass_over_keyless(&mut self) -> Result<()> {
        let name = &self.name;
        let cause =
            || format!("{name} was changed at a time when the log did not hold its primary key");
        match self.on_keyless {
            OnKeyless::PassOver => Ok(()),
            OnKeyless::WarnAndPassOver => {
                tracing::warn!("{}; its snapshot stands in for those changes", cause());
                self.on_keyless = OnKeyless::PassOver;
                Ok(())
            }
            OnKeyless::Stop => Err(Error::fatal(cause()).remedy(format!(
                "run once with --resnapshot {name}, which passes over such changes; rows that they \
                 deleted will get no DELETE"
            ))),
        }
    }
}

/// Adds a change's old and new row to `rows`.
#[inline]
fn read_images(
    layout: &Layout,
    old: Option<Tuple<'_>>,
    new: Option<Tuple<'_>>,
    rows: &mut Rows,
    scratch: &mut String,
) -> Result<Images, DecodeError> {
    let mut images = Images::default();
    if let Some(tuple) = old {
        images.old = Some(layout.read(tuple, Image::Old, rows, scratch)?);
    }
    if let Some(tuple) = new {
        let image = Image::New { old: images.old };
        images.data = Some(layout.read(tuple, image, rows, scratch)?);
    }
    if images.data.is_none() && images.old.is_none() {
        // A TRUNCATE has no row, and needs no key.
        return Ok(images);
    }
    for &cell in &layout.table.key {
        // A column that became the key later can have been null.
        if let None | Some("null") = rows.first([images.data, images.old], cell) {
            return Err(DecodeError::Keyless);
        }
    }
    if let Some(old) = images.old
        && let Some(new) = images.data
        && !layout.is_old_row_informative(old, new, rows)
    {
        images.old = None;
    }
    Ok(images)
}
