//! How a target tells the checkpoint what is safe.

use std::sync::Arc;

use weir_model::Error;

/// Hears what became of batches, from any thread and in any order.
pub struct Reports {
    pub acknowledged: Box<dyn Fn(u64) + Send + Sync>,
    /// Some record will never be acknowledged, so nothing more should be sent.
    pub failed: Box<dyn Fn(Error) + Send + Sync>,
}

/// Stands for one batch. Dropping it unsigned holds the checkpoint before that batch for good.
pub struct Receipt {
    pub batch: u64,
    pub reports: Arc<Reports>,
}

impl Receipt {
    pub(crate) fn sign(&self) {
        (self.reports.acknowledged)(self.batch);
    }

    pub(crate) fn refuse(&self, error: Error) {
        (self.reports.failed)(error);
    }
}
