//! A table under the fault suite's writers, and the audit of the topic that it is published to.

use std::fmt;

use fastrand::Rng;
use weir_tests::faults::{Audit, ROWS, TABLE, Totals, Writers};
use weir_tests::{Kafka, Record, TopicReader, unique_name};

use super::case::{Database, Delivery, Phase};
use super::checkpoint::{OldCheckpoint, UnreadRows};
use super::lab::Lab;

/// A broker's partitions take turns on a slow network, so more of them make a snapshot slower.
const PARTITIONS: i32 = 12;
/// The size of a table whose snapshot is not to be interrupted.
const FEW_ROWS: u64 = 2_000;
/// A stop counts as in mid-snapshot if at least this many rows lie on each side of it.
const SNAPSHOT_MARGIN: u64 = 2_000;

/// Rewrites a record in Weir's envelope, which is what the audit reads. A record that stands for no
/// change gives `None`.
pub type Translate = fn(Record) -> Option<Record>;

pub struct Accounts<'a> {
    /// The pipeline's name.
    pub name: String,
    pub url: String,
    /// The table's full name.
    pub table: String,
    pub topic_prefix: String,
    pub topic: String,
    pub schema_change_topic: String,
    pub delivery: Delivery,
    pub translate: Translate,
    phase: Phase,
    /// The table's first ids are `0..row_count`.
    row_count: u64,
    kafka: &'a Kafka,
    writers: Writers,
    reader: TopicReader,
    /// The changes that have been seen in the topic while the pipeline runs.
    seen: Audit,
    /// A statement from which on every change must be streamed.
    first_serial: Option<u64>,
}

/// What the audit of one pipeline has found to be in order.
pub struct Findings {
    rows_read_before: u64,
    row_count: u64,
    totals: Totals,
}

impl<'a> Accounts<'a> {
    /// Creates the table and its topics, and starts writing.
    pub fn start(lab: &'a Lab, database: Database, delivery: Delivery, phase: Phase) -> Self {
        let row_count = match phase {
            Phase::Snapshot => ROWS,
            Phase::Stream => FEW_ROWS,
        };
        let source = lab.source(database);
        let writers = Writers::start_with_rows(source.clone(), Rng::new(), row_count);
        let name = unique_name(&database.to_string());
        let table = source.enrol(TABLE);
        let topic_prefix = format!("{name}.");
        let topic = format!("{topic_prefix}{table}");
        let schema_change_topic = format!("{name}.schemas");
        lab.kafka.create_topic(&topic, PARTITIONS, &[]);
        lab.kafka.create_topic(&schema_change_topic, 1, &[]);
        Self {
            name,
            url: source.url(source.port()),
            table,
            topic_prefix,
            reader: lab.kafka.reader(&topic),
            topic,
            schema_change_topic,
            delivery,
            translate: Some,
            phase,
            row_count,
            kafka: &lab.kafka,
            writers,
            seen: Audit::default(),
            first_serial: None,
        }
    }

    /// Returns the sections of a pipeline file that say where rows come from and where they go.
    /// The last is `[output]`, so that a caller can add to it.
    pub fn sections(&self) -> String {
        format!(
            "[source]\n\
             url = '{}'\n\
             tables = ['{}']\n\
             [kafka]\n\
             bootstrap = '{}'\n\
             topic_prefix = '{}'\n\
             delivery = '{}'\n\
             window = '1MiB'\n\
             [output]\n\
             schema_change_topic = '{}'\n",
            self.url,
            self.table,
            self.kafka.proxied_bootstrap(),
            self.topic_prefix,
            self.delivery,
            self.schema_change_topic
        )
    }

    /// Returns whether the old build has come to where it is to be stopped.
    pub fn is_ready_to_stop(&mut self, checkpoint: Option<&OldCheckpoint>) -> bool {
        let Some(checkpoint) = checkpoint else {
            return false;
        };
        if self.rows_read(checkpoint) < SNAPSHOT_MARGIN.min(self.row_count) {
            return false;
        }
        // Rows have been read, so the pipeline has its place in the log.
        self.first_serial
            .get_or_insert_with(|| self.writers.serial());
        match self.phase {
            // The topic is left unread, since its audit could last as long as the snapshot.
            Phase::Snapshot => true,
            Phase::Stream => {
                self.audit_new_records();
                let has_streamed = self.seen.records > self.seen.reads;
                has_streamed && checkpoint.has_finished_snapshot(&self.table)
            }
        }
    }

    /// Commits a change to some rows, for [`Accounts::has_published_marker`] to look out for.
    pub fn mark(&mut self) {
        self.seen.await_marker(self.writers.mark());
    }

    pub fn has_published_marker(&mut self) -> bool {
        self.audit_new_records();
        self.seen.marked_partitions().is_some()
    }

    /// Stops the writers, and commits a last marker.
    pub fn stop_writing(&mut self) {
        self.writers.stop();
        self.mark();
    }

    /// Audits the whole topic once the pipeline has stopped. `checkpoint` is the last one that the
    /// old build stored.
    pub fn audit(&self, checkpoint: &OldCheckpoint) -> Findings {
        self.expect_stop_in_phase(checkpoint);
        let mut audit = Audit::default();
        self.kafka.reader(&self.topic).read_to_end(|record| {
            if let Some(record) = (self.translate)(record) {
                audit.take(&record);
            }
        });
        let first_serial = self.first_serial.expect("the pipeline has run");
        let totals = audit.compare(&self.writers.truth(), first_serial);
        expect_resumed_snapshot(&audit, &checkpoint.unread_rows(&self.table));
        if self.delivery == Delivery::ExactlyOnce {
            assert_eq!(totals.repeats, 0, "records came twice in {}", self.topic);
        }
        self.expect_one_announcement(checkpoint);
        Findings {
            rows_read_before: self.rows_read(checkpoint),
            row_count: self.row_count,
            totals,
        }
    }

    fn expect_stop_in_phase(&self, checkpoint: &OldCheckpoint) {
        let rows_read = self.rows_read(checkpoint);
        let is_in_phase = match self.phase {
            Phase::Snapshot => {
                (SNAPSHOT_MARGIN..=self.row_count - SNAPSHOT_MARGIN).contains(&rows_read)
            }
            Phase::Stream => checkpoint.has_finished_snapshot(&self.table),
        };
        assert!(
            is_in_phase,
            "{} did not stop in {}, but after {rows_read} of {} rows",
            self.name, self.phase, self.row_count
        );
    }

    fn expect_one_announcement(&self, checkpoint: &OldCheckpoint) {
        assert!(
            checkpoint.has_announced(&self.table),
            "the old build has stored no announcement"
        );
        let announcements = self.kafka.records(&self.schema_change_topic);
        assert!(
            announcements.len() == 1,
            "the schema was not announced just once: {announcements:?}"
        );
    }

    /// Returns how many of the table's first ids the checkpoint's snapshot has behind it.
    fn rows_read(&self, checkpoint: &OldCheckpoint) -> u64 {
        let unread = checkpoint.unread_rows(&self.table);
        self.row_count - unread.count_below(self.row_count)
    }

    fn audit_new_records(&mut self) {
        for record in self.reader.poll() {
            // Parsing a snapshot's rows is slow, and the last audit does it.
            if record.header("cdc-operation") == Some("READ") {
                continue;
            }
            if let Some(record) = (self.translate)(record) {
                self.seen.take(&record);
            }
        }
    }
}

/// Fails if the snapshot started over, or read a row again that the checkpoint had as read.
fn expect_resumed_snapshot(audit: &Audit, unread: &UnreadRows) {
    assert!(
        audit.snapshots.len() == 1,
        "the rows are not of one snapshot, but of those of {:?}",
        audit.snapshots
    );
    for &id in &audit.reread_ids {
        assert!(
            unread.holds(id),
            "row {id} was read again, though the checkpoint had it as read"
        );
    }
}

impl Findings {
    pub fn repeats(&self) -> u64 {
        self.totals.repeats
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "stopped at {}/{} rows, {} changes, {} repeats",
            self.rows_read_before, self.row_count, self.totals.changes, self.totals.repeats
        )
    }
}
