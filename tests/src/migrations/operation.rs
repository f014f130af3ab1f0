//! The kinds of operation, and how often each is drawn.

use std::fmt;

use clap::ValueEnum;
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Operation {
    AddColumn,
    AddColumnWithDefault,
    DropColumn,
    RenameColumn,
    ReorderColumn,
    RetypeColumn,
    ReplaceEnum,
    CreateTable,
    CreateKeylessTable,
    CopyTable,
    RenameTable,
    MoveTable,
    SwapTables,
    RecreateTable,
    RewriteTable,
    TruncateTable,
    DropTable,
    DropOrRestoreKey,
    ChangeReplicaIdentity,
    CreatePartition,
    AttachPartition,
    DetachPartition,
    DropPartition,
    TruncatePartition,
    ExchangePartition,
    ReorganisePartitions,
    GhOst,
    PtOnlineSchemaChange,
    ShadowTable,
    LongTransaction,
    TransactionElsewhere,
    Snapshot,
    SnapshotWhere,
    SnapshotCancel,
    FollowRemedy,
    Kill,
    Downtime,
    Reload,
}

impl Operation {
    pub(super) fn draw(random: &mut Rng) -> Self {
        let mut lots = Vec::new();
        for &operation in Self::value_variants() {
            lots.extend(std::iter::repeat_n(operation, operation.weight()));
        }
        lots[random.usize(..lots.len())]
    }

    /// What leads to a snapshot or a report is kept rare, since either would cover up a loss.
    fn weight(self) -> usize {
        match self {
            Self::AddColumn | Self::DropColumn | Self::RenameColumn => 10,
            Self::ReorderColumn | Self::DropTable => 6,
            Self::RewriteTable | Self::CreatePartition | Self::LongTransaction => 4,
            Self::CreateTable | Self::RenameTable | Self::AttachPartition | Self::Kill => 3,
            Self::CreateKeylessTable
            | Self::RecreateTable
            | Self::DropOrRestoreKey
            | Self::TruncatePartition
            | Self::ShadowTable
            | Self::Reload => 1,
            _ => 2,
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.to_possible_value().expect("no variant is hidden");
        f.write_str(value.get_name())
    }
}
