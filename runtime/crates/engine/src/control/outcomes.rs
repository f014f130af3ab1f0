//! Remembers what has become of recent requests and of their snapshots, for whoever waits. It
//! outlives a pipeline's runs.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_config::Secrets;
use weir_connector::{Feed, SnapshotStatus};
use weir_model::{Progress, Snapshot};

use super::command::{Outcome, Receipt};
use super::inbox::InboxKind;
use super::report::{Activity, SnapshotReport, SnapshotState, TableSnapshot};
use super::snapshot::{Effect, Plan};
use crate::metrics::Monitor;

const KEEP_RECEIPTS: Duration = Duration::from_secs(60);
/// A report is one Kafka message, so its receipts name no more tables than this.
const MAX_TABLES_IN_RECEIPTS: usize = 1_500;
/// A receipt takes at least as much of that room as so many tables.
const LEAST_RECEIPT_SIZE: usize = 20;
/// A shorter stall is not reported.
const REPORTED_STALL: Duration = Duration::from_secs(5);
/// Whoever follows a snapshot asks more often than this.
const FOLLOWER_INTERVAL: Duration = Duration::from_secs(1);

pub struct Outcomes {
    monitor: Arc<Monitor>,
    secrets: Secrets,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// The receipts that a saved checkpoint bears out, the oldest first, each with its time.
    receipts: VecDeque<(Instant, Receipt)>,
    /// The receipt of the request whose marks are on their way to the checkpoint.
    unconfirmed: Option<Receipt>,
    /// What the checkpoint does not tell of the snapshots that requests were about.
    fates: BTreeMap<String, Fate>,
    last_followed: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Unfinished,
    Cancelled,
    /// The table ceased to be captured before its snapshot was done.
    TableGone,
}

impl Outcomes {
    pub(crate) fn new(monitor: Arc<Monitor>, secrets: Secrets) -> Self {
        Self {
            monitor,
            secrets,
            memory: Mutex::default(),
        }
    }

    /// Notes a plan before the source can see it, so that nothing the source says of it is lost.
    pub(super) fn before_sending(&self, plan: &Plan) {
        let mut memory = self.memory.lock();
        let statuses = &mut self.monitor.source.lock().snapshots;
        for (table, &effect) in &plan.effects {
            if effect.starts_snapshot() {
                statuses.insert(table.clone(), SnapshotStatus::default());
            }
            if effect.ends_snapshot() {
                statuses.remove(table);
                memory.fates.insert(table.clone(), Fate::Cancelled);
            } else if effect.starts_snapshot() || effect == Effect::UnderWay {
                memory.fates.insert(table.clone(), Fate::Unfinished);
            }
        }
    }

    /// Takes the receipt of a request whose marks are about to be sent.
    pub(super) fn expect(&self, receipt: Receipt) {
        self.memory.lock().unconfirmed = Some(receipt);
    }

    /// Notes that those marks are saved.
    pub(super) fn confirm(&self) {
        let mut memory = self.memory.lock();
        if let Some(receipt) = memory.unconfirmed.take() {
            memory.receipts.push_back((Instant::now(), receipt));
        }
    }

    /// Brings the fates up to date, and forgets old receipts.
    pub(super) fn follow_snapshots(&self, feed: &Feed) {
        let mut memory = self.memory.lock();
        memory
            .receipts
            .retain(|(at, _)| at.elapsed() < KEEP_RECEIPTS);
        memory.fates.retain(|name, fate| {
            let snapshot = feed.sent_table(name).map(|table| table.snapshot);
            match (*fate, snapshot) {
                (Fate::Unfinished, Some(snapshot)) => snapshot != Snapshot::Done,
                (Fate::TableGone, Some(_)) => false,
                (Fate::Cancelled, Some(snapshot)) if snapshot != Snapshot::Done => false,
                (Fate::Unfinished, None) => {
                    *fate = Fate::TableGone;
                    true
                }
                (Fate::Cancelled | Fate::TableGone, _) => {
                    // A reader may have noted its last chunk since.
                    feed.status().lock().snapshots.remove(name);
                    true
                }
            }
        });
    }

    /// Returns the id of the request that was answered last, unless that was long ago.
    pub fn last_answered(&self) -> Option<String> {
        let memory = self.memory.lock();
        let (_, receipt) = memory.receipts.back()?;
        Some(receipt.id.clone())
    }

    /// Returns where the snapshots stand, and the requests from one kind of inbox.
    pub fn report(&self, kind: InboxKind) -> SnapshotReport {
        let stall = self.monitor.stall(REPORTED_STALL);
        let stall = stall.map(|stall| self.scrub(&stall));
        let memory = self.memory.lock();
        let Some(saved) = self.monitor.saved_progress() else {
            return SnapshotReport {
                stall,
                ..SnapshotReport::unknown(Activity::Running)
            };
        };
        let mut report = SnapshotReport::new(Activity::Running, self.tables(&memory, &saved));
        report.stall = stall;
        report.last_taken = kind.last_taken(&saved);

        let unconfirmed = memory.unconfirmed.iter();
        let just_saved = unconfirmed.filter(|new| report.last_taken.as_ref() == Some(&new.id));
        let earlier = memory.receipts.iter().rev().map(|(_, receipt)| receipt);
        let mut room = MAX_TABLES_IN_RECEIPTS;
        for receipt in just_saved.chain(earlier) {
            let size = match &receipt.outcome {
                Outcome::Taken(answer) => answer.tables.len().max(LEAST_RECEIPT_SIZE),
                Outcome::Waiting { .. } | Outcome::Refused(_) => LEAST_RECEIPT_SIZE,
            };
            let Some(left) = room.checked_sub(size) else {
                break;
            };
            room = left;
            report.requests.push(receipt.clone());
        }
        report.requests.reverse();
        report
    }

    fn tables(&self, memory: &Memory, saved: &Progress) -> Vec<TableSnapshot> {
        let mut tables = TableSnapshot::all_unfinished(saved);
        for (name, fate) in &memory.fates {
            let state = match fate {
                Fate::Cancelled => SnapshotState::Cancelled,
                Fate::Unfinished if saved.tables.contains_key(name) => continue,
                Fate::Unfinished | Fate::TableGone => SnapshotState::Failed,
            };
            tables.entry(name.clone()).or_insert_with(|| {
                let mut table = TableSnapshot::new(name, state);
                if state == SnapshotState::Failed {
                    table.failure = Some("the table is no longer captured".into());
                }
                table
            });
        }
        for (name, status) in &self.monitor.source.lock().snapshots {
            let table = tables.entry(name.clone());
            let table = table.or_insert_with(|| TableSnapshot::new(name, SnapshotState::Done));
            table.rows = status.rows;
            table.expected_rows = status.expected_rows;
            if table.state.is_unfinished() {
                table.obstacle = status.obstacle.as_ref().map(|text| self.scrub(text));
            } else if let Some(failure) = &status.failure {
                table.state = SnapshotState::Failed;
                table.failure = Some(self.scrub(&failure.to_string()));
            }
        }
        tables.into_values().collect()
    }

    fn scrub(&self, text: &str) -> String {
        self.secrets.scrub(text).into_owned()
    }

    /// Notes that a caller follows a snapshot.
    pub(super) fn note_follower(&self) {
        self.memory.lock().last_followed = Some(Instant::now());
    }

    /// Gives whoever follows a snapshot the time to hear how it ended, before the process exits.
    pub(crate) async fn wait_for_followers(&self) {
        let last_followed = self.memory.lock().last_followed;
        if last_followed.is_some_and(|at| at.elapsed() < FOLLOWER_INTERVAL) {
            tokio::time::sleep(FOLLOWER_INTERVAL).await;
        }
    }
}
