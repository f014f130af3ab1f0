//! Watches, on the side, what the stream cannot tell: the slot's health and changes to the tables.
//!
//! Its connection also shows when the server shuts down. A server waits for its streams to be
//! acknowledged to the end, which a pipeline with a stalled target would never do. It ends ordinary
//! sessions first, though, and the failure here then drops the stream.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use weir_model::{Class, Findings, Progress, Result};

use super::lineage;
use super::run::Run;
use super::selection::Selector;
use super::slot::{self, Slot};
use super::stream::Goal;
use super::types::Types;
use super::wire::Connection;

const SLOT_EVERY: Duration = Duration::from_secs(1);
const TABLES_EVERY: Duration = Duration::from_secs(2);
/// In a large catalog, the pause is this many times as long as the look took.
const TABLES_REST: u32 = 50;

impl Run<'_> {
    /// When the tables must be selected again, has the stream end once it has all changes until now.
    pub async fn watch(
        &self,
        catalog: &Mutex<Connection>,
        goal: &Goal,
        mut types: Types,
    ) -> Result<Infallible> {
        let (mut next_look, mut reported) = (Some(Instant::now() + TABLES_EVERY), HashSet::new());
        loop {
            self.measure(&mut *catalog.lock().await).await?;
            if next_look.is_some_and(|next| next <= Instant::now()) {
                let mut catalog = catalog.lock().await;
                let began = Instant::now();
                next_look = if self
                    .tables_changed(&mut catalog, &mut types, &mut reported)
                    .await?
                {
                    goal.lower(slot::end_of_log(&mut catalog).await?);
                    None
                } else {
                    Some(Instant::now() + TABLES_EVERY.max(began.elapsed() * TABLES_REST))
                };
            }
            tokio::time::sleep(SLOT_EVERY).await;
        }
    }

    async fn measure(&self, catalog: &mut Connection) -> Result<()> {
        let slot = Slot::read(catalog, &self.names.slot).await?;
        // A trial's slot goes with its stream, which is the one to say why.
        if slot.is_none() && self.names.trial {
            return Ok(());
        }
        let slot = Slot::kept(slot, &self.names.slot)?;
        let saved =
            lineage::position(&self.ledger.feed.saved()).map_or(slot.end_of_log, |(lsn, _)| lsn);
        let mut status = self.status.lock();
        (status.lag_bytes, status.retained_bytes) = (
            slot.end_of_log.0.saturating_sub(saved.0),
            slot.retained_bytes,
        );
        Ok(())
    }

    async fn tables_changed(
        &self,
        catalog: &mut Connection,
        types: &mut Types,
        reported: &mut HashSet<String>,
    ) -> Result<bool> {
        let (progress, mut found) = (self.ledger.sent(Progress::clone), Findings::default());
        let selector = Selector {
            source: self.source,
            names: &self.names,
            progress: &progress,
            resnapshot: &[],
            running: true,
        };
        let selection = match selector.select(catalog, types, &mut found).await {
            Ok(selection) => selection,
            // A table that is dropped during the look can fail it. The next look will tell.
            Err(error) if error.class != Class::Environment => {
                tracing::debug!("cannot look for changes to the tables: {}", error.cause);
                return Ok(false);
            }
            Err(error) => return Err(error),
        };
        selector.check_publication(&selection, &mut found);
        for problem in selection
            .passed_over
            .iter()
            .filter(|problem| reported.insert(problem.cause.clone()))
        {
            tracing::warn!(
                "a new table is not captured, and the next start will refuse it: {problem}"
            );
        }
        let is_known = |name| progress.tables.contains_key(name);
        let same = selection.tables.len() == progress.tables.len()
            && selection.tables.iter().all(|t| is_known(t.name()));
        Ok(!same || !found.problems.is_empty())
    }
}
