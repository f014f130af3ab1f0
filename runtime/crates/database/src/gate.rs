//! Keeps a snapshot's rows from undoing the changes that the stream publishes beside them.
//!
//! A table is read in *chunks*, each with a *view*: transactions that its query is sure to see.
//! Two rules hold.
//!
//! 1. A chunk opens only if its view sees every transaction whose changes to the table the stream
//!    has let pass. A commit is in the log before queries see it, so that can take a while.
//! 2. A change passes only if the view of every open chunk of its table sees it.
//!
//! So every change that precedes a row in the output was visible to the query that read the row,
//! and every change that was not visible follows it. No key is compared, and no row is buffered.
//!
//! The stream waits for a chunk only so long. It then *revokes* the chunk, whose reader discards
//! the rows that it has not sent, and reads them again under a newer view.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::log::{Log, PositionRequests};

/// How long the stream waits for a chunk before it revokes it.
pub const HOLD: Duration = Duration::from_millis(100);
/// A table's hold doubles whenever a chunk is revoked before its first row, up to this.
const LONGEST_HOLD: Duration = Duration::from_secs(60);

/// Stands between the stream and the snapshot readers of one attempt.
pub struct Gate<L: Log> {
    pub position_requests: PositionRequests,
    state: Mutex<State<L>>,
    /// This is notified whenever a chunk may have ceased to hold a change.
    chunks_changed: Notify,
}

struct State<L: Log> {
    /// The tables that are being read, by name.
    tables: HashMap<String, WatchedTable<L>>,
    /// The last commit that the stream has brought, if that stands for all before it.
    latest: Option<L::Commit>,
    chunks_announced: u64,
}

struct WatchedTable<L: Log> {
    watchers: usize,
    /// The commits that have come to the gate, and that no view has seen yet.
    passed: Vec<L::Commit>,
    /// The open chunks, by number. One that is revoked is taken out, unless it is sending.
    chunks: HashMap<u64, OpenChunk<L>>,
    hold: Duration,
}

struct OpenChunk<L: Log> {
    /// Until the chunk has its view, it holds every change.
    view: Option<Arc<L::View>>,
    revocation: Revocation,
    is_sending: bool,
    has_held_stream: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Revocation {
    Possible,
    /// The chunk ends as soon as the batch that it is sending is out.
    Pending,
    /// Its rows are in no order, so it cannot go on from one of them.
    Impossible,
}

impl<L: Log> OpenChunk<L> {
    fn holds(&self, commit: &L::Commit) -> bool {
        self.view.as_ref().is_none_or(|view| !L::sees(view, commit))
    }
}

impl<L: Log> Gate<L> {
    /// `start` stands for all that was published before this attempt, if one commit can. Otherwise
    /// each table's readers must find that out: see [`TableWatch::add_earlier_writers`].
    pub fn new(start: Option<L::Commit>) -> Self {
        Self {
            position_requests: PositionRequests::default(),
            state: Mutex::new(State {
                tables: HashMap::new(),
                latest: start,
                chunks_announced: 0,
            }),
            chunks_changed: Notify::new(),
        }
    }

    /// Returns whether a transaction's changes to a table may be published now. If they may not,
    /// the stream is to send its batch and call [`Gate::wait_to_pass`].
    ///
    /// It need be called only once for each transaction and table. Chunks that open later see the
    /// transaction either way.
    pub fn try_pass(&self, table: &str, commit: &L::Commit) -> bool {
        let mut state = self.state.lock();
        if L::COMMIT_IS_PREFIX {
            state.latest = Some(commit.clone());
        }
        let Some(watched) = state.tables.get_mut(table) else {
            return true;
        };
        if L::COMMIT_IS_PREFIX {
            watched.passed.clear();
        }
        watched.passed.push(commit.clone());
        !watched.holds(commit)
    }

    /// Waits until the changes that [`Gate::try_pass`] has held may be published.
    pub async fn wait_to_pass(&self, table: &str, commit: &L::Commit) {
        let Some(hold) = self.state.lock().tables.get(table).map(|table| table.hold) else {
            return;
        };
        let released = tokio::time::timeout(hold, self.wait_for_chunks(table, commit)).await;
        if released.is_ok() {
            return;
        }
        if let Some(watched) = self.state.lock().tables.get_mut(table) {
            watched.revoke_chunks_that_hold(commit);
        }
        self.wait_for_chunks(table, commit).await;
    }

    async fn wait_for_chunks(&self, table: &str, commit: &L::Commit) {
        loop {
            let mut changed = pin!(self.chunks_changed.notified());
            changed.as_mut().enable();
            let is_held = {
                let mut state = self.state.lock();
                let watched = state.tables.get_mut(table);
                watched.is_some_and(|watched| watched.holds(commit))
            };
            if !is_held {
                return;
            }
            changed.await;
        }
    }

    /// Starts to track a table's changes, until the result is dropped.
    pub(crate) fn watch(self: &Arc<Self>, table: &str) -> TableWatch<L> {
        let mut state = self.state.lock();
        let passed = Vec::from_iter(state.latest.clone());
        let watched = state.tables.entry(table.to_owned());
        let watched = watched.or_insert_with(|| WatchedTable {
            watchers: 0,
            passed,
            chunks: HashMap::new(),
            hold: HOLD,
        });
        watched.watchers += 1;
        TableWatch {
            gate: self.clone(),
            table: table.to_owned(),
        }
    }

    /// Forgets the commits that this view sees, since every later view sees them too.
    pub(crate) fn forget_seen(&self, view: &L::View) {
        for watched in self.state.lock().tables.values_mut() {
            watched.passed.retain(|commit| !L::sees(view, commit));
        }
    }
}

impl<L: Log> WatchedTable<L> {
    /// Returns whether any chunk holds the commit, and tells those that do.
    fn holds(&mut self, commit: &L::Commit) -> bool {
        let mut is_held = false;
        for chunk in self.chunks.values_mut() {
            if chunk.holds(commit) {
                chunk.has_held_stream = true;
                is_held = true;
            }
        }
        is_held
    }

    fn revoke_chunks_that_hold(&mut self, commit: &L::Commit) {
        self.chunks.retain(|_, chunk| {
            if !chunk.holds(commit) || chunk.revocation == Revocation::Impossible {
                return true;
            }
            chunk.revocation = Revocation::Pending;
            chunk.is_sending
        });
    }
}

/// Keeps the gate tracking one table.
pub(crate) struct TableWatch<L: Log> {
    gate: Arc<Gate<L>>,
    table: String,
}

impl<L: Log> TableWatch<L> {
    /// Adds the transactions that had written to the table before the watch began. Their changes
    /// may have been published, or may never come through the stream.
    pub fn add_earlier_writers(&self, commits: Vec<L::Commit>) {
        self.with_table(|watched| watched.passed.extend(commits));
    }

    /// Announces a chunk, which holds all the table's changes until it has a view. If the view
    /// were read first, a busy table would always have a newer change, and never be read.
    pub fn announce(&self, is_revocable: bool) -> ChunkPermit<'_, L> {
        let number = {
            let mut state = self.gate.state.lock();
            state.chunks_announced += 1;
            state.chunks_announced
        };
        let chunk = OpenChunk {
            view: None,
            revocation: if is_revocable {
                Revocation::Possible
            } else {
                Revocation::Impossible
            },
            is_sending: false,
            has_held_stream: false,
        };
        let must_see = self.with_table(|watched| {
            watched.chunks.insert(number, chunk);
            watched.passed.clone()
        });
        ChunkPermit {
            watch: self,
            number,
            must_see,
        }
    }

    /// Gives the table's next chunks longer, since one was revoked before it had sent a row.
    pub fn lengthen_hold(&self) {
        self.with_table(|watched| watched.hold = LONGEST_HOLD.min(watched.hold * 2));
    }

    /// Takes back some of that, since a chunk has got through.
    pub fn shorten_hold(&self) {
        self.with_table(|watched| watched.hold = HOLD.max(watched.hold * 3 / 4));
    }

    fn with_table<T>(&self, action: impl FnOnce(&mut WatchedTable<L>) -> T) -> T {
        let mut state = self.gate.state.lock();
        let watched = state.tables.get_mut(&self.table);
        action(watched.expect("a table is tracked for as long as it has a watch"))
    }
}

impl<L: Log> Drop for TableWatch<L> {
    fn drop(&mut self) {
        let mut state = self.gate.state.lock();
        let Some(watched) = state.tables.get_mut(&self.table) else {
            return;
        };
        watched.watchers -= 1;
        if watched.watchers == 0 {
            state.tables.remove(&self.table);
        }
    }
}

/// One chunk's place in the gate. The chunk closes when this is dropped.
pub(crate) struct ChunkPermit<'a, L: Log> {
    watch: &'a TableWatch<L>,
    number: u64,
    /// The commits that had passed when the chunk was announced. The table's own list would not
    /// do, since another reader's newer view may have pruned it.
    must_see: Vec<L::Commit>,
}

impl<L: Log> ChunkPermit<'_, L> {
    /// Opens the chunk under this view, and returns whether that was allowed. The chunk's query
    /// must start after this has returned.
    pub fn open(&self, view: &Arc<L::View>) -> bool {
        if !self.must_see.iter().all(|commit| L::sees(view, commit)) {
            return false;
        }
        let opened = self.with_chunk(|chunk| chunk.view = Some(view.clone()));
        self.watch.gate.chunks_changed.notify_waiters();
        opened.is_some()
    }

    pub fn is_revoked(&self) -> bool {
        self.with_chunk(|_| ()).is_none()
    }

    /// Returns whether the stream has had to wait for this chunk.
    pub fn has_held_stream(&self) -> bool {
        self.with_chunk(|chunk| chunk.has_held_stream) != Some(false)
    }

    /// Runs `send`, which hands rows to the feed, unless the chunk has been revoked. Returns whether
    /// it did. No change that the chunk holds can pass meanwhile.
    pub async fn send(&self, send: impl Future<Output = ()>) -> bool {
        if self.with_chunk(|chunk| chunk.is_sending = true).is_none() {
            return false;
        }
        send.await;
        let revocation = self.with_chunk(|chunk| {
            chunk.is_sending = false;
            chunk.revocation
        });
        if revocation == Some(Revocation::Pending) {
            self.close();
        }
        true
    }

    fn with_chunk<T>(&self, action: impl FnOnce(&mut OpenChunk<L>) -> T) -> Option<T> {
        self.watch
            .with_table(|watched| watched.chunks.get_mut(&self.number).map(action))
    }

    fn close(&self) {
        self.watch
            .with_table(|watched| watched.chunks.remove(&self.number));
        self.watch.gate.chunks_changed.notify_waiters();
    }
}

impl<L: Log> Drop for ChunkPermit<'_, L> {
    fn drop(&mut self) {
        self.close();
    }
}
