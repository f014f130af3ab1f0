//! The writes that go on while faults strike.
//!
//! Every write gives its row a stamp that no other has, and notes it in `journal` in the same transaction. The journal
//! is not captured, and says what was committed even where a crash kept that from the writer. A DELETE is known by the
//! stamp of the row that it removed.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fastrand::Rng;

use super::{Session, Source};
use crate::wait_for;

pub const TABLE: &str = "accounts";
/// Enough for a snapshot to be cut into ranges.
const ROWS: u64 = 52_000;
/// A stamp is this times its statement's serial number, plus the row's id. The first rows have serial number 0.
pub const STAMP_STEP: u64 = 100_000;
/// Rows that only [`Writers::mark`] writes. They are enough to fall in every partition.
pub const MARKER_ROWS: RangeInclusive<u64> = 0..=47;
/// Half of all writes go to these, so that writers meet and a row changes many times within one fault.
const BUSY_ROWS: RangeInclusive<u64> = 100..=400;
const WRITERS: usize = 3;
const LONGEST_PAUSE_MS: u64 = 250;

pub struct Writers {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    source: Arc<dyn Source>,
    serial: AtomicU64,
    stop: AtomicBool,
}

/// What the database holds once the writers have stopped.
pub struct Truth {
    /// Each committed change's operation, stamp, and the serial number of its statement.
    pub journal: Vec<Vec<String>>,
    /// Each row's id, stamp and note.
    pub rows: Vec<Vec<String>>,
}

impl Writers {
    /// Creates and fills the table, and starts writing.
    pub fn start(source: Arc<dyn Source>, mut random: Rng) -> Self {
        let shared = Arc::new(Shared {
            source,
            serial: AtomicU64::new(1),
            stop: AtomicBool::new(false),
        });
        shared.must(&format!(
            "CREATE TABLE {TABLE} (id bigint PRIMARY KEY, stamp bigint, email varchar(80), note varchar(200))"
        ));
        shared.must(
            "CREATE TABLE journal (operation varchar(6), stamp bigint, serial_number bigint)",
        );
        for ids in (0..ROWS).collect::<Vec<_>>().chunks(10_000) {
            let rows: Vec<_> = ids.iter().map(|&id| new_row(id, 0)).collect();
            shared.must(&format!("INSERT INTO {TABLE} VALUES {}", rows.join(",")));
        }
        let spawn = |_| {
            let (shared, random) = (shared.clone(), random.fork());
            thread::spawn(move || shared.write(random))
        };
        Self {
            threads: (0..WRITERS).map(spawn).collect(),
            shared,
        }
    }

    /// A number below that of every statement that is yet to start.
    pub fn serial(&self) -> u64 {
        self.shared.next_serial()
    }

    /// Commits a change in every partition, and returns its serial number.
    pub fn mark(&self) -> u64 {
        wait_for("a marker to be committed", || {
            let (mut session, serial) = (self.shared.source.connect()?, self.serial());
            session.run("BEGIN").ok()?;
            update(&mut *session, MARKER_ROWS, serial).ok()?;
            session.run("COMMIT").ok().map(|_| serial)
        })
    }

    pub fn stop(&mut self) {
        self.shared.stop.store(true, Ordering::Relaxed);
        self.threads
            .drain(..)
            .for_each(|thread| thread.join().expect("a writer ends well"));
    }

    pub fn truth(&self) -> Truth {
        Truth {
            journal: self
                .shared
                .must("SELECT operation, stamp, serial_number FROM journal"),
            rows: self
                .shared
                .must(&format!("SELECT id, stamp, note FROM {TABLE}")),
        }
    }
}

impl Drop for Writers {
    fn drop(&mut self) {
        self.shared.stop.store(true, Ordering::Relaxed);
    }
}

impl Shared {
    fn next_serial(&self) -> u64 {
        self.serial.fetch_add(1, Ordering::SeqCst)
    }

    fn must(&self, sql: &str) -> Vec<Vec<String>> {
        let mut session = wait_for("the database", || self.source.connect());
        session
            .run(sql)
            .unwrap_or_else(|error| panic!("{sql:.80}: {error}"))
    }

    /// After any error, such as a deadlock or a lost server, it starts over on a new connection.
    fn write(&self, mut random: Rng) {
        let mut session = None;
        while !self.stop.load(Ordering::Relaxed) {
            thread::sleep(Duration::from_millis(random.u64(..LONGEST_PAUSE_MS)));
            let open = session.take().or_else(|| self.source.connect());
            session = open.and_then(|mut open| {
                self.transact(&mut *open, &mut random)
                    .is_ok()
                    .then_some(open)
            });
        }
    }

    fn transact(&self, session: &mut dyn Session, random: &mut Rng) -> Result<(), String> {
        session.run("BEGIN")?;
        for _ in 0..random.usize(1..=3) {
            let id = if random.bool() {
                random.u64(BUSY_ROWS)
            } else {
                random.u64(*BUSY_ROWS.start()..ROWS + 5_000)
            };
            let serial = self.next_serial();
            match random.u32(..600) {
                // Large enough to span several batches, so that a checkpoint can fall inside it.
                0 => update(session, id..=id + 1_500, serial)?,
                1..40 => update(session, id..=id + 20, serial)?,
                40..300 => update(session, id..=id, serial)?,
                _ => insert_or_delete(session, id, serial)?,
            }
        }
        session
            .run(if random.u32(..8) == 0 {
                "ROLLBACK"
            } else {
                "COMMIT"
            })
            .map(drop)
    }
}

fn new_row(id: u64, serial: u64) -> String {
    format!(
        "({id}, {}, 'user{id}@example.com', 'inserted by statement {serial}')",
        serial * STAMP_STEP + id
    )
}

fn update(session: &mut dyn Session, ids: RangeInclusive<u64>, serial: u64) -> Result<(), String> {
    let (rows, stamp) = (
        format!("id BETWEEN {} AND {}", ids.start(), ids.end()),
        serial * STAMP_STEP,
    );
    session.run(&format!(
        "UPDATE {TABLE} SET stamp = {stamp} + id, email = 'user{serial}@example.org', \
         note = 'updated by statement {serial}' WHERE {rows}"
    ))?;
    let written = format!(
        "SELECT 'UPDATE', stamp, {serial} FROM {TABLE} WHERE {rows} AND stamp = {stamp} + id"
    );
    session
        .run(&format!("INSERT INTO journal {written}"))
        .map(drop)
}

fn insert_or_delete(session: &mut dyn Session, id: u64, serial: u64) -> Result<(), String> {
    let (statement, operation, stamp) = match session
        .run(&format!(
            "SELECT stamp FROM {TABLE} WHERE id = {id} FOR UPDATE"
        ))?
        .concat()
        .pop()
    {
        Some(stamp) => (
            format!("DELETE FROM {TABLE} WHERE id = {id}"),
            "DELETE",
            stamp,
        ),
        None => {
            let stamp = (serial * STAMP_STEP + id).to_string();
            (
                format!(
                    "INSERT INTO {TABLE} (id, stamp, email, note) VALUES {}",
                    new_row(id, serial)
                ),
                "INSERT",
                stamp,
            )
        }
    };
    session.run(&statement)?;
    session
        .run(&format!(
            "INSERT INTO journal VALUES ('{operation}', {stamp}, {serial})"
        ))
        .map(drop)
}
