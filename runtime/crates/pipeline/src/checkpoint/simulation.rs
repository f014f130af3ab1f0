//! A seeded simulation of a source, a chain that drops and splits, a target that acknowledges in any
//! order, and crashes.

use fastrand::Rng;
use weir_model::{Lsn, Mark, Origin, Position, Progress};

use super::{Entry, Ledger};

struct Change {
    origin: Origin,
    /// Where the source stands after it: inside its transaction, or at the end of that.
    after: Position,
    /// How many records the chain makes of it; 0 if it is dropped.
    records: usize,
    /// Which of them the target has ever acknowledged.
    safe: Vec<bool>,
}

impl Change {
    fn is_safe(&self) -> bool {
        self.safe.iter().all(|&safe| safe)
    }
}

fn make_log(random: &mut Rng) -> Vec<Change> {
    let (mut log, mut end) = (Vec::new(), 100);
    for _ in 0..random.usize(1..30) {
        // A commit can start exactly where the one before it ends.
        let (commit, rows) = (Lsn(end + random.u64(0..2)), random.u64(1..12));
        end = commit.0 + 5;
        for row in 0..rows {
            let (lsn, skip) = if row + 1 == rows {
                (Lsn(end), 0)
            } else {
                (commit, row + 1)
            };
            let records = random.choice([0, 0, 1, 1, 1, 3]).unwrap();
            let (origin, after) = (
                Origin::Postgres {
                    commit,
                    at: commit,
                    row,
                    xid: 0,
                },
                Position::Postgres { lsn, skip },
            );
            log.push(Change {
                origin,
                after,
                records,
                safe: vec![false; records],
            });
        }
    }
    log
}

/// The index of the first change that a source sends when it starts from `progress`.
fn resumes_at(log: &[Change], progress: &Progress) -> usize {
    let Some(Position::Postgres { lsn, skip }) = progress.position else {
        return 0;
    };
    log.partition_point(
        |change| matches!(change.origin, Origin::Postgres { commit, row, .. } if (commit, row) < (lsn, skip)),
    )
}

/// One life of the process. Returns the checkpoint as it was last saved.
fn run(log: &mut [Change], mut saved: Progress, random: &mut Rng) -> Progress {
    let (mut ledger, mut next, mut batches, mut stopped) = (
        Ledger::new(saved.clone()),
        resumes_at(log, &saved),
        0,
        false,
    );
    let mut in_flight: Vec<(u64, usize, usize)> = Vec::new();
    while random.usize(..150) != 0 {
        match random.usize(..10) {
            0..3 if next < log.len() && !stopped => {
                let mut end = log.len().min(next + random.usize(1..8));
                let mut position = log[end - 1].after.clone();
                // An event fails, and only those before it are sent.
                stopped = random.usize(..25) == 0;
                if stopped {
                    end = random.usize(next..end);
                    let Some(Mark::Position(before)) = log[end].origin.before() else {
                        unreachable!()
                    };
                    position = before;
                }
                let records: Vec<_> = (next..end)
                    .flat_map(|index| {
                        (0..log[index].records).map(move |part| (batches, index, part))
                    })
                    .collect();
                ledger.open(Entry {
                    number: batches,
                    marks: vec![Mark::Position(position)],
                    cut_short: stopped,
                    ..Entry::default()
                });
                if records.is_empty() {
                    ledger.acknowledge(batches);
                }
                in_flight.extend(records);
                (next, batches) = (end, batches + 1);
            }
            3..9 if !in_flight.is_empty() => {
                let (batch, index, part) = in_flight.swap_remove(random.usize(..in_flight.len()));
                log[index].safe[part] = true;
                if in_flight.iter().all(|&(other, ..)| other != batch) {
                    ledger.acknowledge(batch);
                }
            }
            9 => saved = ledger.progress.clone(),
            _ => {}
        }
        let passed = resumes_at(log, &ledger.progress);
        assert!(
            log[..passed].iter().all(Change::is_safe),
            "the checkpoint has passed an unacknowledged event"
        );
        assert!(
            in_flight
                .iter()
                .all(|&(batch, index, _)| index >= passed && batch >= ledger.batches)
        );
        if in_flight.is_empty() {
            assert_eq!(
                (passed, ledger.waiting()),
                (next, 0),
                "the checkpoint lags for no reason"
            );
            assert_eq!(ledger.batches, batches - u64::from(stopped));
        }
    }
    saved
}

#[test]
fn the_checkpoint_never_passes_an_unacknowledged_event_and_reaches_the_end() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (mut log, mut saved) = (make_log(&mut random), Progress::default());
        for lives in 0.. {
            assert!(lives < 1000, "seed {seed} makes no progress");
            saved = run(&mut log, saved, &mut random);
            if resumes_at(&log, &saved) == log.len() {
                break;
            }
        }
        assert!(log.iter().all(Change::is_safe), "seed {seed}");
    }
}

#[test]
fn batches_with_nothing_to_send_do_not_pile_up_behind_a_stuck_one() {
    let mut ledger = Ledger::new(Progress::default());
    let position = |offset| Position::File {
        offset,
        lines: offset,
    };
    ledger.open(Entry::default());
    for number in 1..=1000 {
        let fact = (number == 7).then(|| Mark::Fact("made".into(), Some("slot".into())));
        ledger.open(Entry {
            number,
            marks: fact
                .into_iter()
                .chain([Mark::Position(position(number))])
                .collect(),
            ..Entry::default()
        });
        ledger.acknowledge(number);
    }
    assert_eq!(
        (ledger.waiting(), &ledger.progress),
        (2, &Progress::default())
    );
    ledger.acknowledge(0);
    assert_eq!(
        (
            ledger.batches,
            ledger.progress.position,
            ledger.progress.facts.len()
        ),
        (1001, Some(position(1000)), 1)
    );
}
