//! Holds what a group asks of a member until the member is ready for it.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rdkafka::consumer::Consumer;
use weir_model::Partition;

use super::offsets::partitions_in;
use crate::client::{NativeConsumer, Rebalance};

/// A rebalance that the group has asked for, and that is not carried out yet.
#[derive(Clone)]
pub enum PendingRebalance {
    Assign(Vec<Partition>),
    Revoke,
}

/// Leaves each rebalance to the reader's `poll`, so that the caller can finish its work in between.
#[derive(Default)]
pub struct Rebalances {
    pub pending: Mutex<Option<PendingRebalance>>,
    /// No more polls will come.
    pub is_closing: AtomicBool,
}

impl Rebalances {
    pub fn defer(&self, consumer: &NativeConsumer, rebalance: Rebalance<'_>) {
        if self.is_closing.load(Ordering::Acquire) {
            // If this fails, the group goes on without the member once its session has ended.
            consumer.unassign().ok();
            return;
        }
        *self.pending.lock() = Some(match rebalance {
            Rebalance::Assign(list) => PendingRebalance::Assign(partitions_in(list)),
            Rebalance::Revoke(_) | Rebalance::Failed(_) => PendingRebalance::Revoke,
        });
    }
}
