//! Follows the log's events, and finds where transactions start and how they end.
//!
//! Its place is always between two transactions, and moves only when one has ended. Rows leave it
//! only with a commit. While an XA transaction is prepared, its position says to read again from
//! before that one, but to publish nothing twice.

use std::collections::HashMap;
use std::sync::Arc;

use weir_model::{BinlogPlace, BinlogPosition, BinlogTransaction, Error, Result};

use super::event::{Event, Opening, kind, malformed};
use super::place::Place;
use super::rows::{self, Plan};
use super::statement::{Statement, classify};
use super::transaction::Content;
use crate::mysql::bytes::Reader;
use crate::mysql::gtid::Gtid;

pub enum Step {
    Nothing,
    /// No transaction is open.
    Between,
    /// The event is a table map, whose plan must be put into `plans`.
    Map,
    /// The event is a compressed transaction, whose events come next.
    Payload,
    Commit(Box<Committed>),
}

pub struct Committed {
    pub transaction: Arc<BinlogTransaction>,
    pub time: i64,
    /// The event and row to start with.
    pub skip: (u32, u32),
    pub content: Content,
}

struct Open {
    gtid: Option<Gtid>,
    time: i64,
    /// Without a `BEGIN`, its first statement is all of it.
    has_begun: bool,
    xid: Option<String>,
    content: Content,
}

struct Prepared {
    xid: String,
    start: BinlogPlace,
    content: Content,
}

pub struct Tracker {
    pub place: Place,
    pub has_checksums: bool,
    /// By table id, for the open transaction; `None` for a table that is not captured.
    pub plans: HashMap<u64, Option<Arc<Plan>>>,
    /// Where the last event ended.
    offset: u64,
    open: Option<Open>,
    /// Oldest first.
    prepared: Vec<Prepared>,
    /// The position that the stream started from, until the stream has come to it.
    resuming: Option<(Place, (u32, u32))>,
    /// The latest place whose offset fits a request, once a later one does not.
    requestable: Option<BinlogPlace>,
}

impl Tracker {
    /// For a stream from `server` that was asked for at the position's start.
    pub fn new(position: &BinlogPosition, server: &Arc<str>) -> Result<Self> {
        let mut place = Place::read(position.rewind.as_ref().unwrap_or(&position.place))?;
        // A replica may cut the same rows into other events.
        let skip = if position.place.server == *server {
            position.skip
        } else {
            (0, 0)
        };
        if place.at.server != *server {
            place.at = BinlogPlace {
                server: server.clone(),
                ..BinlogPlace::default()
            };
        }
        let resuming = (position.rewind.is_some() || skip != (0, 0))
            .then(|| Place::read(&position.place))
            .transpose()?
            .map(|done| (done, skip));
        let (plans, prepared) = Default::default();
        Ok(Self {
            offset: place.at.offset,
            place,
            has_checksums: false,
            plans,
            open: None,
            prepared,
            resuming,
            requestable: None,
        })
    }

    /// Where to go on once all commits so far are published; `None` while that is still where it started.
    pub fn position(&self) -> Option<BinlogPosition> {
        self.resuming.is_none().then(|| self.here())
    }

    fn here(&self) -> BinlogPosition {
        let rewind = self
            .prepared
            .first()
            .map(|prepared| &prepared.start)
            .or(self.requestable.as_ref());
        BinlogPosition {
            place: self.place.stored(),
            skip: (0, 0),
            rewind: rewind.cloned(),
        }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.open.is_some()
    }

    /// The open transaction's content. Outside one, the log is not what this reader takes it for.
    pub fn content(&mut self) -> Result<&mut Content> {
        self.open
            .as_mut()
            .map(|open| &mut open.content)
            .ok_or_else(malformed)
    }

    /// Notes how far the file has been read. Events inside a compressed transaction have no place of their own.
    #[inline]
    pub fn pass(&mut self, event: &Event<'_>) {
        let end = self.offset & !u64::from(u32::MAX) | u64::from(event.end);
        match event.kind {
            kind::ROTATE => {}
            // These can name a place that the stream has passed already.
            _ if event.is_artificial || event.kind == kind::FORMAT || event.end == 0 => {
                self.offset = self.offset.max(end)
            }
            _ => {
                self.offset = if end < self.offset {
                    end + (1 << 32)
                } else {
                    end
                }
            }
        }
    }

    #[inline]
    pub fn accept(&mut self, event: &Event<'_>) -> Result<Step> {
        if let Some(open) = &mut self.open {
            open.content.events = open
                .content
                .events
                .saturating_add(u32::from(!event.is_artificial));
        }
        if rows::operation(event.kind).is_some() {
            let id = Reader(event.body).number(6).ok_or_else(malformed)?;
            match (self.plans.get(&id), &mut self.open) {
                (Some(Some(plan)), Some(open)) => {
                    open.content.add_rows(plan, event.kind, event.body)?
                }
                (Some(None), _) => {}
                // An event with no rows, which only ends a statement, has no table.
                (None, _) if id as u32 & 0xff_ffff == 0xff_ffff => {}
                _ => return Err(malformed()),
            }
            return Ok(Step::Nothing);
        }
        match event.kind {
            kind::TABLE_MAP => return Ok(Step::Map),
            kind::PAYLOAD => return Ok(Step::Payload),
            kind::XID => return self.commit(None),
            kind::QUERY | kind::COMPRESSED_QUERY | kind::LOAD_QUERY => return self.query(event),
            // Its first byte says that it commits in one phase.
            kind::XA_PREPARE if event.body.first() == Some(&1) => return self.commit(None),
            kind::XA_PREPARE => self.prepare()?,
            kind::GTID | kind::ANONYMOUS_GTID | kind::TAGGED_GTID | kind::MARIADB_GTID => {
                self.begin(event.opening().ok_or_else(malformed)?);
            }
            kind::ROTATE => self.rotate(event).ok_or_else(malformed)?,
            kind::FORMAT => self.start_file(event)?,
            kind::HEARTBEAT => {}
            harmless if kind::HARMLESS.contains(&harmless) => {}
            other => {
                let cause = match other {
                    kind::INCIDENT => {
                        "the server notes an incident: some changes are missing from its log".into()
                    }
                    _ => format!(
                        "the log has an event of type {other}, which Weir does not know and which may hold rows"
                    ),
                };
                if self.open.is_none() {
                    return Ok(self.lone_problem(cause));
                }
                self.content()?.cannot_capture(None, cause);
                if self
                    .open
                    .as_ref()
                    .is_some_and(|open| other == kind::INCIDENT && !open.has_begun)
                {
                    return self.commit(None);
                }
            }
        }
        if self.open.is_some() {
            return Ok(Step::Nothing);
        }
        self.settle(None);
        Ok(Step::Between)
    }

    /// One that is still open was cut off by a crash of the server, and never committed.
    fn begin(&mut self, Opening { gtid, time, begins }: Opening) {
        self.plans.clear();
        self.open = Some(Open {
            gtid,
            time,
            has_begun: begins,
            xid: None,
            content: Content::default(),
        });
    }

    fn rotate(&mut self, event: &Event<'_>) -> Option<()> {
        let mut body = Reader(event.body);
        let (offset, file) = (
            body.number(8).filter(|&offset| offset < 1 << 48)?,
            str::from_utf8(body.0).ok()?,
        );
        if *self.place.at.file != *file {
            (self.place.at.file, self.place.at.created) = (file.into(), 0);
        }
        (self.offset, self.place.at.offset, self.open) = (offset, offset, None);
        Some(())
    }

    fn start_file(&mut self, event: &Event<'_>) -> Result<()> {
        self.has_checksums = event.says_checksums();
        let at = &mut self.place.at;
        if ![0, event.time].contains(&std::mem::replace(&mut at.created, event.time)) {
            return Err(Error::fatal(format!(
                "{} is not the file that the checkpoint was made in: the log was reset, or this is another server",
                at.file
            ))
            .remedy(crate::mysql::START_OVER));
        }
        Ok(())
    }

    fn query(&mut self, event: &Event<'_>) -> Result<Step> {
        let (database, sql) = event.query().ok_or_else(malformed)?;
        let statement = match &*sql {
            b"BEGIN" => Statement::Begin,
            _ => classify(
                &String::from_utf8_lossy(&sql),
                &String::from_utf8_lossy(database),
            ),
        };
        let open = self.open.as_mut().ok_or_else(malformed)?;
        match statement {
            Statement::Begin => open.has_begun = true,
            Statement::Commit => return self.commit(None),
            Statement::Rollback => return self.discard(),
            Statement::Savepoint(name) => open.content.set_savepoint(&name),
            Statement::RollbackTo(name) => open.content.roll_back_to(&name),
            Statement::XaEnd(xid) => open.xid = Some(xid),
            Statement::XaCommit(xid) if open.xid.as_ref() == Some(&xid) => {
                return self.commit(None);
            }
            Statement::XaCommit(xid) => return self.commit(Some(&xid)),
            Statement::XaRollback(xid) => {
                self.prepared.retain(|prepared| prepared.xid != xid);
                return self.discard();
            }
            statement => {
                // MySQL logs CREATE TABLE ... SELECT as a transaction that this statement opens.
                open.has_begun |= matches!(statement, Statement::Create { .. })
                    && sql.ends_with(b"START TRANSACTION");
                if open.content.statements.last() != Some(&statement) {
                    open.content.statements.push(statement);
                }
                if !open.has_begun {
                    return self.commit(None);
                }
            }
        }
        Ok(Step::Nothing)
    }

    fn prepare(&mut self) -> Result<()> {
        let Open {
            gtid, xid, content, ..
        } = self.open.take().ok_or_else(malformed)?;
        let start = self
            .requestable
            .clone()
            .unwrap_or_else(|| self.place.stored());
        self.prepared.push(Prepared {
            xid: xid.ok_or_else(malformed)?,
            start,
            content,
        });
        self.end(gtid.as_ref());
        Ok(())
    }

    /// An event outside any transaction has no GTID, so it is met again at each start until a later one is done.
    fn lone_problem(&mut self, cause: String) -> Step {
        let (transaction, mut content) = (
            Arc::new(BinlogTransaction {
                start: self.here(),
                gtid: None,
            }),
            Content::default(),
        );
        let is_new = self.resuming.is_none();
        self.settle(None);
        content.cannot_capture(None, cause);
        if is_new {
            Step::Commit(Box::new(Committed {
                transaction,
                time: 0,
                skip: (0, 0),
                content,
            }))
        } else {
            Step::Between
        }
    }

    fn discard(&mut self) -> Result<Step> {
        self.content().map(std::mem::take)?;
        self.commit(None)
    }

    /// `xid` names the prepared transaction that this one commits.
    fn commit(&mut self, xid: Option<&str>) -> Result<Step> {
        let Open {
            gtid,
            time,
            mut content,
            ..
        } = self.open.take().ok_or_else(malformed)?;
        let start = (xid.is_some() || !content.is_empty()).then(|| self.here());
        match xid.map(|xid| {
            self.prepared
                .iter()
                .position(|prepared| prepared.xid == xid)
        }) {
            Some(Some(index)) => content = self.prepared.remove(index).content,
            Some(None) => content.cannot_capture(
                None,
                "an XA transaction commits that was prepared before the pipeline began",
            ),
            None => {}
        }
        let (Some(skip), Some(start)) = (self.end(gtid.as_ref()), start) else {
            return Ok(Step::Between);
        };
        let transaction = Arc::new(BinlogTransaction {
            start,
            gtid: gtid.as_ref().map(Gtid::to_string),
        });
        Ok(Step::Commit(Box::new(Committed {
            transaction,
            time,
            skip,
            content,
        })))
    }

    /// Moves past a transaction. Returns how much of it was published before, unless all was.
    fn end(&mut self, gtid: Option<&Gtid>) -> Option<(u32, u32)> {
        let at = &self.place.at;
        let skip = match self.resuming.take_if(|(done, _)| !done.is_past(at, gtid)) {
            Some((done, skip)) => Some(
                if (&done.at.file, done.at.offset) == (&at.file, at.offset) {
                    skip
                } else {
                    (0, 0)
                },
            ),
            None => self.resuming.is_none().then_some((0, 0)),
        };
        self.settle(Some(gtid));
        skip
    }

    /// Moves the place to the end of the last event, which ended a transaction if one is given.
    fn settle(&mut self, ended: Option<Option<&Gtid>>) {
        match (&mut self.place.gtids, ended) {
            (Some(gtids), Some(Some(gtid))) => gtids.add(gtid),
            // GTIDs have been switched off, and from here on only the offset tells what is done.
            (gtids, Some(None)) => *gtids = None,
            _ => {}
        }
        if self.place.gtids.is_some() || self.offset <= u64::from(u32::MAX) {
            self.requestable = None;
        } else if self.requestable.is_none() {
            self.requestable = Some(self.place.stored());
        }
        self.place.at.offset = self.offset;
        self.resuming
            .take_if(|(done, skip)| *skip == (0, 0) && self.place.has_reached(done));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds an anonymous transaction that ends at `end`, and says whether it is to be published.
    fn transaction(tracker: &mut Tracker, end: u64) -> bool {
        let drop_table = [&[0; 14][..], b"DROP TABLE t"].concat();
        [
            (kind::ANONYMOUS_GTID, &[0; 25][..], tracker.offset + 50),
            (kind::QUERY, &drop_table, end),
        ]
        .into_iter()
        .any(|(kind, body, end)| {
            let event = Event {
                kind,
                time: 1,
                server: 1,
                end: end as u32,
                is_artificial: false,
                body,
            };
            tracker.pass(&event);
            matches!(tracker.accept(&event).unwrap(), Step::Commit(_))
        })
    }

    #[test]
    fn past_4_gib_the_position_goes_back_to_an_offset_that_fits_and_nothing_is_published_twice() {
        let place = BinlogPlace {
            server: "s".into(),
            file: "log.000001".into(),
            offset: 4,
            ..BinlogPlace::default()
        };
        let ends = [3 << 30, (4 << 30) + 100, (4 << 30) + 900, (4 << 30) + 2000];
        let mut tracker = Tracker::new(
            &BinlogPosition {
                place,
                ..BinlogPosition::default()
            },
            &"s".into(),
        )
        .unwrap();
        assert!(ends[..3].iter().all(|&end| transaction(&mut tracker, end)));
        let position = tracker.position().unwrap();
        assert_eq!(
            (
                position.place.offset,
                position.rewind.as_ref().unwrap().offset
            ),
            (ends[2], ends[0])
        );

        let mut resumed = Tracker::new(&position, &"s".into()).unwrap();
        assert_eq!(
            ends[1..]
                .iter()
                .map(|&end| transaction(&mut resumed, end))
                .collect::<Vec<_>>(),
            [false, false, true]
        );
    }
}
