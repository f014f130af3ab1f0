//! What a transaction holds for the captured tables, kept until its end shows what becomes of it.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use weir_model::Result;

use super::rows::Plan;
use super::spool::{Spool, SpoolReader, unusable};
use super::statement::Statement;
use crate::mysql::bytes::Reader;

/// An event's number, its plan's index, its type and its length.
const RECORD_HEADER: usize = 13;

/// Something in a transaction that cannot be captured.
#[derive(Debug)]
pub struct Gap {
    /// The table whose changes are missing, or `None` if it could be any.
    pub table: Option<String>,
    pub cause: String,
}

#[derive(Default)]
pub struct Content {
    /// How many events the transaction has had.
    pub events: u32,
    /// Statements that remove or bring rows without row events.
    pub statements: Vec<Statement>,
    /// The first for each table.
    pub gaps: Vec<Gap>,
    plans: Vec<Arc<Plan>>,
    rows: Spool,
    /// By a digest of the name, since some programs make up a name for every row.
    savepoints: HashMap<u64, u32>,
    digest: RandomState,
    /// The events that were rolled back, in order.
    undone: Vec<Range<u32>>,
}

impl Content {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.statements.is_empty() && self.gaps.is_empty()
    }

    pub fn cannot_capture(&mut self, table: Option<String>, cause: impl Into<String>) {
        if self.gaps.iter().all(|gap| gap.table != table) {
            self.gaps.push(Gap {
                table,
                cause: cause.into(),
            });
        }
    }

    #[inline]
    pub fn add_rows(&mut self, plan: &Arc<Plan>, kind: u8, body: &[u8]) -> Result<()> {
        let index = self
            .plans
            .iter()
            .rposition(|known| Arc::ptr_eq(known, plan))
            .unwrap_or_else(|| {
                self.plans.push(plan.clone());
                self.plans.len() - 1
            });
        let mut header = [kind; RECORD_HEADER];
        for (field, number) in
            header
                .chunks_exact_mut(4)
                .zip([self.events, index as u32, body.len() as u32])
        {
            field.copy_from_slice(&number.to_le_bytes());
        }
        self.rows
            .push(&header)
            .and_then(|()| self.rows.push(body))
            .map_err(unusable)
    }

    pub fn set_savepoint(&mut self, name: &str) {
        self.savepoints
            .insert(self.digest.hash_one(name), self.events);
    }

    /// A savepoint from before the transaction's first logged event is not logged itself.
    pub fn roll_back_to(&mut self, name: &str) {
        let since = self
            .savepoints
            .get(&self.digest.hash_one(name))
            .copied()
            .unwrap_or(0);
        self.undone
            .truncate(self.undone.partition_point(|undone| undone.start < since));
        self.undone.push(since..self.events);
    }

    pub fn into_rows(self) -> HeldRows {
        HeldRows {
            plans: self.plans,
            reader: self.rows.into_reader(),
            undone: self.undone,
            body: Vec::new(),
        }
    }
}

pub struct HeldRows {
    plans: Vec<Arc<Plan>>,
    reader: SpoolReader,
    undone: Vec<Range<u32>>,
    body: Vec<u8>,
}

pub struct Held<'a> {
    pub number: u32,
    pub plan: &'a Plan,
    pub kind: u8,
    pub body: &'a [u8],
}

impl HeldRows {
    /// The next row event that was not rolled back.
    pub fn next(&mut self) -> Result<Option<Held<'_>>> {
        loop {
            let mut header = [0; RECORD_HEADER];
            if self.reader.read(&mut header[..1]).map_err(unusable)? == 0 {
                return Ok(None);
            }
            self.reader.read_exact(&mut header[1..]).map_err(unusable)?;
            let mut fields = Reader(&header);
            let [number, plan, length] = std::array::from_fn(|_| fields.size(4).unwrap_or(0));
            self.body.resize(length, 0);
            self.reader.read_exact(&mut self.body).map_err(unusable)?;
            let number = number as u32;
            if !self
                .undone
                .get(self.undone.partition_point(|undone| undone.end <= number))
                .is_some_and(|undone| undone.contains(&number))
            {
                return Ok(Some(Held {
                    number,
                    plan: &self.plans[plan],
                    kind: header[RECORD_HEADER - 1],
                    body: &self.body,
                }));
            }
        }
    }
}
