//! What a step does to one table, as the chain and the guard need to know it.

use std::sync::Arc;

use weir_model::Field;

use crate::grant::Allow;

/// Which of a table's events a step is applied to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applies {
    ToAllEvents,
    /// The step's `when` tests each event. Those that it passes over keep their columns, so the
    /// table's shape must suit both them and the events that the step has changed.
    ToSomeEvents,
}

/// A column that a step has declared that it writes.
#[derive(Clone, Debug)]
pub struct ColumnWrite {
    pub field: Arc<Field>,
    /// Whether the column is new.
    pub adds: bool,
    /// Whether the step says that what it writes hides the old value, as a mask or a hash does.
    pub hides: bool,
    /// The paths within the column that it writes. If there are none, it writes the whole column.
    pub paths: Vec<String>,
}

/// A column that a step renames. The two cells differ only with [`Applies::ToSomeEvents`].
#[derive(Clone, Debug)]
pub struct Rename {
    pub from: Arc<Field>,
    pub to: Arc<Field>,
}

/// What a step does to one table.
#[derive(Clone, Debug, Default)]
pub struct Effect {
    /// The columns whose values the guest is given.
    pub reads: Vec<Arc<Field>>,
    /// The columns that it writes, or `None` if it may write any granted or new column.
    pub writes: Option<Vec<ColumnWrite>>,
    pub removes: Vec<Arc<Field>>,
    pub renames: Vec<Rename>,
    /// The parts that the guest sets event by event, from what it reads.
    pub sets: Vec<Allow>,
    /// Whether it is given the key, and so the key's columns.
    pub reads_key: bool,
    /// Whether the key is made from other columns after this step.
    pub rekeys: bool,
    /// The topic that it sends all its events to.
    pub topic: Option<String>,
    /// Whether it may discard events.
    pub discards: bool,
    /// Whether it is correct only where rows are never updated or deleted.
    pub append_only: bool,
    /// Names in the settings that match no column here.
    pub unmatched: Vec<String>,
}

impl Effect {
    /// Returns the columns that the step removes unseen. One that it reads first may only have
    /// moved, as with `hoist`.
    pub fn drops(&self) -> impl Iterator<Item = &Arc<Field>> {
        self.removes.iter().filter(|field| !self.is_read(field))
    }

    fn is_read(&self, field: &Field) -> bool {
        self.reads.iter().any(|read| read.cell == field.cell)
    }
}
