//! Turns acknowledgements, which come in any order, into an unbroken prefix.

use std::collections::VecDeque;

use weir_model::{Mark, Progress};

/// A batch on its way to the target.
#[derive(Debug, Default)]
pub struct Entry {
    pub number: u64,
    pub marks: Vec<Mark>,
    /// Set if the pipeline stops inside this batch, so that only its first events are sent.
    pub cut_short: bool,
    pub records: u64,
    /// The commit time of its first change from the log.
    pub committed: Option<i64>,
}

#[derive(Debug, Default)]
pub struct Ledger {
    /// In order of number, each with whether it is acknowledged. The first never is.
    open: VecDeque<(Entry, bool)>,
    /// What the acknowledged prefix amounts to.
    pub progress: Progress,
    /// How many batches it covers in full.
    pub batches: u64,
    /// Goes up whenever the prefix grows.
    pub advances: u64,
    pub records: u64,
    /// The commit time in the latest batch of the prefix that has one.
    pub committed: Option<i64>,
}

impl Ledger {
    pub fn new(progress: Progress) -> Self {
        Self {
            progress,
            ..Self::default()
        }
    }

    /// Batches must be opened in order, each before any of its records is sent.
    pub fn open(&mut self, entry: Entry) {
        self.open.push_back((entry, false));
    }

    pub fn acknowledge(&mut self, number: u64) {
        let Ok(index) = self
            .open
            .binary_search_by_key(&number, |(entry, _)| entry.number)
        else {
            return;
        };
        self.open[index].1 = true;
        self.fold_into_next(index);
        while let Some((entry, _)) = self.open.pop_front_if(|(_, acknowledged)| *acknowledged) {
            entry
                .marks
                .into_iter()
                .for_each(|mark| self.progress.apply(mark));
            self.batches = entry.number + u64::from(!entry.cut_short);
            self.records += entry.records;
            self.committed = entry.committed.or(self.committed);
            self.advances += 1;
        }
    }

    /// Joins an acknowledged predecessor to the entry at `index`. Behind one stuck batch, a stream
    /// of batches with nothing to send would otherwise fill the memory.
    fn fold_into_next(&mut self, index: usize) {
        if let Some(before) = index.checked_sub(1).filter(|&before| self.open[before].1)
            && let Some((mut earlier, _)) = self.open.remove(before)
        {
            let later = &mut self.open[before].0;
            earlier
                .marks
                .retain(|mark| !later.marks.iter().any(|newer| newer.replaces(mark)));
            earlier.marks.append(&mut later.marks);
            later.marks = earlier.marks;
            later.records += earlier.records;
        }
    }

    /// How many entries wait for an acknowledgement or behind one.
    pub fn waiting(&self) -> usize {
        self.open.len()
    }

    /// The commit time of the oldest change that waits.
    pub fn oldest_waiting(&self) -> Option<i64> {
        self.open.iter().find_map(|(entry, _)| entry.committed)
    }
}
