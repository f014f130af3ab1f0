//! Says what a free reader does next. It does no I/O.
//!
//! A table *waits* until a reader plans it, and is then *active* for as long as it has a task.
//! It is planned again only after its last task has ended, so no two readers have the same range.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Instant;

use weir_model::{Progress, Snapshot};

/// The most tables that are planned together.
const GROUP_TABLES: usize = 100;

pub enum Next<Task> {
    /// Plan these tables. Each counts as one task until it is released.
    Plan(Vec<String>),
    Run(Task),
    /// Others are busy, or all that is left must wait.
    Wait,
    Finished,
}

/// When waiting tables get their turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turns {
    /// Only when no task is left, so that tables are finished in order.
    InOrder,
    /// As soon as there is room, so that a small table need not wait for a large one.
    Shared,
}

pub struct Queue<Task> {
    turns: Turns,
    /// Each table has the time before which it is not to be planned.
    waiting: BTreeMap<String, Instant>,
    /// Each table has its number of tasks, queued or running.
    active: HashMap<String, usize>,
    /// Each task has the time before which it is not to run.
    tasks: VecDeque<(Task, Instant)>,
    /// The tables that are not to be read in this round.
    given_up: HashSet<String>,
}

impl<Task> Queue<Task> {
    pub fn new(turns: Turns) -> Self {
        Self {
            turns,
            waiting: BTreeMap::new(),
            active: HashMap::new(),
            tasks: VecDeque::new(),
            given_up: HashSet::new(),
        }
    }

    /// Brings the waiting tables in line with the checkpoint. Returns those that are new.
    pub fn update(&mut self, sent: &Progress, now: Instant) -> Vec<String> {
        let is_wanted = |name: &String| {
            let table = sent.tables.get(name);
            table.is_some_and(|table| table.snapshot != Snapshot::Done)
        };
        self.waiting.retain(|name, _| is_wanted(name));
        let mut added = Vec::new();
        for (name, table) in sent.tables.iter() {
            let is_known = self.waiting.contains_key(name)
                || self.active.contains_key(name)
                || self.given_up.contains(name);
            if table.snapshot != Snapshot::Done && !is_known {
                self.waiting.insert(name.clone(), now);
                added.push(name.clone());
            }
        }
        added
    }

    pub fn next(&mut self, now: Instant) -> Next<Task> {
        let due_task = self.tasks.iter().position(|(_, due)| *due <= now);
        let has_room = self.turns == Turns::Shared && self.active.len() <= GROUP_TABLES / 2;
        if has_room || due_task.is_none() {
            let group = self.take_group(now);
            if !group.is_empty() {
                return Next::Plan(group);
            }
        }
        if let Some((task, _)) = due_task.and_then(|index| self.tasks.remove(index)) {
            return Next::Run(task);
        }
        if self.active.is_empty() && self.waiting.is_empty() {
            Next::Finished
        } else {
            Next::Wait
        }
    }

    fn take_group(&mut self, now: Instant) -> Vec<String> {
        let due = self.waiting.iter().filter(|(_, due)| **due <= now);
        let group: Vec<_> = due
            .take(GROUP_TABLES)
            .map(|(name, _)| name.clone())
            .collect();
        for name in &group {
            self.waiting.remove(name);
            self.active.insert(name.clone(), 1);
        }
        group
    }

    /// Adds a task of an active table, behind all others.
    pub fn push(&mut self, table: &str, task: Task, due: Instant) {
        self.count_task(table);
        self.tasks.push_back((task, due));
    }

    /// Adds a task of an active table, ahead of all others.
    pub fn push_first(&mut self, table: &str, task: Task, due: Instant) {
        self.count_task(table);
        self.tasks.push_front((task, due));
    }

    fn count_task(&mut self, table: &str) {
        if let Some(tasks) = self.active.get_mut(table) {
            *tasks += 1;
        }
    }

    /// Ends one of a table's tasks. Returns whether that was its last.
    pub fn release(&mut self, table: &str) -> bool {
        let Some(tasks) = self.active.get_mut(table) else {
            return false;
        };
        *tasks -= 1;
        let was_last = *tasks == 0;
        if was_last {
            self.active.remove(table);
        }
        was_last
    }

    /// Has a table that is not active planned again, unless it has been given up.
    pub fn wait_again(&mut self, table: &str, due: Instant) {
        if !self.given_up.contains(table) {
            self.waiting.insert(table.to_owned(), due);
        }
    }

    pub fn give_up(&mut self, table: &str) {
        self.given_up.insert(table.to_owned());
    }
}
