//! Lets a source ask whether the chain and the target can take a table, before it captures it.

use std::fmt;
use std::sync::Arc;

use weir_model::{Result, Table};

use crate::blocking;

/// The engine's side. Its methods may block.
pub trait Vet: Send + Sync {
    /// Returns a verdict for each of the tables, in their order.
    fn verdicts(&self, tables: &[Arc<Table>]) -> Vec<Result<()>>;

    /// Judges a table under a name that it had only for a while, and that no check or start has
    /// ever seen. It may be a captured table, whose masks know it by its usual name.
    fn verdict_on_passing_name(&self, table: &Arc<Table>) -> Result<()>;
}

/// The source's side. By default every table passes.
#[derive(Clone, Default)]
pub struct Vetting(Option<Arc<dyn Vet>>);

impl Vetting {
    pub fn new(vet: impl Vet + 'static) -> Self {
        Self(Some(Arc::new(vet)))
    }

    /// See [`Vet::verdicts`].
    pub async fn verdicts(&self, tables: Vec<Arc<Table>>) -> Result<Vec<Result<()>>> {
        match self.0.clone() {
            Some(vet) if !tables.is_empty() => blocking(move || Ok(vet.verdicts(&tables))).await,
            _ => Ok(vec![Ok(()); tables.len()]),
        }
    }

    /// See [`Vet::verdict_on_passing_name`]. A retryable error is no verdict.
    pub async fn verdict_on_passing_name(&self, table: Arc<Table>) -> Result<()> {
        match self.0.clone() {
            Some(vet) => blocking(move || vet.verdict_on_passing_name(&table)).await,
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Vetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vetting").finish_non_exhaustive()
    }
}
