//! Which faults strike, and in what order.

use std::iter::repeat_n;
use std::time::Duration;

use fastrand::Rng;

use super::Fault::{self, *};

/// Faults after which the pipeline must catch up.
#[derive(Clone, Debug)]
pub enum Episode {
    Streaming(Fault),
    /// A snapshot begins, and these strike it one after another.
    Snapshot(Vec<Fault>),
}

impl Episode {
    pub fn faults(&self) -> &[Fault] {
        match self {
            Self::Streaming(fault) => std::slice::from_ref(fault),
            Self::Snapshot(faults) => faults,
        }
    }

    pub fn is_snapshot(&self) -> bool {
        matches!(self, Self::Snapshot(_))
    }
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    /// The first snapshot is the initial one. Later ones come of `--resnapshot`.
    pub episodes: Vec<Episode>,
    /// How long all brokers stay down in an outage.
    pub outage: Duration,
}

impl Plan {
    /// Returns a plan with every kind once, and two snapshots.
    pub fn short(seed: u64) -> Self {
        let snapshots = [
            vec![Kill, DatabaseCut, KillUnacknowledged],
            vec![BrokerLostAcks, BrokerCut],
        ];
        Self::shuffled(seed, Fault::all(), snapshots, Duration::from_secs(5))
    }

    /// Returns a plan of at least 200 faults.
    pub fn full(seed: u64) -> Self {
        let streaming = Fault::all().flat_map(|fault| repeat_n(fault, fault.share()));
        let snapshots = [
            vec![
                Kill,
                DatabaseCut,
                KillUnacknowledged,
                DatabaseCrash,
                Kill,
                DatabaseRestart,
                DatabaseCut,
            ],
            vec![
                BrokerCut,
                BrokerLostAcks,
                Terminate,
                BrokerCut,
                FullDisk,
                BrokerLostAcks,
                BrokerStall,
                BrokerLoss,
            ],
            vec![
                DatabaseStranded,
                Kill,
                FullDiskKill,
                DatabaseStall,
                Kill,
                DamagedCheckpoint,
            ],
        ];
        Self::shuffled(seed, streaming, snapshots, Duration::from_secs(65))
    }

    /// Leaves out the faults of other kinds.
    pub fn keep_only(&mut self, kinds: &[Fault]) {
        self.episodes.retain_mut(|episode| match episode {
            Episode::Streaming(fault) => kinds.contains(fault),
            Episode::Snapshot(faults) => {
                faults.retain(|fault| kinds.contains(fault));
                !faults.is_empty()
            }
        });
    }

    pub fn fault_count(&self) -> usize {
        self.episodes
            .iter()
            .map(|episode| episode.faults().len())
            .sum()
    }

    fn shuffled(
        seed: u64,
        streaming: impl Iterator<Item = Fault>,
        snapshots: impl IntoIterator<Item = Vec<Fault>>,
        outage: Duration,
    ) -> Self {
        let snapshots = snapshots.into_iter().map(Episode::Snapshot);
        let mut episodes: Vec<_> = snapshots.chain(streaming.map(Episode::Streaming)).collect();
        // The initial snapshot stays first.
        Rng::with_seed(seed).shuffle(&mut episodes[1..]);
        Self {
            seed,
            episodes,
            outage,
        }
    }
}
