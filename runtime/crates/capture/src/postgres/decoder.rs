//! From the messages of a replication stream to events and positions. No I/O happens here.
//!
//! The server sends whole transactions in the order of their commits, and sends a transaction
//! again in full unless its end was acknowledged. So a position is a commit's place in the log and
//! a count of changes. Every change counts, captured or not, which keeps the count the same on a
//! replay whatever the pipeline's settings are by then.

use std::collections::HashMap;

use weir_model::{Batch, Error, Lsn, Mark, Operation, Origin, Position, Result, RowId, Rows};

use super::layout::{Image, Layout};
use super::message::{Change, Malformed, Message, Relation};

/// How to treat the changes of one captured table.
pub struct Target {
    /// `None` if the changes have no key at all.
    pub layout: Option<Layout>,
    /// Why changes that need an old key cannot be published.
    pub keyless: Option<Keyless>,
}

pub enum Keyless {
    Stop(Error),
    /// A snapshot of the whole table is about to follow.
    PassOver,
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
            self.batch.marks.push(Mark::Position(Position::Postgres { lsn, skip }));
            self.marked = self.position;
        }
    }

    #[inline]
    pub fn accept(&mut self, message: &[u8]) -> Result<Step> {
        let lsn = match Message::parse(message)? {
            Message::Change(table, change) => return self.change(table, change).map(|()| Step::Nothing),
            Message::Truncate(tables) => {
                tables.into_iter().try_for_each(|table| self.change(table, Change::Truncate))?;
                return Ok(Step::Nothing);
            }
            Message::Begin { commit, time, xid } => {
                self.transaction = Some(Transaction { commit, time, xid, changes: 0 });
                commit
            }
            Message::Commit { end } => self.transaction.take().map(|_| end).ok_or(Malformed)?,
            Message::Keepalive { sent } if self.transaction.is_none() => sent,
            Message::Relation(relation) => return Ok(Step::Relation(relation)),
            Message::Type { oid, schema, name } if schema.is_empty() => return Ok(Step::Domain { oid, base: name }),
            Message::Keepalive { .. } | Message::Type { .. } | Message::Other => return Ok(Step::Nothing),
        };
        self.position = self.position.max((lsn, 0));
        Ok(Step::Between)
    }

    #[inline]
    fn change(&mut self, table: u32, change: Change<'_>) -> Result<()> {
        let transaction = self.transaction.as_mut().ok_or(Malformed)?;
        let Transaction { commit, time, xid, changes: row } = *transaction;
        transaction.changes += 1;
        self.saw_change = true;
        if (commit, row) < self.position {
            return Ok(());
        }
        let origin = Origin::Postgres { commit, row, xid };
        let (operation, needs_old_key) = match change {
            Change::Insert(_) => (Operation::Insert, false),
            Change::Update(..) => (Operation::Update, true),
            Change::Delete(_) => (Operation::Delete, true),
            Change::Truncate => (Operation::Truncate, false),
        };
        match self.targets.get(&table) {
            Some(Target { layout: Some(layout), keyless }) if keyless.is_none() || !needs_old_key => {
                let read = |rows: &mut Rows| read(layout, change, rows, &mut self.scratch);
                self.batch.push(&layout.table, operation, time, origin, read).map_err(|error| error.within(origin))?;
            }
            Some(Target { keyless: Some(Keyless::Stop(error)), .. }) => return Err(error.clone().within(origin)),
            _ => {}
        }
        self.position = (commit, row + 1);
        Ok(())
    }
}

/// Returns the event's new and old row.
#[inline]
fn read(
    layout: &Layout,
    change: Change<'_>,
    rows: &mut Rows,
    scratch: &mut String,
) -> Result<(Option<RowId>, Option<RowId>)> {
    let (old, new) = match change {
        Change::Insert(new) => (None, Some(new)),
        Change::Update(old, new) => (old, Some(new)),
        Change::Delete(old) => (Some(old), None),
        Change::Truncate => return Ok((None, None)),
    };
    let old = old.map(|old| layout.read(old, Image::Old, rows, scratch)).transpose()?;
    let new = new.map(|new| layout.read(new, Image::New { old }, rows, scratch)).transpose()?;
    if layout.table.key.iter().any(|&slot| matches!(rows.first([new, old], slot), None | Some("null"))) {
        let name = &layout.table.name;
        return Err(Error::fatal(format!("a row of {name} came without its key")).remedy(pass_over(name)));
    }
    Ok((new, old.filter(|&old| new.is_none_or(|new| layout.is_telling(old, new, rows)))))
}

/// How to get past a change that can never be published.
pub fn pass_over(table: &str) -> String {
    format!(
        "make sure that its replica identity covers its primary key, then run once with --resnapshot {table}, which \
         passes over such changes; rows deleted by them will get no DELETE"
    )
}
