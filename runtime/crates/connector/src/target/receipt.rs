//! How a target tells the engine what is safe.

use std::sync::Arc;

use weir_model::Error;

/// Hears what became of batches, from any thread and in any order.
pub trait DeliveryListener: Send + Sync {
    /// Every record of the batch is safe with the target.
    fn acknowledged(&self, batch: u64);

    /// Some record will never be acknowledged, so nothing more should be sent.
    fn failed(&self, error: Error);
}

/// Stands for one batch. If it is dropped unsigned, the checkpoint never passes that batch.
pub struct Receipt {
    batch: u64,
    listener: Arc<dyn DeliveryListener>,
}

impl Receipt {
    pub fn new(batch: u64, listener: Arc<dyn DeliveryListener>) -> Self {
        Self { batch, listener }
    }

    /// Reports that all of the batch's records are acknowledged.
    pub fn sign(&self) {
        self.listener.acknowledged(self.batch);
    }

    /// Reports that one of the batch's records will never be.
    pub fn refuse(&self, error: Error) {
        self.listener.failed(error);
    }
}
