//! A seeded simulation of the real feed, chain, publisher, ledger, committer and supervisor.
//!
//! Only the edges are simulated: a source's log, and a broker that acknowledges in any order, fails
//! deliveries, fails commits that it may yet have applied, and forgets what is not durable. A seed
//! decides who acts next, when time passes and when the process crashes. The broker holds every
//! commit against the promise of its delivery mode.

mod broker;
mod encoding;
mod log;
mod process;

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use weir_chain::{ChainConfig, ChainContext, ChainSettings, CompiledChain, Host};
use weir_connector::CommitMode;
use weir_model::Dialect;

use self::broker::Broker;
use self::encoding::SimulatedEncoding;
use self::log::Log;
use self::process::{Faults, Process};
use crate::metrics::Monitor;

const SEEDS: u64 = 300;
/// After this many lives the faults end, and one more life must finish the log.
const FAULTY_LIVES: usize = 12;

fn compile(host: &Host, log: &Arc<Log>) -> Arc<CompiledChain> {
    let config = ChainConfig::new(ChainSettings::default());
    let context = ChainContext {
        host,
        encoding: Arc::new(SimulatedEncoding(log.clone())),
        dialect: Dialect::default(),
        bundles: weir_bundle::BundleCache::new("unused".as_ref(), "simulation"),
        observer: Arc::new(Monitor::new("simulation")),
    };
    Arc::new(CompiledChain::load(&config.unwrap(), context).unwrap())
}

/// Runs each seed's log to its end, and returns how many records were delivered more than once.
fn simulate(mode: CommitMode) -> usize {
    let reactor = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let host = Host::new(reactor.handle().clone(), false);
    let mut repeats = 0;
    for seed in 0..SEEDS {
        // A failing test shows its output, whose last line then names the seed.
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let log = Arc::new(Log::generate(&mut random));
        let chain = compile(&host, &log);
        let broker = Arc::new(Broker::new(log.clone(), mode, Instant::now()));
        for _ in 0..FAULTY_LIVES {
            Process::start(&log, &chain, &broker, Faults::Happen).live(&mut random);
        }
        log.mend_all();
        Process::start(&log, &chain, &broker, Faults::None).live(&mut random);
        assert_eq!(
            broker.checkpointed_changes(),
            log.len(),
            "the checkpoint is not at the end"
        );
        repeats += broker.repeats();
    }
    repeats
}

#[test]
fn a_checkpoint_after_acknowledgement_never_passes_a_record_that_could_be_lost() {
    let repeats = simulate(CommitMode::default());
    assert!(
        repeats > 0,
        "no crash fell between an acknowledgement and its checkpoint"
    );
}

#[test]
fn a_delayed_checkpoint_never_passes_a_record_that_the_target_may_yet_forget() {
    simulate(CommitMode::AfterAcknowledgement {
        delay: Duration::from_secs(1),
    });
}

#[test]
fn a_checkpoint_with_the_data_delivers_each_record_exactly_once() {
    assert_eq!(simulate(CommitMode::WithData), 0);
}
