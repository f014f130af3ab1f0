//! From the messages of a replication stream to events and positions. No I/O happens here.
//!
//! The server sends whole transactions in the order of their commits, and sends a transaction
//! again in full unless its end was acknowledged. So a position is a commit's place in the log and
//! a count of changes. Every change counts, captured or not, which keeps the count the same on a
//! replay whatever the pipeline's settings are by then.

use std::collections::HashMap;

use weir_model::{Batch, Error, Lsn, Mark, Operation, Origin, Position, Result, RowId, Rows};

use super::layout::{Image, Layout};
use super::message::{Change, Malformed, Message, Relation, Tuple};

/// How to treat the changes of one captured table.
pub struct Target {
    pub name: String,
    /// `None` if no columns can be told to be the key.
    pub layout: Option<Layout>,
    /// Whether the log holds the old key of a row that is updated or deleted.
    pub has_old_key: bool,
    pub keyless: Keyless,
}

/// What to do with a change whose key is not known.
#[derive(Clone, Copy)]
pub enum Keyless {
    Stop,
    /// A snapshot of the whole table is about to follow.
    PassOver {
        warned: bool,
    },
}

impl Target {
    #[cold]
    fn without_key(&mut self) -> Result<()> {
        let name = &self.name;
        let cause =
            || format!("{name} was changed at a time when the log did not hold its primary key");
        match &mut self.keyless {
            Keyless::PassOver { warned: true } => {}
            Keyless::PassOver { warned } => {
                tracing::warn!("{}; its snapshot stands in for those changes", cause());
                *warned = true;
            }
            Keyless::Stop => {
                return Err(Error::fatal(cause()).remedy(format!(
                    "run once with --resnapshot {name}, which passes over such changes; rows that they deleted will \
                     get no DELETE"
                )));
            }
        }
        Ok(())
    }
}

/// What a message leaves for the caller to do.
pub enum Step {
    Nothing,
    /// The position has no transaction under way, so it is a place to stop.
    Between,
    Relation(Relation),
    Domain {
        oid: u32,
        base: String,
    },
}

#[derive(Clone, Copy)]
struct Transaction {
    commit: Lsn,
    time: i64,
    xid: u32,
    /// The changes seen so far.
    changes: u64,
}

pub struct Decoder {
    pub targets: HashMap<u32, Target>,
    pub batch: Batch,
    /// Whether a change has come since this was last cleared.
    pub saw_change: bool,
    /// All before this is in the batch or has been sent.
    position: (Lsn, u64),
    marked: (Lsn, u64),
    transaction: Option<Transaction>,
    scratch: String,
}

impl Decoder {
    pub fn new(position: (Lsn, u64)) -> Self {
        Self {
            targets: HashMap::new(),
            batch: Batch::default(),
            saw_change: false,
            position,
            marked: position,
            transaction: None,
            scratch: String::new(),
        }
    }

    /// Every transaction that commits before this has been decoded.
    pub fn reached(&self) -> Lsn {
        self.position.0
    }

    /// Ends the batch with the position, if that has moved.
    pub fn mark(&mut self) {
        if self.position != self.marked {
            let (lsn, skip) = self.position;
            self.batch
                .marks
                .push(Mark::Position(Position::Postgres { lsn, skip }));
            self.marked = self.position;
        }
    }

    #[inline]
    pub fn accept(&mut self, message: &[u8]) -> Result<Step> {
        let at = Lsn(message
            .get(1..)
            .and_then(<[u8]>::first_chunk)
            .copied()
            .map_or(0, u64::from_be_bytes));
        let lsn = match Message::parse(message)? {
            Message::Change(table, change) => {
                return self.change(table, change, at).map(|()| Step::Nothing);
            }
            Message::Truncate(tables) => {
                tables
                    .into_iter()
                    .try_for_each(|table| self.change(table, Change::Truncate, at))?;
                return Ok(Step::Nothing);
            }
            Message::Begin { commit, time, xid } => {
                self.transaction = Some(Transaction {
                    commit,
                    time,
                    xid,
                    changes: 0,
                });
                commit
            }
            Message::Commit { end } => self.transaction.take().map(|_| end).ok_or(Malformed)?,
            Message::Keepalive { sent } if self.transaction.is_none() => sent,
            Message::Relation(relation) => return Ok(Step::Relation(relation)),
            Message::Type { oid, schema, name } if schema.is_empty() => {
                return Ok(Step::Domain { oid, base: name });
            }
            Message::Keepalive { .. } | Message::Type { .. } | Message::Other => {
                return Ok(Step::Nothing);
            }
        };
        self.position = self.position.max((lsn, 0));
        Ok(Step::Between)
    }

    #[inline]
    fn change(&mut self, table: u32, change: Change<'_>, at: Lsn) -> Result<()> {
        let transaction = self.transaction.as_mut().ok_or(Malformed)?;
        let Transaction {
            commit,
            time,
            xid,
            changes: row,
        } = *transaction;
        transaction.changes += 1;
        self.saw_change = true;
        if (commit, row) < self.position {
            return Ok(());
        }
        let origin = Origin::Postgres {
            commit,
            at,
            row,
            xid,
        };
        if let Some(target) = self.targets.get_mut(&table) {
            let (operation, old, new) = match change {
                Change::Insert(new) => (Operation::Insert, None, Some(new)),
                Change::Update(old, new) => (Operation::Update, old, Some(new)),
                Change::Delete(old) => (Operation::Delete, Some(old), None),
                Change::Truncate => (Operation::Truncate, None, None),
            };
            let is_keyed =
                target.has_old_key || matches!(operation, Operation::Insert | Operation::Truncate);
            let pushed = target
                .layout
                .as_ref()
                .filter(|_| is_keyed)
                .ok_or(Unread::Keyless)
                .and_then(|layout| {
                    let read = |rows: &mut Rows| read(layout, old, new, rows, &mut self.scratch);
                    self.batch
                        .push(&layout.table, operation, time, origin.clone(), read)
                });
            match pushed {
                Ok(()) => {}
                Err(Unread::Keyless) => target
                    .without_key()
                    .map_err(|error| error.within(&origin))?,
                Err(Unread::Failed(error)) => return Err(error.within(&origin)),
            }
        }
        self.position = (commit, row + 1);
        Ok(())
    }
}

enum Unread {
    Keyless,
    Failed(Error),
}

/// Returns the event's new and old row.
#[inline]
fn read(
    layout: &Layout,
    old: Option<Tuple<'_>>,
    new: Option<Tuple<'_>>,
    rows: &mut Rows,
    scratch: &mut String,
) -> Result<(Option<RowId>, Option<RowId>), Unread> {
    let mut read = |tuple, image| {
        layout
            .read(tuple, image, rows, scratch)
            .map_err(Unread::Failed)
    };
    let old = old.map(|old| read(old, Image::Old)).transpose()?;
    let new = new.map(|new| read(new, Image::New { old })).transpose()?;
    // A key that was added later can have been null.
    let is_unknown = |&slot: &usize| matches!(rows.first([new, old], slot), None | Some("null"));
    if new.or(old).is_some() && layout.table.key.iter().any(is_unknown) {
        return Err(Unread::Keyless);
    }
    Ok((
        new,
        old.filter(|&old| new.is_none_or(|new| layout.is_telling(old, new, rows))),
    ))
}
