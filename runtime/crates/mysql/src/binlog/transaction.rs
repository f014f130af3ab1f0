//! What a transaction holds for the captured tables, kept until its end shows what becomes of it.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use weir_model::{Error, Operation, Result, Table};

use super::rows::{RowPlan, operation};
use super::spool::{Spool, SpoolReader, spool_failed};
use super::statement::Statement;
use crate::bytes::little_endian;

/// Something in a transaction that cannot be captured.
#[derive(Clone, Debug)]
pub struct Gap {
    /// The table whose changes are missing, or `None` if it could be any.
    pub table: Option<String>,
    pub cause: String,
    /// Whether no row of the table can be captured, as it is defined now.
    pub is_unusable: bool,
    /// Whether the table has another key, which only a snapshot of all its rows lets in.
    pub has_new_key: bool,
}

impl Gap {
    pub fn in_table(table: impl Into<String>, cause: impl Into<String>) -> Self {
        Self {
            table: Some(table.into()),
            cause: cause.into(),
            is_unusable: false,
            has_new_key: false,
        }
    }

    pub fn new_key(table: &str, cause: String) -> Self {
        Self {
            has_new_key: true,
            ..Self::in_table(table, cause)
        }
    }

    pub fn unusable(table: &str, problem: Error) -> Self {
        Self {
            is_unusable: true,
            ..Self::in_table(table, problem.cause)
        }
    }

    pub fn in_any_table(cause: impl Into<String>) -> Self {
        Self {
            table: None,
            cause: cause.into(),
            is_unusable: false,
            has_new_key: false,
        }
    }
}

/// One transaction's row events, still undecoded, and its statements and gaps.
#[derive(Default)]
pub struct TransactionBuffer {
    /// How many events have followed the GTID event, which is the number of the latest.
    event_count: u32,
    /// The statements that may remove or bring rows without row events.
    pub statements: Vec<Statement>,
    /// This holds only the first gap of each table.
    pub gaps: Vec<Gap>,
    plans: Vec<Arc<RowPlan>>,
    /// For each of those, whether all its rows are inserted.
    only_inserts: Vec<bool>,
    /// Each row event is a [`RecordHeader`] and the event's body.
    row_events: Spool,
    /// The event count at each savepoint. The key is a digest of the name, since some programs make
    /// up a name for every row.
    savepoints: HashMap<u64, u32>,
    name_digest: RandomState,
    /// The numbers of the events that were rolled back, in order.
    rolled_back: Vec<Range<u32>>,
}

impl TransactionBuffer {
    pub fn is_empty(&self) -> bool {
        self.row_events.is_empty() && self.statements.is_empty() && self.gaps.is_empty()
    }

    #[inline]
    pub fn count_event(&mut self) {
        self.event_count = self.event_count.saturating_add(1);
    }

    pub fn add_gap(&mut self, gap: Gap) {
        if self.gaps.iter().all(|earlier| earlier.table != gap.table) {
            self.gaps.push(gap);
        }
    }

    /// Adds a statement, unless it does just what the one before it did.
    pub fn add_statement(&mut self, statement: Statement) {
        if self.statements.last() != Some(&statement) {
            self.statements.push(statement);
        }
    }

    /// Keeps the latest event, which is a row event of a captured table.
    #[inline]
    pub fn add_rows(&mut self, plan: &Arc<RowPlan>, event_type: u8, body: &[u8]) -> Result<()> {
        let plan_index = self.index_of(plan);
        self.only_inserts[plan_index] &= operation(event_type) == Some(Operation::Insert);
        let header = RecordHeader {
            event_number: self.event_count,
            plan_index: plan_index as u32,
            body_length: body.len() as u32,
            event_type,
        };
        self.row_events
            .push(&header.encode())
            .map_err(spool_failed)?;
        self.row_events.push(body).map_err(spool_failed)
    }

    #[inline]
    fn index_of(&mut self, plan: &Arc<RowPlan>) -> usize {
        if let Some(index) = self
            .plans
            .iter()
            .rposition(|known| Arc::ptr_eq(known, plan))
        {
            return index;
        }
        self.plans.push(plan.clone());
        self.only_inserts.push(true);
        self.plans.len() - 1
    }

    /// Returns the tables that it has rows of, each with whether all of those are inserted.
    #[inline]
    pub fn written_tables(&self) -> impl Iterator<Item = (&Table, bool)> {
        let tables = self.plans.iter().map(|plan| &*plan.table);
        tables.zip(self.only_inserts.iter().copied())
    }

    pub fn set_savepoint(&mut self, name: &str) {
        let digest = self.name_digest.hash_one(name);
        self.savepoints.insert(digest, self.event_count);
    }

    pub fn roll_back_to(&mut self, name: &str) {
        let digest = self.name_digest.hash_one(name);
        // A savepoint from before the transaction's first logged event is not logged itself.
        let since = self.savepoints.get(&digest).copied().unwrap_or(0);
        let earlier = self
            .rolled_back
            .partition_point(|range| range.start < since);
        self.rolled_back.truncate(earlier);
        self.rolled_back.push(since..self.event_count);
    }

    pub fn into_row_events(self) -> BufferedRowEvents {
        BufferedRowEvents {
            plans: self.plans,
            reader: self.row_events.into_reader(),
            rolled_back: self.rolled_back,
            body: Vec::new(),
        }
    }
}

/// What the spool holds before each row event's body.
struct RecordHeader {
    event_number: u32,
    plan_index: u32,
    body_length: u32,
    event_type: u8,
}

impl RecordHeader {
    const EVENT_NUMBER: Range<usize> = 0..4;
    const PLAN_INDEX: Range<usize> = 4..8;
    const BODY_LENGTH: Range<usize> = 8..12;
    const EVENT_TYPE: usize = 12;
    const BYTES: usize = 13;

    #[inline]
    fn encode(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[Self::EVENT_NUMBER].copy_from_slice(&self.event_number.to_le_bytes());
        bytes[Self::PLAN_INDEX].copy_from_slice(&self.plan_index.to_le_bytes());
        bytes[Self::BODY_LENGTH].copy_from_slice(&self.body_length.to_le_bytes());
        bytes[Self::EVENT_TYPE] = self.event_type;
        bytes
    }

    /// Reads the next header, or returns `None` at the spool's end.
    fn read(reader: &mut SpoolReader) -> io::Result<Option<Self>> {
        let mut bytes = [0; Self::BYTES];
        let count = reader.read(&mut bytes)?;
        if count == 0 {
            return Ok(None);
        }
        reader.read_exact(&mut bytes[count..])?;
        Ok(Some(Self {
            event_number: little_endian(&bytes[Self::EVENT_NUMBER]) as u32,
            plan_index: little_endian(&bytes[Self::PLAN_INDEX]) as u32,
            body_length: little_endian(&bytes[Self::BODY_LENGTH]) as u32,
            event_type: bytes[Self::EVENT_TYPE],
        }))
    }
}

/// Reads back the row events of a committed transaction.
pub struct BufferedRowEvents {
    plans: Vec<Arc<RowPlan>>,
    reader: SpoolReader,
    rolled_back: Vec<Range<u32>>,
    body: Vec<u8>,
}

pub struct BufferedRowEvent<'a> {
    /// The event's number in its transaction.
    pub number: u32,
    pub plan: &'a RowPlan,
    pub event_type: u8,
    pub body: &'a [u8],
}

impl BufferedRowEvents {
    /// Returns the next row event that was not rolled back.
    pub fn read_next(&mut self) -> Result<Option<BufferedRowEvent<'_>>> {
        while let Some(header) = RecordHeader::read(&mut self.reader).map_err(spool_failed)? {
            self.body.resize(header.body_length as usize, 0);
            self.reader
                .read_exact(&mut self.body)
                .map_err(spool_failed)?;
            if !self.was_rolled_back(header.event_number) {
                return Ok(Some(BufferedRowEvent {
                    number: header.event_number,
                    plan: &self.plans[header.plan_index as usize],
                    event_type: header.event_type,
                    body: &self.body,
                }));
            }
        }
        Ok(None)
    }

    fn was_rolled_back(&self, number: u32) -> bool {
        let index = self
            .rolled_back
            .partition_point(|range| range.end <= number);
        let range = self.rolled_back.get(index);
        range.is_some_and(|range| range.contains(&number))
    }
}
