//! The envelope of a log event, and the events that open a transaction.

use weir_model::{Error, Result};

use crate::mysql::bytes::{Reader, inflate, little_endian};
use crate::mysql::gtid::{Gtid, Source};

pub const HEADER: usize = 19;
pub const CHECKSUM: usize = 4;
/// The CRC-32 of any bytes that end with their own.
pub const INTACT: u32 = 0x2144_df1c;
const ARTIFICIAL: u64 = 0x20;
const LONGEST_TAG: usize = 32;

/// Events' type numbers. Those from 160 on are MariaDB's.
pub mod kind {
    pub const QUERY: u8 = 2;
    pub const ROTATE: u8 = 4;
    pub const FORMAT: u8 = 15;
    pub const XID: u8 = 16;
    pub const LOAD_QUERY: u8 = 18;
    pub const TABLE_MAP: u8 = 19;
    pub const INCIDENT: u8 = 26;
    pub const HEARTBEAT: u8 = 27;
    pub const GTID: u8 = 33;
    pub const ANONYMOUS_GTID: u8 = 34;
    pub const XA_PREPARE: u8 = 38;
    pub const PAYLOAD: u8 = 40;
    pub const TAGGED_GTID: u8 = 42;
    pub const MARIADB_GTID: u8 = 162;
    pub const COMPRESSED_QUERY: u8 = 165;

    /// Events that change no row themselves: a stop, the variables and file blocks of a statement,
    /// annotations, lists of earlier GTIDs, group membership, checkpoints and the start of encryption.
    pub const HARMLESS: [u8; 17] = [
        3, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37, 41, 160, 161, 163, 164,
    ];
}

#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub kind: u8,
    /// Seconds since 1970.
    pub time: u32,
    /// The id of the server where it first happened.
    pub server: u32,
    /// The low 32 bits of its end's offset in its file.
    pub end: u32,
    /// Whether the server made it up for this reader.
    pub is_artificial: bool,
    pub body: &'a [u8],
}

impl<'a> Event<'a> {
    /// `has_checksum` is what the file's format event has said.
    #[inline]
    pub fn parse(bytes: &'a [u8], has_checksum: bool) -> Result<Self> {
        let mut event = Self::head(bytes)
            .filter(|_| little_endian(&bytes[9..13]) == bytes.len() as u64)
            .ok_or_else(malformed)?;
        let is_intact = || crc32fast::hash(bytes) == INTACT;
        let is_checked = match event.kind {
            kind::FORMAT => event.says_checksums(),
            // These can come before the format event, and then servers differ.
            kind::ROTATE | kind::HEARTBEAT if event.is_artificial => is_intact(),
            _ => has_checksum,
        };
        if is_checked && !is_intact() {
            return Err(damaged());
        }
        if is_checked && event.kind != kind::FORMAT {
            event.body = &event.body[..event
                .body
                .len()
                .checked_sub(CHECKSUM)
                .ok_or_else(malformed)?];
        }
        Ok(event)
    }

    /// The event that `bytes` start, unchecked.
    #[inline]
    pub fn head(bytes: &'a [u8]) -> Option<Self> {
        let (header, body) = bytes.split_first_chunk::<HEADER>()?;
        let (kind, end) = (header[4], little_endian(&header[13..17]) as u32);
        let is_artificial =
            little_endian(&header[17..]) & ARTIFICIAL != 0 || kind == kind::HEARTBEAT;
        Some(Self {
            kind,
            time: little_endian(&header[..4]) as u32,
            server: little_endian(&header[5..9]) as u32,
            end,
            is_artificial,
            body,
        })
    }

    /// For a format event: whether the file's events have checksums.
    pub fn says_checksums(&self) -> bool {
        self.body.iter().rev().nth(CHECKSUM) == Some(&1)
    }

    /// For a query event: the default database and the statement.
    pub fn query(&self) -> Option<(&'a [u8], std::borrow::Cow<'a, [u8]>)> {
        let mut body = Reader(self.body);
        body.take(8)?;
        let (database_length, _error, variables_length) =
            (body.size(1)?, body.take(2)?, body.size(2)?);
        body.take(variables_length + if self.kind == kind::LOAD_QUERY { 13 } else { 0 })?;
        let database = &body.take(database_length + 1)?[..database_length];
        Some((
            database,
            if self.kind == kind::COMPRESSED_QUERY {
                inflate(body.0)?.into()
            } else {
                body.0.into()
            },
        ))
    }

    /// For any kind of GTID event.
    pub fn opening(&self) -> Option<Opening> {
        let (mut body, in_seconds) = (Reader(self.body), i64::from(self.time) * 1_000_000);
        match self.kind {
            kind::MARIADB_GTID => {
                let (number, domain, is_standalone) = (
                    body.number(8)?,
                    body.number(4)? as u32,
                    body.byte()? & 1 == 1,
                );
                Some(Opening {
                    gtid: Some(Gtid::Mariadb {
                        domain,
                        server: self.server,
                        number,
                    }),
                    time: in_seconds,
                    begins: !is_standalone,
                })
            }
            kind::TAGGED_GTID => tagged(body),
            _ => {
                let (_flags, uuid, number) = (
                    body.byte()?,
                    body.take(16)?.try_into().ok()?,
                    body.number(8)?,
                );
                let gtid = (self.kind == kind::GTID).then(|| Gtid::Mysql {
                    source: Source(uuid, String::new()),
                    number,
                });
                // The time on this server, whose top bit says that the time on the first one follows.
                let here = body.take(17).and_then(|_| body.number(7)).unwrap_or(0);
                let first = if here >> 55 == 1 { body.number(7)? } else { 0 };
                let known = [first, here & !(1 << 55)]
                    .into_iter()
                    .find(|&time| time != 0);
                Some(Opening {
                    gtid,
                    time: known.map_or(in_seconds, u64::cast_signed),
                    begins: false,
                })
            }
        }
    }
}

pub struct Opening {
    pub gtid: Option<Gtid>,
    /// Of the commit, on the server where it first happened, in microseconds.
    pub time: i64,
    /// Whether it stands for `BEGIN` too.
    pub begins: bool,
}

/// Numbered fields, after a version, a size and the number of the last one that must be understood.
fn tagged(mut body: Reader<'_>) -> Option<Opening> {
    (0..3).try_for_each(|_| body.variable().map(drop))?;
    let (mut source, mut number, mut time) = (Source([0; 16], String::new()), None, 0);
    loop {
        match body.variable()? {
            1 => source
                .0
                .iter_mut()
                .try_for_each(|byte| body.variable().map(|value| *byte = value as u8))?,
            // Its lowest bit is the sign.
            2 => number = Some(body.variable()? >> 1),
            3 => {
                let length = usize::try_from(body.variable()?)
                    .ok()
                    .filter(|&length| length <= LONGEST_TAG)?;
                source.1 = str::from_utf8(body.take(length)?).ok()?.to_owned();
            }
            6 | 7 => {
                time = Some(body.variable()?)
                    .filter(|&given| given != 0)
                    .unwrap_or(time)
            }
            0 | 4 | 5 => _ = body.variable()?,
            _ => {
                return Some(Opening {
                    gtid: Some(Gtid::Mysql {
                        source,
                        number: number?,
                    }),
                    time: time.cast_signed(),
                    begins: false,
                });
            }
        }
    }
}

pub fn malformed() -> Error {
    Error::fatal("an event of the binary log is malformed")
        .remedy("check the log with mysqlbinlog; a replica's log may be whole")
}

/// Most likely on its way here, so it is asked for again.
pub fn damaged() -> Error {
    Error::environment("an event of the binary log does not match its checksum")
}
