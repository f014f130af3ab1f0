//! The events that open a transaction. Every transaction has one, even where GTIDs are off.

use super::event::{LogEvent, event_type};
use crate::bytes::Reader;
use crate::gtid::{Gtid, GtidSource};

const MAX_TAG_BYTES: usize = 32;
/// MariaDB sets this flag where one statement is the whole transaction, as with DDL.
const FLAG_STANDALONE: u8 = 1;
/// The kind of a logical clock and its two numbers, which only a parallel replica needs.
const LOGICAL_CLOCK_BYTES: usize = 17;
const COMMIT_TIME_BYTES: usize = 7;
/// This bit of the commit time on this server says that the time on the first server follows.
const ORIGINAL_TIME_FOLLOWS: u64 = 1 << 55;

/// The numbers of a tagged GTID event's fields, up to the last that is needed.
mod field {
    pub const FLAGS: u64 = 0;
    pub const UUID: u64 = 1;
    pub const NUMBER: u64 = 2;
    pub const TAG: u64 = 3;
    pub const LAST_COMMITTED: u64 = 4;
    pub const SEQUENCE_NUMBER: u64 = 5;
    pub const IMMEDIATE_COMMIT_TIME: u64 = 6;
    pub const ORIGINAL_COMMIT_TIME: u64 = 7;
}

/// What the first event of a transaction says about it.
pub struct GtidEvent {
    /// This is `None` where GTIDs are off.
    pub gtid: Option<Gtid>,
    /// When it committed on the server where it first ran, in microseconds since 1970.
    pub commit_time: i64,
    /// Whether the event stands for `BEGIN` too, as MariaDB's does.
    pub implies_begin: bool,
}

impl GtidEvent {
    /// Reads any kind of GTID event.
    pub fn parse(event: &LogEvent<'_>) -> Option<Self> {
        match event.event_type {
            event_type::MARIADB_GTID => Self::parse_mariadb(event),
            event_type::TAGGED_GTID => Self::parse_tagged(event),
            _ => Self::parse_untagged(event),
        }
    }

    fn parse_mariadb(event: &LogEvent<'_>) -> Option<Self> {
        let mut body = Reader::new(event.body);
        let number = body.number(8)?;
        let domain = body.number(4)? as u32;
        let flags = body.byte()?;
        let gtid = Gtid::Mariadb {
            domain,
            server: event.server_id,
            number,
        };
        Some(Self {
            gtid: Some(gtid),
            commit_time: header_time(event),
            implies_begin: flags & FLAG_STANDALONE == 0,
        })
    }

    fn parse_untagged(event: &LogEvent<'_>) -> Option<Self> {
        let mut body = Reader::new(event.body);
        let _flags = body.byte()?;
        let source = GtidSource {
            uuid: body.take(16)?.try_into().ok()?,
            tag: String::new(),
        };
        let number = body.number(8)?;

        // An older server's event ends before the times.
        let mut time = match body.take(LOGICAL_CLOCK_BYTES) {
            Some(_) => body.number(COMMIT_TIME_BYTES).unwrap_or(0),
            None => 0,
        };
        if time & ORIGINAL_TIME_FOLLOWS != 0 {
            time &= !ORIGINAL_TIME_FOLLOWS;
            let original = body.number(COMMIT_TIME_BYTES)?;
            if original != 0 {
                time = original;
            }
        }
        let commit_time = match time {
            0 => header_time(event),
            known => known.cast_signed(),
        };
        let is_anonymous = event.event_type == event_type::ANONYMOUS_GTID;
        Some(Self {
            gtid: (!is_anonymous).then_some(Gtid::Mysql { source, number }),
            commit_time,
            implies_begin: false,
        })
    }

    /// Reads numbered fields, which come in ascending order and hold variable-length integers.
    fn parse_tagged(event: &LogEvent<'_>) -> Option<Self> {
        let mut body = Reader::new(event.body);
        let _version = body.varint()?;
        let _size = body.varint()?;
        let _last_field_to_understand = body.varint()?;

        let mut source = GtidSource::default();
        let mut number = None;
        let mut commit_time = 0;
        loop {
            match body.varint()? {
                field::UUID => {
                    for byte in &mut source.uuid {
                        *byte = body.varint()? as u8;
                    }
                }
                // The lowest bit is the sign.
                field::NUMBER => number = Some(body.varint()? >> 1),
                field::TAG => source.tag = read_tag(&mut body)?,
                // The original time comes second, and so wins where it is known.
                field::IMMEDIATE_COMMIT_TIME | field::ORIGINAL_COMMIT_TIME => {
                    let time = body.varint()?;
                    if time != 0 {
                        commit_time = time.cast_signed();
                    }
                }
                field::FLAGS | field::LAST_COMMITTED | field::SEQUENCE_NUMBER => {
                    body.varint()?;
                }
                _ => break,
            }
        }
        let number = number?;
        Some(Self {
            gtid: Some(Gtid::Mysql { source, number }),
            commit_time,
            implies_begin: false,
        })
    }
}

fn read_tag(body: &mut Reader<'_>) -> Option<String> {
    let length = usize::try_from(body.varint()?).ok()?;
    if length > MAX_TAG_BYTES {
        return None;
    }
    Some(str::from_utf8(body.take(length)?).ok()?.to_owned())
}

/// Returns the time in an event's header, in microseconds.
fn header_time(event: &LogEvent<'_>) -> i64 {
    i64::from(event.timestamp) * 1_000_000
}
