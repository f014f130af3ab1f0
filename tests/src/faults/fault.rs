//! The kinds of fault.

use std::fmt;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    /// SIGKILL, at times again during the start that follows
    Kill,
    /// SIGKILL while the brokers have been silent, so that records are unacknowledged
    KillUnacknowledged,
    /// SIGTERM and a new start
    Terminate,
    DatabaseRestart,
    DatabaseCrash,
    DatabaseCut,
    /// Nothing passes for longer than the stall time-out, on old or new connections
    DatabaseStall,
    /// The open connections fall silent for good
    DatabaseStranded,
    BrokerCut,
    BrokerStall,
    BrokerStranded,
    /// The brokers store records, and their acknowledgements are lost
    BrokerLostAcks,
    /// SIGKILL of one broker, which stays away until the pipeline has gone on without it
    BrokerLoss,
    BrokerRollingRestart,
    /// SIGKILL of all three brokers
    BrokerOutage,
    FullDisk,
    /// SIGKILL and a new start while the disk is full
    FullDiskKill,
    DamagedCheckpoint,
    /// MySQL only: the server starts new files of its log
    LogRotation,
    /// MySQL only: SIGKILL, and columns are added, moved and dropped before the next start
    DdlWhileDown,
}

impl Fault {
    /// Returns the kinds that do not depend on the source.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::value_variants()
            .iter()
            .copied()
            .filter(|fault| fault.share() > 0)
    }

    /// Returns whether the contract lets records go out twice after it.
    pub fn may_repeat(self) -> bool {
        !matches!(
            self,
            Self::Terminate
                | Self::FullDisk
                | Self::LogRotation
                | Self::BrokerCut
                | Self::BrokerStall
                | Self::BrokerStranded
                | Self::BrokerLostAcks
                | Self::BrokerLoss
                | Self::BrokerRollingRestart
                | Self::BrokerOutage
        )
    }

    /// Returns how often it strikes a stream in the full plan. The slow ones are rare.
    pub(super) fn share(self) -> usize {
        match self {
            Self::LogRotation | Self::DdlWhileDown => 0,
            Self::Kill => 40,
            Self::DatabaseCut | Self::BrokerCut => 26,
            Self::BrokerLostAcks => 16,
            Self::KillUnacknowledged => 12,
            Self::DatabaseRestart | Self::DatabaseCrash => 10,
            Self::Terminate | Self::BrokerStall | Self::FullDisk => 8,
            Self::DatabaseStall | Self::FullDiskKill => 4,
            Self::DatabaseStranded | Self::BrokerStranded => 3,
            Self::BrokerLoss => 2,
            Self::DamagedCheckpoint | Self::BrokerRollingRestart | Self::BrokerOutage => 1,
        }
    }
}

/// Writes its name as the command line takes it.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.to_possible_value().expect("no kind is hidden");
        f.pad(value.get_name())
    }
}
