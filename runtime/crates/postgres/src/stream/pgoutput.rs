//! The messages that carry rows: those of a query's answer, and those of pgoutput's protocol 1.
//! Values are borrowed from the message, and nothing is believed about a length before it is checked.

use weir_model::{Error, Lsn};

/// From 1970 to 2000, where PostgreSQL's clock starts, in microseconds.
pub const EPOCH: i64 = 946_684_800_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::fatal("PostgreSQL sent a message that Weir cannot read")
            .remedy("connect to the server itself, not through a pooler")
    }
}

type Parsed<T> = Result<T, Malformed>;

#[derive(Clone, Copy, Debug)]
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    fn bytes(&mut self, count: usize) -> Parsed<&'a [u8]> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    #[inline]
    fn u8(&mut self) -> Parsed<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    fn u16(&mut self) -> Parsed<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    fn u32(&mut self) -> Parsed<u32> {
        self.array().map(u32::from_be_bytes)
    }

    fn lsn(&mut self) -> Parsed<Lsn> {
        self.array().map(u64::from_be_bytes).map(Lsn)
    }

    #[inline]
    fn skip(&mut self, count: usize) -> Parsed<&mut Self> {
        self.bytes(count).map(|_| self)
    }

    fn name(&mut self) -> Parsed<String> {
        let name = self.bytes(memchr::memchr(0, self.0).ok_or(Malformed)?)?;
        self.skip(1)?;
        String::from_utf8(name.to_vec()).map_err(|_| Malformed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    /// Stored out of line and not touched by this update, so not in the log.
    Unchanged,
    Text(&'a [u8]),
}

impl Value<'_> {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => String::from_utf8_lossy(text).into_owned(),
            Self::Null | Self::Unchanged => String::new(),
        }
    }
}

/// A row's values, in the order of its columns.
pub trait Values<'a> {
    fn width(&self) -> usize;
    fn next_value(&mut self) -> Parsed<Value<'a>>;
}

/// A row of a query's answer.
#[derive(Clone, Copy, Debug)]
pub struct DataRow<'a> {
    width: u16,
    rest: Cursor<'a>,
}

impl<'a> DataRow<'a> {
    #[inline]
    pub fn parse(body: &'a [u8]) -> Parsed<Self> {
        let mut rest = Cursor(body);
        Ok(Self {
            width: rest.u16()?,
            rest,
        })
    }

    /// The values, with empty text for null.
    pub fn texts(mut self) -> Parsed<Vec<String>> {
        (0..self.width)
            .map(|_| self.next_value().map(Value::into_text))
            .collect()
    }

    /// As `texts`, for some columns only.
    pub fn texts_at(mut self, columns: &[usize]) -> Parsed<Vec<String>> {
        let values = (0..self.width)
            .map(|_| self.next_value())
            .collect::<Parsed<Vec<_>>>()?;
        columns
            .iter()
            .map(|&column| {
                values
                    .get(column)
                    .map(|value| value.into_text())
                    .ok_or(Malformed)
            })
            .collect()
    }
}

impl<'a> Values<'a> for DataRow<'a> {
    fn width(&self) -> usize {
        self.width.into()
    }

    #[inline]
    fn next_value(&mut self) -> Parsed<Value<'a>> {
        match self.rest.u32()? {
            u32::MAX => Ok(Value::Null),
            length => self.rest.bytes(length as usize).map(Value::Text),
        }
    }
}

/// Reads a RowDescription: for each column, its table and its number there.
pub fn column_origins(body: &[u8]) -> Parsed<Vec<(u32, u16)>> {
    let mut cursor = Cursor(body);
    let count = cursor.u16()?;
    let mut origin = || {
        cursor.name()?;
        let origin = (cursor.u32()?, cursor.u16()?);
        cursor.skip(12).map(|_| origin)
    };
    (0..count).map(|_| origin()).collect()
}

/// A row of a change.
#[derive(Clone, Copy, Debug)]
pub struct Tuple<'a>(DataRow<'a>);

impl<'a> Values<'a> for Tuple<'a> {
    fn width(&self) -> usize {
        self.0.width()
    }

    #[inline]
    fn next_value(&mut self) -> Parsed<Value<'a>> {
        match self.0.rest.u8()? {
            b'n' => Ok(Value::Null),
            b'u' => Ok(Value::Unchanged),
            b't' => self.0.next_value(),
            _ => Err(Malformed),
        }
    }
}

/// A table's columns, as they were when the changes that follow were made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    /// As in `pg_class.relreplident`.
    pub identity: char,
    pub columns: Vec<RelationColumn>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RelationColumn {
    pub in_identity: bool,
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
}

/// An insert has only a new row, a delete only an old one, and an update at least a new one.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    Insert(Tuple<'a>),
    Update(Option<Tuple<'a>>, Tuple<'a>),
    Delete(Tuple<'a>),
    Truncate,
}

#[derive(Debug)]
pub enum Message<'a> {
    /// All transactions that commit before `sent` have been sent.
    Keepalive {
        sent: Lsn,
    },
    Begin {
        commit: Lsn,
        time: i64,
        xid: u32,
    },
    Commit {
        end: Lsn,
    },
    Change(u32, Change<'a>),
    Truncate(Vec<u32>),
    Relation(Relation),
    /// For a domain, the names are those of its base type. The schema of a built-in type is empty.
    Type {
        oid: u32,
        schema: String,
        name: String,
    },
    /// Says nothing about rows.
    Other,
}

impl<'a> Message<'a> {
    /// Reads the body of a CopyData message of a replication stream.
    #[inline]
    pub fn parse(body: &'a [u8]) -> Parsed<Self> {
        let mut cursor = Cursor(body);
        match cursor.u8()? {
            b'k' => {
                return Ok(Self::Keepalive {
                    sent: cursor.lsn()?,
                });
            }
            // A change's own position follows, which says nothing about the order of commits.
            b'w' => cursor.skip(24)?,
            _ => return Err(Malformed),
        };
        Ok(match cursor.u8()? {
            b'B' => Self::Begin {
                commit: cursor.lsn()?,
                time: i64::from_be_bytes(cursor.array()?).saturating_add(EPOCH),
                xid: cursor.u32()?,
            },
            b'C' => Self::Commit {
                end: cursor.skip(9)?.lsn()?,
            },
            kind @ (b'I' | b'U' | b'D') => Self::Change(cursor.u32()?, change(kind, cursor)?),
            b'T' => {
                let count = cursor.u32()?;
                cursor.skip(1)?;
                Self::Truncate((0..count).map(|_| cursor.u32()).collect::<Parsed<_>>()?)
            }
            b'R' => Self::Relation(relation(cursor)?),
            b'Y' => Self::Type {
                oid: cursor.u32()?,
                schema: cursor.name()?,
                name: cursor.name()?,
            },
            b'O' | b'M' => Self::Other,
            _ => return Err(Malformed),
        })
    }
}

#[inline]
fn change(kind: u8, mut cursor: Cursor<'_>) -> Parsed<Change<'_>> {
    let (image, first) = (cursor.u8()?, Tuple(DataRow::parse(cursor.0)?));
    match (kind, image) {
        (b'I', b'N') => Ok(Change::Insert(first)),
        (b'U', b'N') => Ok(Change::Update(None, first)),
        (b'D', b'K' | b'O') => Ok(Change::Delete(first)),
        (b'U', b'K' | b'O') => {
            let mut old = first;
            (0..old.width()).try_for_each(|_| old.next_value().map(drop))?;
            let new = old.0.rest.0.strip_prefix(b"N").ok_or(Malformed)?;
            Ok(Change::Update(Some(first), Tuple(DataRow::parse(new)?)))
        }
        _ => Err(Malformed),
    }
}

fn relation(mut cursor: Cursor<'_>) -> Parsed<Relation> {
    let (oid, schema, name, identity) = (
        cursor.u32()?,
        cursor.name()?,
        cursor.name()?,
        cursor.u8()?.into(),
    );
    let count = cursor.u16()?;
    let mut column = || {
        Ok(RelationColumn {
            in_identity: cursor.u8()? & 1 == 1,
            name: cursor.name()?,
            type_oid: cursor.u32()?,
            modifier: cursor.u32()?.cast_signed(),
        })
    };
    Ok(Relation {
        oid,
        schema,
        name,
        identity,
        columns: (0..count).map(|_| column()).collect::<Parsed<_>>()?,
    })
}
