//! The fault suite: breaks a running pipeline's process, database, network, brokers and disk under continuous writes,
//! and audits what reached the topic. `docs/faults.md` gives the method.
//!
//! A seed fixes the faults, their order and their lengths, though not how threads and servers interleave.

mod audit;
mod fault;
mod mysql;
mod plan;
mod report;
mod rig;
mod source;
mod strike;
mod writers;

use std::env;
use std::time::{Duration, Instant};

use fastrand::Rng;

pub use self::fault::Fault;
pub use self::mysql::MysqlSource;
pub use self::plan::{Episode, Plan};
pub use self::report::Report;
use self::rig::Rig;
pub use self::source::{PostgresSource, Session, Source};

/// `$WEIR_SEED`, or a new one.
pub fn seed() -> u64 {
    let given = env::var("WEIR_SEED").ok().filter(|seed| !seed.is_empty());
    given.map_or_else(
        || fastrand::u64(..1_000_000),
        |seed| seed.parse().expect("WEIR_SEED is a number"),
    )
}

/// Carries out the plan against `source` and a cluster of its own. Panics at the first broken promise.
pub fn run(source: impl Source + 'static, plan: &Plan) -> Report {
    eprintln!(
        "{} faults; WEIR_SEED={} repeats them",
        plan.fault_count(),
        plan.seed
    );
    let (began, mut random) = (Instant::now(), Rng::with_seed(plan.seed));
    let mut rig = Rig::start(source, random.fork(), plan.outage);
    let mut report = Report::new(plan.seed);
    for episode in &plan.episodes {
        let faults = match episode {
            Episode::Streaming(fault) => std::slice::from_ref(fault),
            Episode::Snapshot(faults) => faults,
        };
        rig.begin(matches!(episode, Episode::Snapshot(_)));
        let repeats_at_first = rig.audit.repeats;
        for (index, &fault) in faults.iter().enumerate() {
            rig.pass(Duration::from_millis(random.u64(..300)));
            let (repeats, in_snapshot) = (rig.audit.repeats, rig.is_in_snapshot());
            let when = if in_snapshot {
                ", during a snapshot"
            } else {
                ""
            };
            eprintln!(
                "{:>6.1}s {}: {fault}{when}",
                began.elapsed().as_secs_f64(),
                report.fault_count() + 1
            );
            rig.strike(fault, &mut random);
            let mended = Instant::now();
            if index + 1 < faults.len() {
                rig.wait_for_snapshot_rows();
            } else {
                rig.catch_up();
            }
            let recovery = matches!(episode, Episode::Streaming(_)).then(|| mended.elapsed());
            report.count(fault, in_snapshot, rig.audit.repeats - repeats, recovery);
        }
        if !rig.stop_timed_out && !faults.iter().any(|fault| fault.may_repeat()) {
            assert_eq!(
                rig.audit.repeats - repeats_at_first,
                0,
                "records were repeated after {episode:?}"
            );
        }
    }
    report.close(rig.finish(), began.elapsed())
}
