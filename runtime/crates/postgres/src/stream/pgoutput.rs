//! The messages of a replication stream: the streaming protocol's own, and inside them those of
//! pgoutput's protocol 1. Values are borrowed from the message.
//!
//! The manual has them under "Streaming Replication Protocol" and "Logical Replication Message
//! Formats".

use crate::cells::{Cell, Cells};
use crate::cursor::{Cursor, Malformed};
use crate::lsn::Lsn;

/// The microseconds from 1970 to 2000, where PostgreSQL's clock starts.
const EPOCH: i64 = 946_684_800_000_000;

/// The first byte of a CopyData message.
mod envelope {
    pub const KEEPALIVE: u8 = b'k';
    pub const XLOG_DATA: u8 = b'w';
    pub const STANDBY_STATUS_UPDATE: u8 = b'r';
}

/// The first byte of a message of pgoutput.
mod kind {
    pub const BEGIN: u8 = b'B';
    pub const COMMIT: u8 = b'C';
    pub const DELETE: u8 = b'D';
    pub const INSERT: u8 = b'I';
    pub const LOGICAL_MESSAGE: u8 = b'M';
    pub const ORIGIN: u8 = b'O';
    pub const RELATION: u8 = b'R';
    pub const TRUNCATE: u8 = b'T';
    pub const TYPE: u8 = b'Y';
    pub const UPDATE: u8 = b'U';
}

/// The byte before a tuple.
mod image {
    pub const NEW: u8 = b'N';
    pub const OLD_KEY: u8 = b'K';
    pub const OLD_ROW: u8 = b'O';
}

/// The byte before a value of a tuple.
mod cell {
    pub const NULL: u8 = b'n';
    pub const UNCHANGED: u8 = b'u';
    pub const TEXT: u8 = b't';
}

/// The flag of a Relation message's column that is part of the replica identity.
const IN_IDENTITY: u8 = 1;

/// The sizes of fields that are skipped.
const LSN_BYTES: usize = 8;
const TIME_BYTES: usize = 8;
const FLAGS_BYTES: usize = 1;

#[derive(Debug)]
pub enum Message<'a> {
    Keepalive {
        /// All transactions that commit before this have been sent.
        sent: Lsn,
    },
    Begin {
        commit: Lsn,
        /// The time of the commit, in microseconds since 1970.
        time: i64,
        xid: u32,
    },
    Commit {
        end: Lsn,
    },
    Change {
        /// The change's own place in the log, which says nothing about the order of commits.
        at: Lsn,
        table: u32,
        change: RowChange<'a>,
    },
    Truncate {
        at: Lsn,
        tables: Vec<u32>,
    },
    Relation(Relation),
    /// For a domain, the names are those of its base type. The schema of a built-in type is empty.
    Type {
        oid: u32,
        schema: String,
        name: String,
    },
    /// The message says nothing about rows.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub enum RowChange<'a> {
    Insert {
        new: Tuple<'a>,
    },
    Update {
        old: Option<Tuple<'a>>,
        new: Tuple<'a>,
    },
    Delete {
        old: Tuple<'a>,
    },
    Truncate,
}

/// A table's columns, as they were when the changes that follow were made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    pub identity: IdentitySetting,
    pub columns: Vec<RelationColumn>,
}

/// What `ALTER TABLE ... REPLICA IDENTITY` has set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdentitySetting {
    /// The primary key.
    Default,
    Full,
    /// An index, or nothing.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RelationColumn {
    pub in_identity: bool,
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
}

impl<'a> Message<'a> {
    /// Reads the body of a CopyData message.
    #[inline]
    pub fn parse(body: &'a [u8]) -> Result<Self, Malformed> {
        let mut cursor = Cursor::new(body);
        match cursor.u8()? {
            envelope::KEEPALIVE => Ok(Self::Keepalive {
                sent: Lsn(cursor.u64()?),
            }),
            envelope::XLOG_DATA => {
                let at = Lsn(cursor.u64()?);
                // The end of the server's log, and its clock.
                cursor.skip(LSN_BYTES + TIME_BYTES)?;
                Self::parse_pgoutput(cursor, at)
            }
            _ => Err(Malformed),
        }
    }

    #[inline]
    fn parse_pgoutput(mut cursor: Cursor<'a>, at: Lsn) -> Result<Self, Malformed> {
        let message = match cursor.u8()? {
            kind::BEGIN => Self::Begin {
                commit: Lsn(cursor.u64()?),
                time: cursor.u64()?.cast_signed().saturating_add(EPOCH),
                xid: cursor.u32()?,
            },
            kind::COMMIT => {
                // The commit record's start is known from Begin.
                cursor.skip(FLAGS_BYTES + LSN_BYTES)?;
                Self::Commit {
                    end: Lsn(cursor.u64()?),
                }
            }
            kind @ (kind::INSERT | kind::UPDATE | kind::DELETE) => Self::Change {
                at,
                table: cursor.u32()?,
                change: parse_change(kind, cursor)?,
            },
            kind::TRUNCATE => Self::Truncate {
                at,
                tables: parse_truncated(cursor)?,
            },
            kind::RELATION => Self::Relation(parse_relation(cursor)?),
            kind::TYPE => Self::Type {
                oid: cursor.u32()?,
                schema: cursor.string()?,
                name: cursor.string()?,
            },
            kind::ORIGIN | kind::LOGICAL_MESSAGE => Self::Other,
            _ => return Err(Malformed),
        };
        Ok(message)
    }
}

#[inline]
fn parse_change(kind: u8, mut cursor: Cursor<'_>) -> Result<RowChange<'_>, Malformed> {
    let first_image = cursor.u8()?;
    let first = Tuple::parse(cursor)?;
    match (kind, first_image) {
        (kind::INSERT, image::NEW) => Ok(RowChange::Insert { new: first }),
        (kind::DELETE, image::OLD_KEY | image::OLD_ROW) => Ok(RowChange::Delete { old: first }),
        (kind::UPDATE, image::NEW) => Ok(RowChange::Update {
            old: None,
            new: first,
        }),
        (kind::UPDATE, image::OLD_KEY | image::OLD_ROW) => {
            let mut rest = first.skip()?;
            if rest.u8()? != image::NEW {
                return Err(Malformed);
            }
            Ok(RowChange::Update {
                old: Some(first),
                new: Tuple::parse(rest)?,
            })
        }
        _ => Err(Malformed),
    }
}

fn parse_truncated(mut cursor: Cursor<'_>) -> Result<Vec<u32>, Malformed> {
    let count = cursor.u32()?;
    // CASCADE and RESTART IDENTITY.
    cursor.skip(FLAGS_BYTES)?;
    (0..count).map(|_| cursor.u32()).collect()
}

fn parse_relation(mut cursor: Cursor<'_>) -> Result<Relation, Malformed> {
    let oid = cursor.u32()?;
    let schema = cursor.string()?;
    let name = cursor.string()?;
    // As in `pg_class.relreplident`.
    let identity = match cursor.u8()? {
        b'd' => IdentitySetting::Default,
        b'f' => IdentitySetting::Full,
        _ => IdentitySetting::Other,
    };
    let mut columns = Vec::new();
    for _ in 0..cursor.u16()? {
        columns.push(RelationColumn {
            in_identity: cursor.u8()? & IN_IDENTITY != 0,
            name: cursor.string()?,
            type_oid: cursor.u32()?,
            modifier: cursor.u32()?.cast_signed(),
        });
    }
    Ok(Relation {
        oid,
        schema,
        name,
        identity,
        columns,
    })
}

/// A row of a change. Its cells are parsed as they are taken.
#[derive(Clone, Copy, Debug)]
pub struct Tuple<'a> {
    count: u16,
    cursor: Cursor<'a>,
}

impl<'a> Tuple<'a> {
    #[inline]
    pub fn parse(mut cursor: Cursor<'a>) -> Result<Self, Malformed> {
        let count = cursor.u16()?;
        Ok(Self { count, cursor })
    }

    /// Returns what follows the tuple.
    #[inline]
    fn skip(mut self) -> Result<Cursor<'a>, Malformed> {
        for _ in 0..self.count {
            self.next_cell()?;
        }
        Ok(self.cursor)
    }
}

impl<'a> Cells<'a> for Tuple<'a> {
    #[inline]
    fn count(&self) -> usize {
        self.count.into()
    }

    #[inline]
    fn next_cell(&mut self) -> Result<Cell<'a>, Malformed> {
        match self.cursor.u8()? {
            cell::NULL => Ok(Cell::Null),
            cell::UNCHANGED => Ok(Cell::Unchanged),
            cell::TEXT => {
                let length = self.cursor.u32()?;
                self.cursor.bytes(length as usize).map(Cell::Bytes)
            }
            _ => Err(Malformed),
        }
    }
}

/// Writes a Standby Status Update, which lets the server discard its log up to `saved` and asks it
/// for a keepalive. `now` is in microseconds since 1970.
pub fn status_update(saved: Lsn, now: i64) -> Vec<u8> {
    const REPLY_WANTED: u8 = 1;
    let mut message = vec![envelope::STANDBY_STATUS_UPDATE];
    message.extend(saved.0.to_be_bytes()); // written
    message.extend(saved.0.to_be_bytes()); // flushed
    message.extend(saved.0.to_be_bytes()); // applied
    message.extend((now - EPOCH).to_be_bytes());
    message.push(REPLY_WANTED);
    message
}
